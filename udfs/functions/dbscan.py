"""`drop_dbscan`."""

from contextlib import closing
from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.errors import BadArgument

from ..routes.target import Target
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..sources.ids import ID

_CLUSTERED = results("_drop_clustered", f"id {ID}, cluster INTEGER, is_core BOOLEAN")


def plan(call: Call, model: Any, source: Any, metric: Any) -> str:
    """A cluster for each row that has a series."""
    target = Target.find(call, model, source, metric=metric, ordered=True)
    if target.metric_name == "ip":
        raise BadArgument("DBSCAN needs a distance, which 'ip' is not; use 'cosine' or 'euclidean'")
    scan = target.source.scan()

    def work(job: Job) -> pa.Table:
        from drop_sql.search.dbscan import NOISE, dbscan  # with SciPy, which is slow to import

        metric, eps = target.metric(job.given["exact"]), arguments.distance("eps", job.given["eps"])
        min_samples = arguments.whole("min_samples", job.given["min_samples"], 1, 2**31)
        exclude = target.within(job.given["exclude"]).exclude
        with closing(target.hold(job, scan, metric)) as parts:
            ids, cluster, is_core = dbscan(metric, parts, eps, min_samples, job.room, exclude)
        columns = [
            target.source.returned(job, ids),
            pa.array(cluster, mask=cluster == NOISE),
            is_core,
        ]
        return pa.table(columns, ["id", "cluster", "is_core"])

    options = {
        "eps": "_eps",
        "min_samples": "_min_samples",
        "exact": "_exact",
        "exclude": "_exclude",
    }
    sql = drive(call, Plan(work, [[scan]], _CLUSTERED, options, "_drop_arguments"))
    id, details = target.source.restored("_found.id"), target.source.details("_found.id")
    return f"SELECT {id} AS id, cluster, is_core{details} FROM ({sql}) AS _found"


PLANNERS = {"drop_dbscan": plan}
UDFS = [_CLUSTERED]
