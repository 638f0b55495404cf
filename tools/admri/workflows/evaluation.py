"""Evaluate a trained bundle on people whom it has not seen."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
from monai.engines import SupervisedEvaluator
from torch import Tensor

from admri.cohorts.phantoms import is_phantom
from admri.cohorts.problems import a_few
from admri.errors import InputError
from admri.files import write_csv
from admri.options import required
from admri.workflows.bundle_writer import versions
from admri.workflows.data import ScanDataset, labelled_scans
from admri.workflows.labelled import LabelledCohort
from admri.workflows.memory import reuse_freed_memory
from admri.workflows.participants import Participants, is_cohort_of
from admri.workflows.precision import AutocastInferer
from admri.workflows.predictions import COLUMNS, prediction_rows
from admri.workflows.scoring import probabilities, scorer
from admri.workflows.trained import TrainedModel

logger = logging.getLogger(__name__)


class _Selection(NamedTuple):
    scans: pd.DataFrame  # with those that failed preprocessing
    scope: str
    overlap_checked: bool


@dataclass(kw_only=True)
class EvaluationCohort(LabelledCohort):
    """The part of a cohort to test `model` on.

    That is the table's own test rows, if it has a split column. Otherwise, of the cohort that the model was
    trained on, it is the people who were held out, and of another cohort it is everyone.
    """

    model: TrainedModel

    def dataset(self) -> ScanDataset:
        return ScanDataset(lambda: labelled_scans(self.usable(self.selection.scans)), self.reader.workers)

    @cached_property
    def selection(self) -> _Selection:
        table = self.read(min_classes=1)
        scope = "the whole of this cohort"
        if has_splits := table["split"].notna().any():
            table, scope = table[table["split"] == "test"], "the table's test split"
            if table.empty:
                raise InputError("The table's split column has no test rows. Add some, or remove the column.")
        scans = self.reader.prepare_cohort(table)
        participants = Participants.of(self.model.bundle)
        seen, namesakes = participants.seen(scans, self.folder)
        if not has_splits and (held_out := participants.held_out(scans, self.folder)):
            scans, scope = scans[~scans["person"].isin(seen)], "the held-out test split"
            if others := set(scans["person"][scans["status"] == "ok"]) - held_out:
                scope += f" and {len(others)} more whom the run did not use"
            logger.info(
                "This is the training cohort: its %d people seen in training are left out.", len(seen)
            )
        elif seen:
            subjects = sorted(set(scans["subject"][scans["person"].isin(seen)]))
            raise InputError(
                f"The model, or one that it was fine-tuned from, was trained or validated on {len(seen)} of "
                f"these people: {a_few(subjects, most=20)}. Remove them from the test set, or, for the "
                "training cohort, pass the run's splits.csv as --labels."
            )
        elif is_cohort_of(self.model.bundle, scans):
            raise InputError(
                "This is the cohort that the model was trained on, but the bundle is not in its run's "
                "folder, which says who was held out. Pass that run's splits.csv as --labels."
            )
        if namesakes:
            logger.warning(
                "IDs such as %s also occur in the training cohort. No scan does, so they are taken for other "
                "people; if they are the same, remove them.",
                a_few(sorted(namesakes)),
            )
        return _Selection(scans, scope, overlap_checked=participants.complete and not namesakes)


def evaluator(
    *,
    cohort: EvaluationCohort,
    dataset: Any,
    inferer: AutocastInferer,
    batch_size: int,
    output_dir: str | None,
    val_handlers: Sequence[Any] | None = None,
) -> SupervisedEvaluator:
    """Return an engine whose `run()` writes predictions.csv, metrics.json, report.html and cases.html."""
    # Imported here, so that inference does not wait for the plotting library.
    from admri.evaluation.confounds import ConfoundModel
    from admri.evaluation.report import summary, write_evaluation
    from admri.evaluation.study import Study

    model = cohort.model

    def start() -> None:
        reuse_freed_memory(inferer.device)
        model.load()
        model.check_classes(may_rename=True)
        model.output_folder(output_dir, other_result="experiment.json")
        if model.threshold != (stored := model.bundle.record.threshold):
            raise InputError(
                f"--threshold is {model.threshold}, but evaluation uses the bundle's own, {stored:.3g}, "
                "which was chosen without the test people. Leave the option out."
            )

    def finish(engine: SupervisedEvaluator, logits: Tensor, labels: Tensor) -> None:
        folder = required("output_dir", output_dir)
        scans, scope, overlap_checked = cohort.selection
        record, scores = model.bundle.record, probabilities(logits, model.calibration)
        rows = prediction_rows(list(scans["image"]), list(scans["scan"]), scores, model)
        for row, subject, label in zip(rows, scans["subject"], scans["label"], strict=True):
            row.update(subject=subject, label=model.classes[label])
        write_csv(folder / "predictions.csv", (*COLUMNS, "subject", "label"), rows)

        is_scored = scans["status"] == "ok"
        parent = {"fine-tuned from": record.parent["name"]} if record.parent else {}
        study = Study(
            bundle=record.name,
            classes=(model.classes[0], model.classes[1]),
            threshold=model.threshold,
            scope=scope,
            synthetic_training=record.synthetic,
            synthetic_scans=any(map(is_phantom, scans["path"])),
            overlap_checked=overlap_checked,
            excluded=cohort.by_class(scans["label"][~is_scored]),
            unlabelled=Counter(row["reason"] for row in cohort.left_out),
            history=record.history,
            best_epoch=record.best_epoch,
            training_counts=record.people,
            settings=record.preprocessing | record.options | parent,
            versions=versions(),
            label_column=cohort.label_column,
            calibration=model.calibration,
            confounds=ConfoundModel(**record.confounds) if record.confounds else None,
        )
        metrics = write_evaluation(folder, scans[is_scored].assign(probability=scores), study)
        if metrics["auc"]["value"] is not None:
            engine.state.metrics["auc"] = metrics["auc"]["value"]
        logger.info("%s\nReport: %s", summary(metrics), folder / "report.html")

    return scorer(
        network=model.network,
        dataset=dataset,
        inferer=inferer,
        batch_size=batch_size,
        handlers=val_handlers,
        start=start,
        finish=finish,
    )
