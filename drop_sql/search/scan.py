"""Exact neighbours of some queries among rows that pass by in batches."""

import threading
from functools import cache

import numpy as np
import pyarrow as pa

from ..arithmetic import distances, norms, usable
from .block import MEASURE_COST, Block
from .bounds import UNIT, Codes
from .metric import Metric
from .topk import Goal, Nearest, Neighbours

FEW_QUERIES = 4
MUCH_WORK = 16_000  # queries × coordinates, from which a stream is `busy`: sorting rows pays
GATHERED = 2**23  # numbers that are sorted together
SHORT = 2**18  # numbers in a batch that is not worth the fixed cost of a search to itself
FEW_NUMBERS = 2**16  # so few in all pairs together that measuring beats bounding


class Scan:
    """Several threads may feed it at once. It holds the best rows, and a few batches at most."""

    def __init__(
        self, space: Metric, queries: np.ndarray, goal: Goal, radius: np.ndarray | None = None
    ) -> None:
        self.space, self._asked = space, np.flatnonzero(usable(queries))
        self.queries = points = queries[self._asked]
        reach = np.full(len(points), np.inf) if radius is None else radius[self._asked]
        self.nearest = Nearest(goal, reach)
        self.coded = cache(lambda coder: coder(points))
        self._rows = self._measured = 0
        self._waiting: list[tuple[np.ndarray, pa.Array]] = []
        self._lock = threading.Lock()

    def feed(self, x: np.ndarray, ids: pa.Array, codes: Codes | None = None) -> None:
        """`x` holds points of the space; `codes` are theirs by its first coder, if known."""
        count, asked = self.nearest.goal.rows_needed(ids), len(self.queries)
        rows = np.arange(len(x))
        if 0 < asked <= FEW_QUERIES and x.size * asked > FEW_NUMBERS:
            full = self.space.full
            rows = full.screen(x, self.coded(full), full.limit(self.nearest.reach), count)
        if len(rows) * asked * x.shape[1] <= FEW_NUMBERS or len(rows) <= 2 * (count or 0):
            if len(rows) and asked:
                query, at = np.divmod(np.arange(asked * len(rows)), len(rows))
                self.measure(x, ids, query, rows[at])
            return
        if codes is None and self.busy and self._prunes(count, len(x)):
            self._gather([(x, ids)], GATHERED)
        elif codes is None and asked > FEW_QUERIES and x.size < SHORT:
            self._gather([(x, ids)], 4 * SHORT)
        else:
            self._search(x, ids, count, codes, boxed=False)

    def float32_reach(self) -> float | None:
        """For one query: no row is wanted whose distance, summed in float32, exceeds this."""
        query = self.queries[0]
        size = float(norms(query[None])[0])
        reach = (self.nearest.reach[0] + 2 * UNIT * size) * (1 + (len(query) + 8) * UNIT) + 1e-18
        return reach if reach < 1e18 else None  # past that, a row within reach could overflow

    @property
    def busy(self) -> bool:
        return len(self.queries) * (self.space.coder.width + 20) >= MUCH_WORK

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
            found = distances(x, row, self.queries, query)
        if len(odd := np.flatnonzero(np.isinf(found))):
            found[odd[~usable(x[row[odd]])]] = np.nan
        self.nearest.add(query, row, found, ids)

    def _gather(self, batches: list[tuple[np.ndarray, pa.Array]], enough: int) -> None:
        with self._lock:
            self._waiting += batches
            if sum(x.size for x, _ in self._waiting) < enough:
                return
            (points, ids), self._waiting = zip(*self._waiting), []
        x = np.concatenate(points) if len(points) > 1 else points[0]
        joined = pa.concat_arrays(ids)
        self._search(x, joined, self.nearest.goal.rows_needed(joined), None, boxed=self.busy)

    def _prunes(self, count: int | None, rows: int) -> bool:
        """Where the basis prunes too little, brute force is faster than measuring."""
        allowance = len(self.queries) * (self._rows / MEASURE_COST + 30 * (count or rows))
        return self.space.coder.reduces and self._measured <= allowance

    def _search(
        self, x: np.ndarray, ids: pa.Array, count: int | None, codes: Codes | None, boxed: bool
    ) -> None:
        space, asked = self.space, len(self.queries)
        coder = space.full
        if self._prunes(count, len(x)):
            coder = space.coder if codes else space.coder_for(self._rows + len(x), asked, boxed)
        if codes is None or coder is not space.coder:
            codes = coder(x)
        block = Block(x, ids, coder, codes, count, boxed)
        self._measured += block.search(self.nearest, self.queries, self.coded(coder), count)
        self._rows += len(x)
