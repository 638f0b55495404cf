"""What MONAI's `--tracking mlflow` needs of our trainer, and what it must not leave in a trained bundle."""

from collections.abc import Mapping
from typing import Any

from monai.bundle.utils import DEFAULT_MLFLOW_SETTINGS
from monai.engines import SupervisedTrainer
from monai.handlers import MLFlowHandler

_SETTINGS: dict[str, Any] = DEFAULT_MLFLOW_SETTINGS
_ADDED = _SETTINGS["configs"]
_HANDLERS = [_ADDED[engine] for engine in _SETTINGS["handlers_id"]]


def adapt_tracking(handler: Any, engine: SupervisedTrainer) -> None:
    """MONAI's handler expects a decollated batch and an optimiser. Other handlers are left as they are."""
    if not isinstance(handler, MLFlowHandler):
        return
    transform = handler.output_transform

    def loss(output: Any) -> Any:
        value = transform(output)
        return value[0] if isinstance(value, tuple) else value

    handler.output_transform = loss
    if engine.optimizer is None:
        handler.optimizer_param_names = ()


def without_tracking(config: Mapping[str, Any], *, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a running config less what tracking added to the file's `own`, such as a path and a time."""
    kept = {name: value for name, value in config.items() if name in own or name not in _ADDED}
    return _without_handlers(kept)


def _without_handlers(part: Any) -> Any:
    if isinstance(part, list):
        return [item for item in part if item not in _HANDLERS]
    if isinstance(part, dict):
        return {
            key: rest for key, value in part.items() if (rest := _without_handlers(value)) or rest == value
        }
    return part
