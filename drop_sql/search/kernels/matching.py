"""Bounds on the Euclidean distance from patterns to sliding windows, straight from the samples.

Running sums give each window's mean and deviation, and the means of its segments, which bound its
distance. The few windows that pass are compared sample by sample. All that is in float32, with an
error for each window that covers the rounding. Sums start afresh in each block of windows, so an
offset costs nothing, and a spike makes only its own block uncertain.
"""

import math

import numpy as np
from numba import float32, float64, int64, types

from .compiling import HITS, POINTS, inline, kernel
from .records import Hits

Array = np.ndarray
UNIT, FINE = 2.0**-24, 2.0**-53  # the relative rounding errors of float32 and float64
Y, MEANS, GAIN, SHIFT = range(
    4
)  # rows of `block`; a window's normalised samples are Y × GAIN + SHIFT


@inline()
def _load(x: Array, y: Array, sums: Array) -> int:
    """Fill `y` with the samples less the first, and `sums` with its running sums and squares.

    Gives how many of the samples float32 can hold.
    """
    single = 0
    for at in range(len(x)):
        y[at] = np.float64(x[at]) - x[0]
        single += np.float32(x[at]) == x[at]
    total = squares = sums[0, 0] = sums[1, 0] = 0.0
    for at in range(len(x)):
        value = np.float64(y[at])
        total += value
        squares += value * value
        sums[0, at + 1], sums[1, at + 1] = total, squares
    return single


@inline(sums=True)
def _describe(
    x: Array, length: int, width: int, z: bool, block: Array, sums: Array, error: Array
) -> None:
    """Fill in one channel of a block, and add to each window's `error`."""
    size, count = len(x), len(x) - length + 1
    # A window is zeroed if it is constant to within rounding: float32's, if it could be float32.
    flat = 4 * (UNIT if _load(x, block[Y], sums) >= length else FINE)
    ends, root, origin = sums[0, width:], math.sqrt(length), np.float64(x[0])
    for at in range(size - width + 1):
        block[MEANS, at] = (ends[at] - sums[0, at]) / width
    drift, unsure = size * FINE * (2 + 6 * math.sqrt(size * length)), 0
    totals, squares = sums[0, length:], sums[1, length:]
    for at in range(count):
        mean, square = (totals[at] - sums[0, at]) / length, squares[at] - sums[1, at]
        variance = square / length - mean * mean if z else 1.0
        gain = np.float32(1) / np.sqrt(np.float32(variance))
        lost = drift * squares[at] * gain * gain / length if z else 0.0
        moved = np.sqrt(np.float32(square + drift * squares[at])) * (12 * UNIT) + 1e-18 * root
        moved += 0.0 if z else drift * np.sqrt(np.float32(squares[at]))
        sure = (lost < 0.1) & (
            not z or (1e-30 < variance < 1e30) & (variance > (flat * (mean + origin)) ** 2)
        )
        block[GAIN, at], block[SHIFT, at] = gain, -mean * gain if z else 0.0
        sums[2, at] = lost * root + moved * gain if sure else np.inf
        unsure += not sure
    same = 0
    for at in range(size if unsure else 0):  # a window of equal samples is known to be zeros
        same = same + 1 if at and x[at] == x[at - 1] else 1
        if same >= length:
            first = at - length + 1
            block[GAIN, first] = block[SHIFT, first] = sums[2, first] = 0
    for at in range(count):
        error[at] += sums[2, at]


@inline(sums=True)
def _add_squares(
    values: Array, gain: Array, shift: Array, wanted: np.float32, total: Array
) -> None:
    for at in range(len(total)):
        gap = values[at] * gain[at] + shift[at] - wanted
        total[at] += gap * gap


@inline(sums=True)
def _squares(y: Array, gain: float, shift: float, pattern: Array) -> np.float32:
    total = np.float32(0)
    for at in range(len(pattern)):
        gap = y[at] * gain + shift - pattern[at]
        total += gap * gap
    return total


@inline(sums=True)
def _shifted(pattern: Array, origin: float, out: Array) -> float:
    """Fill `out` with the pattern less `origin`, and give its norm."""
    total = 0.0
    for at in range(len(pattern)):
        out[at] = pattern[at] - origin
        total += (pattern[at] - origin) ** 2
    return math.sqrt(total)


@inline(sums=True)
def _mean(values: Array) -> np.float32:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return np.float32(total / len(values))


@kernel(
    *(
        (
            *(x, int64[:, ::1], int64, int64, types.bool_, float64[:, :, ::1], float64[::1], HITS),
            *(float32[:, :, ::1], float64[:, ::1], float32[:, ::1], float32[:, ::1]),
        )
        for x in POINTS
    )
)
def match(
    samples: Array,
    blocks: Array,
    step: int,
    width: int,
    z: bool,
    patterns: Array,
    radius: Array,
    hits: Hits,
    block: Array,
    sums: Array,
    bounds: Array,
    pattern: Array,
) -> tuple[int, int]:
    """Add a hit for each window that may be within a pattern's radius, while there is room.

    Each of the `blocks` is its first sample, its first window, and its number of windows. Segments
    have `width` samples. The last four arguments are scratch. Gives the blocks done, and the hits.
    """
    queries, channels, length = patterns.shape
    held, loose = 0, 1 + 2 * UNIT * (channels * length + 16)
    for number in range(len(blocks)):
        first, window, count = blocks[number, 0], blocks[number, 1], blocks[number, 2]
        if held + queries * count > len(hits.query):
            return number, held
        offsets = (count - 1) * step + 1
        error, total = bounds[0, :offsets], bounds[1, :offsets]
        for at in range(offsets):
            error[at] = 0
        for c in range(channels):
            x = samples[c, first : first + offsets + length - 1]
            _describe(x, length, width, z, block[c], sums, error)
        for query in range(queries):
            own = 0.0
            for at in range(offsets):
                total[at] = 0
            for c in range(channels):
                own += (
                    4
                    * UNIT
                    * _shifted(patterns[query, c], 0.0 if z else samples[c, first], pattern[c])
                )
                for start in range(0, length - width + 1, width):
                    wanted = _mean(pattern[c, start : start + width])
                    _add_squares(
                        block[c, MEANS, start:], block[c, GAIN], block[c, SHIFT], wanted, total
                    )
            reach, wide, passing = np.float32((radius[query] + own) * loose), np.float32(width), 0
            for at in range(offsets):
                near = not np.inf > total[at] * wide > (reach + error[at]) * (reach + error[at])
                total[at] = near
                passing += near
            for at in range(0, offsets if passing else 0, step):
                if total[at]:
                    squares = np.float64(0)
                    for c in range(channels):
                        gain, shift = block[c, GAIN, at], block[c, SHIFT, at]
                        squares += _squares(block[c, Y, at:], gain, shift, pattern[c])
                    low = math.sqrt(squares) / loose - error[at] - own
                    if not np.inf > low > radius[query]:
                        hits.query[held], hits.slot[held] = query, window + at // step
                        hits.low[held] = low if low < np.inf else -np.inf
                        held += 1
    return len(blocks), held
