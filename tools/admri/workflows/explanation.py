"""Write the saliency maps of scored scans, and their mean."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from admri.evaluation.wording import RESEARCH_ONLY, counted
from admri.preprocessing import PreparedScan
from admri.preprocessing.outputs import plan_outputs
from admri.scans import Volume, read_scan
from admri.workflows.bundle_writer import SYNTHETIC_NOTICE
from admri.workflows.trained import TrainedModel

logger = logging.getLogger(__name__)

_TEMPLATE, _NATIVE, _OVERLAY = "_saliency_template.nii.gz", "_saliency_native.nii.gz", "_saliency_overlay.png"
_MEAN = "mean_saliency.nii.gz"


def is_saliency_map(path: Path) -> bool:
    """Tell by its name whether a file is a map, as one in an output folder among the scans would be."""
    return path.name == _MEAN or path.name.endswith((_TEMPLATE, _NATIVE))


def write_saliency(
    folder: Path,
    scored: Sequence[tuple[PreparedScan, Mapping[str, Any]]],
    model: TrainedModel,
    *,
    device: torch.device,
) -> None:
    """Write each scan's map in template and native space with a picture, and then the mean map.

    Args:
        folder: Gets the files, in the same subfolders as the scans.
        scored: At least one usable scan, each with its row of predictions.csv.
        model: The loaded model.
        device: Where its network is.
    """
    # Imported here, so that inference without maps does not wait for the plotting library.
    from admri.evaluation.overlay import write_overlay
    from admri.evaluation.saliency import in_native_space, saliency_map

    record, grid = model.bundle.record, model.preprocessing.grid
    names = {scan.source: Path(row["image"]) for scan, row in scored}
    places = plan_outputs([scan.job for scan, _ in scored], names, folder)
    anatomy_sum, saliency_sum = np.zeros((2, *grid.shape))
    progress = tqdm(scored, desc="Explaining", unit="scan", leave=False, disable=None)
    for (scan, row), place in zip(progress, places, strict=True):
        stem = str(folder / place.base).removesuffix(f"_{model.preprocessing.recipe}")
        anatomy = Volume(scan.load(), grid.affine)
        saliency = saliency_map(model.network, anatomy, device=device)
        if not saliency.volume.data.any():
            logger.warning("%s: no part of the scan changes the score, so its map is empty.", row["image"])
        header = f"admri saliency by {saliency.method}{'; SYNTHETIC model' * record.synthetic}; research only"
        note = (
            f"Saliency of {record.name} by {saliency.method}: what the model uses, not where disease is. "
            f"{RESEARCH_ONLY}\n{SYNTHETIC_NOTICE * record.synthetic}"
        )
        saliency.volume.save(Path(stem + _TEMPLATE), description=header)
        assert scan.affine is not None
        raw = read_scan(scan.job.location, orientation=scan.job.orientation)
        native = in_native_space(saliency.volume, raw, scan.affine)
        native.save(Path(stem + _NATIVE), description=header, dtype=np.uint16)  # a fraction of float32's size
        title = f"{row['image']}: {row['prediction']}, P({model.classes[1]}) = {row['probability']:.3f}"
        write_overlay(Path(stem + _OVERLAY), anatomy, saliency.volume, title=title, note=note)
        anatomy_sum += anatomy.data
        saliency_sum += saliency.volume.data

    anatomy, mean = (Volume(total / len(scored), grid.affine) for total in (anatomy_sum, saliency_sum))
    mean.save(folder / _MEAN, description=header)
    scans = counted(len(scored), "scan")
    write_overlay(folder / "mean_saliency.png", anatomy, mean, title=f"Mean of {scans}", note=note)
    logger.info("Saliency maps of %s, by %s, and their mean: %s", scans, saliency.method, folder)
