"""Sending each row of a batch through the model that it names."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from ..series import Series
from . import transforms
from .names import LEFT_OUT, Catalog, Entry
from .record import Record

Find = Callable[[str, int], Record]  # from a model's name, or `LEFT_OUT`, and the rows' length
# What `drop_reconstruct` gives for a model without channels, and with them.
FORMS = {"flat": pa.list_(pa.float64()), "channels": pa.list_(pa.list_(pa.float64()))}


def entry(function: str, catalog: Catalog, ref: str, length: int) -> Entry:
    """The version through which a row function sends a list of this length."""
    return (catalog.to_invert if function == "drop_reconstruct" else catalog.to_apply)(ref, length)


def all_have_channels(catalog: Catalog) -> bool:
    """Whether a reconstruction has channels, whichever model it turns out to be by."""
    return bool(catalog.entries) and all(entry.channels for entry in catalog.entries)


def apply(function: str, find: Find, column: pa.Array, refs: pa.Array) -> pa.Array:
    """`function` of each row of `column`, by the model that `refs` names beside it."""
    series = Series.of(column)
    if series.width and refs[1:].equals(refs[:-1]) and (ref := refs[0].as_py()) is not None:
        return transforms.apply(function, find(ref, series.width), series)
    parts: list[pa.Array] = []
    places = np.full(len(column), -1)
    for ref, rows in _groups(refs, series.lengths):
        length = int(series.lengths[rows].max())
        if ref is None or (ref == LEFT_OUT and length < 0):
            continue
        if len(rows) == len(column):
            return transforms.apply(function, find(ref, length), series)
        places[rows] = np.count_nonzero(places >= 0) + np.arange(len(rows))
        parts.append(transforms.apply(function, find(ref, length), series.take(rows)))
    if not parts:
        return pa.nulls(len(column))
    return pa.concat_arrays(parts).take(pa.array(places, mask=places < 0))


def _groups(refs: pa.Array, lengths: np.ndarray) -> Iterator[tuple[str | None, np.ndarray]]:
    """Rows that name the same model, or that name none and have the same length."""
    coded = refs.dictionary_encode(null_encoding="encode")
    codes = coded.indices.to_numpy()
    for code, ref in enumerate(coded.dictionary.to_pylist()):
        rows = np.flatnonzero(codes == code)
        found = lengths[rows]
        if ref != LEFT_OUT or ((found == found.max()) | (found < 0)).all():
            yield ref, rows
        else:
            yield from ((ref, rows[found == length]) for length in np.unique(found))
