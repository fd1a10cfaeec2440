"""Running a short job within one UDF call, with no thread and no polling.

Planning the SQL of `driver` takes longer than such a job. DuckDB cannot interrupt a UDF, so this is
only for a call with constant arguments, whose work is known to take well under a second. Its plan
may have one read, which is made beforehand and held in memory.
"""

import threading
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from drop_sql import limits
from drop_sql.source import Batch

from .binding import Call
from .driver import Plan, after
from .job import Gate, Job
from .rows import COLUMNS, batch_of
from .session import Statement
from .udf import Udf, as_lists, blaming, rows_type

MOST_HELD = 2**23  # numbers; a small table has more only if its series are longer than the model's


@dataclass(eq=False)
class _Run:
    """DuckDB may run its SQL several times, or at once as copies. All get the first answer."""

    call: Call
    plan: Plan
    batches: dict[int, Batch] = field(default_factory=dict)  # by their first positions
    numbers: int = 0  # in those
    answer: pa.Array | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Runs(list[_Run]):
    """Those of a statement."""


def drive(call: Call, plan: Plan) -> str:
    """The SELECT that runs `plan`, whose `result` is one of `results`, and gives its rows."""
    statement, runs = call.statement, call.statement.state(_Runs)
    number, arguments = len(runs), plan.arguments
    runs.append(_Run(call, plan))
    if plan.reads:
        [[read]], gate = plan.reads, Gate(statement, number, "(SELECT true AS _open)")
        hold = _HOLD.call(statement, number, COLUMNS)
        arguments = after(arguments, f"({read.sql(gate)}) WHERE {hold}")
    answer = plan.result.call(statement, number, plan.submitted)
    return f"SELECT unnest({answer}, max_depth := 2) FROM {arguments}"


def results(name: str, columns: str) -> Udf:
    """The UDF that does the work of a job whose table has these columns after `slot`."""
    return Udf(name, _answer, rows_type(columns), arrow=True)


def _hold(statement: Statement, plans: pa.Array, *columns: pa.Array) -> pa.Array:
    """Keep a read's rows for the job. All false, so that the rows go no further."""
    run = statement.state(_Runs)[plans[0].as_py()]
    with blaming(run.call.function):
        first = (batch := batch_of(*columns)).positions[0]
    with run.lock:
        if run.answer is None and run.numbers <= MOST_HELD and first not in run.batches:
            run.batches[first] = batch
            run.numbers += len(batch.series.values)
    return pa.array(np.zeros(len(plans), bool))


def _answer(statement: Statement, plans: pa.Array, *submitted: pa.Array) -> pa.Array:
    run = statement.state(_Runs)[plans[0].as_py()]
    with run.lock, blaming(run.call.function):
        if run.answer is None:
            job = Job(run.call, at_hand=list(run.batches.values()))
            job.add_callers(*(column[:1] for column in submitted))
            table = job.run(run.plan.work).drop_columns("slot")
            # The work has met the long series, and has failed on them unless they were left out.
            limits.require("the source's numbers", run.numbers, MOST_HELD, "remove the long series")
            run.answer, run.batches = as_lists(table, [0, len(table)]), {}
    return pa.concat_arrays([run.answer] * len(plans))


_HOLD = Udf("_drop_hold", _hold, "BOOLEAN", arrow=True)
UDFS = [_HOLD]
