"""Finding patterns among all the windows of a recording, of which only a few are ever made."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from ..search.filters import allows, sieve_of
from ..search.kernels.records import Hits
from ..search.metric import Metric
from ..search.points import Points
from ..search.scan import Scan
from ..threads import parallel, pulse, spans
from .windows import Windows

BLOCK = 1_024  # the fewest first samples in a block of windows
SEGMENTS = 16
PIECE = 2**19  # samples that a thread takes at a time
MEASURED = 2**20  # numbers in the windows that are made at a time
_NO_KEYS = Points.bare(pa.nulls(0))


def can_match(metric: Metric) -> bool:
    """Whether running sums can bound this distance."""
    plain = metric.model.preparation.normalize in ("none", "z")
    return plain and metric.exact and metric.name == "euclidean"


def match(
    scan: Scan,
    windows: Windows,
    outline: Callable[[np.ndarray], Points],
    points: Callable[[np.ndarray], Points],
) -> None:
    """Feed `scan` the windows without gaps that can be results.

    Given some windows, `outline` gives their ids and keys, and `points` their series too.
    """
    size = max(BLOCK, 4 * windows.length)
    for number, part in windows.in_parts():
        blocks = _blocks(windows.spans(number, part, whole=True), -(-size // windows.step))
        blocks = np.column_stack([windows.starts(blocks[:, 0]) - windows.cuts[number], blocks])
        # In any other order, a filter or `one_per` could keep the radius wide for a long time.
        values, blocks = windows.part(number).values, np.random.default_rng(0).permutation(blocks)

        def search(piece: slice, values: np.ndarray = values, blocks: np.ndarray = blocks) -> None:
            for hits in _hits(scan, windows, values, blocks[piece], size):
                _settle(scan, hits, outline, points)

        parallel(search, spans(len(blocks), PIECE // size))


def _blocks(whole: np.ndarray, most: int) -> np.ndarray:
    """Cut spans of windows into rows of a first window and a count."""
    counts = -((whole[:, 0] - whole[:, 1]) // most)
    span = np.repeat(np.arange(len(whole)), counts)
    firsts = whole[span, 0] + most * (np.arange(len(span)) - (np.cumsum(counts) - counts)[span])
    return np.column_stack([firsts, np.minimum(whole[span, 1] - firsts, most)])


def _hits(
    scan: Scan, windows: Windows, values: np.ndarray, blocks: np.ndarray, size: int
) -> Iterator[Hits]:
    """In batches, between which the caller may lower the radii. A hit's slot is its window."""
    from ..search.kernels.matching import match  # with Numba

    channels, length = len(values), windows.length
    patterns = scan.x.reshape(len(scan.x), channels, length)
    z = scan.metric.model.preparation.normalize == "z"
    room = max(len(patterns) * size, min(len(patterns) * 16 * size, scan.metric.sizes.pending))
    hits = Hits(*np.empty((2, room), np.int64), *np.empty((2, room)))
    scratch = (
        *(np.empty((channels, 4, size + length), np.float32), np.empty((3, size + length + 1))),
        *(np.empty((2, size), np.float32), np.empty((channels, length), np.float32)),
    )
    while len(blocks):
        pulse()
        given = (
            windows.step,
            max(length // SEGMENTS, 1),
            z,
            patterns,
            scan.nearest.radius.copy(),
            hits,
        )
        done, held = match(values, blocks, *given, *scratch)
        blocks = blocks[done:]
        if held:
            yield hits.take(slice(held))


def _settle(
    scan: Scan,
    hits: Hits,
    outline: Callable[[np.ndarray], Points],
    points: Callable[[np.ndarray], Points],
) -> None:
    """Measure the hits that pass the filters. Neighbours are alike, so local minima go first."""
    rows = outline(hits.slot) if scan.goal.rules or scan.queries.without is not None else None
    left = np.arange(len(hits.slot))
    if rows is not None:
        left = left[allows(sieve_of(scan.goal, scan.queries, rows), hits.query, left)]
    low = np.concatenate([[np.inf], hits.low, [np.inf]])
    least = (hits.low <= low[:-2]) & (hits.low < low[2:])
    left = left[np.lexsort((hits.low[left], ~least[left]))]
    size = min(max(int(np.count_nonzero(least)), 1), 64 * len(scan.x))
    while len(left):
        reach = scan.nearest.reach(hits.query[left], _NO_KEYS if rows is None else rows.take(left))
        some, left = np.split(left[hits.low[left] <= reach], [size])
        if len(some):
            made, row = np.unique(hits.slot[some], return_inverse=True)
            scan.measure(points(made), hits.query[some], row)
        size = max(MEASURED // scan.metric.d, 1)
