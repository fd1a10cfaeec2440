"""Which algorithm the options ask for."""

from .baselines import baseline
from .certificate import FINEST, Examiner
from .drop import drop, fixed
from .lossless import lossless
from .options import Options
from .outcome import Outcome, Trace
from .progress import Workload
from .sample import Pool


def run(pool: Pool, options: Options) -> Outcome:
    if options.method != "drop":
        # A baseline is there to show its least k, so it tests as many pairs as that takes.
        examiner = Examiner(pool, options.confidence, Workload.named("smallest", pool.total))
        return baseline(examiner, options.method, options.tlb, options.k)
    examiner = Examiner(pool, options.confidence, options.downstream(pool.total))
    if options.k is not None:
        return fixed(examiner, options.k)
    if 1 - options.tlb < FINEST:
        return lossless(pool, Trace())
    return drop(examiner, options.tlb)
