"""DROP's loop (Suri and Bailis, algorithm 2): sample, compute a basis, check progress."""

import numpy as np

from .basis import FIRST_WIDTH, Basis, principal, with_margin, work
from .certificate import Examiner
from .lossless import lossless
from .result import Outcome, Trace, kept_width
from .tlb import FIRST_LOOK, Probe
from .workload import expected_k

FIRST_ROWS = 256
ROWS_PER_COMPONENT = 16
CARRY = 0.1  # the share of a round's rows, the worst-fitting, that join the next round


def drop(examiner: Examiner, target: float, carry: float = CARRY) -> Outcome:
    pool, workload, trace = examiner.pool, examiner.workload, Trace()
    d = pool.rows.shape[1]
    rows, width, least_width = FIRST_ROWS, FIRST_WIDTH, FIRST_WIDTH
    worst, basis, history = pool.rows[:0], None, []
    probe = Probe(pool, target)
    while True:
        fresh, dealt = pool.sample(rows)
        exhausted = dealt < rows or dealt >= pool.total
        x = fresh if exhausted or not len(worst) else np.concatenate([fresh, worst])

        basis = principal(x, width, pool.rng, start=basis)
        guess = probe.guess(basis.weights, basis.variance_ratio)
        if not basis.resolves(guess.k):
            basis = principal(x, width, pool.rng, precise=True)
            guess = probe.guess(basis.weights, basis.variance_ratio)

        rows = _next_rows(dealt, min(guess.needed, d), guess.k is not None, pool.total)
        width = max(least_width, int(guess.needed) if guess.k is None else with_margin(guess.k))
        decision = "widen"
        if guess.k is not None:
            history.append((dealt, guess.needed))
            ahead = work(rows, d, width)
            seconds = trace.seconds * ahead / work(len(x), d, len(basis))
            hoped = expected_k(history, rows)
            reads = rows + 2 * FIRST_LOOK > pool.spare
            if not exhausted and workload.pays(guess.needed, hoped, ahead, seconds, reads):
                decision = "continue"
            elif certificate := examiner.certify(basis.weights[:width], target):
                return trace.finish(basis, certificate, dealt, len(fresh))
            else:
                least_width = width = 2 * width
        if exhausted and len(basis) >= min(x.shape) and width > 2 * len(basis) - 1:
            return lossless(pool, trace)
        trace.add(dealt, guess.k, guess.tlb, decision)
        worst = _worst_fitting(fresh, basis.first(guess.k or len(basis)), carry)


def fixed(examiner: Examiner, k: int) -> Outcome:
    """For a size that the user chose: one round, on enough rows for it."""
    pool, trace = examiner.pool, Trace()
    x, dealt = pool.sample(max(8 * FIRST_ROWS, 2 * ROWS_PER_COMPONENT * k))
    width = max(with_margin(k), kept_width(k))
    basis = principal(x, width, pool.rng)
    if not basis.resolves(k):
        basis = principal(x, width, pool.rng, precise=True)
    basis = basis.extended(k)
    return trace.finish(basis, examiner.report(basis.weights[:k]), dealt, len(x))


def _next_rows(rows: int, k: float, reached: bool, total: int) -> int:
    """The schedule follows k, not the table's size; past half of the table it takes all."""
    rows = max(2 * rows, int(ROWS_PER_COMPONENT * k / (1 if reached else 2)))
    return total if 2 * rows > total else rows


def _worst_fitting(x: np.ndarray, basis: Basis, share: float) -> np.ndarray:
    return x[np.argsort(-basis.misfit(x), kind="stable")[: int(share * len(x))]]
