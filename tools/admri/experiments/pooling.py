"""Join the evaluations of a cross-validation's folds into one."""

import logging
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from admri.evaluation.intervals import estimate_metrics
from admri.evaluation.metrics import METRIC_TITLES
from admri.evaluation.report import summary, write_evaluation
from admri.evaluation.study import Study
from admri.evaluation.wording import format_estimate, format_score
from admri.files import from_cell, write_csv, write_json
from admri.workflows.trained import TrainedBundle, read_json

logger = logging.getLogger(__name__)

# The report needs one threshold, and an average of the folds' would have been chosen on the tested people.
_COMMON_THRESHOLD = 0.5
_METRICS_OF_CALLS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1")
_UNUSED_OPTIONS = ("test_size", "balanced_test")


def pool_folds(
    folder: Path, runs: Mapping[int, Path], cohort: pd.DataFrame, *, fold_seed: int
) -> dict[str, Any]:
    """Write predictions.csv, metrics.json and report.html to `folder`, and return the metrics.

    Args:
        folder: Where they go.
        runs: Each fold's run, with its evaluation in `test`.
        cohort: The table that the folds were drawn from.
        fold_seed: The seed that drew them.
    """
    record = TrainedBundle(runs[1] / "bundle").record
    results = {fold: read_json(run / "test/metrics.json") for fold, run in runs.items()}
    rows = pd.concat([_predictions(run).assign(fold=fold) for fold, run in runs.items()], ignore_index=True)
    by_image = cohort.set_index(cohort["image"].map(from_cell))
    scans = by_image.loc[rows["image"].map(from_cell)].reset_index(drop=True)
    is_scored = rows["status"] == "ok"
    scores = scans[is_scored].assign(probability=rows["probability"][is_scored].map(float))

    by_fold = _by_fold(results, scores)
    findings = _describe(by_fold)
    options = {name: value for name, value in record.options.items() if name not in _UNUSED_OPTIONS}
    parent = {"fine-tuned from": record.parent["name"]} if record.parent else {}
    excluded = scans["label"][~is_scored]
    study = Study(
        bundle=record.name,
        classes=(record.classes[0], record.classes[1]),
        threshold=_COMMON_THRESHOLD,
        scope=f"the held-out folds of a {len(runs)}-fold cross-validation",
        synthetic_training=any(result["synthetic_training"] for result in results.values()),
        synthetic_scans=any(result["synthetic_scans"] for result in results.values()),
        overlap_checked=all(result["overlap_checked"] for result in results.values()),
        excluded={name: int((excluded == label).sum()) for label, name in enumerate(record.classes)},
        settings=findings | {"fold_seed": fold_seed} | record.preprocessing | options | parent,
        versions=record.versions,
        label_column=options["label_column"],
    )
    write_csv(folder / "predictions.csv", list(rows.columns), rows.to_dict("records"))
    metrics = write_evaluation(folder, scores, study) | by_fold
    write_json(folder / "metrics.json", metrics)
    lines = [summary(metrics), *(f"{title}: {text}." for title, text in findings.items())]
    logger.info("\n%s\nReport: %s", "\n".join(lines), folder / "report.html")
    return metrics


def _predictions(run: Path) -> pd.DataFrame:
    return pd.read_csv(run / "test/predictions.csv", dtype=str, keep_default_na=False)


def _by_fold(results: Mapping[int, Mapping[str, Any]], scores: pd.DataFrame) -> dict[str, Any]:
    aucs = [result["auc"]["value"] for result in results.values()]
    thresholds = scores["fold"].map({fold: result["threshold"] for fold, result in results.items()})
    calls = (scores["probability"] >= thresholds).astype(float)
    of_calls = estimate_metrics(scores["label"], calls, scores["person"], threshold=0.5)
    return {
        "folds": [
            {"fold": fold, **{name: result[name] for name in ("auc", "threshold", "counts")}}
            for fold, result in results.items()
        ],
        "fold_auc": {"mean": statistics.mean(aucs), "sd": statistics.stdev(aucs)},
        "at_fold_thresholds": {name: of_calls[name] for name in _METRICS_OF_CALLS},
    }


def _describe(by_fold: Mapping[str, Any]) -> dict[str, str]:
    aucs = ", ".join(format_score(fold["auc"]["value"]) for fold in by_fold["folds"])
    mean, deviation = by_fold["fold_auc"].values()
    calls = [
        f"{METRIC_TITLES[name].lower()} {format_estimate(by_fold['at_fold_thresholds'][name])}"
        for name in ("accuracy", "sensitivity", "specificity")
    ]
    return {
        "AUC by fold": f"{aucs}; mean {format_score(mean)}, SD {deviation:.3f}",
        "At each fold's own threshold": ", ".join(calls),
    }
