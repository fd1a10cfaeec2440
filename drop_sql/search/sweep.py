"""Finding candidates: the pairs of a query and a row that the bounds cannot rule out."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..threads import cores, pulse, spans
from . import kernels
from .codes import Asked, Coder
from .filters import open_sieve
from .kernels.records import CROWD, FACTS, LEADING, TEAM, Best, Hits, Sieve
from .leaves import Leaves
from .sizes import Sizes
from .sketch import SketchQueries

FOLDS = 16  # see `kernels.bound_boxes`
MOST_GROUPS = 4_096  # a heap with more would take too long to look through for a row's group


class Sweep:
    """Some queries on their way through leaves. Their `radius` shrinks as they meet near rows."""

    def __init__(
        self, coder: Coder, asked: Asked, radius: np.ndarray, count: int, sieve: Sieve, sizes: Sizes
    ) -> None:
        """Only the rows up to the `count`-th nearest are wanted or, with 0, all within `radius`."""
        self._coder, self._sieve, self._sizes = coder, sieve, sizes
        self._asked, self.radius = asked._replace(codes=asked.codes.copy()), radius.copy()
        self._count = 0 if len(sieve.groups) and count > MOST_GROUPS else count
        # A row is offered once by its code, and once more after a closer look.
        self._by_code, self._by_look = (Best.empty(self._count, self.radius) for _ in range(2))
        self.measured = 0

    def over(
        self, leaves: Leaves, closed: Iterable[np.ndarray] = (), floor: float = -np.inf
    ) -> Iterator[Hits]:
        """Yield all hits in bounded batches.

        A query skips a leaf that a mask in `closed` marks, and stops at a radius below `floor`.
        """
        coder, (codes, scales), sizes = self._coder, self._asked, self._sizes
        due, ceilings = self._waves(leaves)
        for mask in closed:
            due[mask] = np.nan
        room = (
            min(len(codes) * (8 * self._count + 64), sizes.pending)
            if self._count
            else sizes.pending
        )
        most = min(room + CROWD * leaves.size, len(codes) * len(leaves.positions))
        hits, held = Hits(*np.empty((2, most + 1), np.int64), *np.empty((2, most + 1))), 0
        scratch = np.empty(CROWD + TEAM, np.int64), np.empty((TEAM, kernels.PANEL), np.float32)
        rows = coder.kind, leaves.tiles, leaves.positions, leaves.size // kernels.PANEL, coder.facts
        stride = sizes.stride // (len(codes) * leaves.size * (coder.width + 64)) + 1
        for ceiling in ceilings:
            leaf = 0
            while leaf < len(leaves):
                pulse()
                ceilings[:, self.radius < floor] = -1
                stop = min(leaf + stride, len(leaves))
                visits = codes, scales, due, ceiling, leaf, stop
                leaf, held = kernels.sweep(
                    *rows, *visits, self._sieve, self._by_code, hits, held, room, *scratch
                )
                if held and (leaf < stop or leaf == len(leaves)):
                    yield self._likeliest_first(hits.take(slice(held)), floor)
                    held = 0

    def measured_by(
        self,
        x: np.ndarray,
        rows: np.ndarray,
        positions: np.ndarray,
        queries: np.ndarray,
        hits: Hits,
    ) -> Hits:
        """The hits that may be results, with their distances to their `rows` of `x` as `low`."""
        given = np.ascontiguousarray(x), rows, queries, positions, self._sieve, self._by_look
        self.measured += kernels.measure(self._coder.kind, *given, hits)
        return self.within(hits)

    def sharpened_by(
        self, sketches: np.ndarray, leaves: Leaves, queries: SketchQueries, hits: Hits
    ) -> Hits:
        """The hits that may be results, with the lower bounds of the sketches in their slots."""
        rows = self._coder.kind, leaves.tiles, leaves.positions, self._coder.facts, sketches
        kernels.sharpen(*rows, *queries, self._sieve, self._by_look, hits)
        return self.within(hits)

    def within(self, hits: Hits) -> Hits:
        """The hits that are not beyond their query's radius."""
        return hits.take(np.flatnonzero(hits.low <= self.radius[hits.query]))

    def _waves(self, leaves: Leaves) -> tuple[np.ndarray, np.ndarray]:
        """A bound for each leaf and query, and each query's ceiling on it in each wave.

        Near leaves go first, as the radius that they leave rules out far ones.
        """
        codes = self._asked.codes
        due = np.zeros((len(leaves), len(codes)), np.float32)
        last = np.full(len(codes), np.inf, np.float32)
        if leaves.boxes is None:
            return due, last[None]
        nearest = np.full((FOLDS, len(codes)), np.inf, np.float32)
        leading = np.ascontiguousarray(codes[:, FACTS : FACTS + LEADING].T / np.float32(-2))
        kernels.bound_boxes(leaves.boxes, leading, due, nearest)
        nearest.sort(axis=0)
        early = [nearest[rank] for rank in (0, FOLDS // 2) if len(leaves) > 4 * (rank + 1)]
        return due, np.array([*early, last] if self._count else [last])

    def _likeliest_first(self, hits: Hits, floor: float) -> Hits:
        """A closer look at those with the least upper bounds lowers the radius for the rest."""
        radius = self.radius[hits.query]
        near = ~(hits.low > radius) & (radius >= floor)
        first = near & (hits.high <= self._by_code.bounds[hits.query, 0]) if self._count else near
        return hits.take(np.append(np.flatnonzero(first), np.flatnonzero(near > first)))


def distances(
    kind: int,
    x: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    query: np.ndarray,
    count: int = 0,
) -> np.ndarray:
    """The exact distance from each of the `rows` of `x` to the `query` beside it; NaN for NULL.

    With a `count`, it is also NaN for a row that comes after so many nearer ones.
    """
    found, x = np.full(len(rows), -np.inf), np.ascontiguousarray(x)
    sieve, best = open_sieve(0), Best.empty(count, np.full(len(queries), np.inf))
    for part in spans(len(rows), 2**24 // x.shape[1]):
        pulse()
        hits = Hits(query[part], rows[part], found[part], found[part])
        kernels.measure(kind, x, hits.slot, queries, hits.slot, sieve, best, hits)
    return found


def groups(
    queries: np.ndarray, count: int, rows: int, sizes: Sizes, most: int = 2**31
) -> list[np.ndarray]:
    """Cut queries into equal sets of at `most` so many, to be swept together.

    There are sets for every core, and each has room for `count` hits of each query.
    """
    size = sizes.group * min(max(2**17 // max(rows, 1), 1), 4)
    bounds = 8 * sizes.pending * sizes.leaf // max(rows, 1)  # one for each leaf
    size = max(min(size, most, bounds, sizes.pending // (4 * (count or 1))), 1)
    if len(queries) > 16:
        rounds = -(-len(queries) // (cores.get() * size))
        size = -(-len(queries) // (cores.get() * rounds))
    return [queries[part] for part in spans(len(queries), size)]
