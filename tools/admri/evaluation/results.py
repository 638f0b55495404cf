"""Assemble the content of metrics.json from a table of scored scans."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from admri.evaluation import intervals
from admri.evaluation.confounds import confound_baseline
from admri.evaluation.demographics import SMALLEST_GROUP, covariates_of
from admri.evaluation.metrics import METRIC_TITLES, ScoreError, Sweep, check_probabilities, checked
from admri.evaluation.study import Study
from admri.evaluation.subgroups import subgroup_results

_CONFUSION_CELLS = ("true_negative", "false_positive", "false_negative", "true_positive")
_MOST_BINS = 10
_PEOPLE_PER_BIN = 8


def evaluate(scores: pd.DataFrame, study: Study) -> dict[str, Any]:
    """Return the results by scan, with the same under "by_person", as plain JSON values.

    Args:
        scores: One row for each scored scan, with `person`, `label` (0 or 1) and `probability`, and `age`,
            `sex` and `site` where they are known.
        study: The model and the circumstances.

    Raises:
        ScoreError: If there is no scan, a probability is not finite, or a label or person is missing.
    """
    check_probabilities(checked(scores["label"], scores["probability"])[1])
    if nameless := scores["person"].isna().sum():
        raise ScoreError(f"{nameless} of {len(scores)} scans name no person; the intervals resample people.")
    # Sorted, so that the order of the rows cannot change the last digits.
    scans = scores.astype({"person": str, "label": int, "probability": float}).sort_values(
        ["person", "label", "probability"], ignore_index=True
    )
    # Someone whose diagnosis changed between visits is one case in each class, and still resampled as one.
    people = scans.groupby(["person", "label"], as_index=False)["probability"].mean()
    covariates = covariates_of(study.label_column, study.classes)
    return {
        **_performance(scans, study.threshold),
        "by_person": _performance(people, study.threshold),
        "calibration": _calibration(scans, study),
        "subgroups": subgroup_results(
            scans, covariates=covariates, threshold=study.threshold, classes=study.classes
        ),
        "confound_baseline": confound_baseline(scans, study.confounds, covariates=covariates),
        "threshold": float(study.threshold),
        "counts": _counts(scans, study),
        "bundle": study.bundle,
        "classes": list(study.classes),
        "scope": study.scope,
        "synthetic": bool(study.synthetic_training or study.synthetic_scans),
        "synthetic_training": bool(study.synthetic_training),
        "synthetic_scans": bool(study.synthetic_scans),
        "overlap_checked": bool(study.overlap_checked),
        "intervals": {
            "method": "Bayesian bootstrap over people, with Jeffreys' prior",
            "level": intervals.LEVEL,
            "resamples": intervals.RESAMPLES,
            "seed": intervals.SEED,
        },
    }


def _performance(cases: pd.DataFrame, threshold: float) -> dict[str, Any]:
    labels, probabilities = checked(cases["label"], cases["probability"])
    cells = Sweep.over(labels, probabilities).confusion(threshold)
    return {
        **intervals.estimate_metrics(
            labels, probabilities, cases["person"], threshold=threshold, names=[*METRIC_TITLES, "brier"]
        ),
        "confusion_matrix": dict(zip(_CONFUSION_CELLS, map(int, cells), strict=True)),
    }


def _calibration(scans: pd.DataFrame, study: Study) -> dict[str, Any]:
    """Return the fit, the Brier score of guessing the prevalence, and the reliability plot's points."""
    count = min(max(scans["person"].nunique() // _PEOPLE_PER_BIN, 1), _MOST_BINS)
    # By rank, so that the bins are about equally full and tied scans share one.
    bins = (scans["probability"].rank(method="min") - 1) * count // len(scans)
    points = [
        {
            "scans": len(part),
            "predicted": float(part["probability"].mean()),
            # Calling every scan positive is as accurate as positive scans are common.
            "observed": intervals.estimate_metrics(
                part["label"], part["probability"], part["person"], threshold=0, names=["accuracy"]
            )["accuracy"],
        }
        for _, part in scans.groupby(bins)
        if part["person"].nunique() >= SMALLEST_GROUP
    ]
    return {
        "fit": study.calibration and asdict(study.calibration),
        "brier_of_prevalence": float(scans["label"].var(ddof=0)),
        "reliability": points,
    }


def _counts(scans: pd.DataFrame, study: Study) -> dict[str, Any]:
    def count(rows: pd.DataFrame, excluded: int) -> dict[str, int]:
        return {"scans": len(rows), "people": int(rows["person"].nunique()), "excluded": int(excluded)}

    by_class = {
        name: count(scans[scans["label"] == label], study.excluded.get(name, 0))
        for label, name in enumerate(study.classes)
    }
    return {**count(scans, sum(study.excluded.values())), "by_class": by_class}
