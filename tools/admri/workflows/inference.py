"""Score a file or a folder of scans."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.engines import SupervisedEvaluator
from torch import Tensor

from admri.errors import InputError
from admri.files import write_csv
from admri.options import required
from admri.preprocessing import PreparedScan
from admri.scans import find_scans
from admri.workflows.bundle_writer import SYNTHETIC_NOTICE
from admri.workflows.data import ScanDataset, ScanReader
from admri.workflows.explanation import is_saliency_map, write_saliency
from admri.workflows.memory import reuse_freed_memory
from admri.workflows.precision import AutocastInferer
from admri.workflows.predictions import COLUMNS, prediction_rows
from admri.workflows.scoring import probabilities, scorer
from admri.workflows.trained import TrainedModel

logger = logging.getLogger(__name__)

_ROWS_SHOWN = 10


def scans_to_score(root: Path) -> list[Path]:
    if not (paths := [path for path in find_scans(root) if not is_saliency_map(path)]):
        raise InputError(f"{root} holds only saliency maps. Give a raw scan, or a folder of them.")
    return paths


class ScanFolder(ScanDataset):
    """The usable scans in a file or folder. Nothing is read until they are needed."""

    def __init__(self, *, dataset_dir: str | None, reader: ScanReader) -> None:
        super().__init__(lambda: [(scan, -1) for scan in self.scans if scan.status == "ok"], reader.workers)
        self.dataset_dir = dataset_dir
        self.reader = reader

    @cached_property
    def scans(self) -> list[PreparedScan]:
        """Every scan that was found, usable or not."""
        return self.reader.prepare(scans_to_score(required("dataset_dir", self.dataset_dir)))

    def names(self) -> list[str]:
        root = required("dataset_dir", self.dataset_dir)
        sources = [scan.source for scan in self.scans]
        return [path.relative_to(root).as_posix() if root in path.parents else path.name for path in sources]


def predictor(
    *,
    model: TrainedModel,
    dataset: ScanFolder,
    inferer: AutocastInferer,
    batch_size: int,
    output_dir: str | None,
    saliency: bool = False,
    val_handlers: Sequence[Any] | None = None,
) -> SupervisedEvaluator:
    """Return an engine whose `run()` writes predictions.csv, then raises InputError if a scan failed.

    With `saliency`, it also writes the scored scans' maps to the subfolder of that name.
    """

    def start() -> None:
        reuse_freed_memory(inferer.device)
        model.load()
        model.check_classes(may_rename=False)
        model.output_folder(output_dir, other_result="metrics.json")

    def finish(engine: SupervisedEvaluator, logits: Tensor, labels: Tensor) -> None:
        path = required("output_dir", output_dir) / "predictions.csv"
        rows = prediction_rows(
            dataset.names(), dataset.scans, probabilities(logits, model.calibration), model
        )
        write_csv(path, COLUMNS, rows)
        scored = [row for row in rows if row["status"] == "ok"]
        for row in scored if len(rows) <= _ROWS_SHOWN else ():
            logger.info(
                "%s: %s (P(%s) = %.3f)", row["image"], row["prediction"], model.classes[1], row["probability"]
            )
        if saliency and scored:
            usable = [scan for scan in dataset.scans if scan.status == "ok"]
            pairs = list(zip(usable, scored, strict=True))
            write_saliency(path.with_name("saliency"), pairs, model, device=inferer.device)
        if model.bundle.record.synthetic and scored:
            logger.warning(SYNTHETIC_NOTICE)
        outcome = (
            f"Scored {len(scored)} of {len(rows)} scans, at a threshold of {model.threshold:.3g}: {path}"
        )
        if failed := [f"\n  {row['image']}: {row['message']}" for row in rows if row["status"] != "ok"]:
            raise InputError(f"{outcome}\n{len(failed)} failed:{''.join(failed[:_ROWS_SHOWN])}")
        logger.info(outcome)

    return scorer(
        network=model.network,
        dataset=dataset,
        inferer=inferer,
        batch_size=batch_size,
        handlers=val_handlers,
        start=start,
        finish=finish,
    )
