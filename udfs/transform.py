"""`drop_project`, `drop_reconstruct` and `drop_residual`: which model each row goes through."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from drop_sql import transforms
from drop_sql.errors import NoModel
from drop_sql.record import Record
from drop_sql.series import Series

from . import quoting, shelf
from .session import Statement
from .udf import Udf


def _apply(function: str, statement: Statement, column: pa.Array, refs: pa.Array) -> pa.Array:
    series = Series.of(column)
    parts: list[pa.Array] = []
    places = np.full(len(column), -1)
    for ref, rows in _groups(refs, series.lengths):
        length = int(series.lengths[rows].max())
        if ref is None or (ref == quoting.LEFT_OUT and length < 0):
            continue
        record = _record(function, statement, ref, length)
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
        if ref != quoting.LEFT_OUT or ((found == found.max()) | (found < 0)).all():
            yield ref, rows
        else:
            yield from ((ref, rows[found == length]) for length in np.unique(found))


def _record(function: str, statement: Statement, ref: str, length: int) -> Record:
    if found := statement.memo.get((function, ref, length)):
        return found
    entries, inverse = shelf.visible(statement), function == "drop_reconstruct"
    if ref != quoting.LEFT_OUT:
        entries = shelf.meant(entries, ref)
    elif inverse:
        entries = shelf.only(entries, lambda entry: entry.k == length, length)
    else:
        entries = shelf.only(entries, lambda entry: entry.resample or entry.d == length, length)
    if inverse and len(entries) > 1:
        raise NoModel(
            f"model '{entries[0].name}' has {len(entries)} versions; name the one that made "
            f"the projection, from '{entries[0].ref}' to '{entries[-1].ref}'"
        )
    return statement.memo.setdefault((function, ref, length), shelf.load(statement, entries[-1]))


UDFS = [
    Udf(f"_{function}", partial(_apply, function), returns, arrow=True, pure=True)
    for function, returns in (
        ("drop_project", "FLOAT[]"),
        ("drop_reconstruct", "DOUBLE[]"),
        ("drop_residual", "DOUBLE"),
    )
]
