"""Clinica's CAPS: the output of t1-linear, labelled by ClinicaDL's tables, which have BIDS's columns."""

import re

from admri.cohorts.download import Download
from admri.cohorts.sources import Matches, Records, Source, bids

_LAYOUT = re.compile(
    rf"{bids.RAW_ROOT}(?P<subject>sub-[^/]+)/(?P<session>ses-[^/]+)/t1_linear/"
    r"[^/]*_space-MNI152NLin2009cSym[^/]*_T1w\.nii(\.gz)?$"
)


def _read(download: Download, matches: Matches) -> Records:
    scans, visits = bids.read(download, matches)
    for scan in scans:
        scan.rank = ("_desc-Crop" not in scan.image,)
    return scans, visits


SOURCE = Source(title="CAPS", layout=_LAYOUT, tables=bids.SOURCE.tables, read=_read, generality=1)
