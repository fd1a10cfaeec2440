"""What a fit asks of a table, wherever it lives, and a table in NumPy."""

from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from .errors import BadRow, BadSeries, shown
from .preparation import Moments, Preparation, merged, moments
from .series import Series
from .threads import spans

OTHER_ROWS = "other rows have"  # the subject of errors in a fit, which has no model yet


class Batch(NamedTuple):
    positions: np.ndarray  # of each row in its table, the same on every read
    series: Series
    ids: pa.Array | None = None  # whole numbers, or a sort key, a space and the id as text
    labels: pa.Array | None = None  # text that is equal where the rows' labels are

    def take(self, rows: np.ndarray) -> "Batch":
        ids, labels = (column and column.take(rows) for column in (self.ids, self.labels))
        return Batch(self.positions[rows], self.series.take(rows), ids, labels)

    def prepared(self, preparation: Preparation, subject: str, query: bool = False) -> np.ndarray:
        """Errors name the row. `subject` opens them, as in "model 'ecg' takes"."""
        try:
            return preparation(self.series)
        except BadRow as bad:
            raise BadSeries(bad.told(subject, self._name(bad.row, query), query)) from None

    def _name(self, row: int, query: bool) -> str | None:
        id = None if self.ids is None else self.ids[row].as_py()
        if id is None:
            return None if query else f"row {self.positions[row]}"
        return f"id {shown(id.partition(' ')[2] if isinstance(id, str) else id)}"


class Table(Protocol):
    rows: int

    def draw(self, size: int) -> Batch:
        """A uniform sample without replacement, in any order; every row if `size >= rows`."""

    def moments(self, preparation: Preparation) -> Moments:
        """Of all rows, as `preparation` gives them."""


class ArrayTable:
    """Series that are at hand. Errors call them by their `ids`, or else by their indices."""

    def __init__(self, series: Series, seed: int, ids: pa.Array | None = None) -> None:
        self.rows, self._rng = len(series), np.random.default_rng([seed, 1])
        self._all = Batch(np.arange(self.rows), series, ids)

    def draw(self, size: int) -> Batch:
        if size >= self.rows:
            return self._all
        return self._all.take(np.sort(self._rng.choice(self.rows, size, replace=False)))

    def moments(self, preparation: Preparation) -> Moments:
        parts = (np.arange(span.start, span.stop) for span in spans(self.rows, 16_384))
        batches = map(self._all.take, parts)
        return merged([moments(batch.prepared(preparation, OTHER_ROWS)) for batch in batches])
