"""The coder of a new index, whose basis comes from today's rows, whatever a model was fitted on."""

from functools import partial

import numpy as np
import pyarrow as pa

from ..arithmetic import norms, usable
from . import sketch
from .block import Block, piloted
from .coders import Coders
from .filters import open_sieve
from .goal import Goal
from .index import ROW_BYTES, Index
from .kernels.records import COSINE, FACTS, LEADING
from .metric import Metric
from .points import Points
from .topk import Nearest

ROWS = 1_024  # from which the basis is computed


def empty_index(metric: Metric, sample: np.ndarray, holds_rows: bool) -> Index | None:
    """An index for points like those in `sample`; None if that has fewer than two series."""
    from ..fitting.basis import principal  # with SciPy, which is slow to import

    x, d = sample[usable(sample)], metric.d
    if len(x) < 2:
        return None
    some = x[:: max(len(x) // ROWS, 1)]
    if metric.kind == COSINE:
        some = some / norms(some)[:, None]
    # As many coordinates as keep a row's code and sketch within a third of its float32 series.
    room = 4 * d // 3 - ROW_BYTES - 4 * (FACTS + LEADING + sketch.words(d)) - 2
    width = min(max(LEADING + room // 4 * 4, 4 * LEADING), 192)
    basis = principal(some, min(width, d, len(some) - 1), np.random.default_rng(0)).first(width)
    coders = Coders(
        metric.kind, basis.mean, basis.spread, basis.weights, basis.variance_ratio, metric.sizes
    )
    goal, points = Goal(2), Points(x, pa.array(np.arange(len(x))))

    def trial(block: Block, pilot: np.ndarray) -> int:
        queries = x[pilot].astype(np.float64)
        nearest = Nearest(goal, np.full(len(queries), np.inf))
        return block.search(nearest, queries, block.coder.queries(queries), open_sieve(len(pilot)))

    build = partial(Block, points=points, goal=goal, sieve=open_sieve(0), sizes=metric.sizes)
    coder = piloted(coders, len(x), len(x), 1, build, trial).coder
    return Index(coder, metric.sizes, x.dtype if holds_rows else None)
