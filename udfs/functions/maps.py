"""`drop_embed`, and `drop_embed_quality`, which measures a sample of a map's rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments, extras, limits
from drop_sql.errors import BadSource
from drop_sql.series import Series
from drop_sql.source import Batch

from ..recordings.columns import id_type
from ..routes.target import Target
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import AnyRead, Job, Read
from ..runtime.rows import select
from ..sources.among import Lists, number_in
from ..sources.ids import ID
from ..sources.relations import Name
from ..sources.source import SqlSource

MOST_CLUSTERS = 1_000
MEASURED = 4_096  # rows of a map

_MAPPED = results("_drop_mapped", f"id {ID}, x DOUBLE, y DOUBLE, cluster INTEGER, method TEXT")
_QUALITY = results("_drop_quality", "stress DOUBLE, spearman DOUBLE, entropy DOUBLE, pairs BIGINT")


def plan_embed(call: Call, model: Any, source: Any) -> str:
    """A place, and perhaps a cluster, for each row."""
    target = Target.find(call, model, source, ordered=True)
    rows, metric = target.source, target.metric(exact=False)
    read = rows.among(target.among) if target.among else rows.scan()

    def work(job: Job) -> pa.Table:
        extras.require("sklearn", "embed")
        from drop_sql.embed import maps

        method = arguments.choice("method", job.given["method"], maps.METHODS)
        if (clusters := job.given["clusters"]) is not None:
            clusters = arguments.whole("clusters", clusters, 1, MOST_CLUSTERS)
        number, keys = number_in(job.given), None
        count = len(rows.windows(job)) if isinstance(rows, WindowSource) else job.given["rows"]
        if number is not None:
            count = min(count, len(keys := job.statement.state(Lists).keys([number])))
        remedy = "map some of the rows with among :=, fit a smaller k, or raise memory_limit"
        most = min(limits.SAMPLE, job.memory_limit // 16)  # two copies in float64
        limits.require("the map's input, rows × k,", count * metric.d, most, remedy)
        held, x = _gathered(job, read, lambda batch: target.points(metric, batch).x, metric.d, keys)
        order = np.argsort(held.positions)
        method, xy, cluster = maps.draw(x, order, method, clusters)
        columns = {
            "id": rows.returned(job, held.ids.take(order)),
            **{name: pa.array(axis, mask=np.isnan(axis)) for name, axis in zip("xy", xy.T)},
            "cluster": pa.array(cluster, mask=cluster < 0),
            "method": pa.repeat(method, len(xy)),
        }
        return pa.table(columns)

    options = {"method": "_method", "clusters": "_clusters", "among": "_among"}
    options["rows"] = rows.count if isinstance(rows, SqlSource) else "NULL"
    sql = drive(call, Plan(work, [[read]], _MAPPED, options, target.arguments))
    id, details = rows.restored("_map.id"), rows.details("_map.id")
    return f"SELECT {id} AS id, x, y, cluster, method{details} FROM ({sql}) AS _map"


def plan_quality(call: Call, model: Any, embedding: Any, source: Any) -> str:
    """One row of measures, from the same sample of ids for any map, however it is ordered."""
    target = Target.find(call, model, source, [Name.typed("embedding", embedding)])
    rows, (drawn,), metric = target.source, target.others, target.metric()
    if lacking := [column for column in ("id", "x", "y") if not drawn.find(column)]:
        raise BadSource(f"'{drawn.label}' has no column {lacking[0]}; a map needs id, x and y")
    # As with `among`, text is cast and numbers are not: an id of 1.5 is not row 2's.
    type = id_type(rows.recording) if isinstance(rows, WindowSource) else rows.ids
    key = f"try_cast(_m.id AS {type.name})"
    known = "IS NOT NULL" if isinstance(rows, WindowSource) else f"IN (SELECT _id FROM {rows.rows})"
    if "VARCHAR" not in (type.name, drawn.columns[drawn.column("id", "id")]):
        key = f"CASE WHEN {key} = _m.id THEN {key} END"
    order = "ORDER BY hash(_key) ASC, _key ASC"
    sample = f"""SELECT _key, _point, dense_rank() OVER ({order}) AS _rank FROM (
        SELECT {key} AS _key, [_m.x::DOUBLE, _m.y::DOUBLE] AS _point FROM {drawn.sql} AS _m
        WHERE isfinite(_point[1]) AND isfinite(_point[2]) AND _key {known}
        {order} LIMIT {MEASURED})"""
    point = select("0", position="_rank", series="_point")
    places = Read(lambda gate: f"{point} FROM {gate.passing('_drop_sample')}")
    series = rows.of_ids("_drop_sample")

    def work(job: Job) -> pa.Table:
        from drop_sql.embed.quality import measure  # with SciPy's statistics, slow to import

        dots, xy = _gathered(
            job, places, lambda batch: batch.series.values.reshape(-1, 2).copy(), 2
        )
        found, x = _gathered(job, series, lambda batch: target.points(metric, batch).x, metric.d)
        xy = _in_order(dots, xy, drawn.label)[np.isin(np.sort(dots.positions), found.positions)]
        quality = measure(_in_order(found, x, rows.relation.label), xy)
        types = [pa.float64()] * 3 + [pa.int64()]
        return pa.Table.from_pylist([quality._asdict()], pa.schema(zip(quality._fields, types)))

    sql = drive(call, Plan(work, [[places], [series]], _QUALITY, {"rows": "NULL"}))
    return f"WITH _drop_sample AS MATERIALIZED ({sample}) FROM ({sql})"


def _gathered(
    job: Job, read: AnyRead, points: Callable[[Batch], np.ndarray], d: int, keys: pa.Array = None
) -> tuple[Batch, np.ndarray]:
    """A read's rows, and their `points`, which have `d` columns."""
    batches: list[Batch] = []

    def keep(batch: Batch) -> None:
        batches.append(replace(batch, series=Series.of(points(batch))))

    job.read(read, keep, keys=keys)
    held = Batch.joined(batches)
    return held, held.series.values.reshape(-1, d)


def _in_order(held: Batch, x: np.ndarray, label: str) -> np.ndarray:
    """The points in the sample's order."""
    ranks, order = np.unique(held.positions, return_index=True)
    if len(ranks) < len(x):
        raise BadSource(f"'{label}' has an id more than once; keep one row for each id")
    return x[order]


PLANNERS = {"drop_embed": plan_embed, "drop_embed_quality": plan_quality}
UDFS = [_MAPPED, _QUALITY]
