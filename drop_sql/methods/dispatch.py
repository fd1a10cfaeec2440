"""Which algorithm the options ask for."""

from ..baselines.baseline import baseline
from ..fitting.certificate import FINEST, Examiner
from ..fitting.drop import drop, fixed
from ..fitting.lossless import lossless
from ..fitting.options import Options
from ..fitting.result import Outcome, Trace
from ..fitting.sample import Pool
from ..fitting.workload import Workload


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
