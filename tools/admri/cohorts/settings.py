"""The choices in turning a download into a cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from admri.cohorts.dates import DATE_ORDERS
from admri.cohorts.values import category_key
from admri.errors import InputError

_TASKS = {"ad": ("diagnosis", ("CN", "AD")), "sex": ("sex", ("F", "M"))}


@dataclass(frozen=True, kw_only=True)
class ImportSettings:
    """The options of `admri cohort`. Training and evaluation use the defaults.

    Attributes:
        label_column: "diagnosis" or "sex".
        classes: The two values of it to keep.
        source: A source's name, or None to tell it from the files.
        window_days: How far from a scan the visit that gives its diagnosis may be.
        min_age: The youngest age to keep, or None for the study's own floor.
        one_per_person: Keep only each person's best scan.
        date_order: "dmy", "mdy" or "ymd", or None to accept only dates that have one reading.
        sex_codes: The female and the male code, for tables that do not explain theirs.
        splits: A folder of ClinicaDL's split files, or None to look for one in the download.
    """

    label_column: str = "diagnosis"
    classes: tuple[str, ...] = ("CN", "AD")
    source: str | None = None
    window_days: int = 365
    min_age: int | None = None
    one_per_person: bool = False
    date_order: str | None = None
    sex_codes: tuple[str, ...] = ()
    splits: Path | None = None

    @classmethod
    def parse(
        cls,
        *,
        task: str,
        source: str | None,
        window_days: str,
        min_age: str | None,
        one_per_person: str,
        date_order: str | None,
        sex_codes: str | None,
        splits: str | None,
    ) -> Self:
        """Read the options from the command line's text.

        Raises:
            InputError: A value is not one that its option takes.
        """
        label_column, classes = _TASKS[_choice("task", task, *_TASKS)]
        codes = tuple(map(category_key, sex_codes.split(","))) if sex_codes else ()
        if codes and (len(codes) != 2 or len(set(codes) - {""}) != 2):
            raise InputError(
                f"--sex_codes must be the female and then the male code, like 2,1, but is {sex_codes!r}."
            )
        return cls(
            label_column=label_column,
            classes=classes,
            source=source and source.lower(),
            window_days=_whole_number("window_days", window_days),
            min_age=None if min_age is None else _whole_number("min_age", min_age),
            one_per_person=_choice("one_per_person", one_per_person, "true", "false") == "true",
            date_order=date_order and _choice("date_order", date_order, *DATE_ORDERS),
            sex_codes=codes,
            splits=Path(splits).expanduser().resolve() if splits else None,
        )


def _choice(option: str, value: str, *choices: str) -> str:
    if value.lower() not in choices:
        raise InputError(f"--{option} must be {' or '.join(choices)}, but is {value!r}.")
    return value.lower()


def _whole_number(option: str, value: str) -> int:
    if not value.isdecimal():
        raise InputError(f"--{option} must be a whole number from 0, but is {value!r}.")
    return int(value)
