"""DROP's loop (Suri and Bailis, algorithm 2): sample, compute a basis, check progress."""

import numpy as np

from .basis import FIRST_WIDTH, Basis, principal, with_margin, work
from .certificate import SMALLEST_LOSS, Certifier
from .lossless import lossless
from .options import Options
from .result import FitResult, Trace, kept_width
from .sample import Pool
from .tlb import FIRST_PAIRS, Validation
from .workload import expected_k

# The size of the first sample, and the rows that later ones take for each component needed.
FIRST_ROWS = 256
ROWS_PER_COMPONENT = 16
CARRY = 0.1  # the share of a round's rows, the worst-fitting, that join the next round


def fit_drop(pool: Pool, options: Options) -> FitResult:
    """Run the loop, unless `options` fix k or set a target too near 1 for pairs to confirm."""
    certifier = Certifier(pool, options.confidence, options.downstream(pool.total))
    if options.k is not None:
        return _fixed(certifier, options.k)
    if 1 - options.tlb < SMALLEST_LOSS:
        return lossless(pool, Trace())
    return drop(certifier, options.tlb)


def drop(certifier: Certifier, target: float, carry: float = CARRY) -> FitResult:
    """Fit ever larger samples until another would not pay, and certify the last basis."""
    pool, workload, trace = certifier.pool, certifier.workload, Trace()
    rows, width, least_width = FIRST_ROWS, FIRST_WIDTH, FIRST_WIDTH
    worst, basis, history = pool.rows[:0], None, []
    validation = Validation(pool, target)
    while True:
        # 1. Sample.
        sample = pool.sample(rows)
        exhausted = sample.size < rows or sample.size >= pool.total
        x = sample.rows if exhausted or not len(worst) else np.concatenate([sample.rows, worst])

        # 2. Compute a basis of `width` components, and estimate how many of them are needed.
        basis = principal(x, width, pool.rng, start=basis)
        estimate = validation.estimate(basis.weights, basis.variance_ratio)
        if not basis.resolves(estimate.k):
            basis = principal(x, width, pool.rng, precise=True)
            estimate = validation.estimate(basis.weights, basis.variance_ratio)
        k, needed = estimate.k, estimate.needed

        # 3. Check progress: widen the basis, continue with more rows, or stop.
        rows = _next_rows(sample.size, min(needed, pool.d), k is not None, pool.total)
        width = max(least_width, int(needed) if k is None else with_margin(k))
        decision = "widen"
        if k is not None:
            history.append((sample.size, needed))
            next_k, next_work = expected_k(history, rows), work(rows, pool.d, width)
            seconds = trace.seconds * next_work / work(len(x), pool.d, len(basis))
            reads = rows + 2 * FIRST_PAIRS > pool.unused
            if not exhausted and workload.worth_continuing(
                needed, next_k, next_work, seconds, reads
            ):
                decision = "continue"
            elif certificate := certifier.certify(basis.weights[:width], target):
                return trace.finish(basis, certificate, sample)
            else:
                least_width = width = 2 * width
        if exhausted and len(basis) >= min(x.shape) and width >= 2 * len(basis):
            return lossless(pool, trace)  # There are no more rows or components to try.
        trace.add(sample.size, k, estimate.tlb, decision)
        worst = _worst_fitting(sample.rows, basis.first(k or len(basis)), carry)


def _fixed(certifier: Certifier, k: int) -> FitResult:
    """Fit the k that the user chose in one round, on a sample that is ample for it."""
    pool, trace = certifier.pool, Trace()
    sample = pool.sample(max(8 * FIRST_ROWS, 2 * ROWS_PER_COMPONENT * k))
    width = max(with_margin(k), kept_width(k))
    basis = principal(sample.rows, width, pool.rng)
    if not basis.resolves(k):
        basis = principal(sample.rows, width, pool.rng, precise=True)
    basis = basis.extended(k)
    return trace.finish(basis, certifier.report(basis.weights[:k]), sample)


def _next_rows(rows: int, k: float, reached: bool, total: int) -> int:
    """The next sample's size. It at least doubles and follows k; past half the table it is all."""
    rows = max(2 * rows, int(ROWS_PER_COMPONENT * k / (1 if reached else 2)))
    return total if 2 * rows > total else rows


def _worst_fitting(x: np.ndarray, basis: Basis, share: float) -> np.ndarray:
    return x[np.argsort(-basis.lost_share(x), kind="stable")[: int(share * len(x))]]
