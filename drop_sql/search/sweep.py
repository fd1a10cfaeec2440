"""The pairs of a query and a row that the bounds cannot rule out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..threads import cores, spans
from .bounds import Codes
from .leaves import Leaves

GROUP = 512  # queries swept together; up to 8 times as many against few rows, for fewer calls
TILE = 2**19  # bounds computed at a time
PENDING = 2**20  # hits held before they are handed on


class Allowed(NamedTuple):
    test: Callable[[np.ndarray, np.ndarray], np.ndarray]  # which (query, row) pairs count at all
    most_refused: int = 0  # for any one query; it matters only under a `count`
    start: np.ndarray | None = None  # `test` refuses each query all earlier places in the leaves


class Hits(NamedTuple):
    query: np.ndarray
    row: np.ndarray
    low: np.ndarray  # bounds on the squared, scaled distance
    high: np.ndarray

    def where(self, kept: np.ndarray) -> "Hits":
        index = np.flatnonzero(kept)
        return Hits(*(column.take(index) for column in self))


def sweep(
    leaves: Leaves,
    queries: Codes,
    limit: np.ndarray,
    count: int | None = None,
    allowed: Allowed | None = None,
) -> Iterator[Hits]:
    """Yield all hits whose lower bound is below their query's `limit`, in bounded batches.

    If only the nearest `count` rows matter, `limit` is lowered in place as upper bounds show that
    so many lie within it. The caller may lower it too, between batches.
    """
    weights = queries.as_queries()
    for leaf, query in _waves(leaves, queries, limit, count, allowed):
        pending: list[Hits] = []
        held = 0
        for part in spans(len(leaf), TILE // leaves.size):
            hits = _hits(leaves, leaf[part], query[part], queries, weights, limit, count, allowed)
            pending.append(hits)
            held += len(hits.row)
            if held > PENDING or (held and part.stop == len(leaf)):
                yield tightened(pending, limit, count)
                pending, held = [], 0


def groups(queries: np.ndarray, count: int | None, rows: int) -> list[np.ndarray]:
    """The queries in equal sets that are swept together: for every core, with room for the hits."""
    size = GROUP * min(max(2**17 // max(rows, 1), 1), 8)
    size = min(size, max(PENDING // (4 * (count or 1)), 1))
    if len(queries) > 16:
        rounds = -(-len(queries) // (cores.get() * size))
        size = -(-len(queries) // (cores.get() * rounds))
    return [queries[part] for part in spans(len(queries), size)]


def in_two_steps(
    examine: Callable[[Hits], None], hits: Hits, limit: np.ndarray, count: int | None
) -> None:
    """Examine each query's likeliest hits first, as that lowers `limit` for the others."""
    if count and len(hits.row) > 2 * count * len(limit) + 200:
        likeliest = hits.low <= kth(hits.query, hits.low, count, len(limit))[hits.query]
        examine(hits.where(likeliest))
        hits = hits.where(~likeliest & (hits.low < limit[hits.query]))
    examine(hits)


def kth(query: np.ndarray, values: np.ndarray, count: int, queries: int) -> np.ndarray:
    """Each query's `count`-th smallest value, but at least 0; infinity if it has fewer."""
    # Floats from 0 up sort as their bits do, so one integer sort orders by query, then value.
    packed = (query << 32) | (np.maximum(values, 0) + np.float32(0)).view(np.uint32)
    packed.sort()
    sizes = np.bincount(query, minlength=queries)
    found, enough = np.full(queries, np.inf, np.float32), sizes >= count
    at = (sizes.cumsum() - sizes)[enough] + count - 1
    found[enough] = packed[at].astype(np.uint32).view(np.float32)
    return found


def _waves(
    leaves: Leaves, queries: Codes, limit: np.ndarray, count: int | None, allowed: Allowed | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(leaf, query) pairs to visit. Near leaves go first, as their limits rule out far ones."""
    gaps, total = leaves.gaps(queries), len(leaves.tiles)
    if gaps is None:
        gaps, count = np.full((len(limit), total), -np.inf, np.float32), None
    if allowed and allowed.start is not None:
        gaps[np.arange(total) < (allowed.start // leaves.size)[:, None]] = np.inf
    if count:
        nearest, first = np.sort(gaps, axis=1), -(-2 * _rank(count, allowed) // leaves.size)
        for rank in (rank for rank in (first, 8 * first) if 2 * rank < total):
            visit = (gaps <= nearest[:, rank - 1, None]) & (gaps < limit[:, None])
            gaps[visit] = np.inf
            yield np.divmod(np.flatnonzero(visit.T), len(limit))
    yield np.divmod(np.flatnonzero((gaps < limit[:, None]).T), len(limit))


def _hits(
    leaves: Leaves,
    leaf: np.ndarray,
    query: np.ndarray,
    queries: Codes,
    weights: np.ndarray,
    limit: np.ndarray,
    count: int | None,
    allowed: Allowed | None,
) -> Hits:
    """Compare each `query` with all rows of the `leaf` beside it."""
    tile, asked = np.empty((len(leaf), leaves.size), np.float32), weights.take(query, axis=0)
    cuts = [0, *(np.flatnonzero(leaf[1:] != leaf[:-1]) + 1).tolist(), len(leaf)]
    for start, stop, at in zip(cuts, cuts[1:], leaf[cuts[:-1]].tolist()):
        np.matmul(asked[start:stop], leaves.tiles[at], out=tile[start:stop])
    own, slack = queries.values[query, -1], queries.slack[query]
    residual, offset = 4 * queries.values[query, -2], (leaf - np.arange(len(leaf))) * leaves.size

    def hits_at(near: np.ndarray) -> Hits:
        flat = np.flatnonzero(near)
        pair = flat // leaves.size
        place = flat + offset.take(pair)
        asking, row = query.take(pair), leaves.rows.take(place)
        if allowed:
            kept = np.flatnonzero(allowed.test(asking, row))
            flat, pair, place, asking, row = (
                a.take(kept) for a in (flat, pair, place, asking, row)
            )
        low = tile.take(flat) + own.take(pair)
        high = low + residual.take(pair) * leaves.residual.take(place)
        return Hits(asking, row, low, high + slack.take(pair) + leaves.slack.take(place))

    near = tile < (limit[query] - own)[:, None]
    if count and 4 * (rank := _rank(count, allowed)) * len(leaf) < np.count_nonzero(near):
        # The limits are too loose: lower them by each query's likeliest few, and look again.
        tightened([hits_at(tile <= _at_least(tile, rank)[:, None])], limit, count)
        near = tile < (limit[query] - own)[:, None]
    return hits_at(near)


def _rank(count: int, allowed: Allowed | None) -> int:
    """Among this many rows, `count` are allowed."""
    return count + (allowed.most_refused if allowed else 0)


def _at_least(tile: np.ndarray, rank: int) -> np.ndarray:
    """For each row, a value that `rank` of its entries, and few more, do not exceed."""
    folds = max(min(tile.shape[1] // (8 * rank), 16), 1)
    width = tile.shape[1] // folds  # taking minima first is far cheaper than selecting among all
    minima = tile[:, : folds * width].reshape(len(tile), folds, width).min(axis=1)
    return np.partition(minima, rank - 1)[:, rank - 1]


def tightened(pending: list[Hits], limit: np.ndarray, count: int | None) -> Hits:
    """Lower `limit` by the upper bounds, and keep the hits that are still below it."""
    hits = Hits(*map(np.concatenate, zip(*pending))) if len(pending) > 1 else pending[0]
    if count and len(hits.row) >= count:
        np.minimum(limit, kth(hits.query, hits.high, count, len(limit)), out=limit)
    return hits.where(hits.low < limit[hits.query])
