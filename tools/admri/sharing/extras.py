"""Import what only one of admri's extras installs."""

import importlib
from types import ModuleType

from admri.errors import InputError


def import_extra(module: str, *, extra: str, needed_by: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{needed_by} needs {error.name}, which comes with admri's `{extra}` extra. "
            f"Install admri again as 'admri[{extra}]'."
        ) from error
