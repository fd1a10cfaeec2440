"""The rows and the queries of a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..arithmetic import usable


@dataclass(frozen=True)
class Lazy:
    """Stands for a matrix whose rows are made when they are indexed. None of them is NULL."""

    make: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray  # what `make` knows each by
    d: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        return self.make(self.rows[index])

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        return len(self.rows), self.d


@dataclass(frozen=True)
class Points:
    """Series as `Metric.points` gives them, with what a search knows them by."""

    x: Any  # a matrix, in which a NULL series is a row of NaN, or a `Lazy` one
    ids: pa.Array  # int64, or text that sorts as the ids should; they may repeat or be NULL
    keys: tuple[pa.Array, ...] = ()  # a column for each of the `Goal`'s rules
    without: pa.ListArray | None = None  # for queries: the ids that each leaves out

    def __len__(self) -> int:
        return len(self.x)

    @classmethod
    def joined(cls, parts: Sequence[Points]) -> Points:
        """The rows of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        ids, *keys = map(pa.concat_arrays, zip(*((part.ids, *part.keys) for part in parts)))
        return cls(np.concatenate([part.x for part in parts]), ids, tuple(keys))

    @classmethod
    def bare(cls, ids: pa.Array, keys: tuple[pa.Array, ...] = ()) -> Points:
        """Rows without their series."""
        return cls(np.empty((len(ids), 0)), ids, keys)

    @property
    def present(self) -> np.ndarray:
        """For each, whether it has a series."""
        return np.ones(len(self), bool) if isinstance(self.x, Lazy) else usable(self.x)

    def take(self, rows: np.ndarray) -> Points:
        """The points at the indices `rows`, which are not copied if that changes nothing."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        keys = tuple(key.take(rows) for key in self.keys)
        without = None if self.without is None else self.without.take(rows)
        x = replace(self.x, rows=self.x.rows[rows]) if isinstance(self.x, Lazy) else self.x[rows]
        return Points(x, self.ids.take(rows), keys, without)

    def adding(self, *keys: np.ndarray | pa.Array) -> Points:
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


class Chained(Sequence[Points]):
    """The parts of several sequences, each of which has as many, one sequence after another."""

    def __init__(self, sequences: list[Sequence[Points]]) -> None:
        self._sequences = sequences

    def __len__(self) -> int:
        return sum(map(len, self._sequences))

    def __getitem__(self, number: Any) -> Any:
        which, part = divmod(number, len(self._sequences[0]))
        return self._sequences[which][part]
