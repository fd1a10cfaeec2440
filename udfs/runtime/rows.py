"""The rows of a read: their columns in SQL, and as they come from DuckDB."""

import numpy as np
import pyarrow as pa

from drop_sql.series import Series
from drop_sql.source import Batch

COLUMNS = "position, id, series, misfit, label"


def select(
    id: str, position: str = "0", series: str = "NULL", misfit: str = "NULL", label: str = "0"
) -> str:
    """The SELECT clause of a read, from SQL for those of its `COLUMNS` that it uses."""
    values = zip((position, id, series, misfit, label), COLUMNS.split(", "))
    return "SELECT " + ", ".join(f"{sql} AS {name}" for sql, name in values)


def batch_of(
    positions: pa.Array, ids: pa.Array, series: pa.Array, misfits: pa.Array, labels: pa.Array
) -> Batch:
    """From the `COLUMNS` of a read."""
    rows = Series.of(series)
    if misfits.null_count < len(misfits):  # those of another length than the column `series`
        late = misfits.is_valid().to_numpy(zero_copy_only=False)
        both = Series.joined([rows, Series.of(misfits)])
        rows = both.take(np.arange(len(rows)) + late * len(rows))
    plain, keys = unpacked(ids)
    return Batch(positions.to_numpy(), rows, plain, _plain(labels), keys)


def unpacked(sent: pa.Array) -> tuple[pa.Array, tuple[pa.Array, ...]]:
    """Ids and their keys, which a read sends as one struct if there are any keys."""
    ids, *keys = map(_plain, sent.flatten() if pa.types.is_struct(sent.type) else [sent])
    return ids, tuple(keys)


def _plain(column: pa.Array) -> pa.Array:
    """Few of Arrow's functions take the views that produce_arrow_string_view makes."""
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.large_binary())
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
