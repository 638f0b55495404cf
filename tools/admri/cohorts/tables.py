"""Read a CSV, TSV, xls or xlsx table, as people save them, into cells of text."""

import csv
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from admri.errors import InputError
from admri.files import from_cell

MAX_BYTES = 200_000_000
MAX_ROWS = 600_000  # UK Biobank lists 502,000 people
TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")

_HEADER_SEARCH_ROWS = 50
_COLUMNS_OF_A_LABELS_TABLE = 3
_PEEK_BYTES = 1 << 20
_SEPARATORS = ",;\t|"
_XLSX_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"

Rows = list[list[str]]


def read_table(path: Path, *, columns: Sequence[str]) -> pd.DataFrame:
    """Read a table whose cells stay text, so that leading zeros survive.

    Args:
        path: A CSV, TSV, xls or xlsx file. Its content decides which, not its suffix.
        columns: The columns that the caller can use; none has to be present. The sheet, separator and
            header row are those that show the most of them. They come back under these names, however
            the file spells them, and the others under the file's names.

    Returns:
        The rows that are not empty, with stripped cells, indexed by their row number in a spreadsheet.

    Raises:
        InputError: The file is unreadable, too large, ambiguous or has no rows.
    """
    cells, numbers = read_columns(path, columns=columns)
    return pd.DataFrame(cells, index=pd.Index(numbers, name="row"), dtype=object)


def read_columns(path: Path, *, columns: Sequence[str]) -> tuple[dict[str, list[str]], list[int]]:
    """Return what `read_table` does as plain lists: each column's cells, and the rows' numbers."""
    names = {column_key(column): column for column in columns}
    content = _read_bytes(path)
    if content.startswith((_XLSX_SIGNATURE, _XLS_SIGNATURE)):
        rows = _read_workbook(path, content, names)
    else:
        rows = _read_delimited(path, content, names)
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Keep only the rows of this study.")
    return _as_columns(path, rows, names)


def peek_columns(path: Path) -> set[str]:
    """Return the `column_key` of every cell that could be a header, from the top of a table of any size."""
    content = _read_bytes(path, most=_PEEK_BYTES)
    if content.startswith((_XLSX_SIGNATURE, _XLS_SIGNATURE)):
        tops = list(_read_sheets(path, _read_bytes(path), most=_HEADER_SEARCH_ROWS).values())
    else:
        if len(content) == _PEEK_BYTES and (end := content.rfind(b"\n")) > 0:
            content = content[: end + end % 2]  # between two characters, in UTF-16 too
        text = _decode(path, content)
        tops = [_top_rows(text, separator) for separator in _SEPARATORS]
    return {column_key(cell) for rows in tops for row in rows for cell in row}


def fold(text: str) -> str:
    """Return text in a form that ignores letter case, outer spaces and Unicode look-alikes."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Return a key under which `Session ID` equals `session_id`, and `Age (years)` equals `age`."""
    return re.sub(r"\((y|yrs?|years)\)$|[\s_-]", "", fold(name))


def _read_bytes(path: Path, *, most: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            if most is None:
                _check_size(path, os.fstat(file.fileno()).st_size)
            return file.read(most)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:,.0f} MB and a table may hold {MAX_BYTES / 1e6:,.0f} MB. "
            "Keep only the rows and columns of this study."
        )


def _read_sheets(path: Path, content: bytes, *, most: int) -> dict[str, Rows]:
    try:
        if content.startswith(_XLSX_SIGNATURE):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {}
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False, nrows=most)
            sheets[title] = [[_as_text(cell) for cell in row] for row in cells]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a workbook ({error}). Save it as xlsx or CSV.") from error
    return sheets


def _read_workbook(path: Path, content: bytes, names: dict[str, str]) -> Rows:
    sheets = _read_sheets(path, content, most=MAX_ROWS + 1)
    fits = {title: _best_fit(rows, names) for title, rows in sheets.items()}
    best = max(fits, key=fits.__getitem__)
    # Nothing would say that the scans of a sheet with fewer columns are missing.
    rivals = [
        title
        for title, (known, _) in fits.items()
        if known and (known == fits[best][0] or _lists_scans(sheets[title], names))
    ]
    if len(rivals) > 1:
        raise InputError(
            f"In {path}, the sheets {', '.join(map(repr, rivals))} could each be the table. "
            "Join them, or save the right one as a file of its own."
        )
    return sheets[best]


def _lists_scans(rows: Rows, names: dict[str, str]) -> bool:
    headers = (names.keys() & map(column_key, row) for row in rows[:_HEADER_SEARCH_ROWS])
    return any("image" in known and len(known) >= _COLUMNS_OF_A_LABELS_TABLE for known in headers)


def _as_text(cell: object) -> str:
    # A workbook stores the ID 12 as the float 12.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _decode(path: Path, content: bytes) -> str:
    # A table is no prose, so how messy it looks must not rule an encoding out (threshold).
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    return str(text)


def _top_rows(text: str, separator: str) -> Rows:
    top: Rows = []
    with suppress(csv.Error):  # The wrong separator trips over quotes.
        top.extend(islice(_split(text[:_PEEK_BYTES], separator), _HEADER_SEARCH_ROWS))
    return top


def _read_delimited(path: Path, content: bytes, names: dict[str, str]) -> Rows:
    text = _decode(path, content)
    separator, *rivals = [separator for separator in _SEPARATORS if separator in text] or [","]
    if rivals:
        separator = max(separator, *rivals, key=lambda each: _best_fit(_top_rows(text, each), names))
    rows: Rows = []
    try:
        rows.extend(islice(_split(text, separator), MAX_ROWS + 1))
    except csv.Error as error:
        raise InputError(
            f"Cannot read row {len(rows) + 1} of {path} ({error}). Check its quotation marks."
        ) from error
    return rows


def _split(text: str, separator: str) -> Iterator[list[str]]:
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text, newline=None))
    # Without `strict`, one stray quotation mark would silently swallow every row below it.
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
        yield [cell.strip() for cell in row]


def _fit(row: list[str], names: dict[str, str]) -> tuple[int, int]:
    """Rate a row as the header: by the known columns in it, then by its width."""
    return len(names.keys() & map(column_key, row)), sum(map(bool, row))


def _best_fit(rows: Rows, names: dict[str, str]) -> tuple[int, int]:
    return max((_fit(row, names) for row in rows[:_HEADER_SEARCH_ROWS]), default=(0, 0))


def _as_columns(path: Path, rows: Rows, names: dict[str, str]) -> tuple[dict[str, list[str]], list[int]]:
    if not any(map(any, rows)):
        raise InputError(f"{path} is empty. It needs a header and a row for each scan.")
    top = max(range(min(len(rows), _HEADER_SEARCH_ROWS)), key=lambda at: _fit(rows[at], names))
    header = rows[top]
    body = {number: row for number, row in enumerate(rows[top + 1 :], start=top + 2) if any(row)}
    if not body:
        raise InputError(f"{path} has no rows below its header (row {top + 1}). Add a row for each scan.")
    for number, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"Row {number} of {path} has {len(row)} cells but the header has {len(header)}. "
                "Put quotation marks around a cell that holds the separator."
            )

    positions: dict[str, int] = {}
    for position, spelled in enumerate(header):
        name = names.get(column_key(spelled), spelled)
        if name in positions and name in names.values():
            raise InputError(
                f"{path} has two {name!r} columns ({positions[name] + 1} and {position + 1}). Remove one."
            )
        if name:
            positions.setdefault(name, position)
    cells = {
        name: [from_cell(row[at]) if at < len(row) else "" for row in body.values()]
        for name, at in positions.items()
    }
    return cells, list(body)
