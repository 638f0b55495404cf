"""OASIS-2: several sessions a person, each with its own row and three or four repeats."""

import re
from collections.abc import Iterator

from admri.cohorts.download import Download
from admri.cohorts.records import AD, CN, Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import category_key, parse_age, parse_number

TABLE = TableKind(
    "the longitudinal table",
    gives={"diagnosis", "sex"},
    required={"id": "MRI ID", "group": "Group", "cdr": "CDR"},
    optional={"sex": "M/F", "age": "Age"},
)
# By the person's group, which covers the whole study, and whether this visit's CDR is above 0.
_DIAGNOSES = {
    ("nondemented", False): CN,
    ("converted", False): CN,
    ("converted", True): AD,
    ("demented", True): AD,
}


def _read(download: Download, matches: Matches) -> Records:
    scans = [
        Scan(image=match.string, subject=match[1], session=match[2], occasion=match[2], orientation="ASL")
        for match in matches
    ]
    return scans, _visits(download)


def _visits(download: Download) -> Iterator[Visit]:
    for table in download.tables(TABLE):
        sexes = table.sexes()
        for row in table:
            cdr, unclear = parse_number(row.cdr), f"{row.group} with CDR {row.cdr}"
            yield Visit(
                subject=row.id,
                table=table.name,
                occasion=row.id.upper()[-3:],
                diagnosis="" if cdr is None else _DIAGNOSES.get((category_key(row.group), cdr > 0), unclear),
                sex=sexes[row.sex],
                age=parse_age(row.age),
            )


SOURCE = Source(
    title="OASIS-2", layout=re.compile(r"(OAS2_\d{4})_(MR\d)/(RAW/)?mpr-\d[^/]*$"), tables=[TABLE], read=_read
)
