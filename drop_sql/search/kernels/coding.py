"""Kernels that turn points into codes and sketches, and codes into panels."""

import math

import numpy as np
from numba import float32, float64, int64, types, uint32

from .compiling import INDICES, POINTS, inline, kernel
from .records import ERROR, FACTS, SIZE, SKETCH_BITS, SKETCH_FACTS, SKETCH_PARTS, STEP

__all__ = ["centre", "quantise", "sketch", "transpose"]

Array = np.ndarray


@inline()
def _centred(value: float, factor: float, origin: float, scale: float) -> float:
    """A function of its own, so that its operations keep their order."""
    return (value * factor - origin) * scale


@kernel(
    *((x, float64[::1], float64, types.bool_, float32[:, ::1], float64[::1]) for x in POINTS),
    sums=True,
)
def centre(x: Array, origin: Array, scale: float, unit: bool, y: Array, size: Array) -> None:
    """`y = (x − origin) × scale`, with each x of length 1 if `unit`. `size` gets each |y|²."""
    for row in range(len(x)):
        factor = total = 0.0
        if unit:
            for at in range(x.shape[1]):
                factor += np.float64(x[row, at]) ** 2
        factor = 1 / math.sqrt(factor) if unit else 1.0
        for at in range(x.shape[1]):
            y[row, at] = value = _centred(x[row, at], factor, origin[at], scale)
            total += value * value
        size[row] = total


@inline()
def _step_of(values: Array, levels: int) -> np.float32:
    """A step, of which `levels` reach the largest value. Floats from 0 up sort as their bits do."""
    bits, most = values.view(np.uint32), np.uint32(0)
    for at in range(len(bits)):
        most = max(most, np.uint32(bits[at] & np.uint32(0x7FFFFFFF)))
    return np.float32(np.uint32(most).view(np.float32) / levels + 1e-30)


@kernel((float32[:, ::1], int64, int64, float32[:, ::1], float64[:, ::1]), sums=True)
def quantise(z: Array, leading: int, levels: int, codes: Array, found: Array) -> None:
    """Round all but the `leading` coordinates of each row of `z` to whole steps, in place.

    `codes` gets the step, the leading coordinates, and the levels plus 128. `found` gets the
    squared norms of the row, of the rounded row, and of their difference.
    """
    for row in range(len(z)):
        values, out = z[row, leading:], codes[row, FACTS + leading :].view(np.uint8)
        step, kept, size = _step_of(values, levels), 0.0, 0.0
        for at in range(leading):
            codes[row, FACTS + at] = z[row, at]
            kept += np.float64(z[row, at]) ** 2
        inverse, error, steps = np.float32(1) / step, np.float32(0), np.int32(0)
        for at in range(len(values)):
            rounded = np.rint(values[at] * inverse)
            size += np.float64(values[at]) ** 2
            error += (values[at] - rounded * step) * (values[at] - rounded * step)
            level = np.int32(rounded)
            values[at] = rounded * step
            out[at] = level + 128
            steps = np.int32(steps + level * level)
        for at in range(len(values), len(out)):
            out[at] = 128
        codes[row, STEP], found[0, row], found[2, row] = step, kept + size, error
        found[1, row] = kept + np.float64(step) ** 2 * steps


@kernel((float32[:, ::1], float32[:, ::1], float32[:, ::1]), sums=True)
def sketch(y: Array, coded: Array, sketches: Array) -> None:
    """Round what the rows `coded` lack of the rows `y`, which are overwritten.

    Of a row's n words, the jth holds the coordinates j, n + j, 2n + j and so on. Its facts are the
    step, and the squared norms of the error and of the rounded row.
    """
    count, middle = sketches.shape[1] - SKETCH_FACTS, np.int32(2 ** (SKETCH_BITS - 1))
    for row in range(len(y)):
        left, known, words = y[row], coded[row], sketches[row, SKETCH_FACTS:].view(np.uint32)
        for at in range(len(left)):
            left[at] -= known[at]
        step = _step_of(left, middle - 1)
        inverse, error, size = np.float32(1) / step, np.float32(0), 0.0
        for at in range(len(left)):
            rounded = np.rint(left[at] * inverse)
            error += (left[at] - rounded * step) * (left[at] - rounded * step)
            size += np.float64(known[at] + rounded * step) ** 2
            left[at] = rounded
        for at in range(count):
            words[at] = 0
        for part in range(SKETCH_PARTS):
            some = left[part * count : (part + 1) * count]
            for at in range(len(some)):
                words[at] |= np.uint32(np.int32(some[at]) + middle) << np.uint32(part * SKETCH_BITS)
        sketches[row, STEP], sketches[row, ERROR], sketches[row, SIZE] = step, error, size


@kernel((uint32[:, ::1], INDICES, uint32[:, :, ::1]))
def transpose(codes: Array, order: Array, tiles: Array) -> None:
    """Fill panels, which have a column for each row, with the rows of `codes` in this `order`."""
    for slot in range(len(order)):
        panel, lane = divmod(slot, tiles.shape[2])
        for word in range(tiles.shape[1]):
            tiles[panel, word, lane] = codes[order[slot], word]
