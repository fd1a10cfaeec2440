"""Run time: a job is a generator in Python that has the statement's own SQL read rows for it.

Only that SQL sees what the caller sees. So a plan lays out every read that its job might want,
each behind a gate, and the job opens the gates one by one.
"""

import threading
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument
from drop_sql.search.scan import Scan
from drop_sql.series import Series
from drop_sql.source import Batch
from drop_sql.threads import one_blas_thread

from . import quoting
from .session import Statement
from .udf import Udf, blaming, nested, rows_type

Sink = Callable[[Batch], None]  # gets rows in no order, from several threads at once


class Read(NamedTuple):
    kind: str  # the name of one of the plan's reads
    sink: Sink
    rowids: np.ndarray | None = None
    lone: Scan | None = None  # of one query, so that the SQL may drop rows beyond its reach


WAIT = Read("wait", lambda _: None)  # nothing to read, but DuckDB may be interrupted meanwhile
Work = Generator[Read, None, Any]


class Job:
    def __init__(self, statement: Statement, function: str, start: Callable[..., Work]) -> None:
        self.function, self.start = function, start
        self.wanted: Read | None = None
        self.result: Any = None
        self._work: Work | None = None
        self._lock = threading.Lock()
        with statement.lock:
            self.number = len(statement.jobs)
            statement.jobs.append(self)

    @property
    def running(self) -> bool:
        return self.wanted is not None

    def open(self, *arguments: Any) -> None:
        with blaming(self.function):
            if self.running:
                raise BadArgument("its arguments cannot vary from row to row; pass constants")
            self._work = self.start(*arguments)
        self.advance()

    def advance(self) -> None:
        """The wanted read is done: run on to the next, or to the result."""
        with self._lock, blaming(self.function), one_blas_thread():
            if self._work is None:
                return
            self.wanted = None
            try:
                self.wanted = next(self._work)
            except StopIteration as finished:
                self._work, self.result = None, finished.value

    def require_finished(self) -> None:
        """A job that wanted a read which its plan lacks must not pass for one with no result."""
        if self.wanted:
            raise RuntimeError(f"{self.function} could not make the read '{self.wanted.kind}'")

    def abandon(self) -> None:
        """Dropping the generator closes it."""
        self._work = self.wanted = self.result = None


def checked(statement: Statement, udf: str, *arguments: object) -> str:
    """SQL that calls one of our UDFs on behalf of `statement`."""
    caller = quoting.literal(statement.caller)
    call = f"{udf}({', '.join(map(str, (caller, *arguments)))})"
    return f"coalesce({call}, error(_drop_failure({caller})))"


def _feed(
    statement: Statement,
    jobs: pa.Array,
    positions: pa.Array,
    ids: pa.Array,
    series: pa.Array,
    misfits: pa.Array,
) -> pa.Array:
    """Hand rows to their jobs. All false, so that the rows go no further."""
    numbers = jobs.to_numpy()
    ids, *labels = map(_plain, ids.flatten() if pa.types.is_struct(ids.type) else [ids])
    rows = Series.of(series) if misfits.null_count == len(misfits) else _merged(series, misfits)
    batch = Batch(positions.to_numpy(), rows, ids, *labels)
    for number in numbers[:1] if (numbers == numbers[0]).all() else np.unique(numbers):
        job, mine = statement.jobs[number], numbers == number
        if wanted := job.wanted:
            with blaming(job.function), one_blas_thread():
                wanted.sink(batch if mine.all() else batch.take(np.flatnonzero(mine)))
    return pa.array(np.zeros(len(numbers), bool))


def _plain(column: pa.Array) -> pa.Array:
    """Few of Arrow's functions take the views that produce_arrow_string_view makes."""
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _merged(series: pa.Array, misfits: pa.Array) -> Series:
    """The rows of one read, which `Reader` sent in two columns by their lengths."""
    late = misfits.is_valid().to_numpy(zero_copy_only=False)
    both = Series.joined([Series.of(series), Series.of(misfits)])
    return both.take(np.arange(len(series)) + late * len(series))


def result_udf(name: str, columns: str) -> Udf:
    """The UDF that hands over a finished job's table, which has these columns."""

    def hand_over(statement: Statement, jobs: pa.Array, _after: pa.Array) -> pa.Array:
        job = statement.jobs[jobs[0].as_py()]
        job.require_finished()
        table, job.result = job.result, None
        return nested([table] * len(jobs))

    return Udf(name, hand_over, rows_type(columns), arrow=True)


UDFS = [Udf("_drop_feed", _feed, "BOOLEAN", arrow=True)]
