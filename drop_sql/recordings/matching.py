"""Finding patterns among all the windows of a recording, of which only a few are ever made."""

from collections.abc import Callable, Iterator

import numpy as np

from ..search import kernels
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
        values = windows.part(number).values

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
    channels, length = len(values), windows.length
    patterns, z = (
        scan.x.reshape(len(scan.x), channels, length),
        scan.metric.model.preparation.normalize == "z",
    )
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
        done, held = kernels.match(values, blocks, *given, *scratch)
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
    if scan.goal.rules or scan.queries.without is not None:
        sieve = sieve_of(scan.goal, scan.queries, outline(hits.slot))
        hits = hits.take(np.flatnonzero(allows(sieve, hits.query, np.arange(len(hits.slot)))))
    low = np.concatenate([[np.inf], hits.low, [np.inf]])
    least = (hits.low <= low[:-2]) & (hits.low < low[2:])
    for which in (np.flatnonzero(least), np.flatnonzero(~least)):
        which = which[hits.low[which] <= scan.nearest.radius[hits.query[which]]]
        which = which[np.argsort(hits.low[which])]
        for part in spans(len(which), MEASURED // scan.metric.d):
            some = hits.take(which[part])
            some = some.take(np.flatnonzero(some.low <= scan.nearest.radius[some.query]))
            if len(some.slot):
                made, row = np.unique(some.slot, return_inverse=True)
                scan.measure(points(made), some.query, row)
                if scan.goal.k:
                    scan.nearest.trim()
