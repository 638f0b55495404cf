"""UK Biobank: a zip for each imaging visit (field 20252), and a table of fields."""

import re
import zipfile
from collections.abc import Iterator

from admri.cohorts.download import Download
from admri.cohorts.records import Reason, Scan, Visit
from admri.cohorts.sources import Matches, Records, Source
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import parse_age, parse_whole_number

TABLE = TableKind(
    "the table of fields",
    gives={"sex"},
    required={"id": "eid|f.eid|participant.eid", "sex": "31-0.0|p31|f.31.0.0|participant.p31"},
    optional={f"age{n}": f"21003-{n}.0|p21003_i{n}|f.21003.{n}.0|participant.p21003_i{n}" for n in (2, 3)},
)
_T1 = "T1/T1.nii.gz"  # T1_brain_to_MNI is warped, and so not an input of ours.
_LAYOUT = re.compile(r"(\d{7})_20252_([23])_0(\.zip|/T1/(unusable/)?T1\.nii\.gz)$")


def _read(download: Download, matches: Matches) -> Records:
    scans = [_scan(download, match) for match in matches]
    return scans, _visits(download, {scan.subject for scan in scans})


def _scan(download: Download, match: re.Match[str]) -> Scan:
    scan = Scan(image=match.string, subject=match[1], session=match[2], occasion=match[2])
    if "unusable" in scan.image.lower():
        scan.exclude(Reason.UNUSABLE)
    elif match[3] == ".zip":
        try:
            with zipfile.ZipFile(f"{download.folder}/{scan.image}") as archive:
                names = archive.namelist()
        except (OSError, zipfile.BadZipFile) as error:
            scan.exclude(Reason.UNUSABLE, f"the zip cannot be read ({error})")
            return scan
        if usable := [name for name in names if f"/{name}".endswith(f"/{_T1}") and "unusable" not in name]:
            scan.image, scan.rank = f"{scan.image}/{usable[0]}", (1,)  # An unpacked copy is preferred.
        else:
            scan.exclude(Reason.UNUSABLE, f"the zip has no usable {_T1}")
    return scan


def _visits(download: Download, imaged: set[str]) -> Iterator[Visit]:
    for table in download.tables(TABLE):
        sexes = table.sexes(codes=("0", "1"))
        for row in table:
            if (
                eid := str(parse_whole_number(row.id))
            ) in imaged:  # Most of the half million were never scanned.
                for instance, age in (("2", row.age2), ("3", row.age3)):
                    yield Visit(
                        subject=eid,
                        table=table.name,
                        occasion=instance,
                        sex=sexes[row.sex],
                        age=parse_age(age),
                    )


SOURCE = Source(title="UK Biobank", layout=_LAYOUT, tables=[TABLE], read=_read)
