"""Exact neighbours of some queries among rows that pass by in batches."""

import threading
from functools import cache

import numpy as np
import pyarrow as pa

from ..arithmetic import norms, usable
from .block import Block
from .bounds import UNIT, Coder
from .leaves import Layout
from .metric import Effort, Metric
from .points import Points
from .sweep import Filter
from .topk import Goal, Nearest, Neighbours

FEW_QUERIES = 4  # for up to so many queries, coding the rows costs more than it saves
MANY_QUERIES = (
    4_096  # so many make a short batch worth its call, and a longer one slow to interrupt
)


class Scan:
    """A search that is fed its rows, by several threads at once if need be.

    It holds the best rows so far, and a few batches at most.
    """

    def __init__(
        self, metric: Metric, queries: np.ndarray, goal: Goal, radius: np.ndarray | None = None
    ) -> None:
        """`radius` holds the greatest distance for each query."""
        self.metric, self._asked = metric, np.flatnonzero(usable(queries))
        self.queries = points = queries[self._asked]
        self._radius = np.full(len(points), np.inf) if radius is None else radius[self._asked]
        self.coded = cache(lambda coder: coder(points))
        self._goal, self._sizes, self._lock = goal, metric.sizes, threading.Lock()
        self.restart()

    def restart(self) -> None:
        """Forget all rows so far."""
        self.nearest = Nearest(self._goal, self._radius.copy())
        self._rows = self._measured = 0
        self._waiting: list[Points] = []

    def feed(self, x: np.ndarray, ids: pa.Array) -> None:
        """Search a batch of the metric's points."""
        count, asked = self.nearest.goal.rows_needed(ids), len(self.queries)
        rows, sizes = np.arange(len(x)), self._sizes
        if 0 < asked <= FEW_QUERIES and x.size * asked > sizes.few_numbers:
            full = self.metric.full
            rows = full.screen(x, self.coded(full), full.limit(self.nearest.radius), count)
        if len(rows) * asked * x.shape[1] <= sizes.few_numbers or len(rows) <= 2 * (count or 0):
            if len(rows) and asked:
                query, at = np.divmod(np.arange(asked * len(rows)), len(rows))
                self.measure(x, ids, query, rows[at])
            return
        if self.busy and self._coder(None, count or len(x), True).reduces:
            self._gather([Points(x, ids)], sizes.gathered)
        elif FEW_QUERIES < asked < MANY_QUERIES and x.size < sizes.short_batch:
            self._gather([Points(x, ids)], 4 * sizes.short_batch)
        else:
            self._search(Points(x, ids), count, boxed=False)

    def float32_radius(self) -> float | None:
        """The radius of a single query, widened for a caller that measures rows in float32.

        No row beyond it can be a result. It is None while it is too large to be of use.
        """
        query = self.queries[0]
        size = float(norms(query[None])[0])
        radius = (self.nearest.radius[0] + 2 * UNIT * size) * (1 + (len(query) + 8) * UNIT) + 1e-18
        return radius if radius < 1e18 else None  # past that, a row within radius could overflow

    @property
    def busy(self) -> bool:
        """Whether there are so many queries that sorting the rows into leaves pays."""
        return len(self.queries) * (self.metric.coder.width + 20) >= self._sizes.busy

    @property
    def wants(self) -> int:
        """The results that all queries together ask for, if that is known."""
        return len(self.queries) * (self.nearest.goal.k or 0)

    def finished(self) -> Nearest:
        """`nearest`, once the rows that were still waiting are in it."""
        self._gather([], 1)
        return self.nearest

    def result(self) -> Neighbours:
        """Queries are numbered as they were given; a NULL series has no neighbours."""
        found = self.finished().result()
        return found._replace(query=self._asked[found.query])

    def measure(self, x: np.ndarray, ids: pa.Array, query: np.ndarray, row: np.ndarray) -> None:
        """Feed each `query` only the `row` of `x` beside it."""
        with np.errstate(invalid="ignore", over="ignore"):
            found = self.metric.distances(x, row, self.queries, query)
        if len(odd := np.flatnonzero(np.isinf(found))):
            found[odd[~usable(x[row[odd]])]] = np.nan
        self.nearest.add(query, row, found, ids)

    def _gather(self, batches: list[Points], enough: int) -> None:
        with self._lock:
            self._waiting += batches
            if sum(batch.x.size for batch in self._waiting) < enough:
                return
            batches, self._waiting = self._waiting, []
        x = np.concatenate([batch.x for batch in batches]) if len(batches) > 1 else batches[0].x
        ids = pa.concat_arrays([batch.ids for batch in batches])
        self._search(Points(x, ids), self.nearest.goal.rows_needed(ids), boxed=self.busy)

    def _coder(self, rows: int | None, count: int, boxed: bool) -> Coder:
        # Early batches meet wide radii, so even good bounds leave many times `count` candidates.
        asked = len(self.queries)
        effort = Effort(asked * self._rows, self._measured, asked * 30 * count)
        return self.metric.coder_for(rows, asked, boxed, effort)

    def _search(self, points: Points, count: int | None, boxed: bool) -> None:
        metric, rows = self.metric, len(points.x)
        coder = self._coder(self._rows + rows, count or rows, boxed)
        layout = Layout.BOXED if boxed else Layout.PLAIN
        block = Block(metric, self._sizes, points, coder, layout, count)
        measured = block.search(self.nearest, self.queries, self.coded(coder), count, Filter())
        with self._lock:
            self._measured, self._rows = self._measured + measured, self._rows + rows
