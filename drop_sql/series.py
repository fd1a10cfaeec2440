"""Batches of series, and their conversion between Arrow's list arrays and NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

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
    # Where each series is a list of channels: for each series, the lengths of its channels.
    channels: Series | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def even(cls, values: np.ndarray, count: int, width: int) -> Series:
        """`count` series that all have the length `width`."""
        return cls(values.reshape(-1), np.full(count, width), width)

    @classmethod
    def ragged(cls, values: np.ndarray, lengths: np.ndarray) -> Series:
        """Series of the given `lengths`. `width` is set if those happen to be equal."""
        longest = int(lengths.max(initial=0))
        even = longest > 0 and longest * len(lengths) == len(values)
        return cls(values, lengths, longest if even else None)

    @classmethod
    def of(cls, data: Any) -> Series:
        """From an Arrow list array, a NumPy array, or a sequence of series and None."""
        if isinstance(data, Series):
            return data
        if isinstance(data, pa.Array | pa.ChunkedArray):
            return _from_arrow(single(data))
        try:
            if isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1:
                return _from_rows(list(data))
            array = _floats(data)
            if array.ndim == 3:
                count, channels, length = array.shape
                return cls.even(array, count * channels, length).grouped(np.full(count, channels))
            count, d = array.shape
        except TypeError, ValueError:
            shapes = "(rows, d) or (rows, channels, length)"
            raise BadSeries(f"expected numbers with a series a row, in shape {shapes}") from None
        return cls.even(array, count, d)

    @classmethod
    def joined(cls, parts: Sequence[Series]) -> Series:
        """The batches one after another."""
        values, lengths = [part.values for part in parts], [part.lengths for part in parts]
        whole = cls.ragged(np.concatenate(values), np.concatenate(lengths))
        if all(part.channels is None for part in parts):
            return whole
        # A batch of nothing but NULL series does not know that it would have channels.
        channels = [part.channels or cls(np.empty(0, int), part.lengths) for part in parts]
        return replace(whole, channels=cls.joined(channels))

    def take(self, rows: np.ndarray) -> Series:
        """The series at the indices `rows`."""
        if self.width:
            taken = Series.even(self.values.reshape(-1, self.width)[rows], len(rows), self.width)
        else:
            sizes = self.lengths.clip(0)
            starts, kept = (sizes.cumsum() - sizes)[rows], sizes[rows]
            index = np.repeat(starts - (kept.cumsum() - kept), kept) + np.arange(kept.sum())
            taken = Series.ragged(self.values[index], self.lengths[rows])
        return taken if self.channels is None else replace(taken, channels=self.channels.take(rows))

    def grouped(self, counts: np.ndarray) -> Series:
        """Treat these series as channels, and join `counts[i]` of them into series i (-1: NULL)."""
        ends = np.append(0, self.lengths.clip(0).cumsum())[np.append(0, counts.clip(0).cumsum())]
        whole = Series.ragged(self.values, np.where(counts < 0, -1, np.diff(ends)))
        return replace(whole, channels=Series.ragged(self.lengths, counts))

    def split(self) -> Series:
        """Each channel as a series of its own."""
        return self if self.channels is None else Series.ragged(self.values, self.channels.values)

    def shape(self, row: int) -> tuple[int | None, int]:
        """The number of channels of one series (None for a flat list), and the first's length."""
        if self.channels is None:
            return None, int(self.lengths[row])
        lengths = self.channels.take(np.array([row])).values
        return len(lengths), int(next(iter(lengths[lengths > 0]), 0))


def single(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array from its chunks, without a copy where there is just one."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def to_arrow(x: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """A list array with a row of `x` each, NULL where not `present`. Rows may have channels."""
    count, width, *length = x.shape
    values = to_arrow(x.reshape(-1, *length)) if length else _wrapped(x.ravel())
    offsets = np.arange(0, (count + 1) * width, width, dtype=np.int32)
    valid = None if present is None or present.all() else np.packbits(present, bitorder="little")
    buffers = [None if valid is None else pa.py_buffer(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(values.type), count, buffers, children=[values])


def _wrapped(x: np.ndarray) -> pa.Array:
    """Arrow's converters let go of Python's lock, which a UDF is slow to get back."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(x.dtype), len(x), [None, pa.py_buffer(x)])


def _viewed(array: pa.Array, dtype: type) -> np.ndarray:
    """The reverse of `_wrapped`, for an array with no NULL."""
    numbers = np.frombuffer(memoryview(array.buffers()[1] or b"").toreadonly(), np.uint8)
    size = np.dtype(dtype).itemsize
    return numbers[array.offset * size : (array.offset + len(array)) * size].view(dtype)


def _floats(data: Any) -> np.ndarray:
    if np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    array = np.asarray(data)
    if array.dtype.kind in "cUS":
        raise TypeError
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _from_rows(rows: list[Any], nested: bool = False) -> Series:
    lengths = np.array([-1 if row is None else len(row) for row in rows], int)
    present = [row for row in rows if row is not None and len(row)]
    if present and not nested and np.ndim(next(iter(present[0]))):
        return _from_rows([part for row in present for part in row], nested=True).grouped(lengths)
    values = np.concatenate([_floats(row) for row in present] or [np.empty(0)])
    return Series.ragged(values.reshape(lengths.clip(0).sum()), lengths)


def _from_arrow(array: pa.Array) -> Series:
    count, type, nulls = len(array), array.type, array.null_count
    if nulls == count:
        return Series(np.empty(0, np.float32), np.full(count, -1))
    if not _is_list(type, depth=1):
        if not _is_list(type, depth=2):
            raise BadSeries(f"a series must be a LIST or ARRAY of numbers, not {str(type)[:80]}")
        return _from_arrow(array.flatten()).grouped(array.value_lengths().fill_null(-1).to_numpy())
    if pa.types.is_fixed_size_list(type) and not nulls:
        width = type.list_size
        values = array.values.slice(array.offset * width, count * width)
        return Series.even(_numbers(values), count, width)
    if pa.types.is_list(type) and not nulls:
        offsets = _viewed(array.offsets, np.int32)
        lengths = offsets[1:] - offsets[:-1]
        values = array.values.slice(offsets[0], offsets[-1] - offsets[0])
    else:
        lengths, values = array.value_lengths().fill_null(-1).to_numpy(), array.flatten()
    return Series.ragged(_numbers(values), lengths)


def _is_list(type: pa.DataType, depth: int) -> bool:
    """Whether `type` is numbers in `depth` levels of lists."""
    if not depth:
        return any(test(type) for test in _NUMERIC)
    return (
        type.num_fields == 1
        and hasattr(type, "value_type")
        and _is_list(type.value_type, depth - 1)
    )


def _numbers(values: pa.Array) -> np.ndarray:
    if not pa.types.is_float32(values.type) and not pa.types.is_float64(values.type):
        values = values.cast(pa.float64(), safe=False)
    if values.null_count:
        return values.to_numpy(zero_copy_only=False)
    return _viewed(values, np.float32 if pa.types.is_float32(values.type) else np.float64)
