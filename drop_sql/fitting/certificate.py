"""Certifying a basis: the least k whose true TLB meets the target, at a given confidence."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from .sample import Pool
from .tlb import FIRST_PAIRS, MOST_PAIRS, Losses, least_k, measure_fresh
from .workload import Workload

# Even a perfect basis gets a lower bound of only about 1 − 4 / pairs. So to confirm a target takes
# about 8 / (1 − target) pairs, and no sample can confirm a loss smaller than this.
SMALLEST_LOSS = 8 / MOST_PAIRS
# The most work, about a second's, to spend on a test that could only make k a little smaller.
MOST_WORK = 2e11


@dataclass(frozen=True)
class Certificate:
    """A number of components, and a confidence interval from `low` to `high` for their TLB."""

    k: int
    curve: np.ndarray  # the TLB of the first 1, 2, … k components
    low: float
    high: float

    @classmethod
    def of(cls, k: int, losses: Losses, risk: float) -> Certificate:
        """For the first k components. Each bound is wrong with probability `risk` at most."""
        low, high = losses.low(risk)[k - 1], losses.high(risk)[k - 1]
        return cls(k, losses.mean[:k], float(low), float(high))

    @classmethod
    def lossless(cls, losses: Losses) -> Certificate:
        """For a basis that is known to span every difference between rows."""
        return cls(len(losses.mean), np.append(losses.mean[:-1], 1.0), 1.0, 1.0)


class Certifier:
    """Tests finished bases on fresh pairs, and takes more pairs while k is in doubt.

    Test i may be wrong with probability (1 − confidence) / 2^i, so that all tests of all bases
    together keep the confidence. One test serves every k, because TLB only grows with k.
    """

    def __init__(self, pool: Pool, confidence: float, workload: Workload) -> None:
        self.pool, self.workload = pool, workload
        self.risk = 1 - confidence

    def report(self, weights: np.ndarray) -> Certificate:
        """The TLB of a basis of fixed size, with a two-sided interval."""
        losses = measure_fresh(self.pool, weights)
        if len(weights) == weights.shape[1]:
            return Certificate.lossless(losses)
        return Certificate.of(len(weights), losses, self.risk / 2)

    def certify(self, weights: np.ndarray, target: float) -> Certificate | None:
        """Certify the fewest leading rows of `weights` that meet the target, or return None."""
        width, d = weights.shape
        count = int(min(max(FIRST_PAIRS, 8 / max(1 - target, 1e-9)), MOST_PAIRS))
        losses = Losses.empty(width)
        while True:
            began, before = perf_counter(), losses.pairs
            losses += measure_fresh(self.pool, weights, count)
            self.risk = max(self.risk / 2, 1e-15)
            k = least_k(losses.low(self.risk), target)
            predicted = least_k(losses.mean, target)
            more = 3 * max(count, losses.pairs)  # Four times the pairs halve the interval.
            if losses.exact or predicted is None or losses.pairs == before or more > MOST_PAIRS:
                break
            # A pair costs a subtraction of rows, the sums of its losses, and a projection.
            work = more * (100 * d + 800 * width + 2 * d * width)
            seconds = (perf_counter() - began) * more / count
            has_rows = self.workload.thorough or 2 * more <= self.pool.unused
            worthwhile = k is None or (
                has_rows
                and work <= MOST_WORK
                and self.workload.worth_continuing(k, predicted, work, seconds)
            )
            if not worthwhile:
                break
            count = more
        if (k or width) == d:
            return Certificate.lossless(losses)
        return None if k is None else Certificate.of(k, losses, self.risk)
