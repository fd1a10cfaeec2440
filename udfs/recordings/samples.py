"""A recording's samples in time order, on their grid if they have one, in unbroken runs.

A *run* is a stretch of one recording with no gap that `max_gap` or `every` leaves open. A window is
any `length` consecutive samples of one run.
"""

from fractions import Fraction

from ..runtime import quoting
from . import spacing
from .recording import Recording

FILLED = 100_000_000  # empty points that one call may fill
_BATCH = 1024  # points filled at a time, so that a long gap is never one huge list


def in_runs(recording: Recording, shortest: int) -> str:
    """A query for the samples, which come in no particular order.

    Its columns are `recording`, the key that `Recording.per_sql` reads; `run`, the number of
    the recording's samples in earlier runs; `n`, from 0 in each run; `time`; and `value_0`,
    `value_1`, … for the channels. `shortest` is the shortest run that the caller can use.

    It fails on bad times before it gives a row, whichever columns are read.
    """
    if recording.every is None:
        return _as_recorded(recording, shortest)
    return _on_grid(recording, recording.every)


def channels(recording: Recording) -> list[str]:
    """The names of the columns of `in_runs` that hold values."""
    return [f"value_{number}" for number in range(len(recording.values))]


def renamed(recording: Recording, *more: str) -> str:
    """The source's columns under our own names, and `more` of it."""
    types = recording.relation.columns
    cast = "::DOUBLE" if len({types[column] for column in recording.values}) > 1 else ""
    values = (quoting.name(column) + cast for column in recording.values)
    columns = ", ".join([recording.key_sql(), quoting.name(recording.time), *values, *more])
    names = ", ".join(channels(recording))
    rows = f"(SELECT {columns} FROM {recording.relation.sql})"
    return f"FROM {rows} AS _drop_source(recording, time, {names})"


def _rows(recording: Recording) -> str:
    """The same, failing on a time that is unusable."""
    unusable = recording.error(
        "'a row whose time is ', coalesce(time::VARCHAR, 'NULL')", "'; filter it out in a view'"
    )
    return f"""
        SELECT recording, {", ".join(channels(recording))},
               CASE WHEN {recording.clock.is_unusable("time")} THEN {unusable} ELSE time END AS time
        {renamed(recording)}"""


def _as_recorded(recording: Recording, shortest: int) -> str:
    """The rows as they are, split where a step is over `max_gap`."""
    clock = recording.clock
    run = "0"
    if recording.max_gap is not None:
        is_gap = clock.exceeds("step", clock.span(recording.max_gap), "time")
        run = f"""max(if({is_gap}, n, 0))
                  OVER (PARTITION BY recording ORDER BY n ASC ROWS UNBOUNDED PRECEDING)"""
    return f"""
        WITH _drop_ordered AS MATERIALIZED (
            SELECT *, row_number() OVER _drop_by_time - 1 AS n,
                   lag(time) OVER _drop_by_time AS previous
            FROM ({_rows(recording)})
            WINDOW _drop_by_time AS (PARTITION BY recording ORDER BY time ASC NULLS LAST)
        ), _drop_steps AS NOT MATERIALIZED (
            SELECT *, {clock.ticks("time")} - {clock.ticks("previous")} AS step FROM _drop_ordered
        )
        SELECT recording, run, n - run AS n, time, {", ".join(channels(recording))}
        FROM (SELECT *, {run} AS run FROM _drop_steps)
        WHERE ({spacing.check(recording, "_drop_steps", shortest)}) IS NULL"""


def _on_grid(recording: Recording, every: Fraction) -> str:
    """The mean at each point of the grid, with the gaps within `max_gap` filled linearly."""
    clock, names = recording.clock, channels(recording)
    if recording.spans_any_gap:
        is_joined = "distance IS NOT NULL"
    else:
        reach = min((recording.max_gap or every) // every, 10**37)
        is_joined = f"coalesce(distance <= '{reach}'::{clock.counter}, false)"
    single = all(recording.relation.columns[column] == "FLOAT" for column in recording.values)
    # Floating-point sums depend on their order, so sorting makes the mean the same on every run.
    means = (f"list_avg(list_sort(list({v}::DOUBLE), 'ASC', 'NULLS LAST')) AS {v}" for v in names)
    earlier = (f"lag({v}) OVER _drop_by_point AS previous_{v}" for v in names)
    type = "FLOAT" if single else "DOUBLE"
    time = clock.time_at(f"(point - back::{clock.counter})", every)
    values = (
        f"if(back = 0, {v}, {v} + (previous_{v} - {v}) * (back::DOUBLE / points))::{type} AS {v}"
        for v in names
    )
    unheld = recording.error(
        f"'a time whose point on the grid {clock.type} cannot hold'",
        "'; change every, or cast the time to a wider type in a view'",
    )
    too_many = recording.error(
        f"'more empty points to fill than the limit of {FILLED:,}, the most of them'",
        "'; raise every or lower max_gap'",
    )
    # Each row of _drop_points stands for `points` of the grid: its own, and the empty ones before
    # it that are filled. They are numbered by how far `back` from it they lie.
    return f"""
        WITH _drop_means AS (
            SELECT recording, {clock.nearest_point("time", every)} AS point, {", ".join(means)}
            FROM ({_rows(recording)}) GROUP BY recording, point
        ), _drop_points AS MATERIALIZED (
            SELECT *, point - lag(point) OVER _drop_by_point AS distance, {", ".join(earlier)},
                   {is_joined} AS joined,
                   if(joined, least(distance, {2 * FILLED}), 1)::BIGINT AS points
            FROM _drop_means WINDOW _drop_by_point AS (PARTITION BY recording ORDER BY point ASC)
        ), _drop_verdict AS (
            SELECT CASE WHEN unheld THEN {unheld} WHEN total > {FILLED} THEN {too_many} END
            FROM (SELECT recording, sum(sum(points - 1)) OVER () AS total,
                         bool_or({clock.time_at("point", every)} IS NULL) AS unheld
                  FROM _drop_points GROUP BY recording
                  ORDER BY unheld DESC, sum(points - 1) DESC, recording ASC NULLS LAST LIMIT 1)
        ), _drop_numbered AS (
            SELECT *, (point - max(if(joined, NULL, point)) OVER _drop_so_far)::BIGINT AS n,
                   (sum(points) OVER _drop_so_far)::BIGINT - 1 - n AS run
            FROM _drop_points WHERE (FROM _drop_verdict) IS NULL
            WINDOW _drop_so_far AS (
                PARTITION BY recording ORDER BY point ASC ROWS UNBOUNDED PRECEDING)
        )
        SELECT recording, run, n - back AS n, {time} AS time, {", ".join(values)}
        FROM (SELECT *, unnest(range(batch, least(batch + {_BATCH}, points))) AS back
              FROM (SELECT *, unnest(range(0, points, {_BATCH})) AS batch FROM _drop_numbered))"""
