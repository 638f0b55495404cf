"""ADNI's clinical tables. Visit codes differ by phase, so everything is joined on person and date."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from admri.cohorts.download import Download
from admri.cohorts.records import AD, CN, MCI, OTHER_DEMENTIA, Scan, Visit
from admri.cohorts.study_tables import Table, TableKind
from admri.cohorts.values import category_key, is_missing, parse_age, parse_whole_number

DXSUM = TableKind(
    "DXSUM",
    gives={"diagnosis"},
    required={"id": "PTID|RID", "date": "EXAMDATE", "any_diagnosis": "DIAGNOSIS|DXCURREN|DXCHANGE"},
    optional={
        "diagnosis": "DIAGNOSIS",
        "current": "DXCURREN",
        "change": "DXCHANGE",
        "cause": "DXDDUE",
        "other_dementia": "DXOTHDEM",
        "entered": "VISDATE|USERDATE",
    },
)
ADNIMERGE = TableKind(
    "ADNIMERGE",
    gives={"diagnosis"},
    required={"id": "PTID|RID", "date": "EXAMDATE", "diagnosis": "DX"},
    optional={"code": "VISCODE", "age": "AGE", "baseline": "EXAMDATE_bl"},
)
DEMOGRAPHICS = TableKind(
    "ADNIMERGE or PTDEMOG", gives={"sex"}, required={"id": "PTID|RID", "sex": "PTGENDER"}, optional={}
)
_IMAGE_COLUMNS = {
    "image": "Image Data ID|Image ID",
    "id": "Subject|Subject ID",
    "date": "Acq Date|Study Date|image_date",
}
_IMAGE_DETAILS = {"sex": "Sex", "age": "Age", "group": "Group|Research Group", "code": "Visit"}
IMAGES = TableKind("a list of images", gives=set(), required=_IMAGE_COLUMNS, optional=_IMAGE_DETAILS)
COLLECTION = TableKind(
    "the collection's CSV",
    gives={"diagnosis", "sex"},
    required=_IMAGE_COLUMNS | {"group": _IMAGE_DETAILS["group"]},
    optional={},
)
TABLES = (DXSUM, ADNIMERGE, DEMOGRAPHICS, COLLECTION, IMAGES)

_SEX_CODES = ("2", "1")
_STATES = {"1": CN, "2": MCI, "3": AD}
_CHANGES = {**dict.fromkeys("179", CN), **dict.fromkeys("248", MCI), **dict.fromkeys("356", AD)}
_WORDS = {"cn": CN, "nl": CN, "mci": MCI, "dementia": AD, "ad": AD}
_DUE_TO_AD = re.compile(r"1$|(dementia due to )?(alzheimer|ad$)")
# A new participant's screening or baseline. "Initial" visits are those of people who come back.
_ENROLMENT = re.compile(r"(4_)?(sc|bl)|scmri|v0[1-3]|[12]|.*(screening|baseline).*")

_Subject = Callable[[str], str]


def read(download: Download, scans: Mapping[str, Scan]) -> list[Visit]:
    """Return every table's visits, and date the `scans`, given by image number, that have no day yet."""
    subject = _subject_finder({scan.subject for scan in scans.values()})
    visits = [visit for table in download.tables(DXSUM) for visit in _summaries(table, subject)]
    visits += [visit for table in download.tables(ADNIMERGE) for visit in _merged(table, subject)]
    is_diagnosed = bool(visits)
    for table in download.tables(DEMOGRAPHICS):
        sexes = table.sexes(codes=_SEX_CODES)
        people = dict.fromkeys((row.id, sexes[row.sex]) for row in table)
        visits += [Visit(subject=subject(name), table=table.name, sex=sex) for name, sex in people]
    for table in download.tables(IMAGES):
        visits += _listed(table, scans, use_group=not is_diagnosed)
    return visits


def bare_id(cell: str) -> str:
    """Return an image's or a series' number without its letter."""
    return category_key(cell).lstrip("is")


def _subject_finder(subjects: set[str]) -> _Subject:
    """Older tables have only the roster ID, which is the end of the full one."""
    by_roster = defaultdict(list)
    for subject in subjects:
        by_roster[int(subject.rpartition("_")[2])].append(subject)

    def find(cell: str) -> str:
        found = [] if "_" in cell else by_roster.get(parse_whole_number(cell) or -1, [])
        return found[0] if len(found) == 1 else cell

    return find


def _summaries(table: Table, subject: _Subject) -> Iterator[Visit]:
    days = table.days("date")
    # Were an undated visit dropped, its scan would get an older visit's diagnosis.
    entered = table.days("entered", known=days) if any(map(is_missing, table.cells["date"])) else {}
    for row in table:
        if day := days.get(row.date) or entered.get(row.entered):
            for diagnosis in _summary_diagnoses(row):
                yield Visit(subject=subject(row.id), table=table.name, day=day, diagnosis=diagnosis)


def _summary_diagnoses(row: Any) -> set[str]:
    """Each phase fills its own column. If two are filled and disagree, that is a conflict like any other."""
    cells = ((row.diagnosis, _STATES), (row.current, _STATES), (row.change, _CHANGES))
    found = {
        codes.get(category_key(cell)) or _WORDS.get(category_key(cell), f"code {cell}")
        for cell, codes in cells
        if not is_missing(cell)
    }
    is_due_to_ad = is_missing(row.cause) or _DUE_TO_AD.match(category_key(row.cause))
    has_other_cause = not is_due_to_ad or category_key(row.other_dementia) in ("1", "yes")
    return {OTHER_DEMENTIA if diagnosis == AD and has_other_cause else diagnosis for diagnosis in found}


def _merged(table: Table, subject: _Subject) -> Iterator[Visit]:
    days = table.days("date")
    baselines = table.days("baseline", known=days)
    for row in table:
        person = subject(row.id)
        if row.date in days and not is_missing(row.diagnosis):
            state = category_key(row.diagnosis).rpartition(" to ")[2]  # Old releases write "MCI to Dementia".
            diagnosis = _WORDS.get(state, row.diagnosis)
            yield Visit(subject=person, table=table.name, day=days[row.date], diagnosis=diagnosis)
        # AGE is the age at baseline, in every row.
        if baseline := days.get(row.date) if category_key(row.code) == "bl" else baselines.get(row.baseline):
            yield Visit(subject=person, table=table.name, day=baseline, age=parse_age(row.age))


def _listed(table: Table, scans: Mapping[str, Scan], *, use_group: bool) -> Iterator[Visit]:
    rows = [(row, scans.get(bare_id(row.image) or "?")) for row in table]
    days = table.days("date", known={row.date: scan.day for row, scan in rows if scan and scan.day})
    sexes = table.sexes(codes=_SEX_CODES)
    for row, scan in rows:
        day = days.get(row.date)
        if scan:
            day = scan.day = scan.day or day
        # The group is the one at enrolment, in every row, so it is a diagnosis on that day only.
        is_diagnosis = (
            use_group and day and _ENROLMENT.fullmatch(category_key(row.code)) and not is_missing(row.group)
        )
        yield Visit(
            subject=row.id,
            table=table.name,
            day=day,
            diagnosis=_WORDS.get(category_key(row.group), row.group) if is_diagnosis else "",
            sex=sexes[row.sex],
            age=parse_age(row.age) if day else None,
        )
