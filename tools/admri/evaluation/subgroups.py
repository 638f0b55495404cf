"""Results by sex, age band and site, in groups large enough to single nobody out."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from admri.evaluation.demographics import SMALLEST_GROUP, covariate_table
from admri.evaluation.intervals import estimate_metrics

SUBGROUP_METRICS = ("auc", "sensitivity", "specificity")

_UNKNOWN = "Unknown"
_AGE_BANDS = {0: "Under 20", **{age: f"{age}–{age + 9}" for age in range(20, 90, 10)}, 90: "90 and over"}


def subgroup_results(
    scans: pd.DataFrame, *, covariates: Sequence[str], threshold: float, classes: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    """Return, for each covariate that is known, its groups with their counts and their metrics by scan."""
    table = covariate_table(scans, covariates).assign(probability=scans["probability"])
    if table["person"].nunique() < SMALLEST_GROUP:
        return {}
    edges = [*_AGE_BANDS, float("inf")]
    table["age"] = pd.cut(table["age"], edges, right=False, labels=list(_AGE_BANDS.values()))

    def describe(name: str, group: pd.DataFrame) -> dict[str, Any]:
        labels, people = group["label"], group["person"]
        return {
            "group": name,
            "scans": len(group),
            "people": people.nunique(),
            "people_by_class": {title: people[labels == at].nunique() for at, title in enumerate(classes)},
            **estimate_metrics(
                labels, group["probability"], people, threshold=threshold, names=SUBGROUP_METRICS
            ),
        }

    return {
        column: [describe(name, group) for name, group in _groups(table, column)]
        for column in covariates
        if table[column].notna().any()
    }


def _groups(table: pd.DataFrame, column: str) -> list[tuple[str, pd.DataFrame]]:
    """Split the scans by a column, and pool the smallest groups until none has too few people.

    Leaving a small group out would not hide it: the totals would give it away.
    """
    groups = [
        (_UNKNOWN if pd.isna(name) else str(name), group)
        for name, group in table.groupby(column, observed=True, dropna=False)
    ]
    pooled: list[int] = []
    people: set[str] = set()
    for at in sorted(range(len(groups)), key=lambda at: groups[at][1]["person"].nunique()):
        members = set(groups[at][1]["person"])
        if len(members) < SMALLEST_GROUP or 0 < len(people) < SMALLEST_GROUP:
            pooled.append(at)
            people |= members
    if not pooled:
        return groups
    names, parts = zip(*(groups[at] for at in sorted(pooled)), strict=True)
    pool = "Other sites" if column == "site" else ", ".join(names), pd.concat(parts)
    return [*(group for at, group in enumerate(groups) if at not in pooled), pool]
