"""The SQL that runs a job, and the UDFs through which the two talk.

A plan lists every read that its job might want, in stages. The SQL submits the arguments, and then
for each stage polls the job in a recursive CTE until it wants a read, and makes that read if the
stage has it. A last recursion takes the results piece by piece. Polling is where DuckDB notices an
interrupt. One loop over all reads would be shorter, but DuckDB scans on one thread in a recursion.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument

from . import interrupts, quoting
from .binding import Call
from .job import AnyRead, Derived, Gate, Job, Read
from .rows import COLUMNS, batch_of
from .session import Statement
from .udf import Udf, as_lists, blaming, rows_type

WAIT, NO_READ = -1, 0  # what a poll gives, if not the number of a read
# DuckDB copies such a CTE after binding it, so the copies would share one job.
COPIED = "it stands in a CTE that is read twice; remove NOT MATERIALIZED"


@dataclass(frozen=True)
class Plan:
    """All that the driver needs to know of one call."""

    work: Callable[[Job], pa.Table]
    stages: Sequence[Sequence[AnyRead]]  # the job may ask for one read of each, in this order
    result: Udf  # see `results`
    options: Mapping[str, str]  # SQL for each value that the job finds in its `options`
    arguments: str = "(SELECT 1)"  # the relation that this SQL reads, with a row for each caller
    query: str = "NULL"  # SQL for each caller's series

    @property
    def submitted(self) -> str:
        """SQL for what `Job.add_callers` takes."""
        options = ", ".join(f"'{name}': {sql}" for name, sql in self.options.items())
        return f"to_json({{{options}}})::TEXT, {self.query}"

    @cached_property
    def reads(self) -> list[Sequence[Read]]:
        """The stages as SQL makes them: a derived read stands for its own, which come only once."""
        found: dict[tuple[Read, ...], None] = {}
        for stage in self.stages:
            for read in stage:
                found |= dict.fromkeys(map(tuple, read.stages if isinstance(read, Derived) else []))
            found[tuple(read for read in stage if isinstance(read, Read))] = None
        return list(filter(None, found))


@dataclass(eq=False)
class _Run:
    """A plan in a statement, and its job."""

    call: Call
    plan: Plan
    job: Job | None = None
    busy: bool = False  # the job has started, and its last piece is not yet taken
    early: int | None = 0  # callers that came for results before the first; None once it has

    def stop(self) -> None:
        self.busy = False
        self.call.statement.running.discard(self.stop)
        if job := self.job:
            job.cancel()
        interrupts.restore()

    def started(self, stage: int) -> Job:
        """The job, which is started or told that the reads before `stage` are done."""
        assert self.job
        job, later = self.job, [read for reads in self.plan.reads[stage:] for read in reads]
        with self.call.statement.lock, job.changed:
            if job.thread is None:
                self.busy = True
                job.start(self.plan.work)
            elif job.request and job.request.begun and job.request.read not in later:
                job.request = None
                job.changed.notify_all()
        return job


@dataclass
class _Runs:
    all: list[_Run] = field(default_factory=list)


def drive(call: Call, plan: Plan) -> str:
    """The SELECT that runs `plan` and gives its result's rows."""
    statement, runs = call.statement, call.statement.state(_Runs).all
    number = len(runs)
    runs.append(_Run(call, plan))
    statement.running.add(runs[number].stop)
    submit = _SUBMIT.call(statement, number, plan.submitted)
    # The argument is no constant and the result is added to, so that DuckDB keeps the buffer.
    lease = f"n + {_LEASE.name}({quoting.literal(statement.caller)}, {number} + n)"
    ctes = [
        "_drop_lease(n) AS MATERIALIZED "
        f"(SELECT 0::BIGINT UNION ALL SELECT {lease} FROM _drop_lease WHERE n = 0)"
    ]
    slots = f"SELECT {submit} AS slot FROM {after(plan.arguments, '_drop_lease WHERE n < 0')}"
    for stage, reads in enumerate(plan.reads):
        name, poll = f"_drop_{stage}", _POLL.call(statement, number, stage, "slot")
        ctes.append(
            f"{name}(slot, read) AS MATERIALIZED (SELECT slot, {WAIT} FROM ({slots}) "
            f"UNION ALL SELECT slot, {poll} FROM {name} WHERE read = {WAIT})"
        )
        # The first caller has the reads made for all. Without the LIMIT, DuckDB would expect many
        # rows from a recursion, take the table for the smaller side of a read, and hold all of it.
        first = f"FROM {name} WHERE slot = 0 AND read <> {WAIT} LIMIT 1"
        gate = f"(SELECT read = {{}} AS _open {first})"
        union = " UNION ALL ".join(
            read.sql(Gate(statement, number, gate.format(n))) for n, read in enumerate(reads, 1)
        )
        feed = _FEED.call(statement, number, COLUMNS)
        slots = f"SELECT slot FROM {after(name, f'({union}) WHERE {feed}')} WHERE read <> {WAIT}"
    take = plan.result.call(statement, number, "slot")
    ctes.append(
        f"_drop_result(slot, piece) AS (SELECT slot, (true, NULL)::{plan.result.returns} "
        f"FROM ({slots}) UNION ALL SELECT slot, {take} FROM _drop_result WHERE piece.more)"
    )
    rows = "SELECT unnest(piece.rows, max_depth := 2) FROM _drop_result"
    return f"WITH RECURSIVE {', '.join(ctes)} {rows}"


def after(rows: str, nothing: str) -> str:
    """A FROM clause of `rows`, which come only once DuckDB has found no row in `nothing`.

    Under a lateral join, where a LIMIT does not lower it, any other join would multiply the
    estimated size of the next gate.
    """
    return f"{rows} ANTI JOIN (SELECT 1 FROM {nothing}) ON true"


def results(name: str, columns: str) -> Udf:
    """The UDF that hands over the results of a job whose tables have these columns."""
    return Udf(name, _take, f"STRUCT(more BOOLEAN, rows {rows_type(columns)})", arrow=True)


def job_of(statement: Statement, plan: int) -> Job:
    """For a read's own UDFs: the job that is running a `Gate`'s plan."""
    job = statement.state(_Runs).all[plan].job
    assert job
    return job


def _run(statement: Statement, plans: pa.Array) -> _Run:
    return statement.state(_Runs).all[plans[0].as_py()]


def _lease(statement: Statement, plans: pa.Array) -> pa.Array:
    """A buffer whose release stops the job.

    DuckDB does not tell a UDF that its statement has ended or was interrupted. But it uses a UDF's
    result without a copy, and keeps that of a recursion's last step until it destroys the plan.
    """
    weakref.finalize(ones := np.ones(len(plans), np.int64), _run(statement, plans).stop)
    return pa.array(ones)


def _submit(statement: Statement, plans: pa.Array, *submitted: pa.Array) -> pa.Array:
    """Add callers to the job, and give each its slot."""
    run = _run(statement, plans)
    with statement.lock, blaming(run.call.function):
        if run.busy:
            raise BadArgument(COPIED)
        if run.job is None or run.job.thread:  # a user's recursion may run the same call again
            run.job, run.early = Job(run.call), 0
            statement.running.add(run.stop)
        return pa.array(run.job.add_callers(*submitted))


def _poll(statement: Statement, plans: pa.Array, stages: pa.Array, slots: pa.Array) -> pa.Array:
    """For the first caller, the number of the read that the job wants in this stage."""
    run, stage, first = _run(statement, plans), stages[0].as_py(), slots.to_numpy() == 0
    wanted = NO_READ
    if first.any():
        job, reads = run.started(stage), run.plan.reads[stage]
        with blaming(run.call.function):
            if not job.poll(lambda: job.request or job.piece):
                wanted = WAIT
            elif job.request and job.request.read in reads:
                wanted, job.request.begun = reads.index(job.request.read) + 1, True
    return pa.array(np.where(first, wanted, NO_READ).astype(np.int32))


def _feed(statement: Statement, plans: pa.Array, *columns: pa.Array) -> pa.Array:
    """Hand a read's rows to the job. All false, so that the rows go no further."""
    run = _run(statement, plans)
    assert run.job
    with blaming(run.call.function):
        run.job.feed(batch_of(*columns))
    return pa.array(np.zeros(len(plans), bool))


def _take(statement: Statement, plans: pa.Array, slots: pa.Array) -> pa.Array:
    """For each caller, its rows of the piece that is ready, if any, and whether to ask again."""
    run = _run(statement, plans)
    again = pa.StructArray.from_arrays(
        [pa.repeat(True, len(slots)), pa.nulls(len(slots))], ["more", "rows"]
    )
    with statement.lock, blaming(run.call.function):
        assert run.job
        # Only the first caller's coming shows that the reads are over. It comes in the first round.
        if run.early is not None and slots.to_numpy().all():
            run.early += len(slots)
            if run.early >= len(run.job.options):
                raise BadArgument(COPIED)
            return again
        run.early = None
    job = run.started(len(run.plan.reads))
    with blaming(run.call.function):
        job.poll(lambda: job.piece or job.request)
    if job.request and not job.piece:
        raise RuntimeError(f"{run.call.function} wants a read that its plan lacks at this stage")
    if not (piece := job.piece):
        return again
    table, offsets = piece.table, np.array([0, len(piece.table)])
    if "slot" in table.column_names:
        offsets = np.searchsorted(table["slot"].to_numpy(), np.arange(len(job.options) + 1))
        table = table.drop_columns("slot")
    rows = as_lists(table, offsets)
    with job.changed:
        piece.untaken -= len(slots)
        if not piece.untaken:
            job.piece, run.busy = None, not piece.last
            job.changed.notify_all()
    mine = rows if len(rows) == 1 else rows.take(slots)
    return pa.StructArray.from_arrays(
        [pa.repeat(not piece.last, len(slots)), mine], ["more", "rows"]
    )


_LEASE = Udf("_drop_lease", _lease, "BIGINT", arrow=True)
_SUBMIT = Udf("_drop_submit", _submit, "BIGINT", arrow=True)
_POLL = Udf("_drop_poll", _poll, "INTEGER", arrow=True)
_FEED = Udf("_drop_feed", _feed, "BOOLEAN", arrow=True)
UDFS = [_LEASE, _SUBMIT, _POLL, _FEED]
