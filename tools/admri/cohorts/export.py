"""Write a download's cohort as a labels table."""

import filecmp
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from admri.cohorts.importing import import_download
from admri.cohorts.labels import check_table, default_table
from admri.cohorts.records import explain_exclusion
from admri.cohorts.settings import ImportSettings
from admri.cohorts.sources import sources
from admri.cohorts.summary import summarise
from admri.errors import InputError
from admri.files import write_csv

_Table = tuple[list[str], list[dict[str, Any]]]


def export_cohort(
    folder: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    settings: ImportSettings,
) -> str:
    """Write the kept scans to `output`, and the others beside it, and return a summary of both.

    Raises:
        InputError: The download cannot be read, no scan is kept, or another table has the output's name.
    """
    folder, output = Path(folder).expanduser().resolve(), Path(output).expanduser()
    if output.suffix.lower() != ".csv":
        raise InputError(f"--output must be a file name that ends in .csv, but is {str(output)!r}.")
    tables = Path(labels).expanduser().resolve() if labels else None
    imported = import_download(folder, labels=tables, settings=settings)
    if imported is None:
        titles = ", ".join(source.title for source in sources().values() if source.tables)
        raise InputError(
            f"{folder} holds no scans in a known layout ({titles}). Unpack the download, or give a table "
            f"with the columns image, subject and {settings.label_column} as --labels."
        )
    summary = summarise(imported)
    if not imported.kept:
        examples = {row["reason"]: row for row in imported.excluded()}.values()
        reasons = "".join(f"\n  {row['image']}: {explain_exclusion(row)}" for row in examples)
        raise InputError(f"No scan is kept. {summary}\n\nFor example:{reasons}")
    columns = imported.columns()
    # Paths and splits that people typed can be wrong in ways that training would refuse.
    if "split" in columns or not imported.is_listed:
        check_table(
            imported.table(),
            table_path=folder if imported.is_listed else tables or default_table(folder),
            folder=folder,
            label_column=settings.label_column,
            classes=settings.classes,
            min_classes=1,
        )
    left_out = output.with_name(f"{output.stem}_excluded.csv")
    files: dict[Path, _Table] = {
        output: (columns, [row | {"image": _as_plain_text(row["image"])} for row in imported.rows()]),
        left_out: (["image", "subject", "reason", "detail"], imported.excluded()),
    }
    for path, table in files.items():
        _refuse_to_replace(path, table)
    for path, table in files.items():
        write_csv(path, *table)
    return f"{summary}\nWrote {output}. {left_out} lists the excluded scans with their reasons."


def _as_plain_text(image: str) -> str:
    """Keep a path from looking like a formula, whose escape would make it another path."""
    return f"./{image}" if image.startswith(tuple("=+-@")) else image


def _refuse_to_replace(path: Path, table: _Table) -> None:
    if not os.path.lexists(path):
        return
    with TemporaryDirectory() as scratch:
        write_csv(fresh := Path(scratch, path.name), *table)
        if not (path.is_file() and filecmp.cmp(fresh, path, shallow=False)):
            raise InputError(f"{path} exists, and is never overwritten. Give another --output, or remove it.")
