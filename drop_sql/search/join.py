"""Exact neighbours for very many queries, such as every row of a table against the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ..errors import OverLimit
from ..threads import cores, parallel, spans
from .block import Block, piloted
from .filters import answerable, is_among, sieve_of
from .goal import Goal, Rule
from .kernels.records import Sieve
from .metric import Metric
from .points import Mapped, Points
from .progress import stage
from .ranked import Ranked
from .sizes import Sizes
from .sweep import groups
from .topk import Nearest, Neighbours

RESULT_BYTES = 128  # that a result takes while it is ranked, with its rivals and their copies
ROOM = 2**32

Pieces = Iterator[tuple[pa.Array, Neighbours]]


def join(
    metric: Metric,
    parts: Sequence[Points],
    queries: Sequence[Points],
    goal: Goal,
    radius: float = np.inf,
    room: int = ROOM,
    floor: Callable[[], float] = lambda: -np.inf,
) -> Pieces:
    """Yield the ids of some queries and their neighbours, piece by piece in the queries' order.

    Working memory stays near `room` bytes: if there are several `parts`, they are read one at a
    time, and as often as that takes. A query whose last result is nearer than `floor()` gets
    none.
    """
    if not len(parts):
        return
    parts = [parts[0]] if len(parts) == 1 else parts
    rows = len(parts) * max(len(parts[0]), 1)
    plan = _Join(metric, metric.sizes.within(room), parts, goal, radius, floor, rows, len(queries))
    for number in range(len(queries)):
        asked = queries[number]
        left = answerable(goal, asked)
        # How many rows lie within a radius shows only in the search, which starts again if need be.
        each = min(goal.depth if not plan.stepwise else goal.k or 0, rows) or 8
        while len(left):
            sets = groups(left, each, rows, plan.sizes, most=plan.sizes.piece // (4 * each))
            ahead = max(room // (2 * RESULT_BYTES * each * len(sets[0])), 1)
            if len(parts) == 1:
                ahead = min(ahead, cores.get() * max(plan.sizes.piece // (each * len(sets[0])), 1))
            most = (
                goal.most_held
                if goal.k or each >= rows
                else max(room // (RESULT_BYTES * ahead), 4 * each * len(sets[0]))
            )
            for batch in spans(len(sets), ahead):
                some = np.concatenate(sets[batch])
                try:
                    with stage(
                        *((number + at / len(asked)) / len(queries) for at in some[[0, -1]])
                    ):
                        found = plan.answer(asked, sets[batch], most)
                except OverLimit:
                    if most == goal.most_held:
                        raise
                    each = min(16 * each, rows)
                    break
                left = left[len(some) :]
                for group in sets[batch]:
                    yield asked.ids.take(group), found.pop(0)
        del asked


def self_join(
    metric: Metric,
    parts: Sequence[Points],
    goal: Goal,
    radius: float = np.inf,
    room: int = ROOM,
    among: pa.Array | None = None,
) -> Pieces:
    """`join` of each row with the others. Only rows with an id in `among` can be neighbours.

    A row passes over itself and the ids that it excludes. Without k, each pair comes once.
    """
    if (zone := goal.zone if goal.exclude is None else goal.exclude) is not None:
        goal = replace(goal, zone=zone).adding(Rule.APART)
        queries = Mapped(parts, lambda _, p: p.adding(p.ids))
    else:
        goal = goal.adding(Rule.OTHER)
        queries = Mapped(parts, lambda n, p: p.adding((n << 40) + np.arange(len(p))))
    if not (goal.k or Rule.BEFORE in goal.rules):
        goal, ranks = goal.adding(Rule.BEFORE), Ranked(parts).ranks
        queries = Mapped(queries, lambda n, p: p.adding(-ranks[n]))
    rows = (
        queries
        if among is None
        else Mapped(queries, lambda _, p: p.take(np.flatnonzero(is_among(p.ids, among))))
    )
    return join(metric, rows, queries, goal, radius, room)


@dataclass
class _Join:
    """What all queries of a join have in common."""

    metric: Metric
    sizes: Sizes
    parts: Sequence[Points]
    goal: Goal
    radius: float
    floor: Callable[[], float]
    rows: int
    query_parts: int
    _block: Block | None = None  # of the only part
    _sieve: tuple[Points, Sieve] | None = None  # for that part and these queries

    @property
    def stepwise(self) -> bool:
        """Whether to find results one by one, each outside the zones of those before it.

        That bounds every pair k times, where ranking would measure all the rows in their zones.
        """
        goal, sizes = self.goal, self.sizes
        wide = (goal.exclude or 0) >= sizes.wide_exclude and goal.one_per is None
        return wide and 2 * sizes.measure_cost * (goal.depth - 1) > self.rows

    def answer(self, asked: Points, sets: list[np.ndarray], most: int) -> list[Neighbours]:
        """The neighbours of each set of queries, of which each may hold so many at `most`."""
        if not self.stepwise:
            return self._nearest(asked, sets, replace(self.goal, most_held=most))
        goal = replace(self.goal, k=1, zone=self.goal.exclude or 0)
        queries = asked.take(np.concatenate(sets))
        cuts = np.cumsum([0, *map(len, sets)])
        left = np.arange(len(queries))
        steps: list[Neighbours] = []
        while len(left) and len(steps) < (self.goal.k or 0):
            some = groups(np.arange(len(left)), 1, self.rows, self.sizes)
            found = self._nearest(queries, some, goal)
            near = Neighbours.joined([n._replace(query=s[n.query]) for s, n in zip(some, found)])
            goal, queries = goal.adding(Rule.APART), queries.take(near.query).adding(near.ids)
            steps.append(near._replace(query=(left := left[near.query])))
        near = Neighbours.joined(steps)
        order = np.argsort(near.query, kind="stable")
        each = map(near.take, np.split(order, np.searchsorted(near.query[order], cuts[1:-1])))
        return [near._replace(query=near.query - first) for near, first in zip(each, cuts)]

    def _nearest(self, asked: Points, sets: list[np.ndarray], goal: Goal) -> list[Neighbours]:
        found = [Nearest(goal, np.full(len(group), self.radius)) for group in sets]
        for number in range(len(self.parts)):
            with stage(number / len(self.parts), (number + 1) / len(self.parts)):
                self._search(self.parts[number], asked, list(zip(sets, found)), goal)
        return parallel(Nearest.result, found)

    def _search(
        self, part: Points, asked: Points, work: list[tuple[np.ndarray, Nearest]], goal: Goal
    ) -> None:
        if not len(part):
            return
        # Each step has added a zone, which is tested on the ids.
        zoned = part.adding(*[part.ids] * (len(goal.rules) - len(self.goal.rules)))
        known = self._sieve and self._sieve[0] is asked and self._sieve[1]
        sieve = known or sieve_of(goal, asked, zoned)

        def search(block: Block, group: np.ndarray, nearest: Nearest) -> int:
            x = asked.x[group].astype(np.float64)
            return block.search(
                nearest, x, block.coder.queries(x), sieve.of_queries(group), self.floor()
            )

        def trial(block: Block, pilot: np.ndarray) -> int:
            group = np.concatenate([group for group, _ in work])
            group = group[pilot * len(group) // (pilot[-1] + 1)]
            return search(block, group, Nearest(self.goal, np.full(len(group), self.radius)))

        if not (block := self._block):
            metric, kept = self.metric, len(self.parts) == 1
            queries = len(asked) * self.query_parts if kept else sum(len(g) for g, _ in work)
            build = partial(
                Block,
                points=part,
                goal=self.goal,
                sieve=sieve,
                sizes=self.sizes,
                boxed=Rule.SAME not in goal.rules,
            )
            block = piloted(metric.coders, len(part), queries, goal.count or 1, build, trial)
        if len(self.parts) == 1:
            self._block, self._sieve = block, (asked, sieve)
        parallel(lambda each: search(block, *each), work)
