"""From a download to its labelled scans: the one path that `admri cohort`, training and evaluation take."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from admri.cohorts.download import Download
from admri.cohorts.labelling import label_scans
from admri.cohorts.labels import check_table_exists, default_table, folder_problem, is_labels_table
from admri.cohorts.records import Reason, Scan
from admri.cohorts.selection import select_scans
from admri.cohorts.settings import ImportSettings
from admri.cohorts.sources import Source, sources
from admri.cohorts.split_files import apply_split_files
from admri.errors import InputError, suggest

_DETAILS = ("session", "diagnosis", "sex", "age", "site", "split", "orientation", "label_table", "gap_days")
_PLAIN = "table"


@dataclass(frozen=True)
class Imported:
    """Every scan of a download, kept or excluded.

    Attributes:
        title: The source's name.
        splits: The folder of split files that was applied.
        is_listed: Whether the scans were found in the folder, and not named by a table.
    """

    title: str
    folder: Path
    settings: ImportSettings
    scans: list[Scan]
    splits: Path | None
    is_listed: bool

    @cached_property
    def kept(self) -> list[Scan]:
        return [scan for scan in self.scans if not scan.reason]

    def columns(self) -> list[str]:
        """The labels table's columns: those that hold anything."""
        used = [name for name in _DETAILS if any(getattr(scan, name) not in ("", None) for scan in self.kept)]
        return ["image", "subject", *used]

    def rows(self) -> list[dict[str, Any]]:
        """The labels table's rows."""
        columns = self.columns()
        return [{name: getattr(scan, name) for name in columns} for scan in self.kept]

    def table(self) -> pd.DataFrame:
        """The labels table, as `read_table` would return it from a file."""
        rows = [["" if cell is None else str(cell) for cell in row.values()] for row in self.rows()]
        numbers = [scan.row or number for number, scan in enumerate(self.kept, start=2)]
        return pd.DataFrame(rows, index=numbers, columns=self.columns(), dtype=object)

    def excluded(self) -> list[dict[str, str]]:
        """The other scans, as rows of `image`, `subject`, `reason` and `detail`."""
        return [
            {"image": scan.image, "subject": scan.subject, "reason": str(scan.reason), "detail": scan.detail}
            for scan in self.scans
            if scan.reason
        ]


def import_download(folder: Path, *, labels: Path | None, settings: ImportSettings) -> Imported | None:
    """Label a download's scans from its tables, without opening a scan.

    Args:
        folder: The download, as an absolute path.
        labels: A table, or a folder of them, that stands in for the download's own of the same kind.
        settings: The rules' settings.

    Returns:
        None if the folder has neither a known layout nor a labels table.

    Raises:
        InputError: A table that the task needs is missing, unreadable or ambiguous.

    Example:
        >>> import_download(Path("/ADNI"), labels=None, settings=ImportSettings()).rows()  # doctest: +SKIP
    """
    if labels and not labels.exists():
        check_table_exists(labels, folder, is_default=False)
    if problem := folder_problem(folder):
        raise InputError(problem)
    download = Download(folder, labels=labels, settings=settings)
    if not (chosen := _choose_source(download)):
        return None
    source, matches = chosen
    scans, visits = source.read(download, matches)
    label_scans([scan for scan in scans if not scan.reason], visits, settings)
    # A labels table names its scans and its splits itself.
    splits = apply_split_files(scans, download) if matches or settings.splits else None
    select_scans(scans, settings)
    if matches:
        others = set(download.images) - {match.string for match in matches}
        scans += [Scan(image=image, reason=Reason.NOT_T1) for image in others]
    scans.sort(key=lambda scan: scan.image)
    return Imported(source.title, folder, settings, scans, splits, is_listed=bool(matches))


def _choose_source(download: Download) -> tuple[Source, list[re.Match[str]]] | None:
    known, name = sources(), download.settings.source
    if name and name not in known:
        raise InputError(
            f"--source must be one of {', '.join(known)}, but is {name!r}.{suggest(name, known)}"
        )
    table = download.labels or default_table(download.folder)
    if name == _PLAIN or (not name and is_labels_table(table)):
        return known[_PLAIN], []

    found = {
        key: matches
        for key in ([name] if name else known)
        if (matches := list(filter(None, map(known[key].layout.search, download.images))))
    }
    if name and not found:
        raise InputError(f"{download.folder} holds no scan in {known[name].title}'s layout. Check --source.")
    if len(studies := [key for key in found if not known[key].generality]) > 1:
        raise InputError(
            f"{download.folder} holds scans of several studies. "
            f"Give the folder of one, or pass --source {' or '.join(studies)} to `admri cohort`."
        )
    # OASIS-3 in BIDS, say, is read by whichever tables came with it.
    problems = {}
    for key, matches in found.items():
        problems[key] = _table_problem(known[key], download)
        if not problems[key]:
            return known[key], matches
    if problems:
        raise InputError(next(iter(problems.values())))
    return None


def _table_problem(source: Source, download: Download) -> str | None:
    label = download.settings.label_column
    intro = f"{download.folder} is laid out as {source.title}"
    if not any(label in kind.gives for kind in source.tables):
        remedy = "--task sex (or a sex bundle)" if label == "diagnosis" else "a labels table as --labels"
        return f"{intro}, whose tables have no {label}. Use {remedy}."
    if download.labels and not any(download.fitting(kind, download.given) for kind in source.tables):
        accepted = "; ".join(str(kind) for kind in source.tables if kind.gives)
        return (
            f"{intro}, but --labels {download.labels} is neither a labels table (columns image, subject, "
            f"{label}) nor one of these: {accepted}."
        )
    given = {column for kind in source.tables if download.find(kind) for column in kind.gives}
    if label in given or (
        source.session_tables and any(map(source.session_tables.search, download.table_files))
    ):
        return None
    lines = [
        f"- for {column}: {', or '.join(kinds)}"
        for column in ("diagnosis", "sex")
        if column not in given and (kinds := [str(kind) for kind in source.tables if column in kind.gives])
    ]
    remedy = "Put them in that folder, or give them as --labels."
    other_task = " For the sex task, pass --task sex." * ("sex" in given)
    return "\n".join([f"{intro}, but these tables are missing:", *lines, remedy + other_task])
