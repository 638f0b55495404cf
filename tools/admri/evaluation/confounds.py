"""What age, sex and site alone achieve: the score to beat for a model that claims to see disease."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from admri.evaluation.demographics import SMALLEST_GROUP, covariate_table
from admri.evaluation.intervals import estimate_differences, estimate_metrics
from admri.evaluation.metrics import Floats

_FOLDS = 5


@dataclass(frozen=True)
class ConfoundModel:
    """A logistic regression on age, sex and site. Bundles store it, so it holds aggregates only.

    Attributes:
        age: The mean and SD that standardise age, or None if age is not used.
        levels: The sexes and sites that have a weight, by column. Each had at least five people.
        weights: Age's weight, if it is used, and then those of the levels in order.
    """

    age: list[float] | None
    levels: dict[str, list[str]]
    weights: list[float]

    @classmethod
    def fit(cls, scans: pd.DataFrame, *, covariates: Sequence[str]) -> Self | None:
        """Fit on `label`, with each `person` counting once. Return None if no covariate can be used."""
        table = covariate_table(scans, covariates)
        ages = table.groupby("person")["age"].mean().dropna()
        age = [float(ages.mean()), float(ages.std())] if len(ages) >= SMALLEST_GROUP else None
        levels = {}
        for column in ("sex", "site"):
            people = table.groupby(column)["person"].nunique()
            if len(people) > 1 and (common := list(people.index[people >= SMALLEST_GROUP])):
                levels[column] = common
        model = cls(age=age if ages.nunique() > 1 else None, levels=levels, weights=[])
        if not model.variables_in(table) or table["label"].nunique() < 2:
            return None

        from sklearn.linear_model import LogisticRegression

        shares = 1 / table.groupby("person")["label"].transform("size")
        regression = LogisticRegression(max_iter=1000).fit(model._design(table), table["label"], shares)
        return replace(model, weights=regression.coef_[0].tolist())

    def variables_in(self, table: pd.DataFrame) -> list[str]:
        """Return the variables for which some row of a `covariate_table` has a value with a weight."""
        age = ["age"] if self.age and table["age"].notna().any() else []
        return age + [column for column, levels in self.levels.items() if table[column].isin(levels).any()]

    def scores(self, table: pd.DataFrame) -> Floats:
        """Return the log-odds, up to a constant, of the rows of a `covariate_table`."""
        return self._design(table) @ self.weights

    def _design(self, table: pd.DataFrame) -> Floats:
        # A missing value, or a level that was not fitted, adds nothing.
        columns = [((table["age"] - self.age[0]) / self.age[1]).fillna(0)] if self.age else []
        columns += [table[column] == level for column, levels in self.levels.items() for level in levels]
        return np.array(columns, dtype=float).T


def confound_baseline(
    scans: pd.DataFrame, trained: ConfoundModel | None, *, covariates: Sequence[str]
) -> dict[str, Any]:
    """Return the baseline's `auc`, and the model's `auc_gain` over it on the same scans; or else a `reason`.

    Args:
        scans: `person`, `label` and `probability`, with whichever covariates are known.
        trained: The baseline of the model's training split. Without one that these scans can use, it is
            cross-validated on them.
        covariates: Those of age, sex and site that are not themselves the label.
    """
    table = covariate_table(scans, covariates)
    if table["label"].nunique() < 2:
        return {"reason": "Only one class."}
    if trained and (variables := trained.variables_in(table)):
        fitted_on, scores = "training split", trained.scores(table)
    else:
        fitted_on, (variables, scores) = "cross-validation", _cross_validate(table, covariates)
    if not variables:
        return {"reason": "Age, sex and site are unknown, do not vary, or are known for too few people."}
    labels, people = scans["label"], scans["person"]
    gain = estimate_differences(
        labels, (scores, scans["probability"]), people, thresholds=(0, 0), names=["auc"]
    )
    return {
        "variables": variables,
        "fitted_on": fitted_on,
        "auc": estimate_metrics(labels, scores, people, threshold=0, names=["auc"])["auc"],
        "auc_gain": gain["auc"],
    }


def _cross_validate(table: pd.DataFrame, covariates: Sequence[str]) -> tuple[list[str], Floats]:
    """Return the variables that were used, and each scan's score from a fit that left its person out."""
    # People are dealt out class by class, so that the folds are stratified.
    classes = table.groupby("person")["label"].max().sample(frac=1, random_state=0).sort_values(kind="stable")
    folds = table["person"].map(pd.Series(np.arange(len(classes)) % _FOLDS, classes.index)).to_numpy()
    used: set[str] = set()
    scores = np.zeros(len(table))
    for fold in np.unique(folds):
        rest = table[folds != fold]
        if model := ConfoundModel.fit(rest, covariates=covariates):
            # Centred, or the folds' different constants would decide the pooled ranking.
            scores[folds == fold] = model.scores(table[folds == fold]) - model.scores(rest).mean()
            used.update(model.variables_in(rest))
    return [name for name in covariates if name in used], scores
