"""`drop_windows`: sliding windows over recordings, in plain SQL that DuckDB can spill.

A list aggregate over a window frame builds a list for every sample, whatever the step. Here the
samples are numbered and gathered into blocks once, and each window is a slice of a block.
"""

from typing import Any

from drop_sql import arguments, limits
from drop_sql.columns import is_number
from drop_sql.errors import BadSource

from . import layouts, quoting
from .planning import Asking
from .relations import Name, Relation, look_up
from .session import Statement

RECORDING = 10**10  # ids from one recording's first window to the next's
BLOCK = 32  # samples in a block, at least. A slice costs more the longer its block is.


def plan(
    statement: Statement, source: Any, value: Any, time: Any, length: Any, step: Any, per: Any
) -> Asking:
    length = arguments.whole("length", length, 1, limits.LENGTH)
    step = arguments.whole("step", step, 1, 2**31)
    (relation,) = yield from look_up(statement, Name.typed("source", source))
    stride = min(step, length)  # between windows, once the samples that none holds are gone
    count = -(-max(BLOCK, length) // stride)  # windows that start in a block; they end by the next
    # A sort gives each thread 122,880 rows at a time. Empty rows between the blocks make that
    # about as many windows, or one thread would cut and store them all.
    spacing = max(count * min(length, 256) // 512, 1)
    return f"""
        WITH _drop_blocks AS (
            SELECT per, n // {count * step} AS block, list(value ORDER BY n) AS samples,
                   list_sort(list(time) FILTER (n % {step} = 0)) AS starts
            FROM ({_numbered(relation, value, time, per)})
            WHERE n % {step} < {length} GROUP BY per, block
        ), _drop_overlapping AS (
            SELECT (dense_rank() OVER (ORDER BY per) - 1) * {RECORDING} + block * {count} AS first,
                   per, starts,
                   list_concat(samples, lead(samples[:{length - stride}])
                               OVER (PARTITION BY per ORDER BY block)) AS samples
            FROM _drop_blocks
        ), _drop_spaced AS (
            SELECT first, per, if(copy = 0, starts, NULL) AS starts,
                   if(copy = 0, samples, NULL) AS samples
            FROM (SELECT *, unnest(range({spacing})) AS copy FROM _drop_overlapping) ORDER BY first
        )
        SELECT first + i AS id, per, starts[i + 1] AS start,
               samples[i * {stride} + 1 : i * {stride} + {length}] AS series
        FROM (SELECT *, unnest(range((len(samples) - {length - stride}) // {stride})) AS i
              FROM _drop_spaced)"""


def _numbered(relation: Relation, value: Any, time: Any, per: Any) -> str:
    """`per, time, value`, and `n` from 0 in each recording. It fails on a time out of place."""
    value, time = relation.column("value", value), relation.column("time", time)
    if not is_number(relation.columns[value]):
        raise _wrong_type(relation, value, "a number")
    if not (is_number(type := relation.columns[time]) or layouts.is_moment(type)):
        raise _wrong_type(relation, time, "a number, a date or a timestamp")
    where = "''" if per is None else "' in recording ' || coalesce(per::VARCHAR, 'NULL')"
    unknown = "time IS NULL" + (" OR isnan(time)" if type in ("FLOAT", "DOUBLE") else "")
    subject = quoting.literal(f"drop_windows: '{relation.label}' has ")
    return f"""
        SELECT per, time, value, CASE
            WHEN {unknown} THEN error({subject} || 'a row whose time is ' ||
                coalesce(time::VARCHAR, 'NULL') || {where} || '; filter it out in a view')
            WHEN time = lag(time) OVER recording THEN error({subject} || 'the time ' ||
                time::VARCHAR || ' more than once' || {where} ||
                '; tell recordings apart with per :=, or average the repeats in a view')
            ELSE row_number() OVER recording - 1 END AS n
        FROM (SELECT {_recording(relation, per)}, {quoting.name(time)}, {quoting.name(value)}
              FROM {relation.sql}) AS _drop_samples(per, time, value)
        WINDOW recording AS (PARTITION BY per ORDER BY time)"""


def _recording(relation: Relation, per: Any) -> str:
    """One column as it is, and several as a STRUCT."""
    if per is None:
        return "NULL::INTEGER"
    wanted = per if isinstance(per, list) and per else [per]
    names = list(dict.fromkeys(quoting.name(relation.column("per", name)) for name in wanted))
    return names[0] if len(names) == 1 else f"struct_pack({', '.join(names)})"


def _wrong_type(relation: Relation, column: str, needed: str) -> BadSource:
    return BadSource(
        f"column '{column}' of '{relation.label}' is {relation.columns[column]}; "
        f"cast it to {needed} in a view"
    )


PLANS = {"drop_windows": plan}
