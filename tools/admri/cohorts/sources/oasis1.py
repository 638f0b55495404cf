"""OASIS-1: one session a person, with a few rescans, as Analyze files."""

import re
from collections.abc import Iterator

from admri.cohorts.download import Download
from admri.cohorts.records import AD, CN, Reason, Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import parse_age, parse_number

TABLE = TableKind(
    "the cross-sectional table",
    gives={"diagnosis", "sex"},
    required={"id": "ID", "sex": "M/F", "cdr": "CDR"},
    optional={"age": "Age"},
)
# A session's images, the best first, with the axis codes that Analyze cannot hold. The first is the average
# of the repeats, which Clinica converts with these codes.
_VERSIONS = (("_sbj_111.", "ASL"), ("_t88_gfc.", "LAS"), ("_mpr-", "ASL"), ("_t88_masked_gfc.", "LAS"))


def _read(download: Download, matches: Matches) -> Records:
    return [_scan(match) for match in matches], _visits(download)


def _scan(match: re.Match[str]) -> Scan:
    scan = Scan(image=match.string, subject=match[1], session=match[2], occasion=match[2])
    for rank, (mark, orientation) in enumerate(_VERSIONS):
        if mark in match[3]:
            scan.rank, scan.orientation = (rank,), orientation
            return scan
    scan.exclude(Reason.NOT_T1)
    return scan


def _visits(download: Download) -> Iterator[Visit]:
    for table in download.tables(TABLE):
        sexes = table.sexes()
        for row in table:
            cdr = parse_number(row.cdr)
            yield Visit(
                subject=row.id,
                table=table.name,
                occasion="MR2" if row.id.upper().endswith("MR2") else "MR1",
                # The study admitted no dementia but AD.
                diagnosis="" if cdr is None or cdr < 0 else AD if cdr else CN,
                sex=sexes[row.sex],
                age=parse_age(row.age),
            )


SOURCE = Source(
    title="OASIS-1", layout=re.compile(r"(OAS1_\d{4})_(MR\d)(_[^/]+)$"), tables=[TABLE], read=_read
)
