"""The sweep: bound the distance from queries to coded rows, and keep the pairs that may be results.

A bound is in the units of the codes until `in_metric` makes a distance of it. docs/design.md
derives the bounds and their margins.
"""

import math

import numpy as np
from numba import float32, float64, int64

from .compiling import BEST, HITS, SIEVE, inline, kernel
from .records import (
    BLUR,
    COSINE,
    CROWD,
    ERROR,
    GAIN,
    IP,
    LEADING,
    MARGIN,
    OWN_ERROR,
    OWN_SIZE,
    REACH,
    RESIDUAL,
    SHIFT,
    SIZE,
    TEAM,
    THRESHOLD,
    Best,
    Hits,
    Sieve,
)
from .selecting import allows, offer
from .simd import PANEL, lowest_bit, passing

__all__ = ["bound_boxes", "sweep"]

Array = np.ndarray
LOOSE = 1 + 1e-5  # covers the float32 rounding of a threshold, and of the sum that meets it


@inline()
def in_metric(kind: int, scales: Array, query: int, low: float, high: float) -> tuple[float, float]:
    """Bounds on a distance, from bounds in the units of the codes."""
    low, high = low / scales[query, GAIN], high / scales[query, GAIN]
    if kind >= COSINE:
        low, high = max(low, 0.0) ** 2 / 2, high**2 / 2
    shift, blur = scales[query, SHIFT], scales[query, BLUR]
    return low + shift - blur, high + shift + blur


@inline()
def _aim(kind: int, asked: Array, scales: Array, query: int, radius: float) -> None:
    """Make a query's code pass the rows that may lie within `radius`."""
    radius = radius + scales[query, BLUR] - scales[query, SHIFT]
    reach = (math.sqrt(2 * radius) if kind >= COSINE else radius) * scales[query, GAIN]
    if kind == IP:
        asked[query, THRESHOLD], asked[query, REACH] = max(reach * LOOSE, reach / LOOSE), np.inf
    else:
        # |x̂ − q̂|² ≤ (reach + x's error)², which is linear in x's facts.
        reach = (reach + scales[query, OWN_ERROR]) * LOOSE
        asked[query, THRESHOLD] = reach * reach - scales[query, OWN_SIZE]
        asked[query, ERROR], asked[query, REACH] = -2 * reach, reach * reach


@inline()
def _bounds(
    kind: int,
    tiles: Array,
    panel: int,
    lane: int,
    asked: Array,
    scales: Array,
    query: int,
    total: float,
) -> tuple[float, float]:
    """Bounds on a pair's distance, from the `total` that `passing` gave for it."""
    size, error = np.float64(tiles[panel, SIZE, lane]), np.float64(tiles[panel, ERROR, lane])
    unknown = -np.float64(asked[query, RESIDUAL]) * tiles[panel, RESIDUAL, lane]
    if kind == IP:
        off = -asked[query, ERROR] * error
        high = total + off + 2 * (unknown - asked[query, SIZE] * size)
        return in_metric(kind, scales, query, total - off, high)
    off = error + scales[query, OWN_ERROR]
    if off == np.inf:
        return -np.inf, np.inf
    least = total + error * error + scales[query, OWN_SIZE]
    slack = scales[query, MARGIN] * (size + scales[query, OWN_SIZE] + 3 * off * off)
    low, high = math.sqrt(max(least, 0.0)) - off, math.sqrt(least + 2 * unknown + slack) + off
    return in_metric(kind, scales, query, low, high)


@inline()
def _weed(hits: Hits, held: int, radius: Array) -> int:
    """Drop the hits that are now beyond their query's radius. Gives how many are left."""
    kept = 0
    for at in range(held):
        hits.query[kept], hits.slot[kept] = hits.query[at], hits.slot[at]
        hits.low[kept], hits.high[kept] = hits.low[at], hits.high[at]
        kept += not hits.low[at] > radius[hits.query[at]]
    return kept


@kernel(
    (
        *(int64, float32[:, :, ::1], int64[::1], int64, int64),
        *(float32[:, ::1], float64[:, ::1], float32[:, ::1], float32[::1], int64, int64),
        *(SIEVE, BEST, HITS, int64, int64, int64[::1], float32[:, ::1]),
    )
)
def sweep(
    kind: int,
    tiles: Array,
    positions: Array,
    leaf_panels: int,
    facts: int,
    asked: Array,
    scales: Array,
    due: Array,
    ceiling: Array,
    start: int,
    stop: int,
    sieve: Sieve,
    best: Best,
    hits: Hits,
    held: int,
    room: int,
    crowd: Array,
    sums: Array,
) -> tuple[int, int]:
    """Visit the leaves from `start` to `stop`, and add to the `held` hits until `room` is short.

    A query visits a leaf if `due[leaf, query]` is within its reach and its `ceiling`; that entry
    then becomes NaN. `crowd` and `sums` are scratch. Gives the next leaf, and the hits held.
    """
    for query in range(len(asked)):
        _aim(kind, asked, scales, query, best.radius[query])
    for leaf in range(start, stop):
        waiting = 0
        while waiting < len(asked):
            if held > room:
                held = _weed(hits, held, best.radius)
                if 2 * held > room:
                    return leaf, held
            count = 0
            while waiting < len(asked) and count < CROWD:
                if (
                    due[leaf, waiting] <= ceiling[waiting]
                    and not due[leaf, waiting] > asked[waiting, REACH]
                ):
                    due[leaf, waiting], crowd[count] = np.nan, waiting
                    count += 1
                waiting += 1
            for spare in range(count, count + TEAM):
                crowd[spare] = crowd[0]
            for panel in range(leaf * leaf_panels, min((leaf + 1) * leaf_panels, len(tiles))):
                for first in range(0, count, TEAM):
                    team = crowd[first], crowd[first + 1], crowd[first + 2], crowd[first + 3]
                    masks = passing(tiles, panel, facts, asked, team, sums)
                    if not masks[0] | masks[1] | masks[2] | masks[3]:
                        continue
                    for member in range(min(TEAM, count - first)):
                        query, mask = crowd[first + member], masks[member]
                        while mask:
                            lane = lowest_bit(mask)
                            mask &= mask - np.uint64(1)
                            slot, total = panel * PANEL + lane, np.float64(sums[member, lane])
                            error, radius = tiles[panel, ERROR, lane], best.radius[query]
                            # A row before it may have lowered the threshold.
                            far = total + asked[query, ERROR] * error > asked[query, THRESHOLD]
                            if far or error < 0 or not allows(sieve, query, positions[slot]):
                                continue
                            low, high = _bounds(
                                kind, tiles, panel, lane, asked, scales, query, total
                            )
                            if offer(best, sieve, query, positions[slot], low, high):
                                hits.query[held], hits.slot[held] = query, slot
                                hits.low[held], hits.high[held] = low, high
                                held += 1
                            if best.radius[query] < radius:
                                _aim(kind, asked, scales, query, best.radius[query])
    return stop, held


@kernel((float32[:, :, ::1], float32[:, ::1], float32[:, ::1], float32[:, ::1]), sums=True)
def bound_boxes(boxes: Array, leading: Array, due: Array, nearest: Array) -> None:
    """`due[leaf, query]` gets the squared distance to the leaf's box, in the leading coordinates.

    The leaves are dealt in turn to the rows of `nearest`, which keep the least that they are dealt.
    """
    for leaf in range(len(boxes)):
        found, least = due[leaf], nearest[leaf % len(nearest)]
        for query in range(len(found)):
            total = np.float32(0)
            for axis in range(LEADING):
                at = leading[axis, query]
                gap = max(max(boxes[leaf, 0, axis] - at, at - boxes[leaf, 1, axis]), np.float32(0))
                total += gap * gap
            found[query], least[query] = total, min(least[query], total)
