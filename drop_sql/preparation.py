"""What a model does to every series before anything else: fill, resample, normalise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from . import limits
from .errors import BadSeries
from .rows import blocks, norms, usable
from .series import Series

NORMALIZE = ("none", "z", "unit", "columns")
MISSING = ("skip", "interpolate")


class WrongLength(BadSeries):
    """Row `row` of a batch has length `found`, where `d` is needed."""

    def __init__(self, d: int, found: int, row: int) -> None:
        super().__init__(d, found, row)
        self.d, self.found, self.row = d, found, row

    def __str__(self) -> str:
        return self.told("the model takes")

    def told(self, subject: str, id: object = None) -> str:
        where = "" if id is None else f" (id {id})"
        return (
            f"{subject} series of length {self.d}, not {self.found}{where}; "
            f"fit with length := {self.d} to resample"
        )


@dataclass(frozen=True)
class Preparation:
    d: int
    normalize: str = "none"
    missing: str = "skip"
    resample: bool = False
    # Each position's mean and deviation, under normalize = 'columns'.
    column_mean: np.ndarray | None = field(default=None, repr=False)
    column_scale: np.ndarray | None = field(default=None, repr=False)

    def __call__(self, series: Series) -> np.ndarray:
        """The prepared series, a row each. Series that need nothing are not copied."""
        x = self._shaped(series)
        if self.normalize == "none":
            return x
        prepared = np.empty(x.shape)
        with np.errstate(invalid="ignore"):
            for block in blocks(len(x), 2 * self.d):
                prepared[block] = x[block]
                self._normalise(prepared[block])
        return prepared

    def _shaped(self, series: Series) -> np.ndarray:
        lengths = series.lengths
        if series.width == self.d or (lengths == self.d).all():
            return self._filled(series.values.reshape(len(lengths), self.d))
        limits.require("a series' length", lengths.max(), limits.LENGTH, "shorten it")
        odd = np.flatnonzero((lengths != self.d) & (lengths >= 0))
        if len(odd) and not self.resample:
            raise WrongLength(self.d, int(lengths[odd[0]]), int(odd[0]))
        plain = not len(odd) and self.missing == "skip"
        x = np.full((len(lengths), self.d), np.nan, series.values.dtype if plain else np.float64)
        starts = lengths.clip(0).cumsum() - lengths.clip(0)
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            windows = np.lib.stride_tricks.sliding_window_view(series.values, length)
            x[rows] = _resampled(self._filled(windows[starts[rows]]), self.d)
        return x

    def _filled(self, x: np.ndarray) -> np.ndarray:
        if self.missing == "skip" or (whole := usable(x)).all():
            return x
        x = x.astype(np.float64)
        positions = np.arange(x.shape[1])
        for row in np.flatnonzero(~whole):
            known = np.isfinite(x[row])
            if known.any():
                x[row] = np.interp(positions, positions[known], x[row, known])
        return x

    def _normalise(self, x: np.ndarray) -> None:
        if self.normalize == "columns":
            if self.column_mean is not None:
                x -= self.column_mean
                x /= self.column_scale
            return
        if self.normalize == "z":
            x -= x[:, :1].copy()  # exact zeros for a constant series, whose mean may round
            x -= x.mean(axis=1, keepdims=True)
            size = norms(x) / np.sqrt(self.d)
            x /= np.where(size == 0, 1, size)[:, None]
        else:
            x /= norms(x)[:, None]  # zeros have no direction, and become a NULL series


def _resampled(x: np.ndarray, d: int) -> np.ndarray:
    """Linear interpolation at `d` even steps from the first point to the last."""
    if x.shape[1] == d:
        return x
    at = np.linspace(0, x.shape[1] - 1, d)
    left = at.astype(int)
    x = np.where(usable(x)[:, None], x, np.nan).astype(np.float64)  # a gap may fall between steps
    low, high = x[:, left], x[:, np.minimum(left + 1, x.shape[1] - 1)]
    return low + (high - low) * (at - left)


Moments = tuple[int, np.ndarray, np.ndarray]  # rows, and each column's mean and deviation


def moments(x: np.ndarray) -> Moments:
    """Of the usable rows of one batch."""
    x = x[usable(x)].astype(np.float64)
    if not len(x):
        return 0, np.zeros(x.shape[1]), np.zeros(x.shape[1])
    mean = x[0] + (x - x[0]).mean(axis=0)  # exact for a constant column
    return len(x), mean, norms((x - mean).T) / np.sqrt(len(x))


def merged(parts: Sequence[Moments]) -> Moments:
    """The moments of all batches together."""
    parts = [part for part in parts if part[0]] or parts[:1]
    counts, means, deviations = (np.array(column) for column in zip(*parts))
    share = counts / max(counts.sum(), 1)
    mean = means[0] + share @ (means - means[0])
    spread = np.hypot(deviations, means - mean) * np.sqrt(share)[:, None]
    return int(counts.sum()), mean, norms(spread.T)
