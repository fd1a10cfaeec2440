"""`drop_knn_join`: neighbours for each row of a relation, or of the source itself."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.catalog.names import LEFT_OUT
from drop_sql.search.join import join
from drop_sql.search.scan import FEW_QUERIES, Scan
from drop_sql.search.topk import Neighbours, require_room

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import ReadSql, staged, wanted_rowids
from ..runtime.job import Job, Read, Work, result_udf
from ..runtime.session import Statement
from ..sources.among import among_given
from ..sources.ids import ID, id_column
from ..sources.indexes import room
from ..sources.reads import Reader
from ..sources.relations import Name, Relation
from ..sources.spill import Held
from .calls import Searched, searched
from .neighbours import Routes

STREAMED = 4_096  # queries; for more, it pays to hold the source and sort it into leaves
ROW_GROUP = 122_880  # rows, unless the database was attached with another size
HELD = 2**26  # numbers in a source that is held only to use all cores

_JOINED = result_udf("_drop_joined", f"query_id {ID}, id {ID}, distance DOUBLE, rank BIGINT")


def plan(
    statement: Statement, model: Any, queries: Any, source: Any, query_id: Any, query_series: Any
) -> Asking:
    if queries == LEFT_OUT:
        (found,) = yield from searched(statement, model, source, ordered=True)
        reader, job = found.reader, Job(statement, "drop_knn_join", partial(_self_join, found))
        stages: list[dict[str, ReadSql]] = [{"among": reader.among}, {"all": reader.all}]
        restored, facts = reader.restored("query_id"), f"'among': {found.among}"
    else:
        name = Name.typed("queries", queries)
        found, relation = yield from searched(statement, model, source, name)
        reader, routes = found.reader, Routes(found)
        job, facts = Job(statement, "drop_knn_join", partial(_join, routes)), routes.facts
        read, restored = _queries(found, relation, query_id, query_series)
        everything = reader.seldom if routes.seems_indexed else reader.all
        last: dict[str, ReadSql] = {"among": reader.among}
        if not routes.filtered:
            last = {}
        if routes.indexable:
            last["rows"] = lambda gate: reader.at(wanted_rowids(statement, job, gate), STREAMED)
        indexing: list[dict[str, ReadSql]] = [{"index": everything}] if routes.indexable else []
        stages = [{"queries": read}, *indexing, {"all": everything, **last}]
    fields = f"'k': _k, 'exclude': _exclude, 'exact': _exact, {facts}"
    options = f"(SELECT {{{fields}}} FROM _drop_arguments)"
    return (
        f"SELECT {restored} AS query_id, {reader.restored('id')} AS id, distance, rank "
        f"FROM ({staged(statement, job, stages, options, _JOINED)})"
    )


def _queries(found: Searched, relation: Relation, id: Any, series: Any) -> tuple[ReadSql, str]:
    """The read of the queries, and their restored id."""
    id = relation.column("query_id", found.reader.id if id is None else id)
    series = relation.series_column(
        found.reader.series if series is None else series, "query_series"
    )
    reader = Reader(relation, series, id)
    return reader.all, reader.restored("query_id")


def _join(routes: Routes, given: dict[str, Any]) -> Work:
    found = routes.found
    space, goal = found.space(given["exact"]), found.goal(given["k"], given["exclude"])
    yield Read("queries", holder := found.holder(space, query=True))
    queries = holder.held()
    if not among_given(given["among"]):
        require_room(len(queries.x) * min(goal.k or 0, found.reader.relation.size or 0))
    if len(queries.x) <= STREAMED:
        stream = Scan(space, queries.x, goal)
        if (yield from routes.by_index(stream, given, twice=True)):
            return _table(queries, stream.result())
        if len(queries.x) <= FEW_QUERIES or not _is_one_part(found):
            yield routes.scan(stream, given)
            return _table(queries, stream.result())
    yield routes.read(holder := found.holder(space), given)
    rows = holder.held()
    search = partial(join, space, rows.x, rows.ids, queries.x, goal, room=room(found.statement))
    return _table(queries, (yield from in_background("drop_knn_join", lambda _: search())))


def _is_one_part(found: Searched) -> bool:
    """Whether DuckDB scans the source on one core, as a stream would then search it."""
    size = found.reader.relation.size
    return size is not None and size <= ROW_GROUP and size * found.record.model.d <= HELD


def _self_join(found: Searched, given: dict[str, Any]) -> Work:
    space, goal = found.space(given["exact"]), found.goal(given["k"], given["exclude"])
    members: list[pa.Array] = []
    if among_given(given["among"]):
        yield Read("among", lambda batch: members.append(batch.ids))
    yield Read("all", holder := found.holder(space))
    rows, among = holder.held(), None
    if among_given(given["among"]):
        among = np.flatnonzero(_is_in(rows.ids, pa.chunked_array(members, rows.ids.type)))
    space_left = room(found.statement)
    search = partial(join, space, rows.x, rows.ids, None, goal, among=among, room=space_left)
    return _table(rows, (yield from in_background("drop_knn_join", lambda _: search())))


def _is_in(ids: pa.Array, members: pa.ChunkedArray) -> np.ndarray:
    import pyarrow.compute

    return pyarrow.compute.is_in(ids, members).to_numpy(zero_copy_only=False)


def _table(queries: Held, near: Neighbours) -> pa.Table:
    ids = [id_column(queries.ids.take(near.query)), id_column(near.ids)]
    return pa.table([*ids, near.distance, near.rank], ["query_id", "id", "distance", "rank"])


PLANS = {"drop_knn_join": plan}
UDFS = [_JOINED]
