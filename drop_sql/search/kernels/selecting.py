"""Kernels that decide which rows count: a query's filter, and its best rows so far."""

import numpy as np
from numba import types

from .compiling import INDICES, SIEVE, inline, kernel
from .records import Best, Sieve

__all__ = ["sift"]

Array = np.ndarray


@inline()
def allows(sieve: Sieve, query: int, position: int) -> bool:
    """Whether a row counts for a query."""
    if position < 0 or (
        len(sieve.live) and (position >= len(sieve.live) or not sieve.live[position])
    ):
        return False
    for at in range(len(sieve.inside)):
        key = sieve.keys[at, position]
        if (sieve.ranges[query, at, 0] <= key <= sieve.ranges[query, at, 1]) != sieve.inside[at]:
            return False
    start, stop = sieve.spans[query, 0], sieve.spans[query, 1]
    while start < stop:
        middle = (start + stop) >> 1
        if sieve.lists[middle] == sieve.ids[position]:
            return False
        if sieve.lists[middle] < sieve.ids[position]:
            start = middle + 1
        else:
            stop = middle
    return True


@kernel((SIEVE, INDICES, INDICES, types.bool_[::1]))
def sift(sieve: Sieve, queries: Array, positions: Array, allowed: Array) -> None:
    """`allows`, for each query and the position beside it."""
    for pair in range(len(queries)):
        allowed[pair] = allows(sieve, queries[pair], positions[pair])


@inline()
def offer(best: Best, sieve: Sieve, query: int, position: int, low: float, high: float) -> bool:
    """Put a row in a query's heap, if it belongs there. Gives whether it can still be a result.

    No two rows of a heap share a group, so that each stands for a result of its own.
    """
    bounds, positions, groups = best.bounds, best.positions, sieve.groups
    count = bounds.shape[1]
    at = rivals = 0
    for place in range(count if len(groups) else 0):
        other, shared = positions[query, place], False
        for kind in range(len(groups)):
            shared |= other >= 0 and groups[kind, other] == groups[kind, position]
        if shared:
            at = place
            rivals += 1
    if rivals and sieve.best_only and bounds[query, at] < low:
        return False
    if count and rivals < 2 and high < bounds[query, at]:
        while 2 * at + 1 < count:
            child = 2 * at + 1
            if child + 1 < count and bounds[query, child + 1] > bounds[query, child]:
                child += 1
            if bounds[query, child] <= high:
                break
            bounds[query, at], positions[query, at] = bounds[query, child], positions[query, child]
            at = child
        bounds[query, at], positions[query, at] = high, position
        best.radius[query] = min(best.radius[query], bounds[query, 0])
    return not low > best.radius[query]
