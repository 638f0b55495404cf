"""Turn a labels table into a checked cohort."""

import logging
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from admri.cohorts.images import ImageFinder, file_identity
from admri.cohorts.people import person_key
from admri.cohorts.problems import Problems, a_few, describe_cells
from admri.cohorts.splits import check_split_column
from admri.cohorts.tables import TABLE_SUFFIXES, column_key, peek_columns, read_table
from admri.cohorts.values import (
    category_key,
    is_blank,
    parse_age,
    parse_orientation,
    parse_sex,
    parse_split,
    read_levels,
    usual_spellings,
)
from admri.errors import InputError, suggest

logger = logging.getLogger(__name__)

_OPTIONAL = ("session", "age", "sex", "site", "split", "orientation")
COLUMNS = ("image", "path", "subject", "person", "label", *_OPTIONAL)

_PARSERS: dict[str, Callable[[str], object]] = {
    "age": parse_age,
    "sex": parse_sex,
    "orientation": parse_orientation,
}
_BIDS_NAMES = {"subject": "participant_id", "session": "session_id", "sex": "gender"}


def is_labels_table(path: Path) -> bool:
    """Tell whether a file names its scans itself, unlike a study's own tables."""
    return path.is_file() and "image" in peek_columns(path)


def default_table(folder: Path) -> Path:
    """Return a folder's `labels.csv` or, if it has none, its labels table of that name in another format."""
    usual = folder / "labels.csv"
    if usual.exists():
        return usual
    named = sorted(path for path in folder.glob("[Ll]abels.*") if path.suffix.lower() in TABLE_SUFFIXES)
    if len(found := list(filter(is_labels_table, named))) > 1:
        raise InputError(f"{a_few(found)} could each be the labels table. Give one as --labels.")
    return found[0] if found else usual


def read_labels(
    folder: Path, *, labels: Path | None, label_column: str, classes: Sequence[str], min_classes: int
) -> pd.DataFrame:
    """Read a labels table from its file. The arguments and the result are those of `read_cohort`."""
    table_path = labels or default_table(folder)
    wanted = ("image", "subject", *_OPTIONAL, *_BIDS_NAMES.values())
    label_column = {column_key(name): name for name in wanted}.get(column_key(label_column), label_column)
    check_table_exists(table_path, folder, is_default=not labels)
    return check_table(
        read_table(table_path, columns=(*wanted, label_column)),
        table_path=table_path,
        folder=folder,
        label_column=label_column,
        classes=classes,
        min_classes=min_classes,
    )


def check_table(
    table: pd.DataFrame,
    *,
    table_path: Path,
    folder: Path,
    label_column: str,
    classes: Sequence[str],
    min_classes: int,
) -> pd.DataFrame:
    """Turn a labels table's cells into a cohort, or raise one error with all of its problems."""
    names = list(classes)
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
    for name in ("session", "site", *_PARSERS):
        if name in table:
            parse = _PARSERS.get(name) or usual_spellings(table[name]).get
            cohort[name] = _parse_optional(table[name], parse, table_path)
    cohort = cohort.astype({"label": int, "age": float})
    return cohort.sort_values(["person", "image"], ignore_index=True)


def _each(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """Apply a function once to each distinct value; most columns have very few."""
    results = {cell: function(cell) for cell in cells.unique()}
    return pd.Series([results[cell] for cell in cells], index=cells.index, dtype=object)


def _blank(cells: pd.Series) -> pd.Series:
    return _each(cells, is_blank).astype(bool)


def class_names(classes: Sequence[object]) -> list[str]:
    """Return the two names that --classes gives."""
    # The command line hands over "CN,AD" as a tuple, but "no dementia,AD" as text and "1" as a number.
    given = classes if isinstance(classes, list | tuple) else str(classes).split(",")
    names = [str(name).strip() for name in given]
    if len(names) != 2 or not all(names) or category_key(names[0]) == category_key(names[1]):
        raise InputError(f"--classes must be two different names, like CN,AD, but is {','.join(names)!r}.")
    return names


def folder_problem(folder: Path) -> str | None:
    """Say why a path cannot be the folder of a cohort, if it cannot."""
    if not folder.exists():
        return f"--dataset_dir {folder} does not exist. Give the folder that holds the scans."
    if not folder.is_dir():
        return f"--dataset_dir {folder} is a file. Give the scans' folder, and the table as --labels."
    if not any(folder.iterdir()):
        return f"--dataset_dir {folder} is empty. Give the folder that holds the scans."
    return None


def check_table_exists(table_path: Path, folder: Path, *, is_default: bool) -> None:
    """Raise an error that names a missing table, and the folder if that is at fault too."""
    if table_path.is_file():
        return
    lines = [problem] if (problem := folder_problem(folder)) else []
    if not (lines and is_default):
        nearby = [] if lines else sorted(p for p in folder.iterdir() if p.suffix.lower() in TABLE_SUFFIXES)
        hint = f" Did you mean {a_few(nearby)}?" if nearby else ""
        lines.append(f"There is no labels table at {table_path}. Give its path as --labels.{hint}")
    raise InputError("\n".join(lines))


def _check_columns(table: pd.DataFrame, label_column: str, problems: Problems) -> None:
    required = ("image", "subject", label_column)
    missing = [name for name in required if name not in table]
    for name in missing:
        hint = suggest(name.casefold(), (other.casefold() for other in table if other not in required))
        remedy = "Add it, or name another with --label_column." if name == label_column else "Add it."
        columns = f" The columns are {a_few(table.columns, most=10)}." if name == missing[-1] else ""
        problems.add(f"No {name!r} column.{hint} {remedy}{columns}")
    warn_of_near_misses(
        used=list(table), unused=[name for name in table if name not in (*required, *_OPTIONAL)]
    )


def warn_of_near_misses(*, used: Collection[str], unused: Collection[str]) -> None:
    """Ignoring "splits" without a word would replace the user's test set with a random one."""
    others = {name.casefold(): name for name in unused}
    for name in _OPTIONAL:
        if name not in used and (near := get_close_matches(name, list(others), n=1, cutoff=0.8)):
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
    if (lost.any() or not folder.is_dir()) and (problem := folder_problem(folder)):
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
    # BIDS allows sub-sub01 beside sub-01, so these cannot simply be joined.
    keys = set(people)
    twins = {key for key in keys if key.startswith("sub") and key[3:] in keys and key[3:4].isdecimal()}
    problems.add_cells(
        "These IDs may name one person",
        subjects[people.isin(twins | {key[3:] for key in twins})],
        "Spell one person's ID alike in every row, or give two people clearly different ones.",
    )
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
