"""Which of a table's columns hold its series and its ids. Types have DuckDB's names."""

import re
from dataclasses import dataclass

from . import arguments
from .errors import BadSource
from .names import folded

_NUMBER = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)"


def is_number(type: str) -> bool:
    return bool(re.fullmatch(_NUMBER, type))


def is_series(type: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_NUMBER})\[\d*\]", type))


@dataclass(frozen=True)
class Columns:
    label: str  # the table, as the user wrote it
    columns: dict[str, str]  # name to type
    key: list[str]  # the primary key

    def no_series(self) -> BadSource:
        return BadSource(f"'{self.label}' has no column that is a LIST or ARRAY of numbers")

    def find(self, column: str) -> str | None:
        return next((c for c in self.columns if folded(c) == folded(column)), None)

    def column(self, parameter: str, wanted: object) -> str:
        """The column `wanted`, which the user can choose with `parameter :=`."""
        if found := self.find(arguments.text(parameter, wanted)):
            return found
        shown = ", ".join(list(self.columns)[:12]) + (", …" if len(self.columns) > 12 else "")
        raise BadSource(
            f"'{self.label}' has no {parameter} column '{wanted}'; it has {shown}; "
            f"choose with {parameter} :="
        )

    def series_column(self, wanted: object, parameter: str = "series") -> str:
        """The one named, else the only list of numbers, else the one called `series`."""
        lists = [column for column, type in self.columns.items() if is_series(type)]
        if wanted is not None:
            column = self.column(parameter, wanted)
        elif len(lists) == 1 or (lists and self.find("series") in lists):
            column = lists[0] if len(lists) == 1 else self.column(parameter, "series")
        elif lists:
            first = lists[0].replace("'", "''")
            raise BadSource(
                f"'{self.label}' has {len(lists)} series columns, {', '.join(lists)}; "
                f"choose with series := '{first}'"
            )
        else:
            raise self.no_series()
        if column not in lists:
            raise BadSource(
                f"column '{column}' of '{self.label}' is {self.columns[column]}; "
                "a series is a LIST or ARRAY of numbers"
            )
        return column

    def id_column(self, wanted: object) -> str | None:
        """The one named, else a single-column primary key, else the one called `id`."""
        if wanted is not None:
            return self.column("id", wanted)
        return self.key[0] if len(self.key) == 1 else self.find("id")
