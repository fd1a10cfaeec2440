"""A stored model as one Arrow row: the format of `drop_sql.models` and of exported files."""

import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DamagedModel
from ..model import Model, Round
from ..preparation import Preparation
from ..series import single, to_arrow

FORMAT = 2


_TEXT, _INT, _BIG, _REAL = pa.string(), pa.int32(), pa.int64(), pa.float64()
_VECTOR, _MATRIX, _NAMES = pa.list_(_REAL), pa.list_(pa.list_(_REAL)), pa.list_(_TEXT)

# Each column stores the attribute of the same name, of the record, its origin, its model or its
# preparation. A format has all the columns of the one before.
_FORMAT_1 = {
    "format": _INT,
    "model": _TEXT,
    "version": _INT,
    "source": _TEXT,
    "source_database": _TEXT,
    "source_schema": _TEXT,
    "source_name": _TEXT,
    "series_column": _TEXT,
    "id_column": _TEXT,
    "method": _TEXT,
    "d": _INT,
    "k": _INT,
    "target": _REAL,
    "confidence": _REAL,
    "tlb": _REAL,
    "tlb_low": _REAL,
    "tlb_high": _REAL,
    "rows_total": _BIG,
    "rows_sampled": _BIG,
    "rows_skipped": _BIG,
    "rounds": _INT,
    "seconds": _REAL,
    "normalize": _TEXT,
    "missing": _TEXT,
    "resample": pa.bool_(),
    "spread": _REAL,
    "column_mean": _VECTOR,
    "column_scale": _VECTOR,
    "mean": _VECTOR,
    "components": _MATRIX,
    "search_components": _MATRIX,
    "variance_ratio": _VECTOR,
    "tlb_curve": _VECTOR,
    "trace": pa.list_(pa.struct(zip(Round._fields, (_INT, _BIG, _INT, _REAL, _REAL, _TEXT)))),
    "checksum": _BIG,
}
_FORMAT_2 = {
    "channels": _INT,
    "seed": _BIG,
    "workload": _TEXT,
    "cost": _VECTOR,
    "mean_residual": _REAL,
    "source_parents": _NAMES,
}
# Format 2's columns for a model of a recording's windows, or of one group of rows.
_SELECTION = {
    "value_columns": _NAMES,
    "time_column": _TEXT,
    "per_columns": _NAMES,
    "step": _BIG,
    "every": _TEXT,
    "max_gap": _TEXT,
    "group_column": _TEXT,
    "group_value": _TEXT,
}
SCHEMA = pa.schema(_FORMAT_1 | _FORMAT_2 | _SELECTION)

# The checksum covers these in this order. Stored models depend on it, so it cannot change.
_SETTINGS = (
    *("method", "k", "target", "confidence", "tlb_low", "tlb_high", "spread"),
    *("d", "normalize", "missing", "resample"),
)
_ARRAYS = [name for name, type in _FORMAT_1.items() if type in (_VECTOR, _MATRIX)]


@dataclass(frozen=True)
class Origin:
    """The table and columns that a model was fitted on."""

    source: str  # as the user wrote it
    source_database: str | None  # None: the one that holds the model, whatever its name now
    source_schema: str | None  # None: `source_name` is a file or a Python variable
    source_name: str | None  # None: a CTE, which cannot be found again
    series_column: str
    id_column: str | None
    source_parents: list[str] | None = None  # the schemas around a nested `source_schema`
    # For a recording, as in `drop_windows`. Its `series_column` is the first of its values.
    value_columns: list[str] | None = None
    time_column: str | None = None
    per_columns: list[str] | None = None
    step: int | None = None
    every: str | None = None
    max_gap: str | None = None
    # For a model of the rows in which a column has one value, which is given as text.
    group_column: str | None = None
    group_value: str | None = None

    def same_as(self, other: Origin) -> bool:
        """Whether both are the same columns of one source, however it was spelled."""
        return vars(self) | {"source": None} == vars(other) | {"source": None}


@dataclass(frozen=True, eq=False)
class Record:
    """One version of a named model."""

    name: str
    version: int
    origin: Origin
    model: Model

    @property
    def ref(self) -> str:
        """The name of this very version, as in 'ecg@1'."""
        return f"{self.name}@{self.version}"

    @property
    def format(self) -> int:
        """The format that the model was fitted in. It keeps that, as it lacks the later columns."""
        return 1 if self.model.mean_residual is None else FORMAT

    def same_as(self, other: Record) -> bool:
        """Whether a refit changed nothing but the timings."""
        mine, theirs = self._values, other._values
        return (
            self.origin.same_as(other.origin)
            and all(
                mine[name] == theirs[name]
                for name in (*_SETTINGS, "rows_total", "channels", "seed", "workload", "cost")
            )
            and all(np.array_equal(mine[name], theirs[name]) for name in _ARRAYS)
        )

    def to_arrow(self) -> pa.Table:
        """A table of one row in `SCHEMA`."""
        return table_of([self])

    @classmethod
    def from_arrow(cls, table: pa.Table, label: str) -> Record:
        """Read the first row of `table`, in any format. `label` names it in errors."""
        try:
            require_format(format := table["format"][0].as_py(), label)
            row = {name: _value(name, single(table[name])) for name in _columns(format)}
            record = _from_values(row)
            whole = None not in (record.name, record.version, record.origin.series_column)
            derived = ("format", "rounds", "rows_sampled", "tlb")
            agrees = all(record._values[name] == row[name] for name in derived)
            if whole and agrees and record._checksum() == row["checksum"]:
                return record
        except DamagedModel:
            raise
        except ValueError, TypeError, KeyError, IndexError, AttributeError, pa.ArrowException:
            pass
        raise DamagedModel(f"{label} was edited or damaged; restore it, or delete it and fit again")

    @cached_property
    def _values(self) -> dict[str, Any]:
        own = {"model": self.name, "checksum": None}
        parts = self, self.origin, self.model, self.model.preparation
        return own | {
            name: next(getattr(part, name) for part in parts if hasattr(part, name))
            for name in _columns(FORMAT)
            if name not in own
        }

    def _checksum(self) -> int:
        """A checksum of everything that decides a result, so that an edit by hand is noticed."""
        settings = [*_SETTINGS, *(_FORMAT_2 if self.format > 1 else ())]
        settings += [name for name in _SELECTION if self._values[name] is not None]
        found = zlib.crc32(repr([self._values[name] for name in settings]).encode())
        for array in map(self._values.get, _ARRAYS):
            if array is not None:
                found = zlib.crc32(np.ascontiguousarray(array, "<f8").ravel().data, found)
        return found


def table_of(records: list[Record]) -> pa.Table:
    """A row in `SCHEMA` for each of some records that prepare their series in the same ways."""
    rows = [
        {name: record._values[name] for name in _columns(record.format)}
        | {"checksum": record._checksum()}
        for record in records
    ]
    return pa.table([_column([row.get(f.name) for row in rows], f) for f in SCHEMA], schema=SCHEMA)


def require_format(found: object, label: str) -> None:
    """Refuse a model from a later release."""
    if found not in range(1, FORMAT + 1):
        raise DamagedModel(
            f"{label} has format {found} and this release reads formats up to {FORMAT}; "
            "upgrade drop-sql"
        )


def _columns(format: int) -> list[str]:
    return [*_FORMAT_1, *(_FORMAT_2 | _SELECTION if format > 1 else ())]


def _column(values: list[Any], field: pa.Field) -> pa.Array:
    if field.name not in _ARRAYS or all(value is None for value in values):
        return pa.array(values, field.type)
    cells = [to_arrow(value) if value.ndim == 2 else pa.array(value) for value in values]
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, cells)]), pa.concat_arrays(cells))


def _value(name: str, column: pa.Array) -> Any:
    cell = column[0]
    if not cell.is_valid or name not in _ARRAYS:
        return cell.as_py()
    flat = cell.values if _FORMAT_1[name] == _VECTOR else cell.values.flatten()
    return flat.to_numpy().astype(np.float64, copy=False)


def _from_values(stored: dict[str, Any]) -> Record:
    # Format 1 counts as fitted with the default seed and workload.
    row: dict[str, Any] = (
        dict.fromkeys(_FORMAT_2 | _SELECTION) | {"seed": 0, "workload": "knn"} | stored
    )

    def made[Part](part: type[Part]) -> Part:
        return part(**{field.name: row[field.name] for field in fields(part)})  # type: ignore[arg-type]

    d, k = row["d"], row["k"]
    row["preparation"] = made(Preparation)
    row["mean"] = row["mean"].reshape(d)
    row["weights"] = np.concatenate(
        [row["components"].reshape(k, d), row["search_components"].reshape(-1, d)]
    )
    row["trace"] = [Round(**round) for round in row["trace"]]
    return Record(row["model"], row["version"], made(Origin), made(Model))
