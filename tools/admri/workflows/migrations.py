"""Read the settings of a run that an earlier admri began as today's configs would state them."""

import copy
from collections.abc import Mapping
from typing import Any

PROCESSES = "the number of processes"
_MIXUP = {"_target_": "admri.workflows.Mixup", "probability": "@mixup_probability", "alpha": "@mixup_alpha"}


def migrated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a checkpoint, an experiment or a config, with what they leave unsaid."""
    settings = {PROCESSES: 1, **copy.deepcopy(settings)}
    network = settings.get("network_def", {})
    if network.get("_target_") == "shared_networks.AtlasNiT" and "shift" not in network:
        settings["shift"], network["shift"] = 0, "@shift"
        if "augmentation" not in settings:
            settings |= {"mixup_probability": 0, "mixup_alpha": 1, "augmentation": _MIXUP}
            settings["train"]["trainer"]["augmentation"] = "@augmentation"
    return settings
