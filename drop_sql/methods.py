"""Which algorithm the options ask for."""

from .certificate import Examiner
from .drop import drop, fixed
from .lossless import lossless
from .options import Options
from .outcome import Outcome, Trace
from .sample import Pool


def run(pool: Pool, options: Options) -> Outcome:
    examiner = Examiner(pool, options.confidence, options.downstream(pool.total))
    if options.k is not None:
        return fixed(examiner, options.k)
    if options.tlb == 1:
        return lossless(pool, Trace())
    return drop(examiner, options.tlb)
