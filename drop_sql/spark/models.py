"""A Spark session's models, and the SQL functions that apply them."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf

from ..catalog import apply, exports, names
from ..catalog.names import Catalog, Entry
from ..catalog.record import Record
from ..errors import BadSeries, DropError

Shelf = dict[Entry, Record]  # oldest version first; replaced whole, never changed

ADVICE = "make one with drop_sql.spark.fit or drop_sql.spark.import_model"
RETURNS = {
    "drop_project": ("array<float>", pa.list_(pa.float32())),
    "drop_reconstruct": ("array<double>", pa.list_(pa.float64())),
    "drop_reconstruct_channels": ("array<array<double>>", apply.FORMS["channels"]),
    "drop_residual": ("double", pa.float64()),
}

_shelves: WeakKeyDictionary[SparkSession, Shelf] = WeakKeyDictionary()
_lock = threading.RLock()


def register(spark: SparkSession) -> SparkSession:
    """Give Spark SQL `drop_project`, `drop_reconstruct` and `drop_residual`; return `spark`."""
    with _lock:
        shelf = _shelves.get(spark, {})
        for name in RETURNS:
            # Spark fixes a function's type now, so reconstructions have channels if all models do.
            nested = name == "drop_reconstruct" and apply.all_have_channels(_catalog(shelf))
            returns, type = RETURNS["drop_reconstruct_channels" if nested else name]
            call = _row_function(name.removesuffix("_channels"), shelf, type)
            spark.udf.register(name, arrow_udf(call, returns))  # type: ignore[call-overload]
    return spark


def export_model(spark: SparkSession, model: str, path: str | os.PathLike[str]) -> None:
    """Write one version to a file on the driver, as DuckDB's `drop_export` does."""
    with blaming("export_model"):
        exports.write(find(spark, model), exports.location(path))


def import_model(
    spark: SparkSession, path: str | os.PathLike[str], model: str | None = None
) -> Record:
    """Add the model in a file on the driver to the session, under the name `model` if given."""
    with blaming("import_model"):
        record = exports.read(exports.location(path))
        record = exports.rehomed(record, spark.catalog.databaseExists, None)
        return save(
            spark, replace(record, name=names.model_name(record.name if model is None else model))
        )


def find(spark: SparkSession, ref: object) -> Record:
    shelf = _shelves.get(spark, {})
    return shelf[_catalog(shelf).meant(ref)[-1]]


def history(spark: SparkSession, name: str) -> list[Record]:
    shelf = _shelves.get(spark, {})
    return [shelf[entry] for entry in names.versions(shelf, name)]


def save(spark: SparkSession, record: Record) -> Record:
    """Add `record` as its name's next version, unless the newest is the same."""
    with _lock:
        shelf, earlier = _shelves.get(spark, {}), history(spark, record.name)
        if earlier and record.same_as(earlier[-1]):
            return earlier[-1]
        record = _catalog(shelf).numbered(record)
        _shelves[spark] = shelf | {Entry.of(record): record}
        register(spark)  # the models reach the executors inside the functions
    return record


@contextmanager
def blaming(function: str) -> Iterator[None]:
    """Put the name of the function that the user called before any of our errors."""
    try:
        yield
    except DropError as error:
        error.args = (f"{function}: {error.message}",)
        raise


def _catalog(shelf: Shelf) -> Catalog:
    return Catalog(list(shelf), issued=list(shelf), advice=ADVICE)


def _row_function(function: str, shelf: Shelf, type: pa.DataType) -> Callable[..., pa.Array]:
    def find(ref: str, length: int) -> Record:
        entry = apply.entry(function, _catalog(shelf), ref, length)
        nested = type == apply.FORMS["channels"]
        if function == "drop_reconstruct" and nested != bool(entry.channels):
            other, has = ("", "has no") if nested else ("_channels", "has")
            raise BadSeries(f"model '{entry.name}' {has} channels; use drop_reconstruct{other}")
        return shelf[entry]

    def call(series: pa.Array, model: pa.Array = None) -> pa.Array:
        refs = pa.repeat(names.LEFT_OUT, len(series)) if model is None else model.cast(pa.string())
        with blaming(function):
            return apply.apply(function, find, series, refs).cast(type)

    return call
