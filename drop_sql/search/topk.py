"""The best rows found so far for some queries, in (distance, id) order."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import arguments, limits
from ..errors import BadArgument


@dataclass(frozen=True)
class Goal:
    k: int | None = None  # None: all rows within reach
    exclude: int | None = None

    @classmethod
    def checked(cls, k: object, exclude: object = None) -> "Goal":
        if exclude is not None:
            exclude = arguments.whole("exclude", exclude, 0, 2**40)
        return cls(arguments.whole("k", k, 1, limits.NEIGHBOURS), exclude)

    @property
    def depth(self) -> int | None:
        """The results lie among this many nearest ids, as each passes over 2 × exclude at most."""
        return self.k and (self.k - 1) * (2 * (self.exclude or 0) + 1) + 1

    def rows_needed(self, ids: pa.Array) -> int | None:
        """`depth` in rows, of which several may have one id."""
        if self.exclude is None or not self.depth:
            return self.depth
        return self.depth * most_repeats(ids)


class Neighbours(NamedTuple):
    query: np.ndarray
    ids: pa.Array
    distance: np.ndarray

    def take(self, index: np.ndarray) -> "Neighbours":
        return Neighbours(self.query[index], self.ids.take(index), self.distance[index])

    @property
    def rank(self) -> np.ndarray:
        """From 1 within each query, whose rows stand together."""
        sizes = np.bincount(self.query)
        return np.arange(1, len(self.query) + 1) - (sizes.cumsum() - sizes)[self.query]

    @classmethod
    def joined(cls, parts: list["Neighbours"]) -> "Neighbours":
        if len(parts) == 1:
            return parts[0]
        if not (parts := [part for part in parts if len(part.query)]):
            return cls(np.empty(0, int), pa.array([], pa.int64()), np.empty(0))
        query, ids, distance = zip(*parts)
        return cls(np.concatenate(query), pa.concat_arrays(ids), np.concatenate(distance))


class Nearest:
    """Several threads may add at once. Ids are int64, or text that sorts as they should."""

    def __init__(self, goal: Goal, reach: np.ndarray) -> None:
        self.goal, self.reach = goal, reach  # no result is further than its query's reach
        self._parts: list[Neighbours] = []
        self._kept = self._added = 0
        self._lock = threading.RLock()

    def add(self, query: np.ndarray, row: np.ndarray, distance: np.ndarray, ids: pa.Array) -> None:
        near = np.flatnonzero(distance <= self.reach[query])
        if not len(near):
            return
        with self._lock:
            self._parts.append(Neighbours(query[near], ids.take(row[near]), distance[near]))
            self._added += len(near)
            require_room(self._kept + (0 if self.goal.k else self._added))
            if self.goal.k and self._added > self._kept // 2:  # so that sorting stays linear
                self.trim()

    def trim(self) -> Neighbours:
        """Drop what can no longer be a result, and shorten the reach."""
        with self._lock:
            found = Neighbours.joined(self._parts)
            if not self._added:
                return found
            found = _ordered(found, len(self.reach))
            if self.goal.exclude is not None:
                found = _first_of_each_id(found)
            if depth := self.goal.depth:
                rank = found.rank
                self.reach[found.query[rank == depth]] = found.distance[rank == depth]
                found = found.take(np.flatnonzero(rank <= depth))
            self._parts, self._kept, self._added = [found], len(found.query), 0
            return found

    def result(self) -> Neighbours:
        found, (k, exclude) = self.trim(), (self.goal.k, self.goal.exclude)
        return _spaced(found, k, exclude) if k and exclude else found


def require_room(pairs: int) -> None:
    remedy = "lower k, exclude or radius, or search with fewer queries at a time"
    limits.require("the number of neighbours to hold", pairs, limits.PAIRS, remedy)


def whole_ids(ids: pa.Array) -> np.ndarray:
    if not pa.types.is_integer(ids.type) or ids.null_count:
        raise BadArgument(
            "exclude counts ids, so they must be whole numbers within BIGINT, not NULL"
        )
    return ids.to_numpy()


def most_repeats(ids: pa.Array) -> int:
    """The most rows that have one id."""
    return int(np.unique(whole_ids(ids), return_counts=True)[1].max()) if len(ids) else 1


def id_order(ids: pa.Array) -> np.ndarray:
    """Numbers that sort as the ids do, with NULL last."""
    if pa.types.is_integer(ids.type) and not ids.null_count:
        return ids.to_numpy()
    import pyarrow.compute

    return pyarrow.compute.rank(ids, tiebreaker="min").to_numpy().astype(np.int64)


def _ordered(found: Neighbours, queries: int) -> Neighbours:
    order = np.argsort(found.distance)
    # NumPy's stable sort of short integers is a radix sort.
    order = order[np.argsort(found.query[order].astype(np.min_scalar_type(queries)), kind="stable")]
    query, distance = found.query[order], found.distance[order]
    if (same := (distance[1:] == distance[:-1]) & (query[1:] == query[:-1])).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        run = np.append(True, ~same).cumsum()[tied]
        order[tied] = order[tied][np.lexsort((id_order(found.ids.take(order[tied])), run))]
    return Neighbours(query, found.ids.take(order), distance)


def _first_of_each_id(found: Neighbours) -> Neighbours:
    """Whatever becomes of an id's nearest row, its others are passed over."""
    ids = whole_ids(found.ids)
    order = np.argsort(ids, kind="stable")
    again = (np.diff(ids[order]) == 0) & (np.diff(found.query[order]) == 0)
    return found.take(np.sort(order[np.append(True, ~again)])) if again.any() else found


def _spaced(found: Neighbours, k: int, exclude: int) -> Neighbours:
    """Take each query's nearest row, pass over those close to its id, and repeat."""
    chosen: list[np.ndarray] = []
    left = np.arange(len(found.query))
    ids = whole_ids(found.ids)
    while len(left) and len(chosen) < k:
        first = np.append(True, np.diff(found.query[left]) != 0)
        chosen.append(left[first])
        left = left[apart(ids[left], ids[chosen[-1]][first.cumsum() - 1], exclude)]
    return found.take(np.sort(np.concatenate(chosen))) if chosen else found


def apart(a: np.ndarray, b: np.ndarray, exclude: int) -> np.ndarray:
    """Whether ids differ by more than `exclude`; unsigned, as the gap can overflow int64."""
    return (np.maximum(a, b) - np.minimum(a, b)).view(np.uint64) > exclude
