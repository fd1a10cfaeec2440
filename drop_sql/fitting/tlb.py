"""Measuring TLB, the tightness of the lower bound, for every k at once.

A pair's ratio is its distance after projection divided by its true distance. TLB is the mean ratio
over all pairs of rows, and a pair's loss is 1 − ratio.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..arithmetic import CACHED, norms
from ..threads import parallel, spans
from .sample import Pairs, Pool

FIRST_PAIRS = 2_048  # in the first test of a basis
MOST_PAIRS = 2**20  # in any one test
VALIDATION_PAIRS = 512  # that judge every round


@dataclass(frozen=True)
class Losses:
    """A summary of some pairs' losses under the first 1, 2, … components of a basis."""

    pairs: int
    powers: np.ndarray  # sums of loss, loss² and loss³; a column for each k from 1
    exact: bool = False  # these are all the pairs in the table

    @classmethod
    def empty(cls, width: int) -> Losses:
        """The losses of no pairs, under a basis of `width` components."""
        return cls(0, np.zeros((3, width)))

    def __add__(self, other: Losses) -> Losses:
        if other.exact:
            return other
        return Losses(self.pairs + other.pairs, self.powers + other.powers)

    @property
    def mean(self) -> np.ndarray:
        """The estimated TLB for each k."""
        return 1 - self.powers[0] / max(self.pairs, 1)

    def low(self, risk: float) -> np.ndarray:
        """A lower bound for each k. The true TLB is below it with probability `risk` at most."""
        return self.mean if self.exact else np.minimum(self._bound(1, risk), self.mean)

    def high(self, risk: float) -> np.ndarray:
        """An upper bound for each k. The true TLB is above it with probability `risk` at most."""
        return self.mean if self.exact else np.maximum(self._bound(0, 1 - risk), self.mean)

    def _bound(self, extreme: int, risk: float) -> np.ndarray:
        """Gaffke's bound: add one extreme loss, and take a quantile of the randomly weighted mean.

        Losses are skewed, and the worst are too rare to count on seeing, so a normal interval
        passes bad bases. The quantile comes from three moments, by Wilson and Hilferty's formula.
        """
        n = self.pairs + 1
        m1, m2, m3 = (self.powers + extreme) / n
        # The deviation and third moment of a mean whose weights are uniformly random.
        deviation = np.sqrt(np.maximum(m2 - m1**2, 1e-30) / (n + 1))
        third = 2 * (m3 - 3 * m1 * m2 + 2 * m1**3) / ((n + 1) * (n + 2))
        g = np.clip(third / deviation**3, -2, 2) / 6
        z = NormalDist().inv_cdf(1 - risk) - g
        return np.clip(1 - m1 - deviation * (z + g * z**2 + g**2 * z**3 / 3), 0, 1)


def least_k(curve: np.ndarray, target: float) -> int | None:
    """The least k from which `curve`, a TLB for each k, stays at the target or above; or None."""
    short = np.flatnonzero(curve < target)
    k = int(short[-1]) + 2 if len(short) else 1
    return k if k <= len(curve) else None


def measure(rows: np.ndarray, pairs: Pairs, weights: np.ndarray, exact: bool = False) -> Losses:
    """The losses of `pairs` of `rows`, leaving out those at distance 0 or with a NULL series.

    `exact` says that these are all the pairs in the table, and measures them in float64.
    """
    dtype = np.float64 if exact else np.float32
    transposed = np.ascontiguousarray(weights.T, dtype)
    size = max(CACHED // rows.shape[1], min(len(weights), 256), 32)

    def part(span: slice) -> Losses:
        a, b = pairs[0][span], pairs[1][span]
        blocks = [
            _block_losses(rows, a[block], b[block], transposed) for block in spans(len(a), size)
        ]
        return sum(blocks[1:], blocks[0])

    # Threads pay only for parts of a millisecond or more.
    parts = parallel(
        part, spans(len(pairs[0]), max(2**21 // (rows.shape[1] + 8 * len(weights)), 64))
    )
    total = sum(parts, Losses.empty(len(weights)))
    return Losses(total.pairs, total.powers, exact)


def measure_fresh(pool: Pool, weights: np.ndarray, count: int = FIRST_PAIRS) -> Losses:
    """The losses of `count` newly sampled pairs, or of all pairs if those are not many more."""
    if (everything := pool.all_pairs(4 * count)) is not None:
        return measure(pool.rows, everything, weights, exact=True)
    pairs = pool.pairs(count)
    return measure(pool.rows, pairs, weights, exact=pool.whole and not len(pairs[0]))


class Estimate(NamedTuple):
    """How many components a round's basis seems to need, and their TLB."""

    k: int | None  # the least that seems to meet the target, if the basis is wide enough
    needed: float  # k interpolated between whole numbers, or extrapolated if the basis is narrow
    tlb: float


class Validation:
    """A few fixed pairs that judge every round, so that k does not move by chance."""

    def __init__(self, pool: Pool, target: float) -> None:
        self._pairs = pool.pairs(VALIDATION_PAIRS)
        self._rows, self._target = pool.rows, target

    def estimate(self, weights: np.ndarray, variance_ratio: np.ndarray | None = None) -> Estimate:
        """Estimate k for a basis. `variance_ratio` saves measuring all of a wide one."""
        likely = len(weights)
        if variance_ratio is not None:
            likely = 32 + 3 * int(np.searchsorted(variance_ratio.cumsum(), self._target**2)) // 2
        curve = measure(self._rows, self._pairs, weights[:likely]).mean
        if curve[-1] < self._target and likely < len(weights):
            curve = measure(self._rows, self._pairs, weights).mean
        if k := least_k(curve, self._target):
            surplus = (curve[k - 1] - self._target) / (curve[k - 1] - curve[k - 2]) if k > 1 else 0
            return Estimate(k, k - surplus, float(curve[k - 1]))
        # The basis is too narrow. Assume that each doubling of its width cuts the loss by the same
        # factor as the last one did, and ask for one to three doublings.
        halfway, end = 1 - curve[(len(curve) - 1) // 2], 1 - curve[-1]
        doublings = np.log(end / (1 - self._target)) / max(np.log(halfway / end), 1e-3)
        return Estimate(None, len(curve) * 2 ** float(np.clip(doublings, 1, 3)), float(curve[-1]))


def _block_losses(rows: np.ndarray, a: np.ndarray, b: np.ndarray, transposed: np.ndarray) -> Losses:
    # Rows are subtracted before any rounding to float32, so that an offset costs no digits. Very
    # large or small differences are also divided by their lengths first.
    dtype = np.promote_types(rows.dtype, transposed.dtype)
    difference = rows.take(a, axis=0).astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        difference -= rows.take(b, axis=0)
    length = norms(difference)
    if not (good := np.isfinite(length) & (length > 0)).all():
        difference, length = difference[good], length[good]
    if len(length) and not 1e-15 < length.min() <= length.max() < 1e15:
        difference, length = difference / length[:, None], np.ones(len(length))
    kept = difference.astype(transposed.dtype, copy=False) @ transposed
    kept /= length.astype(kept.dtype)[:, None]
    ratio = np.sqrt(_running_sums(np.square(kept, out=kept)))
    loss = np.subtract(1, np.minimum(ratio, 1, out=ratio), out=ratio)
    square, ones = loss * loss, np.ones(len(loss), loss.dtype)
    powers = np.array([ones @ loss, ones @ square, ones @ (square * loss)], np.float64)
    return Losses(len(loss), powers)


def _running_sums(x: np.ndarray) -> np.ndarray:
    """Along each row. For short rows a product is several times faster than cumsum."""
    width = x.shape[1]
    return x @ np.tri(width, dtype=x.dtype).T if width <= 128 else x.cumsum(axis=1, out=x)
