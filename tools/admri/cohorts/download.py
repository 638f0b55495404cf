"""The scans and tables in a download, found in one pass and without opening a scan."""

import logging
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from admri.cohorts.settings import ImportSettings
from admri.cohorts.study_tables import Table, TableKind
from admri.cohorts.tables import TABLE_SUFFIXES, peek_columns
from admri.errors import InputError
from admri.scans.finding import SUFFIXES

logger = logging.getLogger(__name__)

_SCAN_SUFFIXES = (*(suffix for suffix in SUFFIXES if not suffix.startswith(".hdr")), ".zip")
# A spreadsheet saves tabs as .txt. Deeper in a download, such files are logs, and there are thousands.
_TABLES = (*TABLE_SUFFIXES, ".txt")
_DICOM_SUFFIXES = (".dcm", ".ima")
_LITTER = (".", "~$", "__MACOSX")
# BIDS keeps thousands of tables that say nothing about the cohort in these places.
_NOT_A_STUDY_TABLE = re.compile(r"(^|/)(sub-[^/]*|derivatives/.*|sourcedata/.*|code/.*)$")


class Download:
    """A folder as a study ships it.

    Attributes:
        images: Its scan files, zip archives and DICOM folders, as sorted relative paths.
        table_files: Its tables, likewise.
        given: The tables that --labels names.
    """

    def __init__(self, folder: Path, *, labels: Path | None, settings: ImportSettings) -> None:
        self.folder = folder
        self.labels = labels
        self.settings = settings
        files = sorted(set(_walk(str(folder), prefix="", ancestors=(os.path.realpath(folder),))))
        self.images = [file for file in files if not file.lower().endswith(_TABLES)]
        self.table_files = [file for file in files if file.lower().endswith(_TABLES)]
        self.given = tables_in(labels) if labels else []
        self._columns: dict[Path, set[str]] = {}

    @cached_property
    def own(self) -> list[Path]:
        """The tables in the download that could describe its people."""
        return [self.folder / file for file in self.table_files if not _NOT_A_STUDY_TABLE.search(file)]

    def find(self, kind: TableKind) -> list[Path]:
        """List the files of a kind. Those given as --labels stand in for the download's own."""
        return self.fitting(kind, self.given) or self.fitting(kind, self.own)

    def fitting(self, kind: TableKind, paths: list[Path]) -> list[Path]:
        return [path for path in paths if kind.fits(self._peek(path))]

    def tables(self, kind: TableKind) -> list[Table]:
        return [self.read(path, kind) for path in self.find(kind)]

    def read(self, path: Path, kind: TableKind) -> Table:
        name = path.as_posix().removeprefix(f"{self.folder.as_posix()}/")
        return Table.read(path, name=name, kind=kind, settings=self.settings)

    def _peek(self, path: Path) -> set[str]:
        if path not in self._columns:
            try:
                self._columns[path] = peek_columns(path)
            except InputError as error:
                if path == self.labels:
                    raise
                logger.warning("A table is not used. %s", error)
                self._columns[path] = set()
        return self._columns[path]


def tables_in(path: Path) -> list[Path]:
    """List a table itself, or the tables in and below a folder."""
    if not path.is_dir():
        return [path]
    files = _walk(str(path), prefix="", ancestors=(os.path.realpath(path),))
    return sorted(path / file for file in files if file.lower().endswith(_TABLES))


def _walk(folder: str, *, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """Go by names alone, with no `Path` objects: `find_scans` opens every file that could be DICOM."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(_LITTER)]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from error
    for entry in entries:
        name = entry.name.lower()
        if entry.is_dir():
            real = os.path.realpath(entry) if entry.is_symlink() else f"{ancestors[-1]}{os.sep}{entry.name}"
            if real not in ancestors:  # else a link that leads back up the tree
                yield from _walk(entry.path, prefix=f"{prefix}{entry.name}/", ancestors=(*ancestors, real))
        elif name.endswith(_SCAN_SUFFIXES + (_TABLES if prefix.count("/") <= 1 else TABLE_SUFFIXES)):
            yield prefix + entry.name
        elif name.endswith(_DICOM_SUFFIXES) and prefix:
            yield prefix[:-1]
