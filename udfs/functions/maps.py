"""`drop_embed`."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments, extras, limits
from drop_sql.source import Batch

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import staged
from ..runtime.job import Job, Read, Work, result_udf
from ..runtime.session import Statement
from ..sources.among import among_given
from ..sources.ids import ID, id_column
from ..sources.indexes import room
from ..sources.spill import Holder
from .calls import Searched, searched

MOST_CLUSTERS = 1_000

_MAPPED = result_udf("_drop_mapped", f"id {ID}, x DOUBLE, y DOUBLE, cluster INTEGER, method TEXT")


def plan(statement: Statement, model: Any, source: Any) -> Asking:
    (found,) = yield from searched(statement, model, source, ordered=True)
    reader, job = found.reader, Job(statement, "drop_embed", partial(_work, found))
    options = (
        f"(SELECT {{'method': _method, 'clusters': _clusters, 'among': {found.among}, "
        f"'rows': least({reader.count}, len({reader.among_ids}))}} "
        "FROM _drop_arguments, _drop_among)"
    )
    sql = staged(statement, job, [{"all": reader.all, "among": reader.among}], options, _MAPPED)
    return f"SELECT {reader.restored('id')} AS id, x, y, cluster, method FROM ({sql})"


def _work(found: Searched, given: dict[str, Any]) -> Work:
    extras.require("sklearn", "embed")
    from drop_sql.embed import maps

    model, clusters = found.record.model, given["clusters"]
    method = arguments.choice("method", given["method"], maps.METHODS)
    if clusters is not None:
        clusters = arguments.whole("clusters", clusters, 1, MOST_CLUSTERS)
    remedy = "map some of the rows with among :=, or fit a smaller k"
    limits.require("the map's input, rows × k,", given["rows"] * model.k, limits.SAMPLE, remedy)

    def reduced(batch: Batch) -> np.ndarray:
        return model.reduce(batch.prepared(model.preparation, found.subject))

    holder = Holder(reduced, model.k, room(found.statement))
    yield Read("among" if among_given(given["among"]) else "all", holder)
    rows = holder.held()
    order = np.argsort(rows.positions)
    method, xy, cluster = yield from in_background(
        "drop_embed", lambda _: maps.draw(rows.x, order, method, clusters)
    )
    x, y = (pa.array(axis, mask=np.isnan(axis)) for axis in xy.T)
    columns = [id_column(rows.ids.take(order)), x, y, pa.array(cluster, mask=cluster < 0)]
    return pa.table([*columns, pa.repeat(method, len(x))], ["id", "x", "y", "cluster", "method"])


PLANS = {"drop_embed": plan}
UDFS = [_MAPPED]
