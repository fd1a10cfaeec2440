"""`drop_knn` and `drop_within`, whose query may be a lateral column.

DuckDB hands over lateral queries in batches. Those of a batch that share their options form one
job, and only its first query has the source read, so a batch costs one scan and not one each.
"""

import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments
from drop_sql.errors import BadSeries, shown
from drop_sql.search.scan import Scan
from drop_sql.search.topk import Goal
from drop_sql.series import Series
from drop_sql.source import Batch

from ..runtime.binding import Asking
from ..runtime.job import Job, Work, checked
from ..runtime.session import Statement
from ..runtime.udf import Udf, rows_type
from ..sources import prefilter
from ..sources.ids import ID, id_column
from ..sources.reads import NO_ROW, last_rowid
from .calls import searched
from .neighbours import Routes

CHOSEN = 512  # about as many rows as a call reads by rowid


def plan_knn(statement: Statement, model: Any, source: Any) -> Asking:
    return _plan(statement, "drop_knn", model, source, "distance, rank")


def plan_within(statement: Statement, model: Any, source: Any) -> Asking:
    return _plan(statement, "drop_within", model, source, "distance")


def _plan(statement: Statement, function: str, model: Any, source: Any, columns: str) -> Asking:
    (found,) = yield from searched(statement, model, source)
    reader, routes = found.reader, Routes(found)
    template = Job(statement, function, partial(_work, routes, function))
    channels = found.record.model.preparation.channels
    query = f"try(_query::DOUBLE[]{'[]' if channels else ''})"
    odd = f"CASE WHEN _query IS NOT NULL AND {query} IS NULL THEN typeof(_query) END"
    fields = f"'k': _k, 'exclude': _exclude, 'exact': _exact, 'odd': {odd}, {routes.facts}"
    options = f"to_json({{{fields}}})::TEXT"
    opened = checked(statement, "_drop_search", template.number, options, query, "_radius")
    jobs = f"SELECT {opened} AS _job FROM _drop_arguments"
    union = " UNION ALL ".join(f"SELECT job, {reader.columns} {read}" for read in _reads(routes))
    feed = checked(statement, "_drop_feed", "job, position, id, series, misfit")
    results = checked(statement, "_drop_neighbours", "_job.number, _job.slot, _fed")
    return (
        f"WITH _drop_jobs AS MATERIALIZED ({jobs}) "
        f"SELECT {reader.restored('id')} AS id, {columns} "
        f"FROM (SELECT unnest({results}, max_depth := 2) "
        f"FROM _drop_jobs, (SELECT count(*) AS _fed FROM ({union}) WHERE {feed}))"
    )


def _reads(routes: Routes) -> list[str]:
    """The source's rows, each beside a `job` that wants it: all of them, or those it chose."""
    reader = routes.found.reader

    def jobs(wanted: str, want: str | None = None, beside: str = "") -> str:
        where = f"_job.want = '{want}'" if want else "_job.want IS NOT NULL"
        columns = f"_job.number AS job, {wanted} AS _wanted"
        return f"(SELECT {columns} FROM _drop_jobs{beside} WHERE {where})"

    if routes.seems_indexed:
        last = last_rowid("_job.want = 'all'")
        everything = f"FROM {reader.rows} JOIN {jobs(last)} ON _position <= _wanted"
    else:
        everything = (
            f"FROM {reader.rows}, {jobs('_job.probe', 'all')} {prefilter.sql(routes.found)}"
        )
    reads = [everything]
    if routes.indexable:
        rowids = jobs(f"unnest(coalesce(_job.rowids, [{NO_ROW}]))")
        rows = f"FROM {reader.rows} JOIN {rowids} ON _position = _wanted {reader.packing(CHOSEN)}"
        reads.append(f"FROM ({rows})")
    if routes.filtered:
        ids = jobs(reader.collated(f"unnest({reader.among_ids})"), "among", ", _drop_among")
        reads.append(f"FROM {reader.rows} JOIN (SELECT DISTINCT * FROM {ids}) ON _id = _wanted")
    return reads


def _work(
    routes: Routes, function: str, given: dict[str, Any], queries: Series, radii: list[Any]
) -> Work:
    """Gives a list of neighbours for each query."""
    if given["odd"]:
        channels = routes.found.record.model.preparation.channels
        form = f"a list of {channels} channels" if channels else "one flat list of numbers"
        raise BadSeries(
            f"the query must be {form}, not {shown(given['odd'])}; "
            "for a row's series pass (SELECT series FROM t WHERE id = …)"
        )
    found = routes.found
    space, count = found.space(given["exact"]), len(queries.lengths)
    points = found.points(space, Batch(np.arange(count), queries), query=True)
    if function == "drop_within":
        radius = np.array([arguments.distance("radius", radius) for radius in radii])
        stream = Scan(space, points, Goal(), radius)
    else:
        stream = Scan(space, points, found.goal(given["k"], given["exclude"]))
    if not (yield from routes.by_index(stream, given)):
        yield routes.scan(stream, given)
    near = stream.result()
    rows = [id_column(near.ids), near.distance, near.rank]
    return pa.ListArray.from_arrays(
        np.searchsorted(near.query, np.arange(count + 1)).astype(np.int32),
        pa.StructArray.from_arrays(rows, ["id", "distance", "rank"]),
    )


def _search(
    statement: Statement, templates: pa.Array, options: pa.Array, queries: pa.Array, radii: pa.Array
) -> pa.Array:
    """Start the jobs for a batch of queries, and tell each query its job and its slot in it."""
    template = statement.jobs[templates[0].as_py()]
    groups: dict[str, list[int]] = {}
    for row, text in enumerate(options.to_pylist()):
        groups.setdefault(text, []).append(row)
    series, radius = Series.of(queries), radii.to_pylist()
    tickets: list[Any] = [None] * len(queries)
    for text, rows in groups.items():
        job = Job(statement, template.function, template.start)
        job.open(json.loads(text), series.take(np.array(rows)), [radius[row] for row in rows])
        for slot, row in enumerate(rows):
            read = job.wanted if slot == 0 else None
            probe = read.lone.queries[0] if read and read.lone else None
            tickets[row] = job.number, slot, read and read.kind, read and read.rowids, probe
    return pa.array(tickets, _TICKET)


def _neighbours(
    statement: Statement, jobs: pa.Array, slots: pa.Array, _after: pa.Array
) -> pa.Array:
    numbers, parts = jobs.to_numpy(), []
    cuts = [0, *np.flatnonzero(np.diff(numbers)) + 1, len(numbers)]
    for start, stop in zip(cuts, cuts[1:]):
        job = statement.jobs[numbers[start]]
        job.advance()
        parts.append(job.result.take(slots[start:stop]))
    return pa.concat_arrays(parts)


_TICKET = pa.struct(
    {
        "number": pa.int64(),
        "slot": pa.int64(),
        "want": pa.string(),
        "rowids": pa.list_(pa.int64()),
        "probe": pa.list_(pa.float64()),
    }
)
_TICKET_SQL = "STRUCT(number BIGINT, slot BIGINT, want TEXT, rowids BIGINT[], probe DOUBLE[])"
PLANS = {"drop_knn": plan_knn, "drop_within": plan_within}
UDFS = [
    Udf("_drop_search", _search, _TICKET_SQL, arrow=True),
    Udf("_drop_neighbours", _neighbours, rows_type(f"id {ID}, distance DOUBLE, rank BIGINT"), True),
]
