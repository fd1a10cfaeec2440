"""The arrays that kernels and their callers share. This module does not load Numba."""

from typing import NamedTuple

import numpy as np

# The kinds of distance. The last two are half a squared Euclidean one, which for COSINE is between
# the points at length 1.
EUCLIDEAN, IP, COSINE, HALF_SQUARE = range(4)

# A row's code is float32 facts, and then its levels, four to a word. A query's code has a weight
# in the place of each fact. The leading coordinates follow these four facts, if there is a basis.
STEP, ERROR, SIZE, RESIDUAL = range(FACTS := 4)
LEADING = 8
# A query's code ends with three more words. The sweep keeps the last two in step with its radius.
OFFSET, THRESHOLD, REACH = -3, -2, -1

# The float64 scales of a query. See `codes.Coder.queries`.
OWN_SIZE, OWN_ERROR, GAIN, SHIFT, BLUR, MARGIN = range(6)

# A row's sketch is its STEP, ERROR and SIZE, and then words that hold five 6-bit levels each.
SKETCH_FACTS, SKETCH_BITS, SKETCH_PARTS = 3, 6, 5

TEAM = 4  # queries that meet a panel of rows in the processor's registers
CROWD = 64  # queries that meet a panel while it is in the first cache


class Sieve(NamedTuple):
    """Which rows count for which query. Rows are known by their positions."""

    live: np.ndarray  # whether each row counts at all; empty if all do
    keys: np.ndarray  # [condition, row]
    ranges: np.ndarray  # [query, condition]: the least and the greatest key of a range
    inside: np.ndarray  # [condition]: whether a key must be in that range, or else out of it
    ids: np.ndarray  # [row], if any query has a list of ids to leave out
    lists: np.ndarray  # those lists, each sorted, end to end
    spans: np.ndarray  # [query]: where its list starts and stops
    groups: np.ndarray  # [kind, row]: rows that share a group of any kind may not both be results
    best_only: bool  # only the nearest row of a group can be a result

    def of_queries(self, queries: np.ndarray) -> Sieve:
        """The same for the queries at these indices."""
        return self._replace(ranges=self.ranges[queries], spans=self.spans[queries])


class Best(NamedTuple):
    """For each query, a max-heap of the least upper bounds so far, and the rows that have them."""

    bounds: np.ndarray
    positions: np.ndarray
    radius: np.ndarray  # no result is further away; it falls to the top of a full heap

    @classmethod
    def empty(cls, count: int, radius: np.ndarray) -> Best:
        """Heaps with room for `count` rows each, which lower `radius` in place."""
        shape = len(radius), count
        return cls(np.full(shape, np.inf), np.full(shape, -1), radius)


class Hits(NamedTuple):
    """Pairs of a query and a row, with bounds on their distances."""

    query: np.ndarray
    slot: np.ndarray  # the row's place in its leaves
    low: np.ndarray
    high: np.ndarray

    def take(self, index: np.ndarray | slice) -> Hits:
        """The pairs at these indices."""
        return Hits(*(column[index] for column in self))
