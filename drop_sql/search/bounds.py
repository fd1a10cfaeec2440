"""Float32 codes whose products bound the true squared distance, with rounding accounted for.

A row y (centred and scaled) has coordinates z in the basis, and a residual of norm at most r. So
|y − y'|² lies within 2rr' of |y|² + |y'|² − 2z·z'. docs/design.md derives the rounding margin.

A limit is a radius in the units of these bounds: scaled, squared and rounded up.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import blocks, coordinates, power_of_two, squares, usable
from ..threads import pulse

UNIT = 2.0**-24  # float32's relative rounding error
TINY = 1e-30  # is added to bounds, as it is more than any error from underflow
HUGE = 1e30  # a squared norm past this could overflow: such a row is never pruned
NO_LIMIT = np.float32(1e37)  # only a NULL series has a lower bound above this
WORST_FLOAT32 = 3e-4  # with a wider margin than this, projecting in float64 pays


class Codes(NamedTuple):
    """Rows in the form from which their distances can be bounded."""

    values: np.ndarray  # a row each: z, r, and a lower bound on |y|²
    slack: np.ndarray  # what the row adds to an upper bound for rounding

    def as_queries(self) -> np.ndarray:
        """Weights w, such that w · a row's values + the query's last value is a lower bound."""
        weights = self.values * np.float32(-2)
        weights[:, -1] = 1
        return weights

    def take(self, rows: np.ndarray) -> "Codes":
        """The codes at the indices `rows`."""
        return Codes(self.values.take(rows, axis=0), self.slack[rows])


class Coder:
    """Turns points into `Codes`, and radii into limits."""

    def __init__(
        self, origin: np.ndarray | None, spread: float, d: int, basis: np.ndarray | None
    ) -> None:
        """`basis` has orthonormal rows; None keeps all d coordinates, which is brute force."""
        self.origin, self.scale, self.d = origin, power_of_two(spread), d
        self.width = d if basis is None else len(basis)
        self.reduces = basis is not None
        products = 1.1 * (2 * self.width + 24) * UNIT
        self.margin = products + 1.1 * (d + self.reduces * 2 * self.width**0.5 * (d + 1)) * UNIT
        self._dtype: type = np.float32
        if self.reduces and self.margin > WORST_FLOAT32:
            self.margin, self._dtype = products, np.float64
        self._basis = np.ascontiguousarray([] if basis is None else basis, self._dtype)

    def __call__(self, x: np.ndarray) -> Codes:
        """Code rows. A NULL series is never a candidate, and a huge row always is."""
        values = np.zeros((len(x), self.width + 2), np.float32)
        size: np.ndarray = np.empty(len(x), self._dtype)
        z = values[:, :-2]
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(len(x), min(x.shape[1], 256)):
                pulse()
                y = self._centred(x[block])
                size[block] = squares(y)
                z[block] = coordinates(y, self._basis) if self.reduces else y
            if self.reduces:
                left = np.maximum(size - squares(z), 0)
                values[:, -2] = np.sqrt(left + self.margin * size + TINY)
            values[:, -1] = size * (1 - self.margin) - TINY
            slack = self._slack(size)
        if len(odd := np.flatnonzero(~(size < HUGE))):
            values[odd], slack[odd] = 0, np.inf
            values[odd, -1] = np.where(usable(x[odd]), -NO_LIMIT, 3 * NO_LIMIT)
        return Codes(values, slack)

    def residuals(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What the codes `values` of the rows `x` leave out, in float32."""
        kept = values[:, :-2].astype(self._dtype, copy=False) @ self._basis
        return np.subtract(self._centred(x), kept, out=kept).astype(np.float32, copy=False)

    def screen(
        self, x: np.ndarray, queries: Codes, limit: np.ndarray, count: int | None
    ) -> np.ndarray:
        """The rows that are candidates for some query. For few queries, this beats coding."""
        with np.errstate(invalid="ignore", over="ignore"):
            y = self._centred(x)
            size = squares(y)
            low = size * np.float32(1 - self.margin) - 2 * (queries.values[:, :-2] @ y.T)
            low += queries.values[:, -1:] - np.float32(TINY)
            low[:, ~(size < HUGE)] = np.nan
            if count and 4 * count * len(limit) < np.count_nonzero(low < limit[:, None]):
                high = np.partition(low + self._slack(size), count - 1)[:, count - 1]
                limit = np.fmin(limit, high + queries.slack)
            return np.flatnonzero(~(low >= limit[:, None]).all(axis=0))

    def limit(self, radius: np.ndarray) -> np.ndarray:
        """Rows within `radius` have lower bounds below this."""
        with np.errstate(over="ignore"):
            squared = (radius * self.scale) ** 2 * (1 + 1e-6) + TINY
        return np.minimum(squared, NO_LIMIT).astype(np.float32)

    def radius(self, limit: np.ndarray) -> np.ndarray:
        """Rows whose upper bounds are at most `limit` are within this distance."""
        return np.where(limit < NO_LIMIT, np.sqrt(limit, dtype=np.float64) / self.scale, np.inf)

    def _slack(self, size: np.ndarray) -> np.ndarray:
        return (2.1 * self.margin * size + 4 * TINY).astype(np.float32)

    def _centred(self, x: np.ndarray) -> np.ndarray:
        if self._dtype is np.float64:
            x = x.astype(np.float64, copy=False)
        if self.origin is not None:
            x = x - self.origin
        if self.scale != 1:
            x = x * np.float64(self.scale)
        return x.astype(self._dtype, copy=False)


class FineTile(NamedTuple):
    """Bounds for each query and row, less the query's squared norm. They are NaN on overflow."""

    low: np.ndarray
    query_slack: np.ndarray
    row_slack: np.ndarray

    def high(self) -> np.ndarray:
        """The upper bounds."""
        return self.low + self.query_slack[:, None] + self.row_slack


class FineBounds:
    """Float64 bounds for some queries. Their error shrinks with the distance from `centre`."""

    def __init__(self, queries: np.ndarray, centre: np.ndarray, scale: float) -> None:
        self._centre, self._scale = centre.astype(np.float64), scale
        # This covers the rounding of the product, of the norms, and of the exact distance.
        self._margin = (8 * len(centre) + 64) * 2.0**-53
        self._weights, self._size = self._extended(queries)
        self._weights[:, :-1] *= -2
        self._weights[:, -1] = 1

    def __call__(self, x: np.ndarray) -> FineTile:
        """Bound the distance from each query to each row of `x`."""
        values, size = self._extended(x)
        low = self._weights @ values.T
        return FineTile(low, 2 * self._margin * self._size + 1e-290, 2 * self._margin * size)

    def limit(self, radius: np.ndarray, surely: bool = False) -> np.ndarray:
        """No row within a query's `radius` has a lower bound above this.

        With `surely`, every row whose upper bound is below this is within the radius.
        """
        side = -1 if surely else 1
        with np.errstate(over="ignore"):
            squared = (radius * self._scale) ** 2 * (1 + side * self._margin) + side * 1e-290
        return squared - self._size * (1 - self._margin)

    def _extended(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centred rows, each followed by a lower bound on its squared norm; and that norm."""
        values = np.empty((len(x), x.shape[1] + 1))
        with np.errstate(invalid="ignore", over="ignore"):
            y = np.subtract(x, self._centre, out=values[:, :-1])
            y *= self._scale
            size = squares(y)
        huge = ~(size < 1e290)
        values[huge], size[huge] = np.nan, np.nan
        values[:, -1] = size * (1 - self._margin)
        return values, size
