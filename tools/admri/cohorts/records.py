"""What a source says about a download: its scans, and the visits at which people were assessed."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

CN, AD, MCI, OTHER_DEMENTIA = "CN", "AD", "MCI", "other dementia"


class Reason(StrEnum):
    """Why a scan is left out, in the order in which the rules are applied."""

    NOT_T1 = "not one of the study's T1 scans"
    UNUSABLE = "missing, or unusable by the study's checks"
    NO_ROW = "not in the tables"
    NO_LABEL = "no label in the tables"
    NO_VISIT = "no diagnosis near the scan"
    CONFLICT = "conflicting rows"
    OTHER_CLASS = "in neither class"
    TOO_YOUNG = "not known to be old enough"
    NO_SPLIT = "in no split file"
    REPEAT = "copy or repeat of a kept scan"
    NOT_CHOSEN = "one scan a person"


@dataclass(slots=True, kw_only=True)
class Scan:
    """One image of a download. A source fills in what it knows, and labelling the rest.

    Attributes:
        image: Its path, relative to the download.
        row: Its row in a labels table, if one names it.
        subject: The person's ID.
        session: The session's name, for people to read.
        occasion: Is shared by a person's scans of one session, of which one is kept, and by its visit.
        day: The day of the scan, counted as its visits' days are.
        grade: The study's own rating; the lowest is preferred, whatever its day.
        rank: Decides among the scans of one occasion; the lowest is kept.
        orientation: The study's axis codes, for files whose header has none.
        label_table: The table that gave the label.
        gap_days: How far the visit that gave the diagnosis is from the scan.
        reason: Why it is left out, with the `detail`; None while it is kept.
    """

    image: str
    row: int | None = None
    subject: str = ""
    session: str = ""
    occasion: str = ""
    day: int | None = None
    grade: tuple[float, ...] = ()
    rank: tuple[float, ...] = ()
    site: str = ""
    split: str = ""
    orientation: str = ""
    diagnosis: str = ""
    sex: str = ""
    age: float | None = None
    label_table: str = ""
    gap_days: int | None = None
    reason: Reason | None = None
    detail: str = ""

    def exclude(self, reason: Reason, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


@dataclass(slots=True, kw_only=True)
class Visit:
    """What one row of a table says of a person: on an `occasion`, on a `day` or, with neither, always."""

    subject: str
    table: str
    occasion: str = ""
    day: int | None = None
    diagnosis: str = ""
    sex: str = ""
    age: float | None = None
    site: str = ""
    split: str = ""


def explain_exclusion(row: Mapping[str, str]) -> str:
    """Put an excluded scan's `reason` and `detail` in one line."""
    return ": ".join(filter(None, (row["reason"], row["detail"])))
