"""Cross-validation by person."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from admri.cohorts import assign_splits
from admri.errors import InputError
from admri.experiments.experiment import Experiment
from admri.experiments.pooling import pool_folds

logger = logging.getLogger(__name__)


def cross_validate(
    bundle: str | Path, options: Mapping[str, Any], *, folds: int = 5, fold_seed: int | None = None
) -> dict[str, Any]:
    """Test each person once, by a model that was trained and chosen without them.

    Args:
        bundle: A bundle's name or folder.
        options: Options of its train config; the results go to `output_dir`.
        folds: How many parts the people are divided into.
        fold_seed: Fixes the folds and their validation people. The default is the config's `seed`.

    Returns:
        The content of metrics.json.
    """
    for name in ("test_size", "balanced_test"):
        if name in options:
            raise InputError(f"--{name} is {options[name]}, but crossval tests on each fold. Use --folds.")
    experiment = Experiment(bundle, options)
    experiment.check_networks()
    cohort = experiment.cohort
    seed = cohort.seed if fold_seed is None else fold_seed

    # Drawn before preprocessing, whose failures differ between recipes, so that every model gets these folds.
    whole = cohort.read(min_classes=2)
    table = _without_test_rows(whole)
    table = table.assign(fold=assign_folds(table, folds=folds, seed=seed))
    split = partial(_split_around, validation=cohort.validation_size, seed=seed)
    tables = {fold: split(table, fold) for fold in range(1, folds + 1)}
    usable = cohort.usable(cohort.reader.prepare_cohort(table))
    cohort.refuse_unknown_overlap(
        lambda: cohort.reader.prepare_cohort(whole), remedy="pre-train on other people"
    )
    untestable = _seen_in_pretraining(experiment, usable)
    _check_testable(usable[~usable["person"].isin(untestable)], folds, pretrained=bool(untestable))
    for fold, scans in tables.items():
        if (scans.loc[usable.index].groupby("split")["label"].nunique() < 2).any():
            logger.info("Failed scans leave a split of fold %d with one class, so it is drawn again.", fold)
            tables[fold] = split(table[table.index.isin(usable.index) | (table["fold"] == fold)], fold)
    experiment.claim_folder(
        usable.assign(split=usable["fold"]), command="crossval", folds=folds, fold_seed=seed
    )

    runs = {fold: experiment.folder / f"fold-{fold}" for fold in tables}
    for fold, scans in tables.items():
        logger.info("\nFold %d of %d", fold, folds)
        left_out = (scans["split"] == "test") & scans["person"].isin(untestable)
        experiment.train_and_test(runs[fold], scans[~left_out])
    return pool_folds(experiment.folder, runs, table, fold_seed=seed)


def assign_folds(cohort: pd.DataFrame, *, folds: int, seed: int) -> pd.Series:
    """Return each scan's fold, from 1. Folds hold whole people, in the cohort's proportions of the classes.

    Raises:
        InputError: A class has fewer people than there are folds.
    """
    labels = cohort.groupby("person")["label"].max()
    smaller = np.bincount(labels, minlength=2).min()
    if not 2 <= folds <= smaller:
        raise InputError(
            f"--folds is {folds}, but must be from 2 to {smaller}, the number of people in the smaller class."
        )
    fold_of = pd.Series(0, index=labels.index)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    for fold, (_, held_out) in enumerate(splitter.split(labels, labels), start=1):
        fold_of.iloc[held_out] = fold
    return cohort["person"].map(fold_of)


def _split_around(table: pd.DataFrame, fold: int, *, validation: float, seed: int) -> pd.DataFrame:
    """Test on one fold, and draw the validation people from the others."""
    scans = table.assign(split=np.where(table["fold"] == fold, "test", "train"))
    return assign_splits(scans, validation=validation, seed=seed)


def _without_test_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a table's own test set untouched: cross-validation is used to choose between models."""
    is_test = table["split"] == "test"
    if is_test.any():
        logger.info("The table's %d test scans are left out of every fold.", is_test.sum())
    return table[~is_test].assign(split=None)


def _seen_in_pretraining(experiment: Experiment, scans: pd.DataFrame) -> set[str]:
    seen, namesakes = experiment.cohort.ancestors.seen(scans, experiment.cohort.folder)
    if people := seen | namesakes:
        logger.warning(
            "The pretrained model has seen %d of these %d people, so no fold tests on them.",
            len(people),
            scans["person"].nunique(),
        )
    return people


def _check_testable(scans: pd.DataFrame, folds: int, *, pretrained: bool) -> None:
    complete = (scans.groupby("fold")["label"].nunique() == 2).sum()
    if complete < folds:
        cause = "whom the pretrained model has not seen" if pretrained else "whose scans are usable"
        raise InputError(
            f"In {folds - complete} of the {folds} folds, a class has no people {cause}. "
            f"Lower --folds, or {'pre-train on other people' if pretrained else 'add people'}."
        )
