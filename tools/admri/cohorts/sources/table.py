"""A plain labels table, which names its scans itself."""

import re

from admri.cohorts.download import Download
from admri.cohorts.images import ImageFinder
from admri.cohorts.labels import default_table, warn_of_near_misses
from admri.cohorts.people import person_key
from admri.cohorts.records import Reason, Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import is_blank, parse_age, parse_diagnosis
from admri.errors import InputError

_NAMES = {"image": "image", "subject": "subject|participant_id"}
_DETAILS = {
    "diagnosis": "diagnosis",
    "sex": "sex|gender",
    "session": "session|session_id",
    **{name: name for name in ("age", "site", "split", "orientation")},
}
_TABLE = TableKind("a labels table", gives=set(), required=_NAMES, optional=_DETAILS)


def _read(download: Download, matches: Matches) -> Records:
    table = download.read(download.labels or default_table(download.folder), _TABLE)
    label = download.settings.label_column
    if missing := [role for role in (*_NAMES, label) if role not in table.headers]:
        other_task = ", or pass --task sex" * (missing == ["diagnosis"] and "sex" in table.headers)
        raise InputError(f"{table.path} has no column {' or '.join(map(repr, missing))}. Add it{other_task}.")
    warn_of_near_misses(used=table.headers, unused=table.unused)
    finder, sexes, meanings = ImageFinder(download.folder), table.sexes(), table.meanings("diagnosis")
    scans, visits = [], []
    for number, row in zip(table.numbers, table, strict=True):
        image = row.image.replace("\\", "/")
        path = None if is_blank(image) else finder.find(image)
        image = path.as_posix().removeprefix(f"{download.folder.as_posix()}/") if path else image
        # The table's author chose the scans, so each is an occasion of its own.
        scan = Scan(image=image, row=number, subject=row.subject, session=row.session, occasion=image)
        scan.orientation = row.orientation.upper()
        if not path:
            scan.exclude(Reason.UNUSABLE, f"row {number} names no file in {download.folder}")
        elif is_blank(row.subject) or not person_key(row.subject):
            scan.exclude(Reason.NO_ROW, f"row {number} has no subject")
        scans.append(scan)
        visits.append(
            Visit(
                subject=row.subject,
                table=table.name,
                occasion=image,
                diagnosis=parse_diagnosis(row.diagnosis, meanings[row.diagnosis]),
                sex=sexes[row.sex],
                age=parse_age(row.age),
                site=row.site,
                split=row.split,
            )
        )
    return scans, visits


# No path is particular to it: it is chosen by its table.
SOURCE = Source(title="Labels table", layout=re.compile(r"(?!)"), tables=[], read=_read, generality=3)
