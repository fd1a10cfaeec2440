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

from ..catalog import exports, names
from ..catalog.apply import FORMS, PROJECT, RECONSTRUCT, RESIDUAL, RowFunction, all_have_channels
from ..catalog.names import Catalog, Entry
from ..catalog.record import Record
from ..errors import BadSeries, DropError

Models = dict[Entry, Record]  # oldest first; replaced and never changed, as UDFs hold it

ADVICE = "make one with drop_sql.spark.fit or drop_sql.spark.import_model"
_SPARK_TYPES = {
    pa.float64(): "double",
    pa.list_(pa.float32()): "array<float>",
    FORMS["flat"]: "array<double>",
    FORMS["channels"]: "array<array<double>>",
}

_sessions: WeakKeyDictionary[SparkSession, Models] = WeakKeyDictionary()
_lock = threading.RLock()


def register(spark: SparkSession) -> SparkSession:
    """Give Spark SQL `drop_project`, `drop_reconstruct` and `drop_residual`; return `spark`."""
    with _lock:
        models = _sessions.get(spark, {})
        # Spark fixes a function's type now, so reconstructions have channels if all models do.
        usual = FORMS["channels" if all_have_channels(_catalog(models)) else "flat"]
        for name, function, type in (
            (PROJECT.name, PROJECT, pa.list_(pa.float32())),
            (RECONSTRUCT.name, RECONSTRUCT, usual),
            ("drop_reconstruct_channels", RECONSTRUCT, FORMS["channels"]),
            (RESIDUAL.name, RESIDUAL, pa.float64()),
        ):
            udf = arrow_udf(_udf(function, models, type), _SPARK_TYPES[type])  # type: ignore[call-overload]
            spark.udf.register(name, udf)
    return spark


def export_model(spark: SparkSession, model: str, path: str | os.PathLike[str]) -> None:
    """Write one version to a file on the driver, as DuckDB's `drop_export` does."""
    with errors_from("export_model"):
        exports.write(find(spark, model), exports.location(path))


def import_model(
    spark: SparkSession, path: str | os.PathLike[str], model: str | None = None
) -> Record:
    """Add the model in a file on the driver to the session, under the name `model` if given."""
    with errors_from("import_model"):
        record = exports.read(exports.location(path))
        record = exports.rehomed(record, spark.catalog.databaseExists, None)
        return save(
            spark, replace(record, name=names.model_name(record.name if model is None else model))
        )


def find(spark: SparkSession, ref: object) -> Record:
    """The version that `ref` names, or the newest of that model."""
    models = _sessions.get(spark, {})
    return models[_catalog(models).resolve(ref)[-1]]


def history(spark: SparkSession, name: str) -> list[Record]:
    """The versions of the model called `name`, oldest first."""
    models = _sessions.get(spark, {})
    return [models[entry] for entry in names.versions(models, name)]


def save(spark: SparkSession, record: Record) -> Record:
    """Add `record` as its name's next version, unless the newest is the same."""
    with _lock:
        models, earlier = _sessions.get(spark, {}), history(spark, record.name)
        if earlier and record.same_as(earlier[-1]):
            return earlier[-1]
        record = _catalog(models).numbered(record)
        _sessions[spark] = models | {Entry.of(record): record}
        register(spark)  # the models reach the executors inside the functions
    return record


@contextmanager
def errors_from(function: str) -> Iterator[None]:
    """Put the name of the function that the user called before any of our errors."""
    try:
        yield
    except DropError as error:
        error.args = (f"{function}: {error.message}",)
        raise


def _catalog(models: Models) -> Catalog:
    return Catalog(list(models), issued=list(models), advice=ADVICE)


def _udf(function: RowFunction, models: Models, type: pa.DataType) -> Callable[..., pa.Array]:
    """`function` as a UDF that returns `type`, with the session's models inside it."""

    def find(ref: str, length: int) -> Record:
        entry = function.entry(_catalog(models), ref, length)
        nested = type == FORMS["channels"]
        if function == RECONSTRUCT and nested != bool(entry.channels):
            other, has = ("", "has no") if nested else ("_channels", "has")
            raise BadSeries(f"model '{entry.name}' {has} channels; use drop_reconstruct{other}")
        return models[entry]

    def call(series: pa.Array, model: pa.Array = None) -> pa.Array:
        refs = pa.repeat(names.LEFT_OUT, len(series)) if model is None else model.cast(pa.string())
        with errors_from(function.name):
            return function.apply(find, series, refs).cast(type)

    return call
