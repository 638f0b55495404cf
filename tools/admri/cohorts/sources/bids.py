"""BIDS, which LDM-100k also follows: participants.tsv, and a table of sessions for each person."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from admri.cohorts.download import Download
from admri.cohorts.people import person_key
from admri.cohorts.problems import a_few
from admri.cohorts.records import Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import Table, TableKind
from admri.cohorts.values import category_key, is_blank, parse_age, parse_diagnosis
from admri.errors import InputError

_ID = {"id": "participant_id"}
_DETAILS = {
    "session": "session_id|session",
    "diagnosis": "diagnosis|dx|group",
    "sex": "sex|gender",
    "age": "age|age_bl",
    "site": "site",
    "split": "split",
}
DIAGNOSES, SEXES = (
    TableKind(title, gives={role}, required=_ID | {role: _DETAILS[role]}, optional={})
    for role, title in (("diagnosis", "participants.tsv or ClinicaDL's labels"), ("sex", "participants.tsv"))
)
PEOPLE = TableKind("participants.tsv", gives=set(), required=_ID, optional=_DETAILS)
_SESSIONS = TableKind("sessions.tsv", gives=set(), required={}, optional=_ID | _DETAILS)
_SESSIONS_FILE = re.compile(r"(sub-[^/_]+)/\1_sessions\.tsv$")

RAW_ROOT = r"^(?!(.*/)?(derivatives|sourcedata)/)(?P<root>.*/)?"
_LAYOUT = re.compile(
    rf"{RAW_ROOT}(?P<subject>sub-[^/]+)/((?P<session>ses-[^/]+)/)?anat/"
    r"(?![^/]*_(part-(phase|real|imag)|space-))[^/]*_T1w\.nii(\.gz)?$"
)


def read(download: Download, matches: Matches) -> Records:
    """Read scans whose matches have the groups `root`, `subject` and `session`, and their people's tables."""
    if len(roots := sorted({match["root"] or "./" for match in matches})) > 1:
        raise InputError(
            f"{download.folder} holds several data sets ({a_few(roots)}), whose IDs may name different "
            "people. Give the folder of one."
        )
    scans = [
        Scan(
            image=match.string,
            subject=match["subject"],
            session=match["session"] or "",
            occasion=_occasion(match["session"] or ""),
            rank=rank_of(match.string),
        )
        for match in matches
    ]
    given, own = (
        [visit for path in download.fitting(PEOPLE, paths) for visit in _visits(download.read(path, PEOPLE))]
        for paths in (download.given, [path for path in download.own if path not in download.given])
    )
    # Only the user's table stands in for the sessions' own: one of the data set's may cover a few people.
    if not any(visit.occasion and visit.diagnosis for visit in given):
        for file in download.table_files:
            if (match := _SESSIONS_FILE.search(file)) and file[: match.start()] == (matches[0]["root"] or ""):
                own += _visits(download.read(download.folder / file, _SESSIONS), subject=match[1])
    return scans, _completed(given, own) if given else own


def rank_of(image: str) -> tuple[bool]:
    """Slabs, single echoes and scans with contrast sort before `run-`, but are a session's last choice."""
    return (bool(re.search(r"_(acq-hippocampus|echo-|ce-)[^/]*$", image)),)


def _completed(given: list[Visit], own: list[Visit]) -> list[Visit]:
    """The user's table says who takes part, and the data set's own add only the columns that it lacks."""
    people = {person_key(visit.subject) for visit in given}
    blanks: dict[str, Any] = {"diagnosis": "", "sex": "", "age": None, "site": "", "split": ""}
    hidden = {name: blank for name, blank in blanks.items() if any(getattr(visit, name) for visit in given)}
    return given + [replace(visit, **hidden) for visit in own if person_key(visit.subject) in people]


@lru_cache(maxsize=4096)
def _occasion(session: str) -> str:
    """Clinica wrote ses-M06 before it wrote ses-M006, and spreadsheets drop zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", category_key(session).removeprefix("ses-"))


def _visits(table: Table, *, subject: str = "") -> Iterator[Visit]:
    sexes, meanings = table.sexes(), table.meanings("diagnosis")
    diagnoses = {cell: parse_diagnosis(cell, meaning) for cell, meaning in meanings.items()}
    for row in table:
        yield Visit(
            subject=subject or row.id,
            table=table.name,
            occasion="" if is_blank(row.session) else _occasion(row.session),
            diagnosis=diagnoses[row.diagnosis],
            sex=sexes[row.sex],
            age=parse_age(row.age),
            site=row.site,
            split=row.split,
        )


SOURCE = Source(
    title="BIDS",
    layout=_LAYOUT,
    tables=[DIAGNOSES, SEXES, PEOPLE],
    read=read,
    generality=2,
    session_tables=_SESSIONS_FILE,
)
