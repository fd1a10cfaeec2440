"""The SQL that drives a job through its reads, a stage after another."""

import json
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from ..sources.reads import NO_ROW
from . import quoting
from .job import Job, checked
from .session import Statement
from .udf import Udf

# From SQL for "the job wants this read" to a SELECT of the columns that `Reader` gives.
ReadSql = Callable[[str], str]


def staged(
    statement: Statement,
    job: Job,
    stages: Sequence[Mapping[str, ReadSql]],
    options: str = "NULL",
    result: Udf | None = None,
) -> str:
    """SQL that runs `job` and gives the rows of its `result`, or else the job's number.

    `options` is an expression for a STRUCT, which the job starts with as a dict. The job may want
    one read of each stage, in their order. Between reads a recursion polls it, which is where
    DuckDB notices an interrupt.
    """
    number, last = job.number, "_drop_0"
    opened = checked(statement, "_drop_open", number, f"to_json({options})::VARCHAR")
    ctes = [f"_drop_0(want) AS MATERIALIZED (SELECT {opened})"]
    for stage, reads in enumerate(stages, 1):
        union = " UNION ALL ".join(
            read(f"(SELECT bool_or(want = {quoting.literal(kind)}) FROM {last})")
            for kind, read in reads.items()
        )
        kinds = quoting.literal(" ".join(reads))
        feed = checked(statement, "_drop_feed", number, "position, id, series, misfit")
        step = checked(statement, "_drop_step", number, kinds, "count(*)")
        poll = checked(statement, "_drop_step", number, "'wait'", 0)
        last = f"_drop_{stage}"
        ctes.append(
            f"{last}(want) AS MATERIALIZED (SELECT {step} FROM ({union}) WHERE {feed} "
            f"UNION ALL SELECT {poll} FROM {last} WHERE want = 'wait')"
        )
    final = f"{number} + 0 * count(*)"
    if result:
        final = f"unnest({checked(statement, result.name, number, 'count(*)')}, max_depth := 2)"
    return f"WITH RECURSIVE {', '.join(ctes)} SELECT {final} FROM {last}"


def wanted_rowids(statement: Statement, job: Job, gate: str) -> str:
    """A SELECT of the rowids of the job's current read."""
    return f"SELECT unnest({checked(statement, '_drop_rowids', job.number, gate)})"


def _want(job: Job) -> str:
    return job.wanted.kind if job.wanted else "done"


def _open(statement: Statement, number: int, options: str | None) -> str:
    job = statement.jobs[number]
    job.open(json.loads(options or "{}"))
    while _want(job) == "wait":  # the first stage cannot poll
        job.advance()
    return _want(job)


def _step(statement: Statement, number: int, served: str, _after: int) -> str:
    job = statement.jobs[number]
    if _want(job) in served.split():
        job.advance()
    return _want(job)


def _rowids(statement: Statement, numbers: pa.Array, gate: pa.Array) -> pa.Array:
    wanted = statement.jobs[numbers[0].as_py()].wanted
    rowids = pa.array(wanted.rowids if gate[0].as_py() else [NO_ROW], pa.int64())
    return pa.ListArray.from_arrays([0, len(rowids)], rowids)


UDFS = [
    Udf("_drop_open", _open, "VARCHAR"),
    Udf("_drop_step", _step, "VARCHAR"),
    Udf("_drop_rowids", _rowids, "BIGINT[]", arrow=True),
]
