"""IXI: healthy adults from three London hospitals, one session each."""

import re
from collections.abc import Iterator

from admri.cohorts.download import Download
from admri.cohorts.records import Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import category_key, parse_age

TABLE = TableKind(
    "IXI.xls",
    gives={"sex"},
    required={"id": "IXI_ID", "sex": "SEX_ID (1=m, 2=f)|SEX_ID"},
    optional={"age": "AGE"},
)


def _read(download: Download, matches: Matches) -> Records:
    return [Scan(image=match.string, subject=match[1], site=match[2]) for match in matches], _visits(download)


def _visits(download: Download) -> Iterator[Visit]:
    for table in download.tables(TABLE):
        sexes = table.sexes(codes=("2", "1"))
        for row in table:
            subject = f"IXI{category_key(row.id).removeprefix('ixi'):0>3}"
            yield Visit(subject=subject, table=table.name, sex=sexes[row.sex], age=parse_age(row.age))


SOURCE = Source(
    title="IXI",
    layout=re.compile(r"(IXI\d{3})-(Guys|HH|IOP)-\d+[-_]T1\.nii(\.gz)?$"),
    tables=[TABLE],
    read=_read,
)
