"""Exact neighbours of some queries among rows that pass by in batches."""

import threading
from functools import cache

import numpy as np

from ..arithmetic import norms
from .block import Block
from .coders import Effort
from .codes import UNIT
from .filters import allowed_pairs, answerable, sieve_of
from .goal import Goal
from .metric import Metric
from .points import Points
from .sweep import distances
from .topk import Nearest, Neighbours

FEW_QUERIES = 4  # for up to so many queries, coding the rows costs more than it saves
MANY_QUERIES = 4_096  # so many make even a short batch worth its call


class Scan:
    """A search that is fed its rows, by several threads at once if need be.

    It holds the best rows so far, and a few batches at most.
    """

    def __init__(
        self, metric: Metric, queries: Points, goal: Goal, radius: np.ndarray | None = None
    ) -> None:
        """`radius` holds the greatest distance for each query."""
        self.metric, self.goal, self._asked = metric, goal, answerable(goal, queries)
        self.queries = queries.take(self._asked)
        self.x = x = np.ascontiguousarray(self.queries.x[:], np.float64)
        self._radius = np.full(len(x), np.inf) if radius is None else radius[self._asked]
        self._coded, self._lock = cache(lambda coder: coder.queries(x)), threading.Lock()
        self.restart()

    def restart(self) -> None:
        """Forget all rows so far."""
        self.nearest = Nearest(self.goal, self._radius.copy())
        self._rows = self._measured = 0
        self._waiting: list[Points] = []

    def feed(self, rows: Points) -> None:
        """Search a batch."""
        asked, sizes = len(self.x), self.metric.sizes
        if asked <= FEW_QUERIES or asked * rows.x.size <= sizes.few_numbers:
            sieve = sieve_of(self.goal, self.queries, rows)
            self.measure(rows, *allowed_pairs(sieve, np.arange(asked), np.arange(len(rows))))
        elif asked < MANY_QUERIES and rows.x.size < sizes.short_batch:
            self._gather([rows], 4 * sizes.short_batch)
        else:
            self._search(rows)

    def measure(self, rows: Points, query: np.ndarray, row: np.ndarray) -> None:
        """Feed each `query` only the `row` beside it, which must pass its filters."""
        # Sorting costs more than measuring, so where most pairs must lose, a heap drops them first.
        goal = self.goal
        ranks = goal.exclude is None and goal.one_per is None and len(row) > 4 * self.wants
        found = distances(self.metric.kind, rows.x, row, self.x, query, goal.count * ranks)
        self.nearest.add(query, row, found, rows)

    def float32_radius(self) -> float | None:
        """The Euclidean radius of a single query, widened for a caller that measures in float32.

        No row beyond it can be a result. It is None while it is too large to be of use.
        """
        size, d = float(norms(self.x)[0]), self.x.shape[1]
        radius = (self.nearest.radius[0] + 2 * UNIT * size) * (1 + (d + 8) * UNIT) + 1e-18
        return radius if radius < 1e18 else None  # past that, a row within radius could overflow

    @property
    def wants(self) -> int:
        """The results that all queries together ask for, if that is known."""
        return len(self.x) * (self.goal.k or 0)

    def finished(self) -> Nearest:
        """`nearest`, once the rows that were still waiting are in it."""
        self._gather([], 1)
        return self.nearest

    def result(self) -> Neighbours:
        """Queries are numbered as they were given; a NULL series has no neighbours."""
        found = self.finished().result()
        return found._replace(query=self._asked[found.query])

    def _gather(self, batches: list[Points], enough: int) -> None:
        with self._lock:
            self._waiting += batches
            if sum(batch.x.size for batch in self._waiting) < enough:
                return
            batches, self._waiting = self._waiting, []
        self._search(Points.joined(batches))

    def _search(self, rows: Points) -> None:
        metric, asked = self.metric, len(self.x)
        # Early batches meet wide radii, so even good bounds leave many candidates.
        effort = Effort(
            asked * self._rows, self._measured, asked * 30 * (self.goal.count or len(rows))
        )
        coder = metric.coders.chosen(self._rows + len(rows), asked, effort)
        sieve = sieve_of(self.goal, self.queries, rows)
        block = Block(coder, rows, self.goal, sieve, metric.sizes)
        measured = block.search(self.nearest, self.x, self._coded(coder), sieve)
        with self._lock:
            self._measured, self._rows = self._measured + measured, self._rows + len(rows)
