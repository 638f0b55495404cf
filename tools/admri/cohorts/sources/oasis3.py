"""OASIS-3: scans and clinical visits on separate days, counted from each person's entry."""

import re
from collections.abc import Iterator

from admri.cohorts.download import Download
from admri.cohorts.records import AD, CN, Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.sources.bids import rank_of
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import category_key, is_blank, parse_age, parse_number, parse_whole_number
from admri.errors import InputError

_DAY_LABEL = "OASIS_session_label|ADRC_ADRCCLINICALDATA ID"
DIAGNOSES = TableKind(
    "the CDR table, UDSb4",
    gives={"diagnosis"},
    required={"id": "OASISID|Subject", "when": f"days_to_visit|{_DAY_LABEL}", "diagnosis": "dx1"},
    optional={"label": _DAY_LABEL, "cdr": "CDRTOT|cdr", "age": "age at visit"},
)
DEMOGRAPHICS = TableKind(
    "the demographics table",
    gives={"sex"},
    required={"id": "OASISID|Subject", "sex": "GENDER|M/F"},
    optional={"age": "AgeatEntry"},
)
_LAYOUT = re.compile(r"sub-(OAS3\d{4})_sess?-(d\d+)_([^/]*_)?T1w\.nii(\.gz)?$")
_NORMAL = re.compile(r"cognitively normal|no dementia")
_ALZHEIMERS = re.compile(r"(ad dem|dat\b)(?!.*(cannot|can't|not) be prim).*")


def _read(download: Download, matches: Matches) -> Records:
    scans = [
        Scan(
            image=match.string,
            subject=match[1],
            session=match[2],
            occasion=match[2],
            day=int(match[2][1:]),
            rank=rank_of(match.string),
        )
        for match in matches
    ]
    return scans, _visits(download)


def _visits(download: Download) -> Iterator[Visit]:
    for table in download.tables(DEMOGRAPHICS):
        sexes = table.sexes(codes=("2", "1"))
        for row in table:
            yield Visit(subject=row.id, table=table.name, day=0, sex=sexes[row.sex], age=parse_age(row.age))
    for table in download.tables(DIAGNOSES):
        for number, row in zip(table.numbers, table, strict=True):
            labelled = re.search(r"_d(-?\d+)$", category_key(row.label))
            day = parse_whole_number(labelled[1] if labelled else row.when)
            diagnosis = _diagnosis(row.diagnosis, parse_number(row.cdr))
            if day is not None:
                yield Visit(
                    subject=row.id, table=table.name, day=day, diagnosis=diagnosis, age=parse_age(row.age)
                )
            elif not is_blank(row.when) and "OAS" in row.id.upper():
                raise InputError(
                    f"{table.path}: {table.headers['when']} is {row.when!r} in row {number}. "
                    "Give the visit's day, counted from entry."
                )


def _diagnosis(text: str, cdr: float | None) -> str:
    """The clinician's words decide, and the CDR must not contradict them."""
    words = " ".join(category_key(text).split())
    if _NORMAL.fullmatch(words) and not cdr:
        return CN
    if _ALZHEIMERS.fullmatch(words) and cdr != 0:
        return AD
    if cdr is None:
        return "" if is_blank(text) else f"dx1 {text}"
    return f"{'no dx1' if is_blank(text) else text} with CDR {cdr:g}"


SOURCE = Source(title="OASIS-3", layout=_LAYOUT, tables=[DIAGNOSES, DEMOGRAPHICS], read=_read)
