"""What a fit asks of a table, wherever it lives, and a table in NumPy."""

from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from .errors import BadSeries
from .preparation import Moments, Preparation, WrongLength, merged, moments
from .series import Series
from .threads import spans


class Batch(NamedTuple):
    positions: np.ndarray  # of each row in its table, the same on every read
    series: Series
    ids: pa.Array | None = None  # whole numbers, or a sort key, a space and the id as text

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch(self.positions[rows], self.series.take(rows), self.ids and self.ids.take(rows))

    def prepared(self, preparation: Preparation, subject: str) -> np.ndarray:
        """`subject` opens the message for a wrong length, as in "model 'ecg' takes"."""
        try:
            return preparation(self.series)
        except WrongLength as wrong:
            id = None if self.ids is None else self.ids[wrong.row].as_py()
            shown = id.partition(" ")[2] if isinstance(id, str) else id
            raise BadSeries(wrong.told(subject, shown)) from None


class Table(Protocol):
    rows: int

    def draw(self, size: int) -> Batch:
        """A uniform sample without replacement, in any order; every row if `size >= rows`."""

    def moments(self, preparation: Preparation) -> Moments:
        """Of all rows, as `preparation` gives them."""


class ArrayTable:
    def __init__(self, series: Series, seed: int) -> None:
        self.rows = len(series.lengths)
        self._series, self._rng = series, np.random.default_rng([seed, 1])

    def draw(self, size: int) -> Batch:
        if size >= self.rows:
            return Batch(np.arange(self.rows), self._series)
        rows = np.sort(self._rng.choice(self.rows, size, replace=False))
        return Batch(rows, self._series.take(rows))

    def moments(self, preparation: Preparation) -> Moments:
        parts = (np.arange(span.start, span.stop) for span in spans(self.rows, 16_384))
        return merged([moments(preparation(self._series.take(rows))) for rows in parts])
