"""A basis that loses nothing: for tlb = 1, and for targets that no sample of pairs can show."""

import numpy as np

from ..arithmetic import norms
from .basis import Basis, principal, require_room
from .certificate import Certificate
from .result import Outcome, Trace
from .sample import Pool
from .tlb import look

WORTH_READING = 2**25  # numbers in a table that is read whole to learn its rank


def lossless(pool: Pool, trace: Trace) -> Outcome:
    """The span of all rows where they can be read, and otherwise all d dimensions."""
    d = pool.rows.shape[1]
    while pool.total * d <= WORTH_READING and pool.grow():
        pass
    if whole := pool.whole:
        x, dealt = pool.sample(pool.total)
    else:
        require_room(d, d)
        x, dealt = pool.sample(4_096)
    basis = principal(x, d, pool.rng, solver="exact", precise=True)
    basis = basis.first(rank_of(x, basis)) if whole else basis.extended(d)
    return trace.finish(basis, Certificate.lossless(look(pool, basis.weights)), dealt, len(x))


def rank_of(x: np.ndarray, basis: Basis) -> int:
    """How many components leave no row more than rounding error beside the rows' distances."""
    gaps = norms(np.diff(x.astype(np.float64), axis=0))
    if not gaps.any():
        return 1
    reach = np.abs((x - basis.mean) @ basis.weights.T).max(axis=0)
    left_out = np.hypot.accumulate(reach[::-1])
    return max(int(np.count_nonzero(left_out > 1e-4 * gaps[gaps > 0].min())), 1)
