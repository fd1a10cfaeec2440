"""Series between Arrow's list arrays and NumPy."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .errors import BadSeries

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)


@dataclass(frozen=True)
class Series:
    """A batch of series of any lengths, end to end. A NULL element is NaN."""

    values: np.ndarray  # float32 or float64
    lengths: np.ndarray  # -1 for a NULL series, which takes no room in `values`
    width: int | None = None  # the length of them all, if they have one

    @classmethod
    def even(cls, values: np.ndarray, count: int, width: int) -> "Series":
        return cls(values.reshape(-1), np.full(count, width), width)

    @classmethod
    def ragged(cls, values: np.ndarray, lengths: np.ndarray) -> "Series":
        """Series that may yet turn out to have one length."""
        longest = int(lengths.max(initial=0))
        even = longest > 0 and longest * len(lengths) == len(values)
        return cls(values, lengths, longest if even else None)

    @classmethod
    def of(cls, data: object) -> "Series":
        """From an Arrow list array, a matrix, or a sequence of series and None."""
        if isinstance(data, Series):
            return data
        if isinstance(data, pa.Array | pa.ChunkedArray):
            return _from_arrow(single(data))
        try:
            if isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1:
                rows = [None if row is None else _floats(row) for row in data]  # type: ignore[attr-defined]
                lengths = np.array([-1 if row is None else len(row) for row in rows], int)
                present = [row for row in rows if row is not None] or [np.empty(0)]
                return cls.ragged(np.concatenate(present).reshape(lengths.clip(0).sum()), lengths)
            matrix = _floats(data)
            count, d = matrix.shape
        except (TypeError, ValueError):
            raise BadSeries("expected numbers with a series a row, in shape (rows, d)") from None
        return cls.even(matrix, count, d)

    def take(self, rows: np.ndarray) -> "Series":
        if self.width:
            return Series.even(self.values.reshape(-1, self.width)[rows], len(rows), self.width)
        sizes = self.lengths.clip(0)
        starts, kept = (sizes.cumsum() - sizes)[rows], sizes[rows]
        index = np.repeat(starts - (kept.cumsum() - kept), kept) + np.arange(kept.sum())
        return Series.ragged(self.values[index], self.lengths[rows])


def single(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array from its chunks, without a copy where there is just one."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def to_arrow(matrix: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """A list array with a row of `matrix` each, NULL where not `present`."""
    count, width = matrix.shape
    offsets = np.arange(0, (count + 1) * width, width, dtype=np.int32)
    nulls = None if present is None or present.all() else pa.array(~present)
    return pa.ListArray.from_arrays(offsets, matrix.reshape(-1), mask=nulls)


def _floats(data: object) -> np.ndarray:
    array = np.asarray(data)
    if array.dtype.kind in "cUS":
        raise TypeError
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _from_arrow(array: pa.Array) -> Series:
    count, type, nulls = len(array), array.type, array.null_count
    if nulls == count:
        return Series(np.empty(0, np.float32), np.full(count, -1))
    element = getattr(type, "value_type", None)
    if not hasattr(array, "flatten") or element is None or not any(t(element) for t in _NUMERIC):
        raise BadSeries(f"a series must be a LIST or ARRAY of numbers, not {type}")
    if pa.types.is_fixed_size_list(type) and not nulls:
        width = type.list_size
        values = array.values.slice(array.offset * width, count * width)
        return Series.even(_numbers(values), count, width)
    if pa.types.is_list(type) and not nulls:
        offsets = array.offsets.to_numpy()
        lengths = offsets[1:] - offsets[:-1]
        values = array.values.slice(offsets[0], offsets[-1] - offsets[0])
    else:
        lengths, values = array.value_lengths().fill_null(-1).to_numpy(), array.flatten()
    return Series.ragged(_numbers(values), lengths)


def _numbers(values: pa.Array) -> np.ndarray:
    if not pa.types.is_float32(values.type) and not pa.types.is_float64(values.type):
        values = values.cast(pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False)
