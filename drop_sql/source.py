"""Where series come from: the one interface through which a fit reads NumPy, DuckDB or Spark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from .errors import BadRow, BadSeries, shown
from .preparation import Preparation
from .series import Series
from .threads import spans

OTHER_ROWS = "other rows have"  # the subject of errors in a fit, which has no model to name yet


@dataclass(frozen=True)
class Batch:
    """Some rows of a source."""

    positions: np.ndarray  # of each row in its source, the same on every read
    series: Series
    ids: pa.Array = None  # whole numbers, or a sort key, a space and the id as text
    labels: pa.Array = None  # equal where the rows belong together, as those of one class do
    keys: tuple[pa.Array, ...] = ()  # the columns that a search's filters compare
    name: Callable[[int], str] | None = None  # from a position, for rows that have no id to show

    def __len__(self) -> int:
        return len(self.positions)

    @classmethod
    def joined(cls, batches: list[Batch]) -> Batch:
        """One batch of them all, in the order of their first positions."""
        batches = sorted(batches, key=lambda batch: batch.positions[0])
        if len(batches) == 1:
            return batches[0]
        if not batches:
            return cls(np.empty(0, int), Series.of([]), pa.array([], pa.int64()))
        return cls(
            np.concatenate([batch.positions for batch in batches]),
            Series.joined([batch.series for batch in batches]),
            batches[0].ids and pa.concat_arrays([batch.ids for batch in batches]),
            batches[0].labels and pa.concat_arrays([batch.labels for batch in batches]),
            tuple(map(pa.concat_arrays, zip(*(batch.keys for batch in batches)))),
            batches[0].name,
        )

    def take(self, rows: np.ndarray) -> Batch:
        """The rows at these indices."""
        ids, labels = (
            None if column is None else column.take(rows) for column in (self.ids, self.labels)
        )
        keys = tuple(key.take(rows) for key in self.keys)
        return Batch(self.positions[rows], self.series.take(rows), ids, labels, keys, self.name)

    def prepared(self, preparation: Preparation, subject: str, query: bool = False) -> np.ndarray:
        """The prepared series. Errors name the row, after a `subject` such as "model 'a' takes"."""
        try:
            return preparation(self.series)
        except BadRow as bad:
            raise BadSeries(bad.described(subject, self._name(bad.row, query), query)) from None

    def _name(self, row: int, query: bool) -> str | None:
        if self.name:
            return self.name(self.positions[row])
        id = None if self.ids is None else self.ids[row].as_py()
        if id is None:
            return None if query else f"row {self.positions[row]}"
        return f"id {shown(id.partition(' ')[2] if isinstance(id, str) else id)}"


class Source(Protocol):
    """Rows that can be counted, sampled and gone through."""

    rows: int

    def sample(self, size: int) -> Batch:
        """A uniform sample of `size` rows or a few more, in any order; all if there are no more."""

    def map[Result](self, function: Callable[[Batch], Result]) -> list[Result]:
        """`function` of every batch of the rows, in their order. It may run on several threads."""


class ArraySource:
    """Series that are at hand. Errors call them by their `ids`, or else by their indices."""

    def __init__(
        self, series: Series, seed: int, ids: pa.Array | None = None, only: np.ndarray | None = None
    ) -> None:
        """With `only`, its rows are just those at these indices."""
        self.rows = len(series if only is None else only)
        self._rng = np.random.default_rng([seed, 1])
        self._all, self._only = Batch(np.broadcast_to(0, len(series)), series, ids), only

    def sample(self, size: int) -> Batch:
        """See `Source`."""
        if size >= self.rows:
            return self._take(np.arange(self.rows))
        return self._take(np.sort(self._rng.choice(self.rows, size, replace=False)))

    def map[Result](self, function: Callable[[Batch], Result]) -> list[Result]:
        """See `Source`."""
        parts = (np.arange(span.start, span.stop) for span in spans(self.rows, 16_384))
        return [function(self._take(rows)) for rows in parts]

    def _take(self, rows: np.ndarray) -> Batch:
        indices = rows if self._only is None else self._only[rows]
        taken = self._all if len(rows) == len(self._all) else self._all.take(indices)
        return replace(taken, positions=indices)
