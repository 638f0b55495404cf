from admri.errors import InputError
from admri.sharing.model import Model, load

__version__: str
__all__ = ["InputError", "Model", "load"]
