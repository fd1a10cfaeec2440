"""The functions that apply a named model to each row of an Arrow column, in DuckDB and Spark."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..errors import BadRow, BadSeries
from ..model import Model
from ..series import Series, to_arrow
from ..threads import one_blas_thread
from .names import LEFT_OUT, Catalog, Entry
from .record import Record

# Loads a model, given its name (or `LEFT_OUT`) and the length of the rows that it is wanted for.
Find = Callable[[str, int], Record]
# The type of a reconstruction, for a model without channels and with them.
FORMS = {"flat": pa.list_(pa.float64()), "channels": pa.list_(pa.list_(pa.float64()))}
SMALL_BASIS = 2**14  # weights; BLAS uses one thread for so few, so setting a limit only costs time


@dataclass(frozen=True)
class RowFunction:
    """A method of `Model`, as a function of a column of lists and a column of model names."""

    name: str
    method: Callable[[Model, Series], np.ndarray]
    entry: Callable[[Catalog, str, int], Entry]  # picks the version for a name and a list's length

    def apply(self, find: Find, column: pa.Array, refs: pa.Array) -> pa.Array:
        """The result for each row of `column`, by the model that `refs` names beside it."""
        series = Series.of(column)
        if series.width and refs[1:].equals(refs[:-1]) and (ref := refs[0].as_py()) is not None:
            return self._by_model(find(ref, series.width), series)
        parts: list[pa.Array] = []
        places = np.full(len(column), -1)  # of each row's result in the parts; -1 for NULL
        for ref, rows in _groups(refs, series.lengths):
            length = int(series.lengths[rows].max())
            if ref is None or (ref == LEFT_OUT and length < 0):
                continue
            if len(rows) == len(column):
                return self._by_model(find(ref, length), series)
            places[rows] = np.count_nonzero(places >= 0) + np.arange(len(rows))
            parts.append(self._by_model(find(ref, length), series.take(rows)))
        if not parts:
            return pa.nulls(len(column))
        return pa.concat_arrays(parts).take(pa.array(places, mask=places < 0))

    def _by_model(self, record: Record, series: Series) -> pa.Array:
        model = record.model
        try:
            with one_blas_thread() if model.k * model.d > SMALL_BASIS else nullcontext():
                result = self.method(model, series)
        except BadRow as bad:
            raise BadSeries(bad.described(f"model '{record.name}' takes", None)) from None
        if result.ndim == 1:
            return pa.array(result, mask=np.isnan(result))
        return to_arrow(result, np.isfinite(result.reshape(len(result), -1)[:, 0]))


PROJECT = RowFunction("drop_project", Model.project, Catalog.to_apply)
RECONSTRUCT = RowFunction("drop_reconstruct", Model.reconstruct, Catalog.to_invert)
RESIDUAL = RowFunction("drop_residual", Model.residual, Catalog.to_apply)


def all_have_channels(catalog: Catalog) -> bool:
    """Whether every model has channels, so that any reconstruction is a list of lists."""
    return bool(catalog.entries) and all(entry.channels for entry in catalog.entries)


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
