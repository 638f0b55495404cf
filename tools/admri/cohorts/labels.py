"""Turn a labels table into a checked cohort."""

import logging
import os
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from admri.cohorts.images import ImageFinder, file_identity
from admri.cohorts.people import person_key
from admri.cohorts.problems import Problems, a_few, describe_cells
from admri.cohorts.splits import check_split_column
from admri.cohorts.tables import column_key, read_table
from admri.cohorts.values import (
    category_key,
    is_blank,
    parse_age,
    parse_sex,
    parse_split,
    read_levels,
    usual_spellings,
)
from admri.errors import InputError, suggest

logger = logging.getLogger(__name__)

COLUMNS = ("image", "path", "subject", "person", "label", "session", "age", "sex", "site", "split")

_OPTIONAL = ("session", "age", "sex", "site", "split")
_BIDS_NAMES = {"subject": "participant_id", "session": "session_id", "sex": "gender"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xls", ".xlsx"}


def read_cohort(
    dataset_dir: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    label_column: str = "diagnosis",
    classes: Sequence[object] = ("CN", "AD"),
    min_classes: int = 2,
) -> pd.DataFrame:
    """Read and check a labels table, without opening any scan.

    Args:
        dataset_dir: The folder that the table's `image` paths are relative to.
        labels: A CSV, TSV, xls or xlsx table. The default is `labels.csv` in `dataset_dir`.
        label_column: The column that holds each scan's class.
        classes: The two classes, as a pair or as text like "CN,AD". The second is the positive one.
        min_classes: How many of the two must occur.

    Returns:
        A row for each scan, sorted by person and image, with the columns `image` (as in the table, with
        forward slashes), `path` (an absolute `Path`), `subject` (as spelled), `person` (see `person_key`),
        `label` (0 or 1), and `session`, `age`, `sex`, `site` and `split`, which may hold missing values.

    Raises:
        InputError: It lists all of the cohort's problems.

    Example:
        >>> cohort = read_cohort("ixi", label_column="sex", classes=("F", "M"))  # doctest: +SKIP
    """
    names, label_column = _class_names(classes), str(label_column)
    folder = Path(dataset_dir).expanduser().resolve()
    table_path = Path(labels).expanduser() if labels else folder / "labels.csv"
    wanted = ("image", "subject", *_OPTIONAL, *_BIDS_NAMES.values())
    label_column = {column_key(name): name for name in wanted}.get(column_key(label_column), label_column)
    _check_table_exists(table_path, folder, is_default=not labels)

    table = read_table(table_path, columns=(*wanted, label_column))
    problems = Problems(table_path)
    if "sex" in table or "gender" in table:
        _decode_sex(table, table_path, problems, classes=names if label_column in ("sex", "gender") else ())
    for name, other in _BIDS_NAMES.items():
        if name not in table and other in table:
            table[name] = table[other]
    _check_columns(table, label_column, problems)

    cohort = pd.DataFrame(None, index=table.index, columns=list(COLUMNS))
    if "image" in table:
        cohort["image"] = _each(table["image"], lambda image: image.replace("\\", "/"))
        cohort["path"] = _find_images(cohort["image"], folder, problems)
    if "subject" in table:
        cohort["subject"] = table["subject"]
        cohort["person"] = _identify_people(table["subject"], problems)
    if label_column in table:
        cohort["label"] = _parse_labels(table[label_column], names, min_classes, problems)
    if "split" in table:
        cohort["split"] = _parse_splits(table["split"], cohort, problems)
    problems.raise_if_any()

    if label_column == "sex":  # Codes given as --classes are no stray values, though we cannot name them.
        table["sex"] = _each(table["sex"], lambda cell: parse_sex(cell) or "")
    for name in ("session", "age", "sex", "site"):
        if name in table:
            parse = {"age": parse_age, "sex": parse_sex}.get(name) or usual_spellings(table[name]).get
            cohort[name] = _parse_optional(table[name], parse, table_path)
    cohort = cohort.astype({"label": int, "age": float})
    return cohort.sort_values(["person", "image"], ignore_index=True)


def _each(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """Apply a function once to each distinct value; most columns have very few."""
    results = {cell: function(cell) for cell in cells.unique()}
    return pd.Series([results[cell] for cell in cells], index=cells.index, dtype=object)


def _blank(cells: pd.Series) -> pd.Series:
    return _each(cells, is_blank).astype(bool)


def _class_names(classes: Sequence[object]) -> list[str]:
    # The command line hands over "CN,AD" as a tuple, but "no dementia,AD" as text and "1" as a number.
    given = classes if isinstance(classes, list | tuple) else str(classes).split(",")
    names = [str(name).strip() for name in given]
    if len(names) != 2 or not all(names) or category_key(names[0]) == category_key(names[1]):
        raise InputError(f"--classes must be two different names, like CN,AD, but is {','.join(names)!r}.")
    return names


def _folder_problem(folder: Path) -> str | None:
    if not folder.exists():
        return f"--dataset_dir {folder} does not exist. Give the folder that holds the scans."
    if not folder.is_dir():
        return f"--dataset_dir {folder} is a file. Give the scans' folder, and the table as --labels."
    if not any(folder.iterdir()):
        return f"--dataset_dir {folder} is empty. Give the folder that holds the scans."
    return None


def _check_table_exists(table_path: Path, folder: Path, *, is_default: bool) -> None:
    if table_path.is_file():
        return
    lines = [problem] if (problem := _folder_problem(folder)) else []
    if not (lines and is_default):
        nearby = [] if lines else sorted(p for p in folder.iterdir() if p.suffix.lower() in _TABLE_SUFFIXES)
        hint = f" Did you mean {a_few(nearby)}?" if nearby else ""
        lines.append(f"There is no labels table at {table_path}. Give its path as --labels.{hint}")
    raise InputError("\n".join(lines))


def _check_columns(table: pd.DataFrame, label_column: str, problems: Problems) -> None:
    required = ("image", "subject", label_column)
    others = {name.casefold(): name for name in table if name not in (*required, *_OPTIONAL)}
    missing = [name for name in required if name not in table]
    for name in missing:
        hint = suggest(name.casefold(), (other.casefold() for other in table if other not in required))
        remedy = "Add it, or name another with --label_column." if name == label_column else "Add it."
        columns = f" The columns are {a_few(table.columns, most=10)}." if name == missing[-1] else ""
        problems.add(f"No {name!r} column.{hint} {remedy}{columns}")
    # Ignoring "splits" without a word would replace the user's test set with a random one.
    for name in _OPTIONAL:
        if name not in table and (near := get_close_matches(name, list(others), n=1, cutoff=0.8)):
            logger.warning(
                "The column %r is not used. If it is meant as %r, rename it.", others[near[0]], name
            )


def _decode_sex(table: pd.DataFrame, table_path: Path, problems: Problems, *, classes: Sequence[str]) -> None:
    """Replace numeric sex codes by their meaning in the sidecar. `classes` is given if sex is the label."""
    column = "sex" if "sex" in table else "gender"
    codes = _each(table[column], category_key)
    is_code = codes.str.isdecimal() & ~codes.isin([category_key(name) for name in classes])
    if not is_code.any():
        return
    sidecar = table_path.with_suffix(".json")
    meanings = codes.map(read_levels(sidecar, column))
    unexplained = is_code & meanings.isna()
    problems.add_cells(
        "Sex is a number, and studies differ on which is which",
        table.loc[unexplained, column],
        ("Pass the female and then the male code as --classes, write" if classes else "Write")
        + f" F and M in the table, or give the codes in {sidecar.name} beside it, like "
        + f'{{"{column}": {{"Levels": {{"1": "male", "2": "female"}}}}}}.',
    )
    table[column] = table[column].mask(is_code & ~unexplained, meanings)


def _find_images(images: pd.Series, folder: Path, problems: Problems) -> pd.Series:
    blank = _blank(images)
    problems.add_cells("Blank image", images[blank], "Give the scan's path, or remove the row.")
    images = images[~blank]
    paths = _each(images, ImageFinder(folder).find)
    lost = paths.isna()
    if (lost.any() or not folder.is_dir()) and (problem := _folder_problem(folder)):
        problems.add(problem)
    else:
        problems.add_cells("Image not found", images[lost], f"Paths are absolute or relative to {folder}.")

    files = pd.Series([file_identity(path) for path in paths[~lost]], index=paths.index[~lost], dtype=object)
    repeated = files[files.duplicated(keep=False)]
    first_spelling = images[repeated.index].groupby(repeated.factorize()[0]).transform("first")
    problems.add_cells("One image listed more than once", first_spelling, "Keep one row for each scan.")
    return paths


def _identify_people(subjects: pd.Series, problems: Problems) -> pd.Series:
    people = _each(subjects, person_key)
    blank = _blank(subjects) | (people == "")
    problems.add_cells("Blank subject", subjects[blank], "Give an ID: splits are made by person.")
    return people.mask(blank)


def _parse_labels(cells: pd.Series, names: list[str], min_classes: int, problems: Problems) -> pd.Series:
    is_sex = {parse_sex(name) for name in names} == {"F", "M"}
    key = parse_sex if is_sex else category_key
    labels = _each(cells, key).map({key(name): label for label, name in enumerate(names)})
    unmatched = cells[labels.isna()]
    blank = _blank(unmatched)
    problems.add_cells(
        f"Unknown {cells.name}",
        unmatched[~blank],
        f"The classes are {names[0]} and {names[1]}: remove other rows, or pass other --classes.",
    )
    problems.add_cells(f"Blank {cells.name}", unmatched[blank], "Fill it in, or remove the row.")
    present = labels.dropna().unique()
    if 0 < len(present) < min_classes:
        found = int(present[0])
        problems.add(
            f"One class only: no row has {cells.name} {names[1 - found]}, and training needs both it and "
            f"{names[found]}. Add such scans, or check --label_column and --classes."
        )
    return labels


def _parse_splits(cells: pd.Series, cohort: pd.DataFrame, problems: Problems) -> pd.Series:
    splits = _each(cells, lambda cell: None if is_blank(cell) else parse_split(cell) or cell)
    check_split_column(cohort.assign(split=splits), problems)
    return splits


def _parse_optional(cells: pd.Series, parse: Callable[[str], object], table_path: Path) -> pd.Series:
    """Parse a column that only describes the cohort, so a stray value is worth a warning and no more."""
    blank = _blank(cells)
    values = _each(cells, parse).mask(blank, None)
    if len(stray := cells[values.isna() & ~blank]):
        logger.warning("%s: %s is taken as not known for %s.", table_path, cells.name, describe_cells(stray))
    return values
