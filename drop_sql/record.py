"""A model as one Arrow row: the format of the table `drop_sql.models` and of exported files."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .errors import DamagedModel
from .model import Model, Round
from .preparation import Preparation
from .series import single, to_arrow

FORMAT = 1

_TEXT, _INT, _BIG, _REAL = pa.string(), pa.int32(), pa.int64(), pa.float64()
_VECTOR = pa.list_(_REAL)
ROUND = pa.struct(zip(Round._fields, (_INT, _BIG, _INT, _REAL, _REAL, _TEXT)))
SCHEMA = pa.schema(
    {
        "format": _INT,
        "model": _TEXT,
        "version": _INT,
        **dict.fromkeys(("source", "source_database", "source_schema", "source_name"), _TEXT),
        **dict.fromkeys(("series_column", "id_column", "method"), _TEXT),
        **dict.fromkeys(("d", "k"), _INT),
        **dict.fromkeys(("target", "confidence", "tlb", "tlb_low", "tlb_high"), _REAL),
        **dict.fromkeys(("rows_total", "rows_sampled", "rows_skipped"), _BIG),
        "rounds": _INT,
        "seconds": _REAL,
        **dict.fromkeys(("normalize", "missing"), _TEXT),
        "resample": pa.bool_(),
        "spread": _REAL,
        **dict.fromkeys(("column_mean", "column_scale", "mean"), _VECTOR),
        **dict.fromkeys(("components", "search_components"), pa.list_(_VECTOR)),
        **dict.fromkeys(("variance_ratio", "tlb_curve"), _VECTOR),
        "trace": pa.list_(ROUND),
        "checksum": _BIG,
    }
)
_OF_MODEL = ("method", "k", "target", "confidence", "tlb_low", "tlb_high", "spread")
_COUNTS = ("rows_total", "rows_skipped", "seconds")
_OF_PREPARATION = ("d", "normalize", "missing", "resample")


class Origin(NamedTuple):
    """Where a model's rows are."""

    source: str  # as the user wrote it
    source_database: str | None  # None: the one that holds the model, whatever its name now
    source_schema: str | None  # None: `source_name` is a file or a Python variable
    source_name: str
    series_column: str
    id_column: str | None


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    version: int
    origin: Origin
    model: Model

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    @cached_property
    def checksum(self) -> int:
        """Of all that decides a result, so that an edit by hand is noticed."""
        found = zlib.crc32(repr(list(self._settings().values())).encode())
        for array in self._arrays().values():
            if array is not None:
                found = zlib.crc32(np.ascontiguousarray(array, "<f8").ravel().data, found)
        return found

    def same_as(self, other: "Record") -> bool:
        """Whether a refit changed nothing but the timings."""
        return (
            self.origin[1:] == other.origin[1:]
            and self._settings() == other._settings()
            and self.model.rows_total == other.model.rows_total
            and all(map(np.array_equal, self._arrays().values(), other._arrays().values()))  # type: ignore[arg-type]
        )

    def to_arrow(self) -> pa.Table:
        model = self.model
        values = {
            "format": FORMAT,
            "model": self.name,
            "version": self.version,
            **self.origin._asdict(),
            **self._settings(),
            **{name: getattr(model, name) for name in (*_COUNTS, "tlb", "rows_sampled", "rounds")},
            **self._arrays(),
            "trace": [tuple(round) for round in model.trace],
            "checksum": self.checksum,
        }
        return pa.table([_cell(values[field.name], field.type) for field in SCHEMA], schema=SCHEMA)

    @classmethod
    def from_arrow(cls, table: pa.Table, label: str) -> "Record":
        """Read the first row of `table`. `label` names it in errors."""
        try:
            require_format(table["format"][0].as_py(), label)
            row = {field.name: _value(single(table[field.name]), field.type) for field in SCHEMA}
            record = _from_values(row)
            if record.checksum == row["checksum"] and None not in (record.name, record.version):
                return record
        except DamagedModel:
            raise
        except (ValueError, TypeError, KeyError, IndexError, AttributeError, pa.ArrowException):
            pass
        raise DamagedModel(f"{label} was edited or damaged; restore it, or delete it and fit again")

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self.model, name) for name in _OF_MODEL} | {
            name: getattr(self.model.preparation, name) for name in _OF_PREPARATION
        }

    def _arrays(self) -> dict[str, np.ndarray | None]:
        model = self.model
        return {
            "column_mean": model.preparation.column_mean,
            "column_scale": model.preparation.column_scale,
            "mean": model.mean,
            "components": model.components,
            "search_components": model.weights[model.k :],
            "variance_ratio": model.variance_ratio,
            "tlb_curve": model.tlb_curve,
        }


def require_format(found: object, label: str) -> None:
    if found != FORMAT:
        raise DamagedModel(
            f"{label} has format {found} and this release reads format {FORMAT}; upgrade drop-sql"
        )


def _cell(value: Any, type: pa.DataType) -> pa.Array:
    if not isinstance(value, np.ndarray):
        return pa.array([value], type)
    inner = to_arrow(value) if value.ndim == 2 else pa.array(value)
    return pa.ListArray.from_arrays([0, len(inner)], inner)


def _value(column: pa.Array, type: pa.DataType) -> Any:
    cell = column[0]
    if not cell.is_valid or type not in (_VECTOR, pa.list_(_VECTOR)):
        return cell.as_py()
    flat = cell.values if type == _VECTOR else cell.values.flatten()
    return flat.to_numpy().astype(np.float64, copy=False)


def _from_values(row: dict[str, Any]) -> Record:
    preparation = Preparation(
        **{name: row[name] for name in (*_OF_PREPARATION, "column_mean", "column_scale")}
    )
    model = Model(
        **{name: row[name] for name in (*_OF_MODEL, *_COUNTS, "variance_ratio", "tlb_curve")},
        preparation=preparation,
        mean=row["mean"].reshape(row["d"]),
        weights=np.concatenate(
            [
                row["components"].reshape(row["k"], row["d"]),
                row["search_components"].reshape(-1, row["d"]),
            ]
        ),
        trace=[Round(**round) for round in row["trace"]],
    )
    if (model.rounds, model.rows_sampled, model.tlb) != (
        row["rounds"],
        row["rows_sampled"],
        row["tlb"],
    ) or None in (row["source_name"], row["series_column"]):
        raise ValueError
    return Record(row["model"], row["version"], Origin(*map(row.get, Origin._fields)), model)  # type: ignore[arg-type]
