"""`drop_embed_quality`: a sample of a map's rows, beside their series."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadSource
from drop_sql.source import Batch

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import staged
from ..runtime.job import Job, Read, Work, result_udf
from ..runtime.session import Statement
from ..sources.indexes import room
from ..sources.relations import Name
from ..sources.spill import Holder
from .calls import Searched, searched

SAMPLED = 4_096  # rows

_MEASURED = result_udf(
    "_drop_measured", "stress DOUBLE, spearman DOUBLE, entropy DOUBLE, pairs BIGINT"
)


def plan(statement: Statement, model: Any, embedding: Any, source: Any) -> Asking:
    name = Name.typed("embedding", embedding)
    found, relation = yield from searched(statement, model, source, name, has_among=False)
    if lacking := [c for c in ("id", "x", "y") if not relation.find(c)]:
        raise BadSource(f"'{name.label}' has no column {lacking[0]}; a map needs id, x and y")
    reader, table = found.reader, relation.sql
    # As with `among`, text is cast, and numbers are not: an id of 1.5 is not row 2's.
    texts = "VARCHAR" in (reader.id_type, relation.columns[relation.find("id")])
    key = f"try_cast(_m.id AS {reader.id_type})"
    key = key if texts else f"CASE WHEN {key} = _m.id THEN {key} END"
    # Sampling by the id's hash picks the same rows of any map, however they are ordered.
    sample = (
        "SELECT _key, _point, dense_rank() OVER (ORDER BY hash(_key) ASC, _key ASC) AS _rank FROM ("
        f"SELECT {key} AS _key, [_m.x::DOUBLE, _m.y::DOUBLE] _point "
        f"FROM {table} AS _m WHERE isfinite(_point[1]) AND isfinite(_point[2]) "
        f"AND _key IN (SELECT _id FROM {reader.rows}) "
        f"ORDER BY hash(_key) ASC, _key ASC LIMIT {SAMPLED})"
    )
    points = "SELECT _rank AS position, 0 AS id, _point AS series, NULL AS misfit FROM _drop_sample"
    series = (
        f"SELECT {reader.columns} FROM (SELECT _rank AS _position, _id, _series "
        f"FROM {reader.rows} JOIN _drop_sample ON _id = _key)"
    )
    stages = [
        {"points": lambda gate: f"{points} WHERE {gate}"},
        {"series": lambda gate: f"{series} WHERE {gate}"},
    ]
    job = Job(statement, "drop_embed_quality", partial(_work, found, name.label))
    sql = staged(statement, job, stages, result=_MEASURED)
    return f"WITH _drop_sample AS MATERIALIZED ({sample}) FROM ({sql})"


def _work(found: Searched, label: str, _given: dict[str, Any]) -> Work:
    from drop_sql.embed.quality import measure  # with SciPy's statistics, slow to import

    def pairs(batch: Batch) -> np.ndarray:
        return batch.series.values.reshape(-1, 2).copy()

    yield Read("points", points := Holder(pairs, 2, room(found.statement)))
    xy = _ranked(points, label)
    yield Read("series", rows := found.holder(found.space()))
    series = _ranked(rows, found.reader.relation.label)
    quality = yield from in_background("drop_embed_quality", lambda _: measure(series, xy))
    types = [pa.float64()] * 3 + [pa.int64()]
    return pa.Table.from_pylist([quality._asdict()], pa.schema(zip(quality._fields, types)))


def _ranked(holder: Holder, label: str) -> np.ndarray:
    """The rows in the sample's order."""
    rows = holder.held()
    ranks, order = np.unique(rows.positions, return_index=True)
    if len(ranks) < len(rows.x):
        raise BadSource(f"'{label}' has an id more than once; keep one row for each id")
    return rows.x[order]


PLANS = {"drop_embed_quality": plan}
UDFS = [_MEASURED]
