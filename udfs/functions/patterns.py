"""`drop_motifs` and `drop_discords`."""

from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.search.patterns import discords, motifs

from ..routes.target import Target
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive
from ..runtime.job import Job
from ..sources.among import number_in
from .join import JOINED, JOINED_COLUMNS

_FINDERS = {"drop_motifs": motifs, "drop_discords": discords}


def plan(call: Call, model: Any, source: Any, metric: Any, **filters: Any) -> str:
    """The chosen rows, each with its neighbour. Under `among`, both are members."""
    target = Target.find(call, model, source, metric=metric, filters=filters, ordered=True)
    rows, find = target.source, _FINDERS[call.function]
    read = rows.among(target.among) if target.among else rows.scan()

    def work(job: Job) -> pa.Table:
        metric, goal = target.metric(), target.goal(job.given["k"], job.given["exclude"])
        with closing(target.hold(job, read, metric, number_in(job.given))) as parts:
            ids, neighbours, distance = find(metric, parts, goal, job.room)
        sides = (rows.returned(job, side) for side in (ids, neighbours))
        return pa.table([*sides, distance, np.arange(1, len(ids) + 1)], JOINED_COLUMNS)

    options = {"k": "_k", "exclude": "_exclude", "among": "_among"}
    sql = drive(call, Plan(work, [[read]], JOINED, options, target.arguments))
    ids = f"{rows.restored('_pairs.query_id')} AS id, {rows.restored('_pairs.id')} AS neighbour_id"
    details = rows.details("_pairs.query_id") + rows.details("_pairs.id", "neighbour_")
    return f"SELECT {ids}, distance, rank{details} FROM ({sql}) AS _pairs"


PLANNERS = dict.fromkeys(_FINDERS, plan)
