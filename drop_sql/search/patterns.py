"""Motifs and discords: the closest pairs of rows, and the rows furthest from all others."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .filters import whole_ids
from .goal import Goal, Rule
from .join import ROOM, join
from .metric import Metric
from .points import Chained, Points
from .ranked import Ranked

NOBODY = -1
SCOUTS = 32  # one row in so many is searched first for discords

Pairs = tuple[pa.Array, pa.Array, np.ndarray]  # two ids and their distance, in the order chosen


def motifs(metric: Metric, parts: Sequence[Points], goal: Goal, room: int = ROOM) -> Pairs:
    """The k closest pairs, chosen greedily. A chosen row rules out itself and what it excludes."""
    profile, k = _Profile(metric, parts, goal, room), goal.k or 0
    chosen: list[int] = []
    if metric.model.preparation.normalize == "z":  # all constant series are alike, and mean nothing
        profile.free &= ~profile.table.zeros()
    stale = np.flatnonzero(profile.free)
    while len(stale):
        deque(profile.searching([stale]), 0)
        order, stale = profile.in_order(profile.distance), stale[:0]
        for at, row in enumerate(order):
            if len(chosen) == k:
                break
            if not profile.free[row]:
                continue
            if not profile.free[profile.neighbour[row]]:
                # Its distance is now only a lower bound. Those of the next few may be, too.
                ahead = order[at : at + 64 + 8 * k]
                stale = ahead[profile.free[ahead] > profile.free[profile.neighbour[ahead]]]
                break
            chosen.append(row)
            profile.rule_out(row)
            profile.rule_out(profile.neighbour[row])
    return profile.pairs(chosen)


def discords(metric: Metric, parts: Sequence[Points], goal: Goal, room: int = ROOM) -> Pairs:
    """The k rows furthest from their nearest neighbours, none of which excludes another."""
    profile = _Profile(metric, parts, goal, room)
    chosen: list[int] = []
    rows, floor = np.flatnonzero(profile.free), -np.inf
    # A few rows show how far the last discord must be from its neighbour. Most others then meet a
    # nearer neighbour at once, and are given up.
    for _ in profile.searching([rows[::SCOUTS], np.delete(rows, np.s_[::SCOUTS])], lambda: floor):  # noqa: B023
        floor = profile.least_discord(goal.count)
    for row in profile.in_order(-profile.distance):
        if len(chosen) == goal.k:
            break
        if profile.free[row]:
            chosen.append(row)
            profile.rule_out(row)
    return profile.pairs(chosen)


class _Profile:
    """Each row's nearest neighbour among the rows that are still `free`. Rows go by their ranks."""

    def __init__(self, metric: Metric, parts: Sequence[Points], goal: Goal, room: int) -> None:
        self.table, self._metric, self._room = Ranked(parts), metric, room
        rows, counted = len(self.table), goal.exclude is not None
        self._goal = replace(goal, k=1, exclude=None, zone=goal.exclude or 0).adding(
            Rule.APART if counted else Rule.OTHER
        )
        self._keys = whole_ids(self.table.ids) if counted else np.arange(rows)
        self.free = self.table.present.copy()
        self.neighbour = np.full(rows, NOBODY)
        self.distance = np.zeros(rows)

    def searching(
        self, sets: list[np.ndarray], floor: Callable[[], float] = lambda: -np.inf
    ) -> Iterator[None]:
        """Find the neighbours of each set of rows in turn. It yields now and then on the way."""
        sides = []
        for rows in sets:
            asked = np.zeros(len(self.free), bool)
            asked[rows], self.neighbour[rows] = True, NOBODY
            sides.append(self.table.where(asked, self._keys))
        parts, queries = self.table.where(self.free, self._keys), Chained(sides)
        done, due = 0, len(sets[0])
        for ranks, near in join(
            self._metric, parts, queries, self._goal, room=self._room, floor=floor
        ):
            found = ranks.to_numpy()[near.query]
            self.neighbour[found], self.distance[found] = near.ids.to_numpy(), near.distance
            if (done := done + len(ranks)) >= due:
                due += max(len(self.free) // 8, 1)
                yield

    def least_discord(self, count: int) -> float:
        """A lower bound on the last discord's distance, for a goal that has this `count`."""
        rows = self.in_order(-self.distance)
        groups = self._keys[rows] // (2 * (self._goal.zone or 0) + 1)
        firsts = np.sort(np.unique(groups, return_index=True)[1])
        return float(self.distance[rows[firsts[count - 1]]]) if len(firsts) >= count else -np.inf

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """The free rows that have a neighbour, by their `values` and then their ids."""
        rows = np.flatnonzero(self.free & (self.neighbour != NOBODY))
        return rows[np.argsort(values[rows], kind="stable")]

    def rule_out(self, row: int) -> None:
        """Neither this row nor any that it excludes is free any more."""
        key, gap = int(self._keys[row]), self._goal.zone or 0
        ends = max(key - gap, -(2**63)), min(key + gap, 2**63 - 1)
        self.free[self._keys.searchsorted(ends[0]) : self._keys.searchsorted(ends[1], "right")] = (
            False
        )

    def pairs(self, chosen: list[int]) -> Pairs:
        """These rows, each with its neighbour."""
        rows, ids = np.array(chosen, int), self.table.ids
        return ids.take(rows), ids.take(self.neighbour[rows]), self.distance[rows]
