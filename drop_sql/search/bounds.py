"""Float32 codes whose products bound the true squared distance, with rounding accounted for.

A row y (centred and scaled) has coordinates z in the basis, and a residual of norm at most r. So
|y − y'|² lies within 2rr' of |y|² + |y'|² − 2z·z'. docs/design.md derives the rounding margin.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import blocks, coordinates, power_of_two, squares, usable

UNIT = 2.0**-24  # float32's relative rounding error
TINY = 1e-30  # covers all underflow
HUGE = 1e30  # a squared norm past this could overflow: such a row is never pruned
NO_LIMIT = np.float32(1e37)  # above any lower bound, but for a NULL series'
WORST_FLOAT32 = 3e-4  # with a wider margin than this, projecting in float64 pays


class Codes(NamedTuple):
    values: np.ndarray  # a row each: z, r, and a lower bound on |y|²
    slack: np.ndarray  # what the row adds to an upper bound for rounding

    def as_queries(self) -> np.ndarray:
        """Times `values`, this gives lower bounds, less the query's own last value."""
        weights = self.values * np.float32(-2)
        weights[:, -1] = 1
        return weights


class Coder:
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
        values = np.zeros((len(x), self.width + 2), np.float32)
        size: np.ndarray = np.empty(len(x), self._dtype)
        z = values[:, :-2]
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(len(x), min(x.shape[1], 256)):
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
        """The rows that `sweep` would give some query, without the cost of coding them."""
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

    def limit(self, reach: np.ndarray) -> np.ndarray:
        """Rows within the distance `reach` have lower bounds below this."""
        with np.errstate(over="ignore"):
            squared = (reach * self.scale) ** 2 * (1 + 1e-6) + TINY
        return np.minimum(squared, NO_LIMIT).astype(np.float32)

    def reach(self, limit: np.ndarray) -> np.ndarray:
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
