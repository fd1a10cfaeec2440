"""Search among rows that are in memory: sweep their codes, then measure the candidates."""

from collections.abc import Callable

import numpy as np

from ..arithmetic import first_equal, is_in
from ..threads import pulse, spans
from .bounds import Coder, Codes
from .leaves import Layout, Leaves
from .metric import Effort, Metric
from .points import Points
from .sizes import Sizes
from .sweep import Filter, Hits, candidate_rows, in_two_steps, sweep
from .topk import Nearest, id_order


class Block:
    """Points with their codes in leaves. Several threads may search it at once."""

    def __init__(
        self,
        metric: Metric,
        sizes: Sizes,
        points: Points,
        coder: Coder,
        layout: Layout,
        need: int | None = None,
    ) -> None:
        """`need` is the most rows that a query can want."""
        self.metric, self.sizes, self.points, self.coder = metric, sizes, points, coder
        codes = coder(points.x)
        kept = _without_surplus_duplicates(points, codes, need) if need else None
        if layout is Layout.BOXED and not coder.reduces:
            layout = Layout.PLAIN
        self.leaves = Leaves(codes if kept is None else codes.take(kept), layout, sizes)
        if kept is not None:
            self.leaves.rows = kept[self.leaves.rows]

    def search(
        self, nearest: Nearest, queries: np.ndarray, codes: Codes, count: int | None, only: Filter
    ) -> int:
        """Add each query's `count` nearest rows to `nearest`. Gives the pairs left by the codes."""
        return _Search(self, nearest, queries, count, only).run(codes)


def piloted(
    metric: Metric,
    rows: int,
    queries: int,
    need: int,
    build: Callable[[Coder], Block],
    trial: Callable[[Block, np.ndarray], int],
) -> Block:
    """A block whose coder the metric chose after seeing how a few queries fared with the basis.

    `trial` searches a block for the queries at some indices, and gives the pairs that it measured.
    """
    block = build(metric.coder_for(rows, queries, True, Effort()))
    if not block.coder.reduces:
        return block
    pilot = np.arange(0, queries, queries // metric.sizes.pilot + 1)
    effort = Effort(len(pilot) * rows, trial(block, pilot), 2 * len(pilot) * need)
    if metric.coder_for(rows, queries, True, effort) is block.coder:
        return block
    del block  # so that two sets of codes are never held at once
    return build(metric.full)


def representatives(x: np.ndarray) -> np.ndarray:
    """For each row, the index of the one that stands for all its duplicates."""
    return first_equal(x)


class _Search:
    """One search of a block.

    Float32 codes cannot tell near-copies of a row apart, and leave all of them as candidates. A
    query with that many is called crowded. It leaves the sweep, and gets finer bounds afterwards.
    """

    def __init__(
        self, block: Block, nearest: Nearest, queries: np.ndarray, count: int | None, only: Filter
    ) -> None:
        self._block, self._nearest, self._queries = block, nearest, queries
        self._count, self._only, self._x = count, only, block.points.x
        self._limit = block.coder.limit(nearest.radius)
        self._crowded = np.zeros(len(queries), np.float32)  # the limit on leaving the sweep
        self._spacing = np.zeros(len(queries))  # the distance to a typical candidate at that time
        self._added = [np.empty(0, int)]  # pairs that may be in `nearest`, each as one number
        self._candidates = 0

    def run(self, codes: Codes) -> int:
        block, limit, count, most = self._block, self._limit, self._count, None
        if count:
            # Codes in the basis leave many candidates in any case, and measuring them is faster
            # than finer bounds unless they are a good share of all rows.
            most = 8 * count + max(block.sizes.crowd, block.coder.reduces * len(self._x) // 16)
        tally = np.zeros(len(limit), int)
        for hits in sweep(block.leaves, codes, limit, count, self._only, block.sizes, most):
            tally += np.bincount(hits.query, minlength=len(limit))
            if most and (crowded := tally > most).any():
                hits, tally[crowded] = self._without(crowded, hits), 0
            in_two_steps(lambda hits: self._measure(hits.query, hits.row), hits, limit, count)

        left = np.flatnonzero(self._crowded)
        left, added = left[np.argsort(self._spacing[left])], self._added[:]
        while len(left):
            # Fine bounds serve the queries that are not too far from their centre, compared with
            # the distances to be told apart. The other queries belong to other clumps.
            away = block.metric.distances(
                self._queries, left, self._queries, np.full_like(left, left[0])
            )
            served = ~(away > 1e3 * self._spacing[left])
            group, left = left[served], left[~served]
            rows = self._rows_for(group, away[served], codes)
            self._candidates += len(group) * len(rows)
            self._refine(group, rows, np.concatenate(added))
        return self._candidates

    def _measure(self, query: np.ndarray, row: np.ndarray) -> None:
        block, radius = self._block, self._nearest.radius
        found = block.metric.distances(self._x, row, self._queries, query)
        self._nearest.add(query, row, found, block.points.ids)
        np.minimum(self._limit, block.coder.limit(radius), out=self._limit)
        self._candidates += len(found)
        if self._count:
            self._added.append((query * len(self._x) + row)[found <= radius[query]])

    def _without(self, crowded: np.ndarray, hits: Hits) -> Hits:
        """Take the `crowded` queries out of the sweep, and give the hits of the others."""
        query = np.flatnonzero(crowded)
        self._crowded[query], self._limit[query] = self._limit[query], -np.inf
        sample = np.zeros(len(crowded), int)
        for step in (1, -1):  # each query's last candidate, and then its first
            sample[hits.query[::step]] = hits.row[::step]
            found = self._block.metric.distances(self._x, sample[query], self._queries, query)
            self._spacing[query] = np.maximum(self._spacing[query], found)
        return hits.where(~crowded[hits.query])

    def _rows_for(self, group: np.ndarray, away: np.ndarray, codes: Codes) -> np.ndarray:
        """The candidates of any query in `group`. Each lies so far `away` from the first."""
        block, limit = self._block, self._crowded[group]
        # With a slightly wider radius, the first query stands for all that are very close to it.
        close = 100 * away <= (radius := block.coder.radius(limit))
        limit[0], close[0] = block.coder.limit((radius + away)[close].max()), False
        return candidate_rows(block.leaves, codes.take(group[~close]), limit[~close], block.sizes)

    def _refine(self, group: np.ndarray, rows: np.ndarray, added: np.ndarray) -> None:
        """Search `rows` for the queries in `group`, but for the pairs that were `added` before."""
        block, count, queries = self._block, self._count or 1, self._queries[group]
        fine, added = block.metric.fine_bounds(queries, queries[0]), np.sort(np.append(added, -1))
        rows, better = self._only.thinned(group, rows)
        for part in spans(len(rows), block.sizes.tile // max(4 * len(group), queries.shape[1])):
            pulse()
            bounds, limit = fine(self._x[rows[part]]), fine.limit(self._nearest.radius[group])
            near = ~(bounds.low > limit[:, None])
            if np.count_nonzero(near) > 4 * count * len(group):
                near &= self._only.allows(group[:, None], rows[part])
                if len(rivalled := np.flatnonzero(better[part] >= 0)):
                    near[:, rivalled] &= ~self._only.allows(group[:, None], better[part][rivalled])
                high = np.partition(np.where(near, bounds.high(), np.inf), count - 1)[:, count - 1]
                near &= ~(bounds.low > high[:, None])
            query, row = np.divmod(np.flatnonzero(near), near.shape[1])
            query, row = group[query], rows[part][row]
            new = ~is_in(query * len(self._x) + row, added) & self._only.allows(query, row)
            self._measure(query[new], row[new])


def _without_surplus_duplicates(points: Points, codes: Codes, need: int) -> np.ndarray | None:
    """The rows to keep, or None for all. Duplicates tie, so only their lowest ids can matter."""
    enough = need + 8  # keeping a few too many costs less than finding them
    # Duplicates have equal codes, and few other rows agree on the sum of these three numbers.
    marks = codes.values[:, [0, codes.values.shape[1] // 2, -1]].sum(axis=1, dtype=np.float64)
    marks = np.sort(marks[np.isfinite(codes.slack)])
    if len(marks) <= enough or not (marks[enough:] == marks[:-enough]).any():
        return None
    group = representatives(points.x)
    order = np.lexsort((id_order(points.ids), group))
    place = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return np.sort(order[place < need])
