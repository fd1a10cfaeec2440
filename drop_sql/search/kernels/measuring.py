"""Kernels that take a closer look at hits: by the rows themselves, or by their sketches."""

import math

import numpy as np
from numba import float32, float64, int64

from .compiling import BEST, HITS, INDICES, POINTS, SIEVE, inline, kernel
from .records import (
    ERROR,
    EUCLIDEAN,
    FACTS,
    HALF_SQUARE,
    IP,
    MARGIN,
    OWN_ERROR,
    OWN_SIZE,
    SIZE,
    SKETCH_BITS,
    SKETCH_FACTS,
    SKETCH_PARTS,
    STEP,
    Best,
    Hits,
    Sieve,
)
from .selecting import offer
from .simd import PANEL
from .sweeping import in_metric

__all__ = ["measure", "sharpen"]

Array = np.ndarray


@inline(sums=True)
def _distance(kind: int, x: Array, y: Array) -> float:
    """The formula of DuckDB's function for the metric, in float64."""
    total = 0.0
    if kind in (EUCLIDEAN, HALF_SQUARE):
        for at in range(len(x)):
            total += (x[at] - y[at]) ** 2
        if kind == HALF_SQUARE:
            return total / 2
        return math.sqrt(total) if 1e-280 < total < 1e280 else _rescaled(kind, x, y)
    if kind == IP:
        for at in range(len(x)):
            total += x[at] * y[at]
        return 0.0 - total if math.isfinite(total) else _rescaled(kind, x, y)
    size = own_size = 0.0
    for at in range(len(x)):
        value = np.float64(x[at])
        total = total + value * y[at]
        size = size + value * value
        own_size = own_size + y[at] * y[at]
    cosine = total / math.sqrt(size * own_size)
    return 0.0 if cosine > 1 else 2.0 if cosine < -1 else 1 - cosine


@inline()
def _rescaled(kind: int, x: Array, y: Array) -> float:
    """The distance where a sum overflows or underflows. Powers of two round nothing."""
    most = own_most = total = 0.0
    for at in range(len(x)):
        if not math.isfinite(x[at]):
            return np.nan
        most = max(most, abs(x[at] - y[at] * (kind == EUCLIDEAN)))
        own_most = max(own_most, abs(y[at]))
    if most == 0:
        return 0.0
    scale, own_scale = 2.0**-600 if most > 1 else 2.0**600, 2.0**-600 if own_most > 1 else 1.0
    if kind == IP:
        scale = min(scale, 1.0)
        for at in range(len(x)):
            total += x[at] * scale * (y[at] * own_scale)
        return 0.0 - total / scale / own_scale
    for at in range(len(x)):
        total += ((x[at] - y[at]) * scale) ** 2
    return math.sqrt(total) / scale


@kernel(*((int64, x, INDICES, POINTS[1], int64[::1], SIEVE, BEST, HITS) for x in POINTS))
def measure(
    kind: int,
    x: Array,
    rows: Array,
    queries: Array,
    positions: Array,
    sieve: Sieve,
    best: Best,
    hits: Hits,
) -> int:
    """Make both bounds of each hit its distance to its row of `x`, or NaN if it is no result.

    Gives the pairs that had to be measured.
    """
    measured = 0
    for at in range(len(rows)):
        query, found = hits.query[at], np.nan
        if not hits.low[at] > best.radius[query]:
            found, measured = _distance(kind, x[rows[at]], queries[query]), measured + 1
            if not (
                found <= best.radius[query]
                and offer(best, sieve, query, positions[at], found, found)
            ):
                found = np.nan
        hits.low[at] = hits.high[at] = found
    return measured


@inline(sums=True)
def _coded_product(tiles: Array, slot: int, facts: int, z: Array) -> float:
    """The product of a row's rounded coordinates and a query's coordinates `z`."""
    panel, lane = divmod(slot, PANEL)
    leading = total = 0.0
    for word in range(FACTS, facts):
        leading += tiles[panel, word, lane] * z[word - FACTS]
    for word in range(facts, tiles.shape[1]):
        levels = np.float32(tiles[panel, word, lane]).view(np.int32)
        for byte in range(4):
            level = ((levels >> 8 * byte) & 255) - 128
            total += level * z[facts - FACTS + 4 * (word - facts) + byte]
    return leading + total * tiles[panel, STEP, lane]


@inline(sums=True)
def _sketched_product(sketch: Array, y: Array) -> float:
    """The product of a row's sketch and a query `y`, which is padded with zeros."""
    words, total = sketch[SKETCH_FACTS:].view(np.int32), np.float32(0)
    for at in range(len(words)):
        for part in range(SKETCH_PARTS):
            bits = np.int32(words[at] >> part * SKETCH_BITS) & np.int32(2**SKETCH_BITS - 1)
            total += np.float32(np.int32(bits - 2 ** (SKETCH_BITS - 1))) * y[part * len(words) + at]
    return np.float64(total) * sketch[STEP]


@kernel(
    (
        *(int64, float32[:, :, ::1], int64[::1], int64, float32[:, ::1]),
        *(float32[:, ::1], float64[:, ::1], float64[:, ::1], float64, SIEVE, BEST, HITS),
    )
)
def sharpen(
    kind: int,
    tiles: Array,
    positions: Array,
    facts: int,
    sketches: Array,
    y: Array,
    z: Array,
    scales: Array,
    size_margin: float,
    sieve: Sieve,
    best: Best,
    hits: Hits,
) -> None:
    """Raise the lower bound of each hit by its row's sketch, and make it NaN if it is no result.

    The queries are `y`, with the coordinates `z`. A SIZE may be off by `size_margin` of itself.
    """
    for at in range(len(hits.query)):
        query, slot, low = hits.query[at], hits.slot[at], np.nan
        if not hits.low[at] > best.radius[query]:
            sketch, own_size = sketches[slot], scales[query, OWN_SIZE]
            product = _coded_product(tiles, slot, facts, z[query]) + _sketched_product(
                sketch, y[query]
            )
            size, error = np.float64(sketch[SIZE]), np.float64(sketch[ERROR])
            rounding = scales[query, MARGIN] * sketch[STEP] * math.sqrt(own_size)
            if kind == IP:
                off = error * math.sqrt(own_size) + rounding
                off += scales[query, OWN_ERROR] * (math.sqrt(size) + error)
                low, high = -product - off, off - product
            else:
                off, middle = error + scales[query, OWN_ERROR], size + own_size - 2 * product
                slack = 2 * rounding + size_margin * size
                low = math.sqrt(max(middle - slack, 0.0)) - off
                high = math.sqrt(middle + slack) + off
            low, high = in_metric(kind, scales, query, low, high)
            low = low if low > hits.low[at] else hits.low[at]
            if not offer(best, sieve, query, positions[slot], low, high):
                low = np.nan
        hits.low[at] = low
