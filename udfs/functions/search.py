"""`drop_knn` and `drop_within`. Under a lateral join, one job answers all the queries."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import limits
from drop_sql.errors import BadSeries, BadSource, shown
from drop_sql.search.goal import Goal
from drop_sql.search.scan import Scan
from drop_sql.search.topk import Neighbours
from drop_sql.series import Series
from drop_sql.source import Batch

from ..routes.choice import Routes
from ..routes.searches import Search, Searches
from ..routes.target import Target
from ..runtime import direct, driver
from ..runtime.binding import Call
from ..runtime.driver import Plan
from ..runtime.job import Job
from ..sources.among import number_in
from ..sources.ids import ID
from ..sources.members import Members
from ..sources.source import SqlSource

FETCHED = 512  # about as many rows as a call reads by rowid
RESULT_BYTES = 64  # that a neighbour takes while it is held, sorted and handed over

Options = dict[str, Any]
# From the options of some queries, what to look for, and the greatest distance for each.
Wanted = Callable[[list[Options]], tuple[Goal, np.ndarray | None]]

_COLUMNS = f"id {ID}, distance DOUBLE, rank BIGINT"
_NEIGHBOURS = driver.results("_drop_neighbours", _COLUMNS)
_AT_ONCE = direct.results("_drop_neighbours_at_once", _COLUMNS)


def plan_knn(call: Call, model: Any, source: Any, metric: Any, **filters: Any) -> str:
    """The k nearest rows."""
    target = Target.find(call, model, source, metric=metric, filters=filters)

    def nearest(given: list[Options]) -> tuple[Goal, None]:
        return target.goal(given[0]["k"], given[0]["exclude"]), None

    options = {"k": "_k", "exclude": "_exclude", "exact": "_exact"}
    return _plan(call, target, nearest, options, "distance, rank")


def plan_within(call: Call, model: Any, source: Any, metric: Any) -> str:
    """Every row within a radius."""
    target = Target.find(call, model, source, metric=metric)

    def within(given: list[Options]) -> tuple[Goal, np.ndarray]:
        metric = target.metric()
        return target.within(given[0]["exclude"]), np.array(
            [metric.radius("radius", options["radius"]) for options in given]
        )

    return _plan(
        call,
        target,
        within,
        {"radius": "_radius", "exclude": "_exclude", "exact": "true"},
        "distance",
    )


def _plan(call: Call, target: Target, wanted: Wanted, options: dict[str, str], columns: str) -> str:
    routes, channels = Routes(call, target, FETCHED), target.record.model.preparation.channels
    members = target.without and Members.by_id(target.source, target.without)

    def work(job: Job) -> pa.Table:
        if odd := next((options["odd"] for options in job.options if options["odd"]), None):
            form = f"a list of {channels} channels" if channels else "one flat list of numbers"
            raise BadSeries(
                f"the query must be {form}, not {shown(odd)}; "
                "for a row's series pass (SELECT series FROM t WHERE id = …)"
            )
        if len({options.get("rows") for options in job.options}) > 1:
            raise BadSource(
                "its source differs from one caller to the next; search the whole table, "
                "with among := (SELECT list(id) FROM … WHERE …)"
            )
        queries = Batch(
            np.arange(count := len(job.options)), Series.joined(job.queries), pa.nulls(count)
        )
        searches, slots = [], _groups(job.options)
        without = _left_out(job, members) if members else None
        for group in slots:
            given = [job.options[slot] for slot in group]
            metric = target.metric(given[0]["exact"])
            points = target.points(metric, queries.take(group), query=True)
            if without is not None:
                points = replace(points, without=without.take(group))
            goal, radii = wanted(given)
            goal = replace(goal, most_held=min(goal.most_held, job.room // RESULT_BYTES))
            searches.append(Search(Scan(metric, points, goal, radii), number_in(given[0])))
        rows = target.source.relation.size or limits.NEIGHBOURS
        goal.require_room(sum(min(s.scan.wants, len(s.scan.x) * rows) for s in searches))
        if not routes.by_index(job, live := Searches(job, target, searches)):
            routes.scan(job, live)
        found = [search.scan.result() for search in searches]
        near = Neighbours.joined(
            [Neighbours(group[n.query], n.ids, n.distance) for group, n in zip(slots, found)]
        )
        if len(slots) > 1:
            near = near.take(np.argsort(near.query, kind="stable"))
        table = [near.query, target.source.returned(job, near.ids), near.distance, near.rank]
        return pa.table(table, ["slot", "id", "distance", "rank"])

    query = f"try(_query::DOUBLE[]{'[]' if channels else ''})"
    odd = f"CASE WHEN _query IS NOT NULL AND {query} IS NULL THEN typeof(_query) END"
    options = options | {"among": "_among", "odd": odd}
    if (relation := target.source.relation).is_cte:
        # One read serves all callers, so it must not depend on the caller's row.
        options["rows"] = f"(SELECT sum(hash(_drop_row))::TEXT FROM {relation.sql} AS _drop_row)"
    if target.without:
        options["without"] = "_drop_list(_without)"
    stages = members.stages + routes.stages if members else routes.stages
    is_short = call.given.constant and routes.are_short and stages == routes.stages
    drive, result = (direct.drive, _AT_ONCE) if is_short else (driver.drive, _NEIGHBOURS)
    sql = drive(call, Plan(work, stages, result, options, target.arguments, query))
    id, details = target.source.restored("_found.id"), target.source.details("_found.id")
    # Such ids are restored by a subquery, which loses the order.
    tagged = isinstance(target.source, SqlSource) and target.source.ids.is_tagged
    order = " ORDER BY _found.rank ASC" * tagged
    return f"SELECT {id} AS id, {columns}{details} FROM ({sql}) AS _found{order}"


def _left_out(job: Job, members: Members) -> pa.Array:
    """For each caller, the list of ids in its `without`."""
    ids = members.of(job, [options["without"] for options in job.options])
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, ids)]), pa.concat_arrays(ids))


def _groups(options: list[Options]) -> list[np.ndarray]:
    """The slots of the queries that can be searched together. Their radii may differ."""
    groups = defaultdict(list)
    for slot, given in enumerate(options):
        groups[repr([given.get(name) for name in ("k", "exclude", "exact", "among")])].append(slot)
    return list(map(np.array, groups.values()))


PLANNERS = {"drop_knn": plan_knn, "drop_within": plan_within}
UDFS = [_NEIGHBOURS, _AT_ONCE]
