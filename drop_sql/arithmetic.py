"""Row-wise arithmetic on a matrix of series. A NULL series is a row that is not all finite."""

import numpy as np

from .threads import spans

CACHED = 2**17  # numbers in a block that stays in the processor's cache
TILE = 16  # rows in a matrix product that BLAS rounds all alike


def blocks(count: int, d: int) -> list[slice]:
    """Cut `count` rows of length `d` into slices that fit the cache, in multiples of `TILE`."""
    return spans(count, -(-CACHED // (TILE * max(d, 1))) * TILE)


def squares(x: np.ndarray) -> np.ndarray:
    """Each row's squared norm. Unlike BLAS, einsum rounds a row alike in any batch."""
    return np.einsum("ij,ij->i", x, x)


def coordinates(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`x @ weights.T`, with the same last bits for a row wherever it stands in its batch.

    BLAS rounds the rows at the edge of a matrix differently from the rest. So the rows are
    multiplied `TILE` at a time, and the last few are padded with zeros.
    """
    count, d = x.shape
    whole = count - count % TILE
    found = np.empty((count, len(weights)), np.promote_types(x.dtype, weights.dtype))
    if whole:
        products = weights @ x[:whole].reshape(-1, TILE, d).transpose(0, 2, 1)
        found[:whole].reshape(-1, TILE, len(weights))[:] = products.transpose(0, 2, 1)
    if whole < count:
        padded = np.zeros((TILE, d), x.dtype)
        padded[: count - whole] = x[whole:]
        found[whole:] = (weights @ padded.T).T[: count - whole]
    return found


def usable(x: np.ndarray) -> np.ndarray:
    """For each row, whether all its numbers are finite, so that it is not a NULL series."""
    found = np.isfinite(np.einsum("ij->i", x))
    if not found.all():  # a sum of finite numbers can overflow
        found[~found] = np.isfinite(x[~found]).all(axis=1)
    return found


def norms(x: np.ndarray) -> np.ndarray:
    """Each row's norm in float64, correct even where its squares would overflow or underflow."""
    squared = squares(x)
    found = np.sqrt(squared, dtype=np.float64)
    safe = 1e30 if x.dtype == np.float32 else 1e280
    extreme = np.flatnonzero((squared < 1 / safe) | (squared > safe))
    if len(extreme):
        # Scaling by a power of two rounds nothing, so equal distances stay equal.
        exponent = np.frexp(np.abs(x[extreme]).max(axis=1, initial=0))[1]
        scaled = np.ldexp(x[extreme], -exponent[:, None], dtype=np.float64)
        with np.errstate(over="ignore"):
            found[extreme] = np.ldexp(np.sqrt(squares(scaled)), exponent)
    return found


def distances(x: np.ndarray, i: np.ndarray, y: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The true distance from each `x[i]` to `y[j]`, by subtraction in float64."""
    found = np.empty(len(i))
    for block in spans(len(i), CACHED // 2 // x.shape[1]):
        difference = x.take(i[block], axis=0).astype(np.float64, copy=False)
        difference -= y.take(j[block], axis=0)
        found[block] = norms(difference)
    return found


def first_equal(x: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row that equals it, which may be its own.

    Rows are grouped by a random projection and then compared. One that shares its projection with a
    different row counts as having no equal.
    """
    direction = np.asarray(np.random.default_rng(0).uniform(-1, 1, x.shape[1]), x[:1].dtype)
    marks = [np.einsum("ij,j->i", x[block], direction) for block in blocks(*x.shape)]
    _, first, group = np.unique(
        np.concatenate([[], *marks]), return_index=True, return_inverse=True
    )
    leader = first[group]
    copies = np.flatnonzero(leader != np.arange(len(x)))
    for block in blocks(len(copies), x.shape[1]):
        rows = copies[block]
        unequal = rows[(x[rows] != x[leader[rows]]).any(axis=1)]
        leader[unequal] = unequal
    return leader


def is_in(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` for a sorted array `ordered`, by binary search."""
    return ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values


def power_of_two(size: float) -> float:
    """A factor that brings `size` near 1 without rounding, or 1 if float32 has room for it."""
    if size == 0 or 1e-6 < size < 1e6:
        return 1.0
    return float(np.ldexp(1.0, min(1000, -int(np.frexp(size)[1]))))
