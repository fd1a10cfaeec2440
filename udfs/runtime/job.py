"""Run time: a job is plain, blocking code on a thread of its own.

Only the caller's own statement sees what the caller sees, so that statement reads the rows. A job
asks for one of its plan's reads and waits. The SQL that `driver` writes polls the job, makes the
read, feeds it the rows, and in the end takes its results.
"""

import atexit
import contextvars
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import threads
from drop_sql.errors import BadArgument, DropError
from drop_sql.series import Series
from drop_sql.source import Batch

from .binding import Call
from .progress import Progress
from .session import Statement

POLL = 0.1  # seconds between chances for DuckDB to notice an interrupt
SHARE = 4  # a job may use memory_limit / SHARE beside DuckDB, and so may all indexes together

Sink = Callable[[Batch], None]  # gets rows in no order, from several threads at once


@dataclass(frozen=True)
class Gate:
    """What a read's SQL knows of its job. `rows` has one row, whose `_open` says to read."""

    statement: Statement
    plan: int
    rows: str

    def passing(self, rows: str) -> str:
        """A FROM clause of `rows`, or of none unless the gate is open."""
        return f"{rows}, {self.rows} WHERE _open"


@dataclass(frozen=True, eq=False)
class Read:
    """A SELECT of `position, id, series, misfit, label` with no rows unless its gate opens."""

    sql: Callable[[Gate], str]


@dataclass(frozen=True, eq=False)
class Derived:
    """A read that the job makes itself, from those in `stages`. `run` gets a sink and the keys."""

    stages: Sequence[Sequence[Read]]
    run: Callable[[Job, Sink, pa.Array], None]


AnyRead = Read | Derived


@dataclass
class Request:
    """A read that a job is waiting for."""

    read: Read
    sink: Sink
    keys: pa.Array | None = None  # for a read that picks rows: their rowids, their ids or a query
    radius: Callable[[], float | None] = lambda: None  # rows further from that query may be dropped
    begun: bool = False
    feeding: int = 0  # DuckDB's threads that are running the sink
    most_feeding: int = 0
    spare: Batch | None = None  # for the job's own thread to run it on


@dataclass
class Piece:
    """Some of a job's results. With several callers, a sorted column `slot` says whose each is."""

    table: pa.Table
    last: bool
    untaken: int  # by this many callers


@dataclass(eq=False)
class Job:
    """The work of one call. Under a lateral join it has many callers, each with its `slot`."""

    call: Call
    options: list[dict[str, Any]] = field(default_factory=list)  # for each slot
    queries: list[Series] = field(default_factory=list)  # in batches, a series for each slot
    request: Request | None = None
    piece: Piece | None = None
    kept: dict[object, Any] = field(default_factory=dict)  # by its sources, until the work ends
    at_hand: list[Batch] | None = None  # the rows of its only read, if that was made beforehand

    def __post_init__(self) -> None:
        self.statement, self.function = self.call.statement, self.call.function
        self.cores, self.memory_limit = self.call.settings.cores, self.call.settings.memory_limit
        self.progress, self.changed = Progress(self.function), threading.Condition()
        self.thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._cancelled = False

    # For the work.

    @property
    def room(self) -> int:
        """The bytes that the job may hold."""
        return self.memory_limit // SHARE

    @property
    def given(self) -> dict[str, Any]:
        """The options of a function that takes no lateral columns."""
        if len(self.options) > 1:
            raise BadArgument(
                "its arguments cannot vary from row to row; pass constants, and "
                "if it stands in a correlated subquery, move it to a MATERIALIZED CTE outside"
            )
        return self.options[0]

    def read(self, read: AnyRead, sink: Sink, **details: Any) -> None:
        """Have the statement feed `sink` all the rows of `read`. `details` are a `Request`'s."""
        self.progress.done = None
        if isinstance(read, Derived):
            read.run(self, sink, details.get("keys"))
            return
        if self.at_hand is not None:
            for batch in self.at_hand:
                sink(batch)
            return
        with self.changed:
            self.request = request = Request(read, sink, **details)
            self.changed.notify_all()
        while self.request or request.spare is not None:
            if not self._wait(lambda: self.request is None or request.spare is not None):
                self.progress.show()
            elif request.spare is not None:
                self._run(sink, request.spare)
                request.spare = None

    def batches(self, read: AnyRead, **details: Any) -> list[Batch]:
        """Make a read, and give all its rows."""
        found: list[Batch] = []
        self.read(read, found.append, **details)
        return found

    def emit(self, table: pa.Table, last: bool = False) -> None:
        """Hand over some results, once the statement has taken the ones before."""
        while not self._wait(lambda: self.piece is None):
            self.progress.clear()  # the statement is waiting for its own reader
        if last:
            self.progress.clear(for_good=True)
        with self.changed:
            self.piece = Piece(table, last, len(self.options))
            self.changed.notify_all()

    def pulse(self, done: float | None) -> None:
        """Note progress, and stop the work if its statement is over."""
        if self._cancelled or self.statement.interrupted:
            raise _Cancelled
        if done is not None:
            self.progress.done = done

    # For the driver.

    def add_callers(self, options: pa.Array, queries: pa.Array) -> np.ndarray:
        """Take a batch of callers' arguments, and give their slots."""
        first = len(self.options)
        self.queries.append(Series.of(queries))
        self.options += map(cache(json.loads), options.to_pylist())
        return np.arange(first, len(self.options))

    def run(self, work: Callable[[Job], pa.Table]) -> pa.Table:
        """Do `work` on this thread."""

        def governed() -> pa.Table:
            threads.cores.set(self.cores)
            threads.watcher.set(self.pulse)
            with threads.one_blas_thread():
                return work(self)

        return contextvars.copy_context().run(governed)

    def start(self, work: Callable[[Job], pa.Table]) -> None:
        """Do `work` on a thread of its own. Its result is the last piece."""

        def run() -> None:
            try:
                self.emit(self.run(work), last=True)
            except BaseException as error:
                with self.changed:
                    # The traceback would keep the work's arrays alive.
                    self._error = error.with_traceback(None)
                    self.changed.notify_all()
            finally:
                self.progress.clear(for_good=True)
                self.kept.clear()
                _alive.discard(self)

        self.thread = threading.Thread(target=run, name=self.function, daemon=True)
        _alive.add(self)
        self.thread.start()

    def poll(self, ready: Callable[[], object]) -> bool:
        """Wait a moment for `ready()`, and raise the work's error if it has failed."""
        with self.changed:
            found = self.changed.wait_for(lambda: ready() or self._error, POLL)
            if self._cancelled:
                raise DropError("its connection has gone on to another statement")
            if error := self._error:
                self._error = None  # once raised, it holds the caller's frames and connection
                raise error
        if not found:
            self.progress.show()
        return bool(found)

    def feed(self, batch: Batch) -> None:
        """Run the request's sink on this thread, which is one of DuckDB's.

        DuckDB reads a small table on one thread. While it leaves a core idle, the job takes turns.
        """
        with self.changed:
            if not (request := self.request):
                return
            request.most_feeding = max(request.most_feeding, request.feeding + 1)
            if request.most_feeding < self.cores and request.spare is None:
                request.spare = batch
                self.changed.notify_all()
                return
            request.feeding += 1
        try:
            self._run(request.sink, batch)
        finally:
            with self.changed:
                request.feeding -= 1

    def cancel(self) -> None:
        """Make the work stop at its next pulse, and drop what it was given."""
        self.progress.clear(for_good=True)
        with self.changed:
            self._cancelled, self.piece, self.queries = True, None, []
            self.changed.notify_all()

    def _run(self, sink: Sink, batch: Batch) -> None:
        """A sink starts no more threads."""
        cores, watcher = threads.cores.set(1), threads.watcher.set(lambda _: self.pulse(None))
        try:
            with threads.one_blas_thread():
                sink(batch)
        finally:
            threads.cores.reset(cores)
            threads.watcher.reset(watcher)

    def _wait(self, ready: Callable[[], bool]) -> bool:
        with self.changed:
            found = self.changed.wait_for(lambda: ready() or self._cancelled, 3 * POLL)
            if self._cancelled:
                self.request = None
        self.pulse(None)
        return found


class _Cancelled(BaseException):
    """The statement is over."""


_alive: set[Job] = set()


@atexit.register
def _stop_all() -> None:
    """BLAS must not be unloaded under a job whose statement was left half read."""
    for job in list(_alive):
        job.cancel()
        if job.thread:
            job.thread.join()
