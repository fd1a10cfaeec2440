"""Stress, Spearman's coefficient and entropy of a map, against the true distances."""

from typing import NamedTuple

import numpy as np
from scipy.stats import entropy, rankdata

from ..arithmetic import distances, power_of_two, usable

PAIRS = 100_000  # measured at most
BINS = 16  # of equally many pairs, for the entropy


class Quality(NamedTuple):
    """How well a map keeps the distances of `pairs` of rows. An undefined measure is None."""

    stress: float | None
    spearman: float | None
    entropy: float | None
    pairs: int


def measure(series: np.ndarray, xy: np.ndarray) -> Quality:
    """Compare the distances between prepared `series` with those between their places `xy`."""
    present = usable(series)
    i, j = _pairs(int(present.sum()))
    if not len(i):
        return Quality(None, None, None, 0)
    true, shown = (_distances(x[present], i, j) for x in (series, xy))
    ranks = rankdata([true, shown], axis=1)
    spearman = float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else None
    return Quality(_stress(true, shown), spearman, _entropy(ranks), len(i))


def _pairs(rows: int) -> tuple[np.ndarray, ...]:
    if rows * (rows - 1) // 2 <= PAIRS:
        return np.triu_indices(rows, 1)
    rng = np.random.default_rng(0)
    i = rng.integers(rows, size=PAIRS)
    return i, (i + rng.integers(1, rows, PAIRS)) % rows


def _distances(x: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Distances in a unit that keeps their squares finite. No measure depends on the unit."""
    x = x.astype(np.float64, copy=False)
    x *= power_of_two(np.abs(x).max())
    return distances(x, i, x, j)


def _stress(true: np.ndarray, shown: np.ndarray) -> float | None:
    """Stress-1 at the map's best scale."""
    if not true.any():
        return None
    scale = (true @ shown) / (shown @ shown) if shown.any() else 0
    return float(np.linalg.norm(true - scale * shown) / np.linalg.norm(true))


def _entropy(ranks: np.ndarray) -> float:
    """Bits that are still unknown of a pair's bin by true distance, given its bin on the map."""
    true, shown = ((ranks - 1) * BINS // ranks.shape[1]).astype(int)
    joint = entropy(np.bincount(shown * BINS + true), base=2)
    return max(float(joint - entropy(np.bincount(shown), base=2)), 0.0)
