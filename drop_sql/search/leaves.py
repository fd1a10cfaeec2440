"""Coded rows in equal leaves, each with a bounding box so that queries can pass it by."""

from enum import Enum, auto

import numpy as np

from ..threads import parallel, spans
from .bounds import NO_LIMIT, Codes
from .sizes import Sizes

BOXED = 8  # leading coordinates that are cut and boxed; later ones vary too little


class Layout(Enum):
    """How rows are dealt into leaves."""

    BOXED = auto()  # near rows share a small leaf, which has a box
    ORDERED = auto()  # rows keep their order, in small leaves
    PLAIN = auto()  # rows keep their order, in large leaves: for few queries, or a useless basis


class Leaves:
    """`tiles[leaf]` holds a leaf's codes as columns, and `rows[leaf]` says whose they are.

    The last leaf is filled up with entries whose bounds are above every limit.
    """

    def __init__(self, codes: Codes, layout: Layout, sizes: Sizes) -> None:
        (count, width), boxed = codes.values.shape, layout is Layout.BOXED
        size = min(max(int(2 * count**0.5), 128), sizes.leaf)
        if layout is Layout.PLAIN:
            size = sizes.plain_leaf
        leaves = max(-(-count // size), 1)
        self.size = size = max(-(-count // leaves), 1)
        order = _arranged(codes.values[:, : min(BOXED, width - 2)], size) if boxed else None
        if not count:
            codes = Codes(np.zeros((1, width), np.float32), np.zeros(1, np.float32))
        self.rows = np.zeros((leaves, size), np.int64)
        self.rows.reshape(-1)[:count] = np.arange(count) if order is None else order
        self.residual, self.slack = codes.values[:, -2][self.rows], codes.slack[self.rows]
        if order is None:
            padded = codes.values if count == self.rows.size else codes.values[self.rows.ravel()]
            self.tiles = padded.reshape(leaves, size, width).transpose(0, 2, 1)
        else:
            self.tiles = np.empty((leaves, width, size), np.float32)
            parallel(lambda part: self._fill(part, codes.values), spans(leaves, 2**16 // size))
        filler = slice(size - (self.rows.size - count), size)
        self.tiles[-1, :, filler] = self.tiles[-1, :, :1]  # keeps the last box tight
        self.tiles[-1, -1, filler], self.slack[-1, filler] = 3 * NO_LIMIT, np.inf
        self._boxes = self._boxed(min(BOXED, width - 2)) if boxed and leaves > 2 else None

    def codes(self, count: int) -> Codes:
        """The codes of the `count` rows again, in their first order."""
        place = np.empty(count, np.int64)
        place[self.rows.ravel()[:count]] = np.arange(count)
        values = self.tiles.transpose(0, 2, 1).reshape(self.rows.size, -1)
        return Codes(values.take(place, axis=0), self.slack.take(place))

    def product(self, weights: np.ndarray, leaf: int) -> np.ndarray:
        """From `Codes.as_queries`, each query's lower bounds on a leaf, less its last value."""
        return weights @ self.tiles[leaf]

    def widths(
        self, queries: Codes, query: np.ndarray, leaf: int, place: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """How far the upper bound lies above the lower, for each `query` and `place` in a leaf."""
        found = 4 * queries.values[query, -2] * self.residual[leaf, place]
        found += queries.slack[query]
        found += self.slack[leaf, place]
        return found

    def bounds(self, queries: Codes) -> np.ndarray | None:
        """A lower bound for each query and leaf, if there are boxes."""
        if self._boxes is None:
            return None
        low, high, slack = self._boxes
        found = np.empty((len(queries.slack), len(slack)), np.float32)
        for part in spans(len(found), 2**17 // low.size):
            at = queries.values[part, : len(low), None]
            gap = np.maximum(at, low)
            np.minimum(gap, high, out=gap)
            gap -= at
            np.einsum("ijk,ijk->ik", gap, gap, out=found[part])
        found -= slack
        found -= queries.slack[:, None]
        return found

    def _fill(self, part: slice, values: np.ndarray) -> None:
        for leaf in range(part.start, part.stop):
            self.tiles[leaf] = values.take(self.rows[leaf], axis=0).T

    def _boxed(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        leading, null = self.tiles[:, :width], self.tiles[:, -1] > NO_LIMIT
        slack = np.where(null, 0, self.slack).max(axis=1)
        return leading.min(axis=2).T.copy(), leading.max(axis=2).T.copy(), slack


def _arranged(points: np.ndarray, size: int) -> np.ndarray:
    """An order in which each run of `size` points is compact: median cuts on the widest axis."""
    axes, order = np.ascontiguousarray(points.T), np.arange(len(points))

    def cut(part: slice) -> list[slice]:
        rows = order[part]
        if len(rows) <= size:
            return []
        sample = axes[:, rows[:: len(rows) // 64 + 1]].astype(np.float64)
        middle = size * (-(-len(rows) // size) // 2)
        rows[:] = rows[np.argpartition(axes[sample.var(axis=1).argmax()].take(rows), middle)]
        return [slice(part.start, part.start + middle), slice(part.start + middle, part.stop)]

    def finish(part: slice) -> None:
        for half in cut(part):
            finish(half)

    parts = [slice(0, len(order))]
    while parts[0].stop > max(2**17, 2 * size):  # large cuts run side by side on all cores
        parts = [half for halves in parallel(cut, parts) for half in halves]
    parallel(finish, parts)
    return order
