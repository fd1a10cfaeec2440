"""The least k whose true TLB meets the target, with the confidence promised."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from .sample import Pool
from .tlb import FIRST_LOOK, MOST_PAIRS, Evidence, least_k, look
from .workload import Workload

FINEST = 8 / MOST_PAIRS  # the least loss that so many pairs can show
MOST_WORK = 2e11  # about a second: no look that merely refines k costs more


@dataclass(frozen=True)
class Certificate:
    k: int
    curve: np.ndarray  # the TLB of the first 1, 2, … k components
    low: float
    high: float

    @classmethod
    def of(cls, k: int, evidence: Evidence, risk: float) -> "Certificate":
        low, high = evidence.low(risk)[k - 1], evidence.high(risk)[k - 1]
        return cls(k, evidence.mean[:k], float(low), float(high))

    @classmethod
    def lossless(cls, evidence: Evidence) -> "Certificate":
        """For a basis that is known to span every difference between rows."""
        return cls(len(evidence.mean), np.append(evidence.mean[:-1], 1.0), 1.0, 1.0)


class Examiner:
    """Tests finished bases on fresh pairs, with more pairs while k is undecided.

    Look i runs a risk of (1 − confidence) / 2^i, so all looks at all bases together stay within
    the confidence. Testing k downward costs none: TLB only grows with k.
    """

    def __init__(self, pool: Pool, confidence: float, workload: Workload) -> None:
        self.pool, self.workload = pool, workload
        self.risk = 1 - confidence

    def report(self, weights: np.ndarray) -> Certificate:
        """The TLB of a basis of fixed size, with a two-sided interval."""
        evidence = look(self.pool, weights)
        if len(weights) == weights.shape[1]:
            return Certificate.lossless(evidence)
        return Certificate.of(len(weights), evidence, self.risk / 2)

    def certify(self, weights: np.ndarray, target: float) -> Certificate | None:
        """None if no prefix of `weights` can be shown to meet the target."""
        width, d = weights.shape
        # Even a perfect basis is believed only to about 4 / pairs.
        count = int(min(max(FIRST_LOOK, 8 / max(1 - target, 1e-9)), MOST_PAIRS))
        evidence = Evidence(0, np.zeros((3, width)))
        while True:
            began, before = perf_counter(), evidence.pairs
            evidence += look(self.pool, weights, count)
            self.risk = max(self.risk / 2, 1e-15)
            k = least_k(evidence.low(self.risk), target)
            hoped = least_k(evidence.mean, target)
            more = 3 * max(count, evidence.pairs)
            if evidence.exact or hoped is None or evidence.pairs == before or more > MOST_PAIRS:
                break
            work, seconds = (
                more * (100 * d + 800 * width + 2 * d * width),
                (perf_counter() - began) * more / count,
            )
            at_hand = self.workload.thorough or 2 * more <= self.pool.spare
            in_hand = at_hand and work <= MOST_WORK
            if k is not None and not (in_hand and self.workload.pays(k, hoped, work, seconds)):
                break
            count = more
        if (k or width) == d:
            return Certificate.lossless(evidence)
        return None if k is None else Certificate.of(k, evidence, self.risk)
