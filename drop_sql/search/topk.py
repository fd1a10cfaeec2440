"""The best rows found so far for some queries, in (distance, id) order."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .filters import groups_of, id_order, numbered, whole_ids
from .goal import Goal
from .points import Points

ROUNDS = 256  # for a larger k, going through the pairs one by one beats a round for each result


class Neighbours(NamedTuple):
    """Pairs of a query's index and a row's id, with their distances."""

    query: np.ndarray
    ids: pa.Array
    distance: np.ndarray
    values: pa.Array | None = None  # each row's key for `one_per`

    def take(self, index: np.ndarray) -> Neighbours:
        """The pairs at these indices."""
        values = None if self.values is None else self.values.take(index)
        return Neighbours(self.query[index], self.ids.take(index), self.distance[index], values)

    @property
    def rank(self) -> np.ndarray:
        """Each pair's rank from 1 within its query. The pairs must be in order."""
        sizes = np.bincount(self.query)
        return np.arange(1, len(self.query) + 1) - (sizes.cumsum() - sizes)[self.query]

    @classmethod
    def joined(cls, parts: list[Neighbours]) -> Neighbours:
        """The pairs of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        if not (parts := [part for part in parts if len(part.query)]):
            return cls(np.empty(0, int), pa.array([], pa.int64()), np.empty(0))
        query, ids, distance, values = zip(*parts)
        joined = None if values[0] is None else pa.concat_arrays(values)
        return cls(np.concatenate(query), pa.concat_arrays(ids), np.concatenate(distance), joined)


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

    def add(self, query: np.ndarray, row: np.ndarray, distance: np.ndarray, rows: Points) -> None:
        """Offer each `query` the `row` of `rows` beside it. Offer no pair twice."""
        if len(near := np.flatnonzero(distance <= self.radius[query])):
            row, key = row[near], self.goal.one_per
            values = None if key is None else rows.keys[key].take(row)
            self.merge(Neighbours(query[near], rows.ids.take(row), distance[near], values))

    def merge(self, found: Neighbours) -> None:
        """Offer pairs that have been found already."""
        with self._lock:
            self._parts.append(found)
            self._added += len(found.query)
            self.goal.require_room(self._kept + (0 if self.goal.k else self._added))
            if self.goal.k and self._added > self._kept // 2:  # so that sorting stays linear
                self.trim()

    def reach(self, query: np.ndarray, rows: Points) -> np.ndarray:
        """For each query, the distance past which the row beside it can no longer be a result."""
        with self._lock:
            if self.goal.k and self._added > self._kept // 16:
                self.trim()
            radius, parts = self.radius[query], self._parts[:]
        if self.goal.one_per is None or self.goal.exclude is not None or not parts:
            return radius
        if (found := Neighbours.joined(parts)).values is None:
            return radius
        known, asked = numbered(found.values, rows.keys[self.goal.one_per], nulls_equal=False)
        groups = np.concatenate([known, asked])
        pairs = np.unique(groups, return_inverse=True)[1] * len(self.radius) + np.append(
            found.query, query
        )
        pairs = np.unique(pairs, return_inverse=True)[1]
        best = np.full(len(pairs), np.inf)
        np.minimum.at(best, pairs[: len(known)], found.distance)
        return np.minimum(radius, best[pairs[len(known) :]])

    def give_up(self, queries: np.ndarray) -> None:
        """The queries that this mask marks get no results."""
        if queries.any():
            with self._lock:
                self.radius[queries], found = -np.inf, Neighbours.joined(self._parts)
                self._parts = [found.take(np.flatnonzero(~queries[found.query]))]

    def trim(self) -> Neighbours:
        """Drop what can no longer be a result, shrink the radii, and give what is left."""
        with self._lock:
            found = Neighbours.joined(self._parts)
            if not self._added:
                return found
            found = _ordered(found, len(self.radius))
            if count := self.goal.count:
                apart = np.ones(len(found.query), bool)  # from all nearer rows, in every group
                for groups in groups_of(self.goal, found.ids, found.values):
                    apart &= _is_first(found.query, groups)
                earlier = np.cumsum(apart) - apart
                earlier -= earlier[np.arange(len(apart)) + 1 - found.rank]
                last = apart & (earlier == count - 1)
                self.radius[found.query[last]] = found.distance[last]
                kept = (earlier < count) & (apart | (self.goal.exclude is not None))
                found = found.take(np.flatnonzero(kept))
            self._parts, self._kept, self._added = [found], len(found.query), 0
            return found

    def result(self) -> Neighbours:
        """The results, ordered by query, distance and id."""
        found, k, exclude = self.trim(), self.goal.k, self.goal.exclude
        if exclude is None:
            return found
        return _spaced(found, k, exclude) if k and k <= ROUNDS else _in_turn(found, k, exclude)


def apart(a: np.ndarray, b: np.ndarray, exclude: int) -> np.ndarray:
    """Whether ids differ by more than `exclude`; unsigned, as the gap can overflow int64."""
    return (np.maximum(a, b) - np.minimum(a, b)).view(np.uint64) > exclude


def _ordered(found: Neighbours, queries: int) -> Neighbours:
    order = np.argsort(found.distance)
    # NumPy's stable sort of short integers is a radix sort.
    order = order[np.argsort(found.query[order].astype(np.min_scalar_type(queries)), kind="stable")]
    query, distance = found.query[order], found.distance[order]
    if (same := (distance[1:] == distance[:-1]) & (query[1:] == query[:-1])).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        run = np.append(True, ~same).cumsum()[tied]
        order[tied] = order[tied][np.lexsort((id_order(found.ids.take(order[tied])), run))]
    return found.take(order)


def _is_first(query: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For pairs in order, whether each is its query's first with a row of that group."""
    order, first = np.argsort(groups, kind="stable"), np.ones(len(query), bool)
    first[order[1:]] = (np.diff(groups[order]) != 0) | (np.diff(query[order]) != 0)
    return first


def _spaced(found: Neighbours, k: int, exclude: int) -> Neighbours:
    """Take each query's nearest row, pass over those that it rules out, and repeat."""
    chosen: list[np.ndarray] = []
    left, ids, values = np.arange(len(found.query)), whole_ids(found.ids), _values(found)
    while len(left) and len(chosen) < k:
        first = np.append(True, np.diff(found.query[left]) != 0)
        chosen.append(left[first])
        winner = chosen[-1][first.cumsum() - 1]
        left = left[apart(ids[left], ids[winner], exclude) & (values[left] != values[winner])]
    return found.take(np.sort(np.concatenate(chosen))) if chosen else found


def _in_turn(found: Neighbours, k: int | None, exclude: int) -> Neighbours:
    """As `_spaced`, for any number of results. A run of exclude + 1 ids has one at most."""
    taken: dict[tuple[int, int], int] = {}
    chosen, used = [], set()
    columns = found.query, whole_ids(found.ids), _values(found)
    for at, (query, id, value) in enumerate(zip(*(column.tolist() for column in columns))):
        run = id // (exclude + 1)
        rivals = (taken.get((query, near)) for near in (run, run - 1, run + 1))
        if (query, value) not in used and all(r is None or abs(r - id) > exclude for r in rivals):
            taken[query, run] = id
            used.add((query, value))
            chosen.append(at)
    found = found.take(np.array(chosen, int))
    return found.take(np.flatnonzero(found.rank <= k)) if k else found


def _values(found: Neighbours) -> np.ndarray:
    """Numbers that are equal for the pairs whose rows share a value of `one_per`."""
    if found.values is None:
        return np.arange(len(found.query))
    return numbered(found.values, nulls_equal=False)[0]
