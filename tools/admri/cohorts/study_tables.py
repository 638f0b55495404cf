"""A study's tables, known by their columns and read by role."""

from collections import namedtuple
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from admri.cohorts.dates import read_days
from admri.cohorts.problems import describe_cells
from admri.cohorts.settings import ImportSettings
from admri.cohorts.tables import column_key, read_columns
from admri.cohorts.values import category_key, parse_sex, read_levels
from admri.errors import InputError


class TableKind:
    """One kind of table.

    Args:
        title: What the study calls it.
        gives: The label columns that it can fill: "diagnosis", "sex", both or neither.
        required: The roles by which it is known, each with its columns' names, divided by `|`.
        optional: Further roles. Their cells are empty where the column is absent.
    """

    def __init__(
        self, title: str, *, gives: Set[str], required: Mapping[str, str], optional: Mapping[str, str]
    ) -> None:
        self.title = title
        self.gives = gives
        self.required = list(required)
        spellings = {role: names.split("|") for role, names in {**required, **optional}.items()}
        # Two roles may spell one column differently, and the reader takes one name for it.
        usual = {column_key(name): name for names in spellings.values() for name in names}
        self.columns = list(usual.values())
        self.spellings = {role: [usual[column_key(n)] for n in names] for role, names in spellings.items()}
        self.row = namedtuple("Row", self.spellings)  # type: ignore[misc]

    def fits(self, column_keys: Set[str]) -> bool:
        return all(column_keys & set(map(column_key, self.spellings[role])) for role in self.required)

    def __str__(self) -> str:
        return f"{self.title} (columns {', '.join(self.spellings[role][0] for role in self.required)})"


@dataclass(frozen=True)
class Table:
    """One file of a kind.

    Attributes:
        name: Its path as the cohort cites it.
        headers: The column that holds each role, where there is one.
        unused: The other columns.
        cells: Each role's cells.
        numbers: The rows' numbers in a spreadsheet.
    """

    path: Path
    name: str
    kind: TableKind
    settings: ImportSettings
    headers: dict[str, str]
    unused: list[str]
    cells: dict[str, list[str]]
    numbers: list[int]

    @classmethod
    def read(cls, path: Path, *, name: str, kind: TableKind, settings: ImportSettings) -> "Table":
        columns, numbers = read_columns(path, columns=kind.columns)
        headers = {}
        for role, names in kind.spellings.items():
            if present := [name for name in names if name in columns]:
                headers[role] = present[0]
        cells = {role: columns.get(headers.get(role, ""), [""] * len(numbers)) for role in kind.spellings}
        unused = [column for column in columns if column not in kind.columns]
        return cls(path, name, kind, settings, headers, unused, cells, numbers)

    def __iter__(self) -> Iterator[Any]:
        """Yield each row as a named tuple of text, by role."""
        return map(self.kind.row, *self.cells.values())

    def days(self, role: str, *, known: Mapping[str, int] | None = None) -> dict[str, int]:
        """Return the day of each date in a column. `known` holds those that other evidence gives."""
        try:
            return read_days(self._column(role), order=self.settings.date_order, known=known or {})
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def meanings(self, role: str) -> dict[str, str]:
        """Return each distinct cell as the table's BIDS sidecar explains it, or else as it is."""
        levels = (
            read_levels(self.path.with_suffix(".json"), self.headers[role]) if role in self.headers else {}
        )
        return {cell: levels.get(category_key(cell), cell) for cell in set(self.cells[role])}

    def sexes(self, *, codes: tuple[str, ...] = ()) -> dict[str, str]:
        """Return "F", "M" or "" for each distinct cell of the role `sex`.

        Args:
            codes: The study's own female and male code.

        Raises:
            InputError: There are numbers that neither the study, a sidecar nor --sex_codes explains.
        """
        by_code = dict(zip(codes or self.settings.sex_codes, "FM", strict=False))
        meanings = self.meanings("sex")
        sexes = {
            cell: parse_sex(cell) or parse_sex(meaning) or by_code.get(category_key(meaning), "")
            for cell, meaning in meanings.items()
        }
        numbers = [cell for cell, meaning in meanings.items() if category_key(meaning).isdecimal()]
        if numbers and not codes and not (by_code and any(sexes.values())):
            cells = self._column("sex")
            problem = "--sex_codes names none of them" if by_code else "studies differ on which is which"
            raise InputError(
                f"{self.path}: Sex is a number, and {problem}: "
                f"{describe_cells(cells[cells.isin(numbers)])}. "
                "Pass the female and then the male code to `admri cohort`, like --sex_codes 2,1."
            )
        return sexes

    def _column(self, role: str) -> pd.Series:
        return pd.Series(self.cells[role], index=self.numbers, name=self.headers.get(role), dtype=object)
