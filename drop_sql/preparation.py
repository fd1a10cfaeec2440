"""What a model does to every series before anything else: fill, resample, normalise."""

from dataclasses import dataclass, field, replace

import numpy as np

from . import limits
from .arithmetic import blocks, norms, usable
from .errors import Gap, WrongShape
from .moments import Moments
from .series import Series

NORMALIZE = ("none", "z", "unit", "columns")
MISSING = ("error", "skip", "interpolate")

_FLOAT32_EPS, _FLOAT64_EPS = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Preparation:
    """Turns series into rows of `d` numbers, with a series' channels end to end."""

    d: int
    normalize: str = "none"
    missing: str = "error"
    resample: bool = False
    channels: int | None = None  # None: a series is a flat list
    # Each position's mean and deviation, under normalize = 'columns'.
    column_mean: np.ndarray | None = field(default=None, repr=False)
    column_scale: np.ndarray | None = field(default=None, repr=False)

    @property
    def length(self) -> int:
        """The length of one channel."""
        return self.d // (self.channels or 1)

    def __call__(self, series: Series) -> np.ndarray:
        """The prepared series, a row each, with NaN for a NULL series. Raises `BadRow`."""
        x = self.unchecked(series)
        self.check(series, x)
        return x

    def unchecked(self, series: Series) -> np.ndarray:
        """Prepare series without raising `BadRow`: a bad one becomes NaN, as a NULL one does.

        Series that need no preparation are not copied.
        """
        x = self._joined(series)
        mean, scale = self.column_mean, self.column_scale
        if self.normalize != "unit" and mean is None:
            return x
        prepared = np.empty(x.shape)
        with np.errstate(invalid="ignore"):
            for block in blocks(len(x), 2 * self.d):
                rows = prepared[block]
                rows[:] = x[block]
                if mean is None or scale is None:
                    rows /= norms(rows)[:, None]  # zeros have no direction, and become NaN
                else:
                    rows -= mean
                    rows /= scale
        return prepared

    def refused(self, series: Series, result: np.ndarray) -> np.ndarray:
        """For each series, whether it is an error.

        `result` has a row for each series, which is not finite wherever its `unchecked` row is not.
        """
        if self.missing == "error":
            return ~usable(result) & (series.lengths >= 0)
        return self._misshapen(series)

    def check(self, series: Series, result: np.ndarray) -> None:
        """Raise `BadRow` for the first series that is `refused`."""
        if not (refused := self.refused(series, result)).any():
            return
        row = int(refused.argmax())
        if not self._misshapen(one := series.take(np.array([row])))[0]:
            raise Gap(row, one.values)
        if (channels := one.shape(0)[0]) != self.channels:
            raise WrongShape(row, f"series of {_form(self.channels)}", _form(channels), None)
        lengths = one.split().lengths
        found = lengths[(lengths != self.length) & (lengths >= 0)][0]
        noun = "channels" if self.channels else "series"
        raise WrongShape(row, f"{noun} of length {self.length}", str(found), self.length)

    def scaled_by(self, moments: Moments, dtype: np.dtype) -> Preparation:
        """A copy that standardises each column by `moments`. `dtype` is the source's type."""
        mean, deviation = moments.mean, moments.deviation
        # Dividing by its deviation would blow a constant column's rounding noise up.
        noise = deviation <= np.finfo(dtype).eps * np.abs(mean)
        scale = np.where(noise, np.where(deviation > 0, np.abs(mean).clip(1), 1), deviation)
        return replace(self, column_mean=mean, column_scale=scale)

    def _misshapen(self, series: Series) -> np.ndarray:
        """For each series, whether it has the wrong length or the wrong channels."""
        if (series.channels is None) != (self.channels is None):
            return series.lengths >= 0
        lengths = series.split().lengths
        odd = (lengths != self.length) & (lengths >= 0) & (not self.resample)
        if series.channels is None:
            return odd
        counts = series.channels.lengths
        found = (counts != self.channels) & (counts >= 0)
        found[np.repeat(np.arange(len(series)), counts.clip(0))[odd]] = True
        return found

    def _joined(self, series: Series) -> np.ndarray:
        """Each channel is prepared alone, and then they are put end to end."""
        if series.channels is None and self.channels is None:
            return self._channels(series)
        fitting = np.flatnonzero(~self._misshapen(series) & (series.lengths >= 0))
        if len(fitting) == len(series):
            return self._channels(series.split()).reshape(-1, self.d)
        found = self._channels(series.take(fitting).split())
        x = np.full((len(series), self.d), np.nan, found.dtype)
        x[fitting] = found.reshape(-1, self.d)
        return x

    def _channels(self, flat: Series) -> np.ndarray:
        """Prepare flat series of any lengths, those of each length together."""
        lengths = flat.lengths
        if flat.width == self.length or (lengths == self.length).all():
            return self._of_one_length(flat.values.reshape(len(lengths), self.length))
        present = np.unique(
            lengths[lengths > 0] if self.resample else lengths[lengths == self.length]
        )
        limits.require("a series' length", present.max(initial=0), limits.LENGTH, "shorten it")
        plain = self.missing != "interpolate" and self.normalize != "z" and not self.resample
        x = np.full((len(lengths), self.length), np.nan, flat.values.dtype if plain else np.float64)
        starts = lengths.clip(0).cumsum() - lengths.clip(0)
        for length in present:
            rows = np.flatnonzero(lengths == length)
            windows = np.lib.stride_tricks.sliding_window_view(flat.values, length)
            x[rows] = self._of_one_length(windows[starts[rows]])
        return x

    def _of_one_length(self, raw: np.ndarray) -> np.ndarray:
        x = _resampled(filled(raw) if self.missing == "interpolate" else raw, self.length)
        if self.normalize != "z":
            return x
        x = _z_normalised(x)
        x[_constant(raw)] *= 0  # a gap stays NaN
        return x


def _form(channels: int | None) -> str:
    return "one flat list" if channels is None else f"{channels} channel{'s' * (channels != 1)}"


def filled(x: np.ndarray) -> np.ndarray:
    """Gaps filled linearly, and the ends with the nearest value."""
    if (whole := usable(x)).all():
        return x
    x = x.astype(np.float64)
    positions = np.arange(x.shape[1])
    for row in np.flatnonzero(~whole):
        known = np.isfinite(x[row])
        if known.any():
            x[row] = np.interp(positions, positions[known], x[row, known])
    return x


def _z_normalised(x: np.ndarray) -> np.ndarray:
    found = np.empty(x.shape)
    with np.errstate(invalid="ignore"):
        for block in blocks(len(x), 2 * x.shape[1]):
            rows = found[block]
            # Subtracting the first value keeps an offset from costing the mean its digits.
            np.subtract(x[block], x[block, :1], out=rows, dtype=np.float64)
            rows -= rows.mean(axis=1, keepdims=True)
            size = norms(rows) / np.sqrt(x.shape[1])
            rows /= np.where(size == 0, 1, size)[:, None]
    return found


def _constant(x: np.ndarray) -> np.ndarray:
    """The indices of the rows whose values differ by no more than their type's rounding."""
    with np.errstate(invalid="ignore", over="ignore"):
        # The two ends clear nearly every row, without a pass over all its values.
        rows = np.flatnonzero(~(np.abs(x[:, 0] - x[:, -1]) > 4 * _FLOAT32_EPS * np.abs(x[:, 0])))
        if not len(rows):
            return rows
        y = x[rows]
        known = np.isfinite(y)
        low, high = y.min(1, initial=np.inf, where=known), y.max(1, initial=-np.inf, where=known)
        # A float32 series that arrives as float64, as a query from Python does, is still allowed
        # float32's rounding. Small whole numbers are exact in both types, so they do not count.
        counts = (y == np.rint(y)) & (np.abs(y) <= 2**24)
        widened = (y.astype(np.float32) == y).all(1, where=known) & ~counts.all(1, where=known)
        eps = np.where(widened | (x.dtype == np.float32), _FLOAT32_EPS, _FLOAT64_EPS)
        return rows[high - low <= 2 * eps * np.maximum(np.abs(low), np.abs(high))]


def _resampled(x: np.ndarray, d: int) -> np.ndarray:
    """Linear interpolation at `d` even steps from the first point to the last."""
    if x.shape[1] == d:
        return x
    at = np.linspace(0, x.shape[1] - 1, d)
    left = at.astype(int)
    x = np.where(usable(x)[:, None], x, np.nan).astype(np.float64)  # a gap may fall between steps
    low, high = x[:, left], x[:, np.minimum(left + 1, x.shape[1] - 1)]
    return low + (high - low) * (at - left)
