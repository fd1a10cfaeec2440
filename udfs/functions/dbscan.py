"""`drop_dbscan`."""

from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.arithmetic import usable

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import staged
from ..runtime.job import Job, Read, Work, result_udf
from ..runtime.session import Statement
from ..sources.ids import ID, id_column
from ..sources.indexes import room
from .calls import searched

_CLUSTERED = result_udf("_drop_clustered", f"id {ID}, cluster INTEGER, is_core BOOLEAN")


def plan(statement: Statement, model: Any, source: Any) -> Asking:
    (found,) = yield from searched(statement, model, source, ordered=True, has_among=False)

    def work(given: dict[str, Any]) -> Work:
        from drop_sql.search.dbscan import NOISE, dbscan  # with SciPy, which is slow to import

        space, eps = found.space(given["exact"]), arguments.distance("eps", given["eps"])
        min_samples = arguments.whole("min_samples", given["min_samples"], 1, 2**31)
        yield Read("all", holder := found.holder(space))
        rows, space_left = holder.held(), room(statement)
        cluster, is_core = yield from in_background(
            "drop_dbscan", lambda _: dbscan(space, rows.x, rows.ids, eps, min_samples, space_left)
        )
        columns = [id_column(rows.ids), pa.array(cluster, mask=cluster == NOISE), is_core]
        return pa.table(columns, ["id", "cluster", "is_core"]).filter(usable(rows.x))

    job, stages = Job(statement, "drop_dbscan", work), [{"all": found.reader.all}]
    sql = staged(statement, job, stages, "(FROM _drop_arguments)", _CLUSTERED)
    return f"SELECT {found.reader.restored('id')} AS id, cluster, is_core FROM ({sql})"


PLANS = {"drop_dbscan": plan}
UDFS = [_CLUSTERED]
