"""Filters for the rows that a query passes over: itself, and ids close to certain others."""

import numpy as np

from ..threads import pulse
from .block import Block, representatives
from .bounds import Codes
from .leaves import Leaves
from .sweep import Filter
from .topk import apart, whole_ids


class Others(Filter):
    """Allows the rows whose keys differ from their query's by more than `gap`."""

    def __init__(self, own: np.ndarray, keys: np.ndarray, gap: int, most_refused: int) -> None:
        self._own, self._keys, self._gap, self.most_refused = own, keys, gap, most_refused

    def allows(self, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        own, keys = self._own[query], self._keys[row]
        return apart(own, keys, self._gap) if self._gap else own != keys


class Zones(Filter):
    """Refuses each query the exclusion zones around some ids, in a block that is sorted by id.

    There a zone is a run of rows. The least bound of each query on each leaf is computed once, so
    that a search after each new zone visits only the few leaves that may hold the next result.
    """

    def __init__(self, block: Block, queries: Codes, exclude: int) -> None:
        self._x, self._leaves, self._exclude = block.points.x, block.leaves, exclude
        self._ids, self._norms = whole_ids(block.points.ids), queries.values[:, -1]
        self._starts = self._stops = np.empty((len(queries.slack), 0), int)
        weights = np.ascontiguousarray(queries.as_queries().T)
        self._least = np.empty((len(queries.slack), len(block.leaves.tiles)), np.float32)
        for leaf, tile in enumerate(block.leaves.tiles):
            pulse()
            self._least[:, leaf] = (tile.T @ weights).min(axis=0) + self._norms

    def add(self, centres: np.ndarray) -> None:
        """Give each query one more zone, around its id in `centres`."""
        extremes, size = np.iinfo(np.int64), self._leaves.size
        lowest = np.maximum(centres, extremes.min + self._exclude) - self._exclude
        highest = np.minimum(centres, extremes.max - self._exclude) + self._exclude
        start = np.searchsorted(self._ids, lowest)[:, None]
        stop = np.searchsorted(self._ids, highest, "right")[:, None]
        self._starts, self._stops = np.hstack([self._starts, start]), np.hstack([self._stops, stop])
        first = np.arange(self._least.shape[1]) * size
        self._least[(start <= first) & (np.minimum(first + size, len(self._ids)) <= stop)] = np.inf

    def allows(self, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        allowed = super().allows(query, row)
        for start, stop in zip(self._starts.T, self._stops.T):
            allowed &= (row < start[query]) | (stop[query] <= row)
        return allowed

    def leaf_bounds(self, leaves: Leaves, queries: Codes) -> np.ndarray:
        return self._least.copy()

    def mask(self, tile: np.ndarray, leaf: np.ndarray, query: np.ndarray) -> None:
        size = self._leaves.size
        columns, first = np.arange(size, dtype=np.int16), leaf[:, None] * size
        starts = (self._starts[query] - first).clip(0, size).astype(np.int16)
        stops = (self._stops[query] - first).clip(0, size).astype(np.int16)
        for start, stop in zip(starts.T, stops.T):
            cut = np.flatnonzero(start < stop)
            inside = (start[cut, None] <= columns) & (columns < stop[cut, None])
            tile[cut] = np.where(inside, np.float32(np.inf), tile[cut])
        # Zones are never taken away, so this bound holds for later searches too.
        self._least[query, leaf] = tile.min(axis=1) + self._norms[query]

    def thinned(self, queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A duplicate can only win if the one before it is refused, so a zone must end between them.
        group = representatives(self._x[rows])
        order = np.lexsort((rows, group))
        zones_before = np.searchsorted(np.sort(self._stops[queries], None), rows[order], "right")
        first = np.diff(group[order], prepend=-1) != 0
        useful = first | (np.diff(zones_before, prepend=0) != 0)
        rows = rows[order[useful]]
        return rows, np.where(first[useful], -1, np.roll(rows, 1))
