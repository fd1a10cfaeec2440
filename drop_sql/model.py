"""A fitted basis, and what it does to series."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arithmetic import blocks, coordinates, norms, squares, usable
from .errors import BadSeries
from .preparation import Preparation
from .series import Series
from .threads import parallel, spans

# Below this spread, float32 coordinates lose their digits and then become 0.
SMALLEST_SPREAD = 1e-35
# Rows that one thread projects. DuckDB and Spark send fewer at a time, from their own threads.
PART = 2**14


class Round(NamedTuple):
    """One round of a fit: the rows that it sampled, the k that it found, and what it decided."""

    round: int
    rows_sampled: int
    k: int | None  # None where no prefix of the round's basis met the target
    tlb: float
    seconds: float
    decision: str  # 'widen', 'continue' or 'stop'


@dataclass(frozen=True, eq=False)
class Model:
    """What `fit` returns. Its methods take a series a row, and give NaN for a NULL series.

    TLB, the tightness of the lower bound, is the mean share of a pair's distance that is left after
    projection. `tlb_low` and `tlb_high` bound it with the given `confidence`.
    """

    method: str
    k: int
    tlb_low: float
    tlb_high: float
    target: float | None  # None where k was fixed
    confidence: float
    seed: int
    workload: str
    cost: list[float] | None
    rows_total: int
    rows_skipped: int
    seconds: float
    preparation: Preparation
    spread: float = field(repr=False)  # the root mean square distance from the mean
    mean_residual: float | None = field(repr=False)  # unknown for a model of format 1
    mean: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)  # the k components, then those kept for search
    variance_ratio: np.ndarray = field(repr=False)
    tlb_curve: np.ndarray = field(repr=False)  # the TLB of the first 1, 2, … k components
    trace: list[Round] = field(repr=False)

    @property
    def d(self) -> int:
        """The length of a prepared series, over all its channels."""
        return self.preparation.d

    @property
    def components(self) -> np.ndarray:
        """The basis: k orthonormal rows of length d, the most important first."""
        return self.weights[: self.k]

    @property
    def search_components(self) -> np.ndarray:
        """The next few components, which only tighten the bounds of a search."""
        return self.weights[self.k :]

    @property
    def tlb(self) -> float:
        """The estimated TLB of all k components."""
        return float(self.tlb_curve[-1])

    @property
    def rounds(self) -> int:
        """The number of rounds that the fit took."""
        return len(self.trace)

    @property
    def rows_sampled(self) -> int:
        """The size of the sample that the basis was computed from."""
        return self.trace[-1].rows_sampled

    def prepare(self, series: object) -> np.ndarray:
        """The series as the model compares them: filled, resampled and normalised."""
        return self.preparation(Series.of(series))

    def project(self, series: object) -> np.ndarray:
        """The k coordinates of each series, in float32."""
        if 0 < self.spread < SMALLEST_SPREAD:
            raise BadSeries("the coordinates are too small for FLOAT; scale the series up")
        x = self.preparation.unchecked(batch := Series.of(series))
        if len(x) <= PART:
            reduced = self._projected(x)
        else:
            parts = parallel(lambda part: self._projected(x[part]), spans(len(x), PART))
            reduced = np.concatenate(parts)
        if not np.isfinite(reduced).all():
            self._mend(reduced, x)
            self.preparation.check(batch, reduced[:, :1])
        return reduced

    def reduce(self, x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """The coordinates of prepared series, computed in float64."""
        reduced: np.ndarray = np.empty((len(x), self.k), dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(len(x), min(self.d, 1_024)):
                reduced[block] = coordinates(x[block] - self.mean, self.components)
        return reduced

    def reconstruct(self, reduced: object) -> np.ndarray:
        """Map coordinates back to prepared series, as (rows, d) or (rows, channels, length)."""
        series = Series.of(reduced)
        odd = series.lengths[(series.lengths != self.k) & (series.lengths >= 0)]
        if len(odd) or series.channels is not None:
            raise BadSeries(
                f"the model gives {self.k} coordinates, not {odd[0] if len(odd) else 'lists'}; "
                "pass a projection that this version made"
            )
        z = Preparation(self.k).unchecked(series)
        if self.preparation.missing == "error" and np.isfinite(z[~usable(z)]).any():
            raise BadSeries("a projection lacks some of its coordinates; project its series again")
        with np.errstate(invalid="ignore"):
            x = coordinates(z, self._transposed)
        x += self.mean
        channels = self.preparation.channels
        return x if channels is None else x.reshape(len(x), channels, self.preparation.length)

    def residual(self, series: object) -> np.ndarray:
        """The distance from each prepared series to its reconstruction."""
        found = self.prepared_residual(self.preparation.unchecked(batch := Series.of(series)))
        self.preparation.check(batch, found[:, None])
        return found

    def prepared_residual(self, x: np.ndarray) -> np.ndarray:
        """The residuals of series that are prepared already."""
        found = np.empty(len(x))
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(len(x), min(2 * self.d, 1_024)):
                found[block] = self._residuals(x[block] - self.mean)
        return np.where(np.isfinite(found), found, np.nan)

    @cached_property
    def origin(self) -> np.ndarray | None:
        """A point near the mean, or None if 0 is near enough.

        It is subtracted from rows before a float32 product, so that an offset costs no digits.
        """
        if norms(self.mean[None])[0] <= 2 * self.spread:
            return None
        with np.errstate(over="ignore"):
            near = self.mean.astype(np.float32)
        return near if norms((near - self.mean)[None])[0] <= self.spread else self.mean

    @cached_property
    def _transposed(self) -> np.ndarray:
        return np.ascontiguousarray(self.components.T)

    @cached_property
    def _float32_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The components, and the coordinates of the mean as seen from `origin`."""
        rest = self.mean if self.origin is None else self.mean - self.origin
        return self.components.astype(np.float32), (self.components @ rest).astype(np.float32)

    def _residuals(self, centred: np.ndarray) -> np.ndarray:
        """By Pythagoras, or by subtracting the reconstruction where that would lose digits."""
        z, whole = coordinates(centred, self.components), squares(centred)
        found = np.sqrt(left := whole - squares(z))
        if len(close := np.flatnonzero(~(left > 1e-4 * whole + 1e-280))):
            found[close] = norms(centred[close] - coordinates(z[close], self._transposed))
        return found

    def _projected(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            single = x.dtype == np.float32
            return self._reduce_in_float32(x) if single else self.reduce(x, np.float32)

    def _mend(self, reduced: np.ndarray, x: np.ndarray) -> None:
        """Make a row with a gap all NaN, and compute one that overflowed again, in float64."""
        again = np.flatnonzero(~usable(reduced))
        reduced[again] = np.nan
        again = again[usable(x[again])]
        reduced[again] = self.reduce(x[again], np.float32)
        if not np.isfinite(reduced[again]).all():
            raise BadSeries("a coordinate is too large for FLOAT; scale the series down")

    def _reduce_in_float32(self, x: np.ndarray) -> np.ndarray:
        weights, shift = self._float32_map
        if self.origin is None:
            reduced = coordinates(x, weights)
        else:
            reduced = np.empty((len(x), self.k), np.float32)
            for block in blocks(len(x), min(self.d, 1_024)):
                reduced[block] = coordinates(x[block] - self.origin, weights)
        reduced -= shift
        return reduced
