"""Exact neighbours for very many queries, such as every row of a table against the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ..arithmetic import usable
from ..threads import cores, parallel, spans
from .block import Block, piloted
from .exclusion import Others, Zones
from .leaves import Layout
from .metric import Metric
from .points import Points
from .progress import stage
from .sizes import Sizes
from .sweep import Filter, groups
from .topk import Goal, Nearest, Neighbours, most_repeats, whole_ids

RESULT_BYTES = 128  # that a result takes while it is ranked, with its rivals and their copies


def join(
    metric: Metric,
    parts: Sequence[Points],
    queries: Sequence[Points] | None,
    goal: Goal,
    *,
    among: pa.Array | None = None,
    room: int = 2**32,
) -> Iterator[tuple[pa.Array, Neighbours]]:
    """Yield the ids of some queries and their neighbours, piece by piece in the queries' order.

    Without `queries`, each row is a query, and passes over itself and the ids that it excludes.
    Only rows with an id in `among` can be neighbours. Working memory stays near `room` bytes: if
    there are several `parts`, they are read one at a time, and as often as that takes.
    """
    if not len(parts):
        return
    plan = _Plan(metric, metric.sizes.within(room), goal, among, own=queries is None)
    first = parts[0]
    rows = len(parts) * len(first.x)
    if goal.exclude is not None and goal.exclude >= plan.sizes.wide_exclude:
        # Finding results one by one bounds every pair, and ranking measures all in their zones.
        ranked = (goal.depth or 0) + plan.own * 2 * goal.exclude
        plan = replace(
            plan, stepwise=bool(goal.k) and 2 * metric.sizes.measure_cost * ranked > rows
        )
    count = max(min((goal.k if plan.stepwise else goal.depth) or rows, rows), 1)
    whole = first if len(parts) == 1 else None
    del first
    resident: _Target | None = None
    sources = queries if queries is not None else parts if whole is None else [whole]

    for number in range(len(sources)):
        asked = sources[number]
        live = np.flatnonzero(usable(asked.x))
        sets = groups(live, count, rows, plan.sizes, most=plan.sizes.piece // (4 * count))
        if not sets:
            continue
        ahead = max(room // (2 * RESULT_BYTES * count * len(sets[0])), 1)
        if whole is not None:
            resident = resident or plan.target(whole, 0, asked, live, number, len(sources))
            ahead = min(ahead, cores.get() * max(plan.sizes.piece // (count * len(sets[0])), 1))
        for batch in spans(len(sets), ahead):
            start = (number + batch.start / len(sets)) / len(sources)
            stop = (number + batch.stop / len(sets)) / len(sources)
            with stage(start, stop):
                found = _answer(plan, parts, resident, asked, number, sets[batch])
            for group in sets[batch]:
                yield asked.ids.take(group), found.pop(0)
        del asked


@dataclass(frozen=True)
class _Target:
    """One part of the source, ready to be searched."""

    block: Block
    part: int
    rows: np.ndarray  # where each of the block's points stands in the part
    count: int | None  # the nearest rows among which a query's results lie
    refused: int  # the most rows that a query of a self-join passes over


@dataclass(frozen=True)
class _Plan:
    """What all queries of a join have in common."""

    metric: Metric
    sizes: Sizes
    goal: Goal
    among: pa.Array | None
    own: bool  # the queries are the source's own rows
    stepwise: bool = False  # each search finds one result, outside the zones of those before it

    def target(
        self, points: Points, part: int, asked: Points, live: np.ndarray, home: int, times: int = 1
    ) -> _Target:
        """Code a part for the queries `live` of the part `home`, and `times` as many in all."""
        rows, exclude = np.arange(len(points.x)), self.goal.exclude
        if self.among is not None:
            import pyarrow.compute

            rows = np.flatnonzero(pyarrow.compute.is_in(points.ids, self.among))
        if self.stepwise:
            rows = rows[np.argsort(whole_ids(points.ids)[rows], kind="stable")]
        points = points.take(rows)
        count, refused = self.goal.rows_needed(points.ids), int(self.own)
        if self.own and exclude is not None:
            refused = most_repeats(points.ids) * (2 * exclude + 1)
        layout, need = Layout.BOXED, count and count + refused
        if self.stepwise:
            layout, need, count = Layout.ORDERED, None, 1

        def trial(block: Block, pilot: np.ndarray) -> int:
            group = _Group(self, asked, home, live[pilot // times])
            return group.search(_Target(block, part, rows, count, refused))

        build = partial(Block, self.metric, self.sizes, points, layout=layout, need=need)
        block = piloted(self.metric, len(rows), times * len(live), need or 0, build, trial)
        return _Target(block, part, rows, count, refused)


class _Group:
    """Queries that are searched together, and what has been found for them."""

    def __init__(self, plan: _Plan, asked: Points, home: int, rows: np.ndarray) -> None:
        """The queries are the `rows` of `asked`, which is the part numbered `home`."""
        self._plan, self._asked, self._home, self._rows = plan, asked, home, rows
        self._goal = Goal(1) if plan.stepwise else plan.goal
        self._nearest = Nearest(self._goal, np.full(len(rows), np.inf))
        self._steps: list[Neighbours] = []
        self._centres: list[np.ndarray] = []  # of each query's exclusion zones
        if plan.own and plan.goal.exclude is not None:
            self._centres.append(whole_ids(asked.ids.take(rows)))

    def search(self, target: _Target, to_the_end: bool = False) -> int:
        """Search one part for the current step, or `to_the_end`. Gives the pairs measured."""
        plan, block, exclude = self._plan, target.block, self._plan.goal.exclude
        if not len(target.rows):
            return 0
        queries = self._asked.x[self._rows]
        codes, only = block.coder(queries), Filter()
        if plan.stepwise:
            only = Zones(block, codes, exclude or 0)
            for centres in self._centres:
                only.add(centres)
        elif self._centres:
            ids = whole_ids(block.points.ids)
            only = Others(self._centres[0], ids, exclude or 0, target.refused)
        elif plan.own and target.part == self._home:
            only = Others(self._rows, target.rows, 0, 1)
        measured = block.search(self._nearest, queries, codes, target.count, only)
        while to_the_end and self.advance() and isinstance(only, Zones):
            only.add(self._centres[-1])
            measured += block.search(self._nearest, queries, codes, target.count, only)
        return measured

    def advance(self) -> bool:
        """End a step, in which every part was searched. Gives whether another is needed."""
        self._steps.append(found := self._nearest.result())
        # A query that found nothing has no rows left, so its negative radius lets none in.
        radius = np.full(len(self._rows), -1.0)
        radius[found.query] = np.inf
        self._nearest = Nearest(self._goal, radius)
        if not self._plan.stepwise or not len(found.query) or len(self._steps) == self._plan.goal.k:
            return False
        self._centres.append(np.zeros(len(self._rows), np.int64))
        self._centres[-1][found.query] = whole_ids(found.ids)
        return True

    def result(self) -> Neighbours:
        """The neighbours of all steps, query by query."""
        found, self._steps = Neighbours.joined(self._steps), []
        return found.take(np.argsort(found.query, kind="stable")) if self._plan.stepwise else found


def _answer(
    plan: _Plan,
    parts: Sequence[Points],
    resident: _Target | None,
    asked: Points,
    home: int,
    sets: list[np.ndarray],
) -> list[Neighbours]:
    """The neighbours of each set of queries, in the `resident` part or else in all `parts`."""
    everyone = left = [_Group(plan, asked, home, rows) for rows in sets]
    if resident:
        parallel(partial(_Group.search, target=resident, to_the_end=True), everyone)
    while left and not resident:
        for number in range(len(parts)):
            with stage(number / len(parts), (number + 1) / len(parts)):
                target = plan.target(parts[number], number, asked, np.concatenate(sets), home)
                parallel(partial(_Group.search, target=target), left)
            del target  # before the next part is loaded
        left = [group for group in left if group.advance()]
    return [group.result() for group in everyone]
