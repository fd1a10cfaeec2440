"""Arithmetic on a time column of any type, written as SQL.

A clock counts time in *ticks* from the epoch. A tick is the smallest step of the column's type, so
that the arithmetic is exact, and knows nothing of the session's time zone or calendar.
"""

import re
from dataclasses import dataclass
from fractions import Fraction

from drop_sql.catalog.columns import is_number

MICROSECOND = Fraction(1, 10**6)
DAY = 86_400  # seconds
LONGEST = 10**37  # ticks in a span, which leaves room to add it to a time in 128 bits


@dataclass(frozen=True)
class Clock:
    """The times of an exact type. Arguments that are strings, and all results, are SQL."""

    type: str
    tick: Fraction = Fraction(1)  # in seconds for a date or a time, else in the column's own unit
    to_ticks: str = "{}"
    from_ticks: str = "{}"
    counter: str = "HUGEINT"  # the type of a number of ticks

    @property
    def takes_intervals(self) -> bool:
        """Whether a span of this time is an INTERVAL, and not a number."""
        return not is_number(self.type)

    def is_unusable(self, time: str) -> str:
        """Whether a time is NULL, NaN or infinite."""
        if self.type.startswith(("DATE", "TIMESTAMP")):
            return f"{time} IS NULL OR {time} = 'infinity' OR {time} = '-infinity'"
        return f"{time} IS NULL"

    def ticks(self, time: str) -> str:
        """The ticks from the epoch to a time."""
        return f"({self.to_ticks.format(time)})::{self.counter}"

    def sent(self, time: str) -> str:
        """A time's ticks in 64 bits, for Python; NULL if it is unusable."""
        type = "DOUBLE" if self.counter == "DOUBLE" else "BIGINT"
        return f"if({self.is_unusable(time)}, NULL, ({self.to_ticks.format(time)})::{type})"

    def restored(self, bits: str) -> str:
        """The time again, from those bits as a BIGINT."""
        ticks = f"{bits}::BIT::DOUBLE" if self.counter == "DOUBLE" else bits
        return f"({self.from_ticks.format(ticks)})::{self.type}"

    def span(self, span: Fraction) -> str:
        """The whole ticks in a span."""
        return f"'{min(span // self.tick, LONGEST)}'::{self.counter}"

    def holds_grid(self, every: Fraction) -> bool:
        """Whether the type can hold the multiples of `every`."""
        return every % self.tick == 0

    def exceeds(self, step: str, limit: str, time: str) -> str:
        """Whether the step that ends at `time` is longer than `limit`. Both are in ticks."""
        return f"{step} > {limit}"

    def nearest_point(self, time: str, every: Fraction) -> str:
        """The number of the grid's point that is nearest to a time. A tie goes to the later."""
        size = self.span(every)
        shifted = f"({self.ticks(time)} + {size} // 2)"
        # DuckDB's division rounds towards zero, which is upwards before the epoch.
        return f"{shifted} // {size} - ({shifted} % {size} < 0)::{self.counter}"

    def time_at(self, point: str, every: Fraction) -> str:
        """The time of a point of the grid, or NULL if the type cannot hold it."""
        return f"try(({self.from_ticks.format(f'({point} * {self.span(every)})')})::{self.type})"

    def as_argument(self, ticks: str) -> str:
        """Text that a user can pass as `max_gap` or `every` to mean so many ticks."""
        if not self.takes_intervals:
            return f"({self.from_ticks.format(f'({ticks})')})::VARCHAR"
        size = self.tick / MICROSECOND
        # An INTERVAL has no nanoseconds, so they are rounded up.
        micros = f"((({ticks}) * {size.numerator} + {size.denominator - 1}) // {size.denominator})"
        units = {"DAY": DAY * 10**6, "HOUR": 3600 * 10**6, "MINUTE": 60 * 10**6, "SECOND": 10**6}
        cases = " ".join(
            f"WHEN {micros} % {count} = 0 THEN {micros} // {count} || ' {unit}'"
            for unit, count in units.items()
        )
        return f"'INTERVAL ' || CASE {cases} ELSE '''' || {micros} || ' microseconds''' END"


@dataclass(frozen=True)
class FloatClock(Clock):
    """FLOAT or DOUBLE times. Comparisons forgive rounding, so that steps of 0.1 are all equal."""

    counter: str = "DOUBLE"
    rounding: float = 0  # how far a time may be from the one that was meant, as a share of it

    def is_unusable(self, time: str) -> str:
        return f"{time} IS NULL OR NOT isfinite({time})"

    def span(self, span: Fraction) -> str:
        return f"'{float(span)!r}'::DOUBLE"

    def holds_grid(self, every: Fraction) -> bool:
        return True

    def exceeds(self, step: str, limit: str, time: str) -> str:
        return f"{step} > {limit} + {self._slack(f'2 * abs({self.ticks(time)})', limit)}"

    def nearest_point(self, time: str, every: Fraction) -> str:
        size, ticks = self.span(every), self.ticks(time)
        return f"floor(({ticks} + {self._slack(f'abs({ticks})', size)}) / {size} + 0.5)"

    def time_at(self, point: str, every: Fraction) -> str:
        # Dividing last gives 3 / 10 = 0.3, where 3 * 0.1 would give 0.30000000000000004.
        short = max(every.numerator, every.denominator) < 2**53
        factor = f"{every.numerator} / {every.denominator}" if short else self.span(every)
        # Further out, neighbouring points would round to the same time.
        return (
            f"if(abs({point}) <= {1 / self.rounding}, try(({point} * {factor})::{self.type}), NULL)"
        )

    def as_argument(self, ticks: str) -> str:
        return f"printf('%.6g', {ticks})"

    def _slack(self, magnitude: str, span: str) -> str:
        """What rounding may account for. It is never enough to hide a missing sample."""
        # The second term is for a small time that was computed from larger ones.
        return f"least({magnitude} * {self.rounding} + {span} * {self.rounding**0.5}, {span} / 4)"


_NANOSECOND = MICROSECOND / 1000
_TIME_OF_DAY = "to_microseconds({}::BIGINT)::VARCHAR"  # Adding to midnight would wrap at 24:00.
_CLOCKS = [
    FloatClock("FLOAT", rounding=2.0**-24),
    FloatClock("DOUBLE", rounding=2.0**-51),
    Clock("UHUGEINT", counter="UHUGEINT"),
    Clock("DATE", Fraction(DAY), "{} - DATE '1970-01-01'", "DATE '1970-01-01' + {}::INTEGER"),
    Clock(
        "TIMESTAMP_S",
        Fraction(1),
        "epoch_us({}) // 1000000",
        "make_timestamp({}::BIGINT * 1000000)",
    ),
    Clock(
        "TIMESTAMP_MS",
        Fraction(1, 1000),
        "epoch_us({}) // 1000",
        "make_timestamp({}::BIGINT * 1000)",
    ),
    Clock("TIMESTAMP", MICROSECOND, "epoch_us({})", "make_timestamp({}::BIGINT)"),
    Clock("TIMESTAMP_NS", _NANOSECOND, "epoch_ns({})", "make_timestamp_ns({}::BIGINT)"),
    Clock("TIMESTAMP WITH TIME ZONE", MICROSECOND, "epoch_us({})", "make_timestamptz({}::BIGINT)"),
    Clock("TIMESTAMPTZ_NS", _NANOSECOND, "epoch_ns({})", "make_timestamptz(({} // 1000)::BIGINT)"),
    Clock("TIME", MICROSECOND, "epoch_us({})", _TIME_OF_DAY),
    Clock("TIME_NS", _NANOSECOND, "epoch_ns({})", _TIME_OF_DAY.format("({} // 1000)")),
    Clock(
        "TIME WITH TIME ZONE",
        MICROSECOND,
        "epoch_us({0}) - date_part('timezone', {0}) * 1000000",
        _TIME_OF_DAY + " || '+00'",
    ),
    Clock("INTERVAL", MICROSECOND, "epoch_us({})", "to_microseconds({}::BIGINT)"),
]


def clock_for(type: str) -> Clock | None:
    """The clock for a column of this DuckDB type, or None if it cannot be a time."""
    if decimal := re.fullmatch(r"DECIMAL\((\d+), ?([1-9]\d*)\)", type):
        width, scale = map(int, decimal.groups())
        # A DOUBLE is faster than text, but is exact only up to 15 digits.
        digits = (
            f"round({{}}::DOUBLE * {10**scale})" if width <= 15 else "replace({}::VARCHAR, '.', '')"
        )
        back = f"{{}}::DECIMAL(38, 0) * '.{1:0{scale}}'::DECIMAL({scale}, {scale})"
        return Clock(type, Fraction(1, 10**scale), digits, back)
    listed = next((clock for clock in _CLOCKS if clock.type == type), None)
    return listed or (Clock(type) if is_number(type) else None)
