"""Choose among the labelled scans: by age, one for each session and, on request, one for each person."""

import re
from collections.abc import Callable, Hashable
from typing import Any

from admri.cohorts.people import person_key
from admri.cohorts.records import Reason, Scan
from admri.cohorts.settings import ImportSettings

# OASIS-1's controls start at 18 and its patients at 60, so without a floor a model would learn age.
_OASIS_1 = re.compile(r"oas1\d{4}")
_OASIS_1_MIN_AGE = 60


def select_scans(scans: list[Scan], settings: ImportSettings) -> None:
    """Exclude the scans that the settings' rules pass over."""
    for scan in scans:
        floor = _min_age(scan, settings)
        if floor and not scan.reason and (scan.age or 0) < floor:
            scan.exclude(Reason.TOO_YOUNG, f"the age is {scan.age or 'not given'} and --min_age is {floor}")
    _keep_best(
        scans,
        Reason.REPEAT,
        group=lambda scan: (person_key(scan.subject), scan.occasion),
        order=lambda scan: (scan.grade, scan.rank, _in_natural_order(scan.image)),
    )
    if settings.one_per_person:
        _keep_best(
            scans,
            Reason.NOT_CHOSEN,
            group=lambda scan: person_key(scan.subject),
            order=lambda scan: (scan.grade, scan.day or 0, _in_natural_order(f"{scan.session} {scan.image}")),
        )


def _min_age(scan: Scan, settings: ImportSettings) -> int:
    if settings.min_age is not None:
        return settings.min_age
    needs_floor = settings.label_column == "diagnosis" and _OASIS_1.fullmatch(person_key(scan.subject))
    return _OASIS_1_MIN_AGE if needs_floor else 0


def _in_natural_order(text: str) -> list[str | int]:
    """Put ses-2 before ses-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", text))]


def _keep_best(
    scans: list[Scan], reason: Reason, *, group: Callable[[Scan], Hashable], order: Callable[[Scan], Any]
) -> None:
    groups: dict[Hashable, list[Scan]] = {}
    for scan in scans:
        if not scan.reason:
            groups.setdefault(group(scan), []).append(scan)
    for rivals in groups.values():
        if len(rivals) > 1:
            best, *others = sorted(rivals, key=order)
            for scan in others:
                scan.exclude(reason, f"{best.image} is kept")
