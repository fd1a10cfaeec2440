"""The mean and deviation of each column, computed batch by batch for `normalize='columns'`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arithmetic import norms, usable


class Moments(NamedTuple):
    """The mean and standard deviation of each column, over a number of rows."""

    rows: int
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Moments:
        """The moments of one batch, without its NULL series."""
        x = x[usable(x)].astype(np.float64)
        if not len(x):
            return cls(0, np.zeros(x.shape[1]), np.zeros(x.shape[1]))
        mean = x[0] + (x - x[0]).mean(axis=0)  # exact for a constant column
        return cls(len(x), mean, norms((x - mean).T) / np.sqrt(len(x)))

    @classmethod
    def merged(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of several batches together."""
        parts = [part for part in parts if part.rows] or parts[:1]
        counts, means, deviations = (np.array(column) for column in zip(*parts))
        share = counts / max(counts.sum(), 1)
        mean = means[0] + share @ (means - means[0])
        spread = np.hypot(deviations, means - mean) * np.sqrt(share)[:, None]
        return cls(int(counts.sum()), mean, norms(spread.T))
