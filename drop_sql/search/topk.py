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
    """What a search is to find for each query."""

    k: int | None = None  # None: all rows within radius
    exclude: int | None = None  # a row within so many ids of a nearer result is passed over
    most_held: int = limits.PAIRS  # neighbours of all queries together

    def require_room(self, pairs: int) -> None:
        """Refuse a search that would hold too many neighbours at once."""
        remedy = "lower k, exclude or radius, send fewer queries at a time, or allow more memory"
        limits.require("the number of neighbours to hold", pairs, self.most_held, remedy)

    @classmethod
    def checked(cls, k: object, exclude: object = None) -> "Goal":
        """A goal from a user's arguments, which are checked."""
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
    """Pairs of a query's index and a row's id, with their distances."""

    query: np.ndarray
    ids: pa.Array
    distance: np.ndarray

    def take(self, index: np.ndarray) -> "Neighbours":
        """The pairs at these indices."""
        return Neighbours(self.query[index], self.ids.take(index), self.distance[index])

    @property
    def rank(self) -> np.ndarray:
        """Each pair's rank from 1 within its query. The pairs must be in order."""
        sizes = np.bincount(self.query)
        return np.arange(1, len(self.query) + 1) - (sizes.cumsum() - sizes)[self.query]

    @classmethod
    def joined(cls, parts: list["Neighbours"]) -> "Neighbours":
        """The pairs of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        if not (parts := [part for part in parts if len(part.query)]):
            return cls(np.empty(0, int), pa.array([], pa.int64()), np.empty(0))
        query, ids, distance = zip(*parts)
        return cls(np.concatenate(query), pa.concat_arrays(ids), np.concatenate(distance))


class Nearest:
    """The best rows so far for each query. Several threads may add at once.

    A query's `radius` is the distance beyond which no row can be a result. It shrinks in place as
    rows arrive. Ids are int64, or text that sorts as the ids should.
    """

    def __init__(self, goal: Goal, radius: np.ndarray) -> None:
        self.goal, self.radius = goal, radius
        self._parts: list[Neighbours] = []
        self._kept = self._added = 0
        self._lock = threading.RLock()

    def add(self, query: np.ndarray, row: np.ndarray, distance: np.ndarray, ids: pa.Array) -> None:
        """Offer each `query` the `row` beside it, which indexes `ids`. Offer no pair twice."""
        near = np.flatnonzero(distance <= self.radius[query])
        if not len(near):
            return
        with self._lock:
            self._parts.append(Neighbours(query[near], ids.take(row[near]), distance[near]))
            self._added += len(near)
            self.goal.require_room(self._kept + (0 if self.goal.k else self._added))
            if self.goal.k and self._added > self._kept // 2:  # so that sorting stays linear
                self.trim()

    def trim(self) -> Neighbours:
        """Drop what can no longer be a result, shrink the radii, and give what is left."""
        with self._lock:
            found = Neighbours.joined(self._parts)
            if not self._added:
                return found
            found = _ordered(found, len(self.radius))
            if self.goal.exclude is not None:
                found = _first_of_each_id(found)
            if depth := self.goal.depth:
                rank = found.rank
                self.radius[found.query[rank == depth]] = found.distance[rank == depth]
                found = found.take(np.flatnonzero(rank <= depth))
            self._parts, self._kept, self._added = [found], len(found.query), 0
            return found

    def result(self) -> Neighbours:
        """The results, ordered by query, distance and id."""
        found, (k, exclude) = self.trim(), (self.goal.k, self.goal.exclude)
        return _spaced(found, k, exclude) if k and exclude else found


def whole_ids(ids: pa.Array) -> np.ndarray:
    """The ids as integers, which `exclude` needs them to be."""
    if not pa.types.is_integer(ids.type) or ids.null_count:
        raise BadArgument(
            "exclude counts ids, so they must be whole numbers within 64 bits, not NULL"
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
    """Keep each id's nearest row. Under `exclude`, its other rows can never be results."""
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
