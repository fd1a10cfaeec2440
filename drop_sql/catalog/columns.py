"""Which of a table's columns hold its series and its ids.

Types go by SQL's names as DuckDB writes them, such as 'FLOAT[]'. Spark translates its own to these.
"""

import re
from dataclasses import dataclass

from .. import arguments
from ..errors import BadSource, keyword, shown
from .names import folded, quoted
from .record import Origin

# The remedy for a table that lacks a column which the model was fitted on.
AS_FITTED = "rename one in a view, or fit the model again"

_NUMBER = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)"


def is_number(type: str) -> bool:
    """Whether a SQL type is a number."""
    return bool(re.fullmatch(_NUMBER, type))


def is_series(type: str) -> bool:
    """Whether a SQL type is a list of numbers, or a list of such lists, one for each channel."""
    return bool(re.fullmatch(rf"(?:{_NUMBER})(\[\d*\]){{1,2}}", type))


@dataclass(frozen=True)
class Columns:
    """A table's columns, and the rules that choose its series and id columns from them."""

    label: str  # the table, as the user wrote it
    columns: dict[str, str]  # name to type
    key: list[str]  # the primary key

    def no_series(self) -> BadSource:
        """The error to raise for a table that has no series column."""
        return BadSource(f"'{self.label}' has no column that is a LIST or ARRAY of numbers")

    def find(self, column: str) -> str | None:
        """The table's own spelling of a column's name, or None if it has no such column."""
        return next((c for c in self.columns if folded(c) == folded(column)), None)

    def column(self, parameter: str, wanted: object, remedy: str | None = None) -> str:
        """The column that the user's `parameter` names. If it is missing, advise `remedy`."""
        if found := self.find(arguments.text(parameter, wanted)):
            return found
        names = ", ".join(map(shown, list(self.columns)[:12])) + ", …" * (len(self.columns) > 12)
        raise BadSource(
            f"'{self.label}' has no {parameter} column '{shown(wanted)}'; it has {names}; "
            + (remedy or f"choose with {keyword(parameter)}")
        )

    def series_column(
        self, wanted: object, parameter: str = "series", remedy: str | None = None
    ) -> str:
        """The column `wanted`, else the one called `series`, else the only one with series."""
        lists = [column for column, type in self.columns.items() if is_series(type)]
        likely = [column for column in lists if self.columns[column].count("[") == 1] or lists
        if wanted is not None or self.find("series") in lists:
            column = self.column(parameter, "series" if wanted is None else wanted, remedy)
        elif len(likely) == 1:
            column = likely[0]
        elif lists:
            raise BadSource(
                f"'{self.label}' has {len(lists)} series columns, {shown(', '.join(lists))}; "
                f"choose with {keyword('series', quoted(lists[0]))}"
            )
        else:
            raise self.no_series()
        if column not in lists:
            raise BadSource(
                f"column '{column}' of '{self.label}' is {shown(self.columns[column])}; "
                "a series is a LIST or ARRAY of numbers"
            )
        return column

    def id_column(self, wanted: object, remedy: str | None = None) -> str | None:
        """The column `wanted`, else a single-column primary key, else the one called `id`."""
        if wanted is not None:
            return self.column("id", wanted, remedy)
        return self.key[0] if len(self.key) == 1 else self.find("id")

    def as_fitted(self, origin: Origin) -> tuple[str, str | None]:
        """The series and id columns that have the names which a model remembers."""
        series = self.series_column(origin.series_column, remedy=AS_FITTED)
        return series, self.id_column(origin.id_column, AS_FITTED)
