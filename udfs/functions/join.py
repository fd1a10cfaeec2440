"""`drop_knn_join` and `drop_within_join`: each row of a relation, or of the source, as a query."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.catalog.names import LEFT_OUT
from drop_sql.search.goal import Goal
from drop_sql.search.join import Pieces, join, self_join
from drop_sql.search.metric import Metric
from drop_sql.search.points import Points
from drop_sql.search.scan import FEW_QUERIES, Scan
from drop_sql.search.topk import Neighbours

from ..routes.choice import Routes
from ..routes.searches import Search, Searches
from ..routes.target import Target
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import AnyRead, Job
from ..sources.among import number_in
from ..sources.ids import ID
from ..sources.members import Members
from ..sources.relations import Name
from ..sources.source import SqlSource
from .search import RESULT_BYTES

DEEP = 4_096  # rows that a scan ranks for each query
LEAST_PIECE = 2**14  # results; each piece costs a round of DuckDB's recursion

Source = SqlSource | WindowSource

JOINED_COLUMNS = ["query_id", "id", "distance", "rank"]
JOINED = results("_drop_joined", f"query_id {ID}, id {ID}, distance DOUBLE, rank BIGINT")


@dataclass(frozen=True)
class _Form:
    """What tells one join from the other."""

    options: Mapping[str, str]
    # From the options, the metric, what to look for, and the greatest distance.
    wanted: Callable[[Target, dict[str, Any]], tuple[Metric, Goal, float]]
    columns: str


def _nearest(target: Target, given: dict[str, Any]) -> tuple[Metric, Goal, float]:
    return target.metric(given["exact"]), target.goal(given["k"], given["exclude"]), np.inf


def _within(target: Target, given: dict[str, Any]) -> tuple[Metric, Goal, float]:
    metric = target.metric()
    return metric, target.within(given["exclude"]), metric.radius("radius", given["radius"])


_FORMS = {
    "drop_knn_join": _Form(
        {"k": "_k", "exclude": "_exclude", "exact": "_exact", "among": "_among"},
        _nearest,
        "distance, rank",
    ),
    "drop_within_join": _Form(
        {"radius": "_radius", "exclude": "_exclude", "among": "_among"}, _within, "distance"
    ),
}


def plan(
    call: Call,
    model: Any,
    queries: Any,
    source: Any,
    query_id: Any,
    query_series: Any,
    metric: Any,
    **filters: Any,
) -> str:
    """Without `queries`, each row of the source is searched against the others."""
    own, form = queries == LEFT_OUT, _FORMS[call.function]
    others = [] if own else [Name.typed("queries", queries)]
    target = Target.find(call, model, source, others, metric=metric, filters=filters, ordered=own)
    rows = target.source
    asked = rows if own else target.queries(call, query_id, query_series)
    sql = drive(call, _self_join(target, form) if own else _join(call, target, asked, form))
    ids = f"{asked.restored('_pairs.query_id')} AS query_id, {rows.restored('_pairs.id')} AS id"
    details = asked.details("_pairs.query_id", "query_") + rows.details("_pairs.id")
    return f"SELECT {ids}, {form.columns}{details} FROM ({sql}) AS _pairs"


def _self_join(target: Target, form: _Form) -> Plan:
    """Under `among`, every row still looks for its k nearest, but a pair must be of two members."""
    rows: AnyRead = target.source.scan()
    members = None
    if target.among and "k" in form.options:
        members = Members.by_id(target.source, target.among)
    elif target.among:
        rows = target.source.among(target.among)

    def work(job: Job) -> pa.Table:
        (metric, goal, radius), number = form.wanted(target, job.given), number_in(job.given)
        among = None
        if members and number is not None:
            among, number = members.of(job, [number])[0], None
        with closing(target.hold(job, rows, metric, number)) as parts:
            return _streamed(
                job,
                target.source,
                target.source,
                self_join(metric, parts, goal, radius, job.room, among),
            )

    stages = [*(members.stages if members else []), [rows]]
    return Plan(work, stages, JOINED, form.options, target.arguments)


def _join(call: Call, target: Target, asked: Source, form: _Form) -> Plan:
    streamed, size = target.source.sizes.streamed, target.source.relation.size
    read, routes = asked.scan(), Routes(call, target, streamed, reads_all=True)

    def work(job: Job) -> pa.Table:
        (metric, goal, radius), number = form.wanted(target, job.given), number_in(job.given)

        def at_once(queries: Points) -> pa.Table | None:
            """The results, if they come faster without holding the source, and fit in memory."""
            most = job.room // RESULT_BYTES
            if len(queries) * min(goal.depth, size or 2**62) > most:
                return None
            scan = Scan(metric, queries, goal, np.full(len(queries), radius))
            if not routes.by_index(job, searches := Searches(job, target, [Search(scan, number)])):
                # The pairs within a radius may be too many to hold, and a join streams them.
                # And a scan ranks all that a wide `exclude` may pass over, where a join does not.
                if not goal.k or (len(queries) > FEW_QUERIES and goal.depth > DEEP):
                    return None
                routes.scan(job, searches)
            return _table(job, asked, target.source, queries.ids, scan.result())

        with closing(target.hold(job, read, metric, query=True)) as queries:
            if not queries.rows:
                return _streamed(job, asked, target.source, iter([]))
            if (
                len(queries) == 1
                and queries.rows <= streamed
                and (found := at_once(queries[0])) is not None
            ):
                return found
            readers = [(goal, part) for part in queries.outlines] if goal.rules else None
            with closing(target.hold(job, routes.all, metric, number, readers=readers)) as parts:
                return _streamed(
                    job, asked, target.source, join(metric, parts, queries, goal, radius, job.room)
                )

    return Plan(work, [[read], *routes.stages], JOINED, form.options, target.arguments)


def _streamed(job: Job, asked: Source, rows: Source, pieces: Pieces) -> pa.Table:
    """Emit the pieces, but for the last few, which are the job's result."""
    waiting = [_table(job, asked, rows, pa.array([], pa.int64()), Neighbours.joined([]))]
    for piece in pieces:
        if sum(map(len, waiting)) >= min(LEAST_PIECE, job.room // 4_096):
            job.emit(pa.concat_tables(waiting))
            waiting = []
        waiting.append(_table(job, asked, rows, *piece))
    return pa.concat_tables(waiting)


def _table(
    job: Job, asked: Source, rows: Source, query_ids: pa.Array, near: Neighbours
) -> pa.Table:
    ids = asked.returned(job, query_ids.take(near.query)), rows.returned(job, near.ids)
    return pa.table([*ids, near.distance, near.rank], JOINED_COLUMNS)


PLANNERS = dict.fromkeys(_FORMS, plan)
UDFS = [JOINED]
