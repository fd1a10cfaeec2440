"""Sending each row of a batch through the model that it names."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from . import transforms
from .names import LEFT_OUT
from .record import Record
from .series import Series

Find = Callable[[str, int], Record]  # from a model's name, or `LEFT_OUT`, and the rows' length


def apply(function: str, find: Find, column: pa.Array, refs: pa.Array) -> pa.Array:
    """`function` of each row of `column`, by the model that `refs` names beside it."""
    series = Series.of(column)
    parts: list[pa.Array] = []
    places = np.full(len(column), -1)
    for ref, rows in _groups(refs, series.lengths):
        length = int(series.lengths[rows].max())
        if ref is None or (ref == LEFT_OUT and length < 0):
            continue
        record = find(ref, length)
        if len(rows) == len(column):
            return transforms.apply(function, record.model, record.name, series)
        places[rows] = np.count_nonzero(places >= 0) + np.arange(len(rows))
        parts.append(transforms.apply(function, record.model, record.name, series.take(rows)))
    if not parts:
        return pa.nulls(len(column))
    return pa.concat_arrays(parts).take(pa.array(places, mask=places < 0))


def _groups(refs: pa.Array, lengths: np.ndarray) -> Iterator[tuple[str | None, np.ndarray]]:
    """Rows that name the same model, or that name none and have the same length."""
    if refs[1:].equals(refs[:-1]):
        named = [(refs[0].as_py(), np.arange(len(refs)))]
    else:
        coded = refs.dictionary_encode(null_encoding="encode")
        codes = coded.indices.to_numpy()
        named = [
            (r, np.flatnonzero(codes == i)) for i, r in enumerate(coded.dictionary.to_pylist())
        ]
    for ref, rows in named:
        found = lengths[rows]
        if ref != LEFT_OUT or ((found == found.max()) | (found < 0)).all():
            yield ref, rows
        else:
            yield from ((ref, rows[found == length]) for length in np.unique(found))
