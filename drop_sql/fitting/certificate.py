"""The least k whose true TLB meets the target, with the confidence promised."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from .sample import Pool
from .tlb import FIRST_PAIRS, MOST_PAIRS, Losses, least_k, measure_fresh
from .workload import Workload

SMALLEST_LOSS = 8 / MOST_PAIRS  # the least loss that so many pairs can show
MOST_WORK = 2e11  # about a second: no measure_fresh that merely refines k costs more


@dataclass(frozen=True)
class Certificate:
    k: int
    curve: np.ndarray  # the TLB of the first 1, 2, … k components
    low: float
    high: float

    @classmethod
    def of(cls, k: int, losses: Losses, risk: float) -> "Certificate":
        low, high = losses.low(risk)[k - 1], losses.high(risk)[k - 1]
        return cls(k, losses.mean[:k], float(low), float(high))

    @classmethod
    def lossless(cls, losses: Losses) -> "Certificate":
        """For a basis that is known to span every difference between rows."""
        return cls(len(losses.mean), np.append(losses.mean[:-1], 1.0), 1.0, 1.0)


class Certifier:
    """Tests normalized bases on fresh pairs, with more pairs while k is undecided.

    Look i runs a risk of (1 − confidence) / 2^i, so all looks at all bases together stay within
    the confidence. Testing k downward costs none: TLB only grows with k.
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
        """None if no prefix of `weights` can be shown to meet the target."""
        width, d = weights.shape
        # Even a perfect basis is believed only to about 4 / pairs.
        count = int(min(max(FIRST_PAIRS, 8 / max(1 - target, 1e-9)), MOST_PAIRS))
        losses = Losses.empty(width)
        while True:
            began, before = perf_counter(), losses.pairs
            losses += measure_fresh(self.pool, weights, count)
            self.risk = max(self.risk / 2, 1e-15)
            k = least_k(losses.low(self.risk), target)
            predicted = least_k(losses.mean, target)
            more = 3 * max(count, losses.pairs)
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
