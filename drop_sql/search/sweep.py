"""Finding candidates: the pairs of a query and a row that the bounds cannot rule out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..threads import cores, pulse, spans
from .bounds import Codes
from .leaves import Leaves
from .sizes import Sizes


class Filter:
    """Which rows count for which query. This one allows all; subclasses override `allows`.

    The other members only make a search faster.
    """

    most_refused = 0  # rows that one query may be refused, beyond those that `mask` hides

    def allows(self, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Whether each pair counts. The two arrays of indices are broadcast together."""
        return np.ones(np.broadcast_shapes(query.shape, row.shape), bool)

    def leaf_bounds(self, leaves: Leaves, queries: Codes) -> np.ndarray | None:
        """A new array of lower bounds for each query on the allowed rows of each leaf, if known."""
        return leaves.bounds(queries)

    def mask(self, tile: np.ndarray, leaf: np.ndarray, query: np.ndarray) -> None:
        """Hide refused rows by infinity, in the bounds of each `query` on the `leaf` beside it."""

    def thinned(self, queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`rows`, without some that cannot be a result of any of these queries.

        The second array gives each a row that beats it wherever both are allowed, or else -1.
        """
        return rows, np.full(len(rows), -1)


class Hits(NamedTuple):
    """Candidates, with bounds on their distances."""

    query: np.ndarray
    row: np.ndarray
    low: np.ndarray  # bounds on the squared, scaled distance
    high: np.ndarray

    def where(self, kept: np.ndarray) -> "Hits":
        """The hits that the mask `kept` marks."""
        index = np.flatnonzero(kept)
        return Hits(*(column.take(index) for column in self))


def sweep(
    leaves: Leaves,
    queries: Codes,
    limit: np.ndarray,
    count: int | None,
    only: Filter,
    sizes: Sizes,
    most: int | None = None,
) -> Iterator[Hits]:
    """Yield all hits whose lower bound is below their query's `limit`, in bounded batches.

    If only the nearest `count` rows matter, `limit` is lowered in place as upper bounds show that
    so many lie within it. The caller may lower it too between batches, and to minus infinity to
    take a query out. A batch ends early once it holds `most` hits for each query.
    """
    weights, room = queries.as_queries(), min(sizes.pending, len(limit) * (most or sizes.pending))
    for leaf, query in _waves(leaves, queries, limit, count, only):
        pending: list[Hits] = []
        held = 0
        for part in spans(len(leaf), sizes.tile // leaves.size):
            pulse()
            if len(live := part.start + np.flatnonzero(limit[query[part]] > -np.inf)):
                hits = _hits(leaves, leaf[live], query[live], queries, weights, limit, count, only)
                pending.append(hits)
                held += len(hits.row)
            if held > room or (held and part.stop == len(leaf)):
                yield tightened(pending, limit, count)
                pending, held = [], 0


def candidate_rows(leaves: Leaves, queries: Codes, limit: np.ndarray, sizes: Sizes) -> np.ndarray:
    """The rows that are candidates for any of the queries."""
    found, weights = np.zeros(leaves.rows.shape, bool), queries.as_queries()
    room = (limit - queries.values[:, -1])[:, None]
    for some in spans(len(limit), sizes.tile // leaves.size):
        for part in spans(len(found), sizes.tile // (leaves.size * (some.stop - some.start))):
            pulse()
            found[part] |= (weights[some] @ leaves.tiles[part] < room[some]).any(axis=1)
    return leaves.rows[found]


def groups(
    queries: np.ndarray, count: int | None, rows: int, sizes: Sizes, most: int = 2**31
) -> list[np.ndarray]:
    """Cut queries into equal sets of at `most` so many, to be swept together.

    There are sets for every core, and each has room for `count` hits of each query.
    """
    size = sizes.group * min(max(2**17 // max(rows, 1), 1), 8)
    size = max(min(size, most, sizes.pending // (4 * (count or 1))), 1)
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
    leaves: Leaves, queries: Codes, limit: np.ndarray, count: int | None, only: Filter
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(leaf, query) pairs to visit. Near leaves go first, as their limits rule out far ones."""
    bounds, total = only.leaf_bounds(leaves, queries), len(leaves.tiles)
    if bounds is None:
        bounds, count = np.full((len(limit), total), -np.inf, np.float32), None
    if count:
        nearest, first = np.sort(bounds, axis=1), -(-2 * (count + only.most_refused) // leaves.size)
        for rank in (rank for rank in (first, 8 * first) if 2 * rank < total):
            visit = (bounds <= nearest[:, rank - 1, None]) & (bounds < limit[:, None])
            bounds[visit] = np.inf
            yield np.divmod(np.flatnonzero(visit.T), len(limit))
    yield np.divmod(np.flatnonzero((bounds < limit[:, None]).T), len(limit))


def _hits(
    leaves: Leaves,
    leaf: np.ndarray,
    query: np.ndarray,
    queries: Codes,
    weights: np.ndarray,
    limit: np.ndarray,
    count: int | None,
    only: Filter,
) -> Hits:
    """Compare each `query` with all rows of the `leaf` beside it."""
    tile, asked = np.empty((len(leaf), leaves.size), np.float32), weights.take(query, axis=0)
    cuts = [0, *(np.flatnonzero(leaf[1:] != leaf[:-1]) + 1).tolist(), len(leaf)]
    for start, stop, at in zip(cuts, cuts[1:], leaf[cuts[:-1]].tolist()):
        np.matmul(asked[start:stop], leaves.tiles[at], out=tile[start:stop])
    only.mask(tile, leaf, query)
    own, slack = queries.values[query, -1], queries.slack[query]
    residual, offset = 4 * queries.values[query, -2], (leaf - np.arange(len(leaf))) * leaves.size

    def hits_at(near: np.ndarray) -> Hits:
        flat = np.flatnonzero(near)
        pair = flat // leaves.size
        place = flat + offset.take(pair)
        asking, row = query.take(pair), leaves.rows.take(place)
        if type(only) is not Filter:
            kept = np.flatnonzero(only.allows(asking, row))
            flat, pair, place, asking, row = (
                a.take(kept) for a in (flat, pair, place, asking, row)
            )
        low = tile.take(flat) + own.take(pair)
        high = low + residual.take(pair) * leaves.residual.take(place)
        return Hits(asking, row, low, high + slack.take(pair) + leaves.slack.take(place))

    near = tile < (limit[query] - own)[:, None]
    if count and 4 * (rank := count + only.most_refused) * len(leaf) < np.count_nonzero(near):
        # The limits are too loose: lower them by each query's likeliest few, and look again.
        tightened([hits_at(tile <= _at_least(tile, rank)[:, None])], limit, count)
        near = tile < (limit[query] - own)[:, None]
    return hits_at(near)


def _at_least(tile: np.ndarray, rank: int) -> np.ndarray:
    """For each row, a value that `rank` of its entries, and few more, do not exceed."""
    if rank == 1:
        return tile.min(axis=1)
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
