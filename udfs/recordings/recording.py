"""The checked arguments that say how to read a table as recordings."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from drop_sql.catalog.columns import is_number
from drop_sql.errors import BadArgument, BadSource

from ..runtime import quoting
from ..sources.relations import Relation
from .clocks import DAY, LONGEST, Clock, FloatClock, clock_for

SHOWN = 60  # characters of an argument or a value that a message repeats

# A span as the macro sends it: {'type': its DuckDB type, 'text': its text, or None for NULL}.
Span = dict[str, Any]


@dataclass(frozen=True)
class Recording:
    """Which columns of a relation hold the recordings, and what to do about uneven times."""

    relation: Relation
    values: list[str]
    has_channels: bool  # `value` was a list, perhaps of one column
    time: str
    per: list[str]
    clock: Clock
    # Spans are in seconds where the time is a date or a time, and else in the column's own unit.
    max_gap: Fraction | None  # None if it was not given or is infinite
    spans_any_gap: bool  # max_gap is 'infinity'
    every: Fraction | None

    @classmethod
    def checked(
        cls,
        relation: Relation,
        value: Any,
        time: Any,
        per: Any,
        max_gap: Span | None,
        every: Span | None,
    ) -> "Recording":
        """Check a macro's arguments against the relation's columns."""
        values = _columns(relation, "value", value)
        time = relation.column("time", time)
        for column in values:
            if not is_number(relation.columns[column]):
                raise _wrong_type(relation, column, "a number")
        clock = clock_for(relation.columns[time])
        if clock is None:
            raise _wrong_type(relation, time, "a number, a date or a timestamp")
        keys = [] if per is None else list(dict.fromkeys(_columns(relation, "per", per)))

        endless = max_gap is not None and str(max_gap["text"]).lower() in ("inf", "infinity")
        gap = None if endless else _span("max_gap", max_gap, clock)
        grid = _span("every", every, clock)
        if grid and not clock.holds_grid(grid):
            raise BadArgument(
                f"every puts points between the times that {clock.type} can hold; "
                f"pass a multiple of its smallest step, or cast '{shown(time)}' in a view"
            )
        if grid and gap and gap < grid:
            raise BadArgument("max_gap is less than every, so each step would be a gap; raise it")
        return cls(relation, values, isinstance(value, list), time, keys, clock, gap, endless, grid)

    @property
    def may_split(self) -> bool:
        """Whether a gap can split a recording into several runs."""
        return not self.spans_any_gap and (self.max_gap or self.every) is not None

    def key_sql(self) -> str:
        """SQL, on the relation, for a key that tells recordings apart whatever the collation."""
        keys = [self._exact(column, quoting.name(column)) for column in self.per]
        return self._packed(keys)

    def per_sql(self) -> str:
        """SQL for `per` as the user sees it, from the key in the column `recording`."""
        fields = [f"recording.{quoting.name(column)}" for column in self.per]
        fields = fields if len(fields) > 1 else ["recording"]
        return self._packed([self._original(*pair) for pair in zip(self.per, fields)])

    def error(self, problem: str, remedy: str) -> str:
        """SQL that fails, naming the row's recording. Both arguments are SQL for some text."""
        subject = quoting.literal(f"drop_windows: '{shown(self.relation.label)}' has ")
        name = f"regexp_replace(left({self.per_sql()}::VARCHAR, {SHOWN}), '\\s', ' ', 'g')"
        where = f"' in recording ' || coalesce({name}, 'NULL')" if self.per else "''"
        return f"error(concat({subject}, {problem}, {where}, {remedy}))"

    def _packed(self, parts: list[str]) -> str:
        """One column as it is, and several as a STRUCT."""
        if len(parts) < 2:
            return parts[0] if parts else "NULL::INTEGER"
        fields = (f"{quoting.name(name)} := {part}" for name, part in zip(self.per, parts))
        return f"struct_pack({', '.join(fields)})"

    def _exact(self, column: str, sql: str) -> str:
        """Text is compared as bytes, or a collation could merge the recordings 'a' and 'A'."""
        type = self.relation.columns[column]
        if type == "VARCHAR":
            return f"({sql} COLLATE C)"
        if _holds_text(type):
            return f"{{'bytes': create_sort_key({sql}, 'ASC NULLS LAST'), 'original': {sql}}}"
        return sql

    def _original(self, column: str, sql: str) -> str:
        """The inverse of `_exact`."""
        type = self.relation.columns[column]
        if type == "VARCHAR":
            return f"decode(encode({sql}))"  # This drops the collation, which a cast keeps.
        return f"{sql}.original" if _holds_text(type) else sql


def shown(text: str) -> str:
    """Text cut to fit in a one-line message. Both ends stay, as a path ends in the file's name."""
    half = SHOWN // 2
    return re.sub(r"\s", " ", text if len(text) <= SHOWN else f"{text[:half]}…{text[-half:]}")


def _holds_text(type: str) -> bool:
    return "VARCHAR" in type or "JSON" in type


def _columns(relation: Relation, parameter: str, wanted: Any) -> list[str]:
    """The columns that a name, or a list of names, stands for."""
    names = wanted if isinstance(wanted, list) and wanted else [wanted]
    return [relation.column(parameter, name) for name in names]


def _span(parameter: str, given: Span | None, clock: Clock) -> Fraction | None:
    """The exact size of `max_gap` or `every`, which must be positive and suit the time."""
    if given is None or given["text"] is None:
        return None
    type, text = given["type"], given["text"]
    size = Fraction(0)
    if clock.takes_intervals and type == "INTERVAL":
        size = _seconds(parameter, text)
    elif not clock.takes_intervals and is_number(type) and math.isfinite(float(text)):
        size = Fraction(text)
    if size <= 0:
        kind = "INTERVAL, such as INTERVAL 5 MINUTE" if clock.takes_intervals else "number"
        other = ", or 'infinity'" if parameter == "max_gap" else ""
        raise BadArgument(
            f"the time is {clock.type}, so {parameter} must be a positive {kind}{other}, "
            f"not the {shown(type)} '{shown(text)}'"
        )
    if parameter == "every" and size / clock.tick > LONGEST and not isinstance(clock, FloatClock):
        raise BadArgument(f"every is over 10^37 of the smallest step of {clock.type}; lower it")
    return size


def _seconds(parameter: str, interval: str) -> Fraction:
    """The seconds in an INTERVAL, from DuckDB's text for it, such as '2 days 01:30:00.5'."""
    parts = re.fullmatch(r"(?:(-?\d+) days? ?)?(?:(-?)(\d+):(\d+):([\d.]+))?", interval)
    if parts is None:
        raise BadArgument(
            f"{parameter} cannot have months or years, whose lengths vary; give it in days, "
            "or number the months in a view"
        )
    days, sign, hours, minutes, seconds = parts.groups("0")
    rest = int(hours) * 3600 + int(minutes) * 60 + Fraction(seconds)
    return int(days) * DAY + (-rest if sign == "-" else rest)


def _wrong_type(relation: Relation, column: str, needed: str) -> BadSource:
    return BadSource(
        f"column '{shown(column)}' of '{shown(relation.label)}' is "
        f"{shown(relation.columns[column])}; cast it to {needed} in a view"
    )
