"""`drop_knn_join`: neighbours for each row of a relation, or of the source itself."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa

from drop_sql.catalog.names import LEFT_OUT
from drop_sql.search.join import join
from drop_sql.search.scan import FEW_QUERIES, Scan
from drop_sql.search.topk import Neighbours

from ..routes.choice import Routes
from ..routes.searches import Search, Searches
from ..routes.target import Target
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..sources.among import Lists, number_in
from ..sources.ids import ID, id_column
from ..sources.relations import Name
from ..sources.source import SqlSource
from .search import RESULT_BYTES

ROW_GROUP = 122_880  # rows, unless the database was attached with another size
DEEP = 4_096  # rows that a scan ranks for each query
HELD = 2**26  # numbers in a source that is held only so as to use all cores

_OPTIONS = {"k": "_k", "exclude": "_exclude", "exact": "_exact", "among": "_among"}
_JOINED = results("_drop_joined", f"query_id {ID}, id {ID}, distance DOUBLE, rank BIGINT")


def plan(
    call: Call, model: Any, queries: Any, source: Any, query_id: Any, query_series: Any
) -> str:
    """Without `queries`, each row of the source is searched against the others."""
    own = queries == LEFT_OUT
    others = [] if own else [Name.typed("queries", queries)]
    target = Target.find(call, model, source, others, takes_among=True, ordered=own)
    rows = asked = target.source
    if not own:
        (relation,) = target.others
        id = relation.column("query_id", rows.id if query_id is None else query_id)
        series = rows.series if query_series is None else query_series
        asked = SqlSource(relation, relation.series_column(series, "query_series"), id, rows.sizes)
    sql = drive(call, _self_join(target) if own else _join(call, target, asked))
    ids = f"{asked.restored('query_id')} AS query_id, {rows.restored('id')} AS id"
    return f"SELECT {ids}, distance, rank FROM ({sql})"


def _self_join(target: Target) -> Plan:
    scan, members = target.source.scan(), None
    if target.among:
        members = target.source.members(target.among, rowids=False)

    def work(job: Job) -> pa.Table:
        given, number = job.given, number_in(job.given)
        metric, goal = target.metric(given["exact"]), target.goal(given["k"], given["exclude"])
        among = None
        if members and number is not None:
            ids: list[pa.Array] = []
            keys = job.statement.state(Lists).keys([number])
            job.read(members, lambda batch: ids.append(batch.ids.flatten()), keys=keys)
            among = pa.concat_arrays(ids) if ids else pa.nulls(0)
        with closing(target.hold(job, scan, metric)) as parts:
            if among is not None and not len(among):
                return _streamed(job, iter([]))
            return _streamed(job, join(metric, parts, None, goal, among=among, room=job.room))

    stages = [[read] for read in (members, scan) if read]
    return Plan(work, stages, _JOINED, _OPTIONS, target.arguments)


def _join(call: Call, target: Target, asked: SqlSource) -> Plan:
    streamed, size = target.source.sizes.streamed, target.source.relation.size
    read, routes = asked.scan(), Routes(call, target, streamed, reads_all=True)
    # DuckDB scans one row group on one core, which would then do all the searching too.
    one_core = size is not None and size <= ROW_GROUP and size * target.record.model.d <= HELD

    def work(job: Job) -> pa.Table:
        given, number = job.given, number_in(job.given)
        metric, goal = target.metric(given["exact"]), target.goal(given["k"], given["exclude"])
        with closing(target.hold(job, read, metric, query=True)) as queries:
            if not queries.rows:
                return _streamed(job, iter([]))
            held = queries.rows * min(goal.depth or 0, size or 2**62) * RESULT_BYTES
            # A scan ranks all the rows that a wide `exclude` may pass over, and a join does not.
            deep = queries.rows > FEW_QUERIES and (goal.depth or 0) > DEEP
            if len(queries) == 1 and queries.rows <= streamed and held <= job.room and not deep:
                scan = Scan(metric, queries[0].x, goal)
                if routes.by_index(job, searches := Searches(job, target, [Search(scan, number)])):
                    return _table(queries[0].ids, scan.result())
                if queries.rows <= FEW_QUERIES or not one_core:
                    routes.scan(job, searches)
                    return _table(queries[0].ids, scan.result())
            keys = None if number is None else job.statement.state(Lists).keys([number])
            with closing(target.hold(job, routes.all, metric, keys=keys)) as parts:
                return _streamed(job, join(metric, parts, queries, goal, room=job.room))

    return Plan(work, [[read], *routes.stages], _JOINED, _OPTIONS, target.arguments)


def _streamed(job: Job, pieces: Iterator[tuple[pa.Array, Neighbours]]) -> pa.Table:
    """Emit each piece but the last, which is the job's result."""
    last = _table(pa.array([], pa.int64()), Neighbours.joined([]))
    for piece in pieces:
        if len(last):
            job.emit(last)
        last = _table(*piece)
    return last


def _table(query_ids: pa.Array, near: Neighbours) -> pa.Table:
    ids = [id_column(query_ids.take(near.query)), id_column(near.ids)]
    return pa.table([*ids, near.distance, near.rank], ["query_id", "id", "distance", "rank"])


PLANNERS = {"drop_knn_join": plan}
UDFS = [_JOINED]
