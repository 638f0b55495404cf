"""ADNI: the image tree, and the study's own ratings of its scans."""

import re
from collections.abc import Iterator
from datetime import date

from admri.cohorts.download import Download
from admri.cohorts.records import Reason, Scan
from admri.cohorts.sources import Matches, Records, Source, adni_visits
from admri.cohorts.study_tables import TableKind
from admri.cohorts.values import category_key, parse_number

_PTID = r"\d{3}_S_\d{4,5}"
_LAYOUT = re.compile(
    rf"(?P<subject>{_PTID})/(?P<description>[^/]+)/(?P<date>\d{{4}}-\d\d-\d\d)_[^/]*/[IS]\d+(/|$)"
    # Files that were moved out of the tree have lost their date: the name's timestamp is a later one.
    rf"|ADNI_(?P<named_subject>{_PTID})_MR_(?P<named_description>[^/]+)_S\d+_I\d+\.[^/]+$"
)
_T1 = re.compile(r"mpr|mp[-_ ]?rage|spgr|t1")
_NOT_T1 = re.compile(r"mask|flair|t2|loc|scout|calibration|mapping")
_CORRECTIONS = ("gradwarp", "b1", "n3", "scaled")
_REPEAT = re.compile(r"mpr-r|repeat")
_UNRATED, _UNUSABLE = 3.5, 4  # Mayo rates from 1 (excellent) to 4.

MAYO = TableKind(
    "Mayo's image quality table",
    gives=set(),
    required={"image": "loni_image", "quality": "series_quality"},
    optional={"series": "loni_series", "selected": "series_selected"},
)
MRIQUALITY = TableKind(
    "MRIQUALITY", gives=set(), required={"series": "LONIUID", "passed": "PASS"}, optional={}
)


def _read(download: Download, matches: Matches) -> Records:
    scans = [_scan(match) for match in matches]
    images = [_number("I", scan.image) for scan in scans]
    visits = adni_visits.read(download, dict(zip(images, scans, strict=True)))
    for scan in scans:
        scan.session = scan.occasion = date.fromordinal(scan.day).isoformat() if scan.day else ""
    _grade(download, scans, images)
    return scans, visits


def _scan(match: re.Match[str]) -> Scan:
    subject = match["subject"] or match["named_subject"]
    description = (match["description"] or match["named_description"]).lower()
    scan = Scan(image=match.string, subject=subject, site=subject[:3])
    corrections = sum(name in description for name in _CORRECTIONS)
    scan.rank = (-corrections, bool(_REPEAT.search(description)), "scaled_2" in description)
    try:
        scan.day = date.fromisoformat(match["date"]).toordinal() if match["date"] else None
    except ValueError:
        scan.exclude(Reason.UNUSABLE, f"its folder's date is {match['date']}")
    if not _T1.search(description) or _NOT_T1.search(description):
        scan.exclude(Reason.NOT_T1)
    return scan


def _number(letter: str, image: str) -> str:
    """Return the image (I) or series (S) number that a path ends in, or "" if it has none."""
    numbers = re.findall(rf"[/_]{letter}(\d+)(?=[/_.]|$)", image)
    return numbers[-1] if numbers else ""


def _series(download: Download, image: str) -> str:
    """A folder of DICOM files has the series number in their names alone."""
    if number := _number("S", image):
        return number
    file = next((download.folder / image).glob("ADNI_*"), None)
    return _number("S", file.name) if file else ""


def _grade(download: Download, scans: list[Scan], images: list[str]) -> None:
    # The tables rate originals, whose reprocessed copies have other image numbers but the same series.
    series = [_series(download, scan.image) or f"of {scan.image}" for scan in scans]
    series_of = dict(zip(images, series, strict=True))
    grades: dict[str, tuple[float, ...]] = {}
    for key, grade in _ratings(download, series_of):
        earlier = grades.get(key, grade)
        grades[key] = max(earlier, grade) if _UNUSABLE in (earlier[1], grade[1]) else min(earlier, grade)
    for scan, key in zip(scans, series, strict=True):
        scan.grade = grades.get(key, (True, _UNRATED))
        if scan.grade[1] >= _UNUSABLE and not scan.reason:
            scan.exclude(Reason.UNUSABLE)


def _ratings(download: Download, series_of: dict[str, str]) -> Iterator[tuple[str, tuple[float, ...]]]:
    for table in download.tables(MAYO):
        for row in table:
            quality = parse_number(row.quality) or 0
            is_passed_over = category_key(row.selected) not in ("1", "true") or quality == _UNUSABLE
            key = series_of.get(adni_visits.bare_id(row.image) or "?", adni_visits.bare_id(row.series))
            yield key, (is_passed_over, quality if 1 <= quality <= _UNUSABLE else _UNRATED)
    for table in download.tables(MRIQUALITY):
        for row in table:
            if rating := {"1": 3, "0": _UNUSABLE}.get(category_key(row.passed)):
                yield adni_visits.bare_id(row.series), (True, rating)


SOURCE = Source(title="ADNI", layout=_LAYOUT, tables=(*adni_visits.TABLES, MAYO, MRIQUALITY), read=_read)
