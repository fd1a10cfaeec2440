"""A basis that loses nothing: for tlb = 1, and for targets that no sample of pairs can show."""

import numpy as np

from ..arithmetic import norms
from .basis import Basis, principal, require_room
from .certificate import Certificate
from .result import FitResult, Trace
from .sample import Pool
from .tlb import measure_fresh

READ_WHOLE = 2**25  # numbers in a table that is read whole to learn its rank


def lossless(pool: Pool, trace: Trace) -> FitResult:
    """The span of all rows where they can be read, and otherwise all d dimensions."""
    while pool.total * pool.d <= READ_WHOLE and pool.grow():
        pass
    if not (whole := pool.whole):
        require_room(pool.d, pool.d)
    # A basis of all d dimensions loses nothing, so a sample has only to put them in order.
    sample = pool.sample(pool.total if whole else 4_096)
    basis = principal(sample.rows, pool.d, pool.rng, solver="exact", precise=True)
    basis = basis.first(rank_of(sample.rows, basis)) if whole else basis.extended(pool.d)
    return trace.finish(basis, Certificate.lossless(measure_fresh(pool, basis.weights)), sample)


def rank_of(x: np.ndarray, basis: Basis) -> int:
    """The fewest components that lose at most 1e-4 of the least gap between successive rows."""
    gaps = norms(np.diff(x.astype(np.float64), axis=0))
    if not gaps.any():
        return 1
    extent = np.abs((x - basis.mean) @ basis.weights.T).max(axis=0)
    left_out = np.hypot.accumulate(extent[::-1])
    return max(int(np.count_nonzero(left_out > 1e-4 * gaps[gaps > 0].min())), 1)
