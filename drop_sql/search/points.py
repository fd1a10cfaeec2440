"""The rows and the queries of a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Points:
    """Series as `Metric.points` gives them, with what a search knows them by."""

    x: np.ndarray  # a NULL series is a row of NaN
    ids: pa.Array  # int64, or text that sorts as the ids should; they may repeat or be NULL
    keys: tuple[pa.Array, ...] = ()  # a column for each of the `Goal`'s rules
    without: pa.ListArray | None = None  # for queries: the ids that each leaves out

    def __len__(self) -> int:
        return len(self.x)

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        """The rows of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        ids, *keys = map(pa.concat_arrays, zip(*((part.ids, *part.keys) for part in parts)))
        return cls(np.concatenate([part.x for part in parts]), ids, tuple(keys))

    @classmethod
    def bare(cls, ids: pa.Array, keys: tuple[pa.Array, ...] = ()) -> "Points":
        """Rows without their series."""
        return cls(np.empty((len(ids), 0)), ids, keys)

    def take(self, rows: np.ndarray) -> "Points":
        """The points at the indices `rows`, which are not copied if that changes nothing."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        keys = tuple(key.take(rows) for key in self.keys)
        without = None if self.without is None else self.without.take(rows)
        return Points(self.x[rows], self.ids.take(rows), keys, without)

    def adding(self, *keys: np.ndarray | pa.Array) -> "Points":
        """The same with more keys, which come last."""
        return replace(self, keys=(*self.keys, *map(pa.array, keys)))


class Mapped(Sequence[Points]):
    """Parts that are changed as they are loaded, so that no more are held than before."""

    def __init__(self, parts: Sequence[Points], change: Callable[[int, Points], Points]) -> None:
        self._parts, self._change = parts, change

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, number: Any) -> Any:
        return self._change(number, self._parts[number])
