"""The checked arguments that say how to read a table as recordings."""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from drop_sql import arguments, limits
from drop_sql.catalog.columns import AS_FITTED, is_number
from drop_sql.catalog.names import quoted
from drop_sql.catalog.record import Origin
from drop_sql.errors import BadArgument, BadSource

from ..runtime import quoting
from ..sources.ids import IdType
from ..sources.relations import Relation
from .clocks import DAY, LONGEST, Clock, FloatClock, clock_for

SECONDS = " s"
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
    function: str = "drop_windows"  # for errors

    @classmethod
    def checked(
        cls,
        relation: Relation,
        value: Any,
        time: Any,
        per: Any,
        max_gap: Span | None,
        every: Span | None,
    ) -> Recording:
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

    @classmethod
    def as_fitted(
        cls, function: str, relation: Relation, origin: Origin, channels: bool
    ) -> Recording:
        """A relation that must have the columns which a model remembers."""
        named = (
            ("value", origin.value_columns),
            ("time", [origin.time_column]),
            ("per", origin.per_columns),
        )
        for parameter, columns in named:
            for column in columns or []:
                relation.column(parameter, column, AS_FITTED)
        value = origin.value_columns if channels else origin.series_column
        spans = (stored_span(text) for text in (origin.max_gap, origin.every))
        return replace(
            cls.checked(relation, value, origin.time_column, origin.per_columns, *spans),
            function=function,
        )

    def remembered(self, origin: Origin, step: int) -> Origin:
        """`origin` with all that `as_fitted` needs."""
        unit = SECONDS if self.clock.takes_intervals else ""
        max_gap, every = (f"{span}{unit}" if span else None for span in (self.max_gap, self.every))
        return replace(
            origin,
            value_columns=self.values,
            time_column=self.time,
            per_columns=self.per or None,
            step=step,
            every=every,
            max_gap="infinity" if self.spans_any_gap else max_gap,
        )

    def checked_window(self, length: Any, step: Any) -> tuple[int, int]:
        """Check the arguments `length` and `step`."""
        length = arguments.whole("length", length, 1, limits.LENGTH)
        remedy = "lower length or name fewer columns"
        limits.require("length × channels", length * len(self.values), limits.LENGTH, remedy)
        return length, arguments.whole("step", step, 1, 2**31)

    def require_exact_times(self) -> None:
        """Refuse columns whose values could not come back from Python as they are."""
        if self.clock.type in ("TIME_NS", "TIMESTAMPTZ_NS", "TIME WITH TIME ZONE"):
            raise _wrong_type(self.relation, self.time, "a TIMESTAMP_NS or a TIME")
        for column in self.per:
            if IdType(self.relation.columns[column]).is_tagged:
                raise _wrong_type(self.relation, column, "text")

    def as_arguments(self) -> str:
        """Those that name its columns, as a user would write them."""

        def named(columns: list[str], several: bool) -> str:
            return f"[{', '.join(map(quoted, columns))}]" if several else quoted(columns[0])

        per = f", per := {named(self.per, len(self.per) > 1)}" if self.per else ""
        return f"value := {named(self.values, self.has_channels)}, time := {quoted(self.time)}{per}"

    @property
    def per_type(self) -> str:
        """The type of `per_sql`."""
        types = [self.relation.columns[column] for column in self.per] or ["INTEGER"]
        fields = (f"{quoting.name(column)} {type}" for column, type in zip(self.per, types))
        return types[0] if len(types) == 1 else f"STRUCT({', '.join(fields)})"

    def sent_per(self, per: str) -> str:
        """SQL for a `per` on its way to Python, as an id goes. NULL stays NULL."""
        return f"if({per} IS NULL, NULL, {IdType(self.per_type).sent(per)})"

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
        return self._packed(self.fields_sql())

    def fields_sql(self) -> list[str]:
        """The same for each of its columns."""
        fields = [f"recording.{quoting.name(column)}" for column in self.per]
        fields = fields if len(fields) > 1 else ["recording"]
        return [self._original(*pair) for pair in zip(self.per, fields)]

    def error(self, problem: str, remedy: str) -> str:
        """SQL that fails, naming the row's recording. Both arguments are SQL for some text."""
        subject = quoting.literal(f"{self.function}: '{shown(self.relation.label)}' has ")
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


def stored_span(text: str | None) -> Span:
    """A model's `max_gap` or `every`: a fraction, and for a date or a time its unit."""
    return {"type": "stored", "text": text}


def span_size(text: str | None) -> float:
    """The size of such a span, to compare it with another of its kind."""
    return math.inf if text == "infinity" else float(Fraction((text or "0").removesuffix(SECONDS)))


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
    if type == "stored":
        if text.endswith(SECONDS) != clock.takes_intervals:
            raise BadSource(
                f"the model was not fitted on times like {clock.type}; cast them in a view"
            )
        size = Fraction(text.removesuffix(SECONDS))
    elif clock.takes_intervals and type == "INTERVAL":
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
