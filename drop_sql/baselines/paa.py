"""Piecewise aggregate approximation: the means of k segments, scaled to be orthonormal.

Its bases are not nested, and k + 1 segments may keep less than k do, so each k is tried in turn.
"""

from collections.abc import Iterator

import numpy as np

from ..arithmetic import norms, squares
from ..fitting.basis import require_room
from ..fitting.certificate import Certificate, Certifier
from ..fitting.result import Trace
from ..fitting.sample import Pool
from ..fitting.tlb import VALIDATION_PAIRS
from ..threads import pulse


def segments(k: int, d: int) -> np.ndarray:
    """The basis that averages k segments of a series of length d."""
    require_room(k, d)
    sizes, weights = np.diff(_edges(k, d)), np.zeros((k, d))
    weights[np.repeat(np.arange(k), sizes), np.arange(d)] = np.repeat(sizes**-0.5, sizes)
    return weights


def fewest_segments(
    certifier: Certifier, target: float, trace: Trace
) -> tuple[np.ndarray, Certificate]:
    """The basis with the fewest segments that is certified to meet the target."""
    pool, d = certifier.pool, certifier.pool.d
    for attempt, (k, tlb) in enumerate(_candidates(pool, target, certifier.workload.slack), 1):
        # These shares of the risk add up to less than all of it, however many attempts there are.
        own = Certifier(pool, 1 - certifier.risk / (attempt * (attempt + 1)), certifier.workload)
        weights = segments(k, d)
        if certificate := own.certify(weights, target):
            return weights, _of_all_segments(certificate, weights, certifier)
        trace.add(pool.total, None, tlb, "widen")
    weights = segments(d, d)
    return weights, certifier.report(weights)


def _edges(k: int, d: int) -> np.ndarray:
    """The segments' boundaries. Where k does not divide d, their lengths differ by one."""
    return np.arange(k + 1) * d // k


def _candidates(pool: Pool, target: float, slack: float) -> Iterator[tuple[int, float]]:
    """Each k below d whose TLB on a few pairs is within three standard errors of the target."""
    a, b = pool.pairs(VALIDATION_PAIRS)
    with np.errstate(invalid="ignore", over="ignore"):
        difference = pool.rows[a].astype(np.float64) - pool.rows[b]
    length = norms(difference)
    good = np.isfinite(length) & (length > 0)
    if not good.any():
        yield 1, 1.0
        return
    # With running sums, a segment costs one subtraction whatever its length.
    sums = np.pad((difference[good] / length[good, None]).T, ((1, 0), (0, 0))).cumsum(axis=0)
    k, d = 1, difference.shape[1]
    while k < d and target < 1:
        pulse()
        require_room(k, d)
        edges = _edges(k, d)
        ratio = np.sqrt(squares(np.diff(sums[edges], axis=0).T / np.sqrt(np.diff(edges))))
        if ratio.mean() + 3 * ratio.std() / np.sqrt(len(ratio)) >= target:
            yield k, float(ratio.mean())
        k += max(int(slack * k), 1)


def _of_all_segments(prefix: Certificate, weights: np.ndarray, certifier: Certifier) -> Certificate:
    """Extend a certificate of the first few segments to all of them, which keep no less."""
    if prefix.k == len(weights):
        return prefix
    whole = certifier.report(weights)
    curve = np.append(prefix.curve, np.maximum(whole.curve[prefix.k :], prefix.curve[-1]))
    return Certificate(whole.k, curve, prefix.low, max(prefix.high, whole.high))
