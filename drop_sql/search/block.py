"""Search among rows that are at hand: sweep their codes, then measure the hits."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ..arithmetic import distances, twins
from .bounds import Coder, Codes
from .leaves import Leaves
from .metric import Metric
from .sweep import Allowed, Hits, in_two_steps, sweep
from .topk import Nearest, id_order

# Measuring a pair costs as much as bounding about this many on all their coordinates.
MEASURE_COST = 100
PILOT = 32  # queries that try the basis before the rest rely on it


class Block:
    def __init__(
        self,
        x: np.ndarray,
        ids: pa.Array,
        coder: Coder,
        codes: Codes,
        need: int | None,
        boxed: bool,
    ) -> None:
        """No query will want more than `need` of these rows, nor so more of any equal ones."""
        self.x, self.ids, self.coder = x, ids, coder
        kept = _without_surplus_twins(x, ids, codes, need) if need else None
        if kept is not None:
            codes = Codes(codes.values[kept], codes.slack[kept])
        self.leaves = Leaves(codes, boxed and coder.reduces)
        if kept is not None:
            self.leaves.rows = kept[self.leaves.rows]

    def search(
        self,
        nearest: Nearest,
        queries: np.ndarray,
        codes: Codes,
        count: int | None,
        allowed: Allowed | None = None,
    ) -> int:
        """Add each query's `count` nearest rows to `nearest`; gives the pairs measured."""
        limit, measured = self.coder.limit(nearest.reach), 0

        def measure(hits: Hits) -> None:
            nonlocal measured
            found = distances(self.x, hits.row, queries, hits.query)
            nearest.add(hits.query, hits.row, found, self.ids)
            np.minimum(limit, self.coder.limit(nearest.reach), out=limit)
            measured += len(found)

        for hits in sweep(self.leaves, codes, limit, count, allowed):
            in_two_steps(measure, hits, limit, count)
        return measured


def piloted(
    space: Metric,
    x: np.ndarray,
    ids: pa.Array,
    need: int | None,
    queries: np.ndarray,
    trial: Callable[[Block, np.ndarray], int],
) -> Block:
    """A block coded in the basis if that prunes enough, and else in full.

    `trial` searches a block for some of the `queries`, and gives the pairs that it measured.
    """
    pilot = queries[:: len(queries) // PILOT + 1]
    if (coder := space.coder_for(len(x), len(queries), True)).reduces:
        block = Block(x, ids, coder, coder(x), need, boxed=True)
        if trial(block, pilot) <= len(pilot) * (len(x) / MEASURE_COST + 2 * (need or 0)):
            return block
    return Block(x, ids, space.full, space.full(x), need, boxed=False)


def _without_surplus_twins(
    x: np.ndarray, ids: pa.Array, codes: Codes, need: int
) -> np.ndarray | None:
    """Equal rows tie for every query, so only their lowest ids can matter. None: keep all."""
    enough = need + 8  # a few more cost less than looking
    # Equal rows have equal codes, and few others have these three sum alike.
    marks = codes.values[:, [0, codes.values.shape[1] // 2, -1]].sum(axis=1, dtype=np.float64)
    marks = np.sort(marks[np.isfinite(codes.slack)])
    if len(marks) <= enough or not (marks[enough:] == marks[:-enough]).any():
        return None
    group = twins(x)
    order = np.lexsort((id_order(ids), group))
    place = np.arange(len(x)) - np.searchsorted(group[order], group[order])
    return np.sort(order[place < need])
