"""A Spark table's series and ids: finding their columns, and taking them from Arrow."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf

from .. import arguments
from ..catalog.columns import Columns, is_series
from ..catalog.record import Origin
from ..errors import BadSource
from ..series import Series, single
from ..source import Batch


def open_source(spark: SparkSession, parameter: str, source: object) -> tuple[DataFrame, Columns]:
    """The frame that `source` is or names, and its columns. Errors call it `parameter`."""
    if isinstance(source, DataFrame):
        frame, label = source, parameter
    else:
        label = arguments.text(parameter, source)
        try:
            frame = spark.table(label)
        except AnalysisException as error:
            raise BadSource(
                f"cannot read '{label}' ({error.getCondition()}); "
                f"pass the name of a table or a view as {parameter}"
            ) from None
    columns = {name: _sql_type(type) for name, type in frame.dtypes}
    if not any(map(is_series, columns.values())):
        raise BadSource(
            f"'{label}' has no column that is an ARRAY of numbers; "
            "make one with array(a, b, …) or pyspark.ml.functions.vector_to_array"
        )
    return frame, Columns(label, columns, [])


def origin(spark: SparkSession, source: str, series: str, id: str | None) -> Origin:
    """What a model records of the table or view called `source`."""
    table = spark.catalog.getTable(source)
    if not table.namespace:  # a temporary view
        return Origin(source, None, None, table.name, series, id)
    return Origin(source, table.catalog, table.namespace[-1], table.name, series, id)


def table_name(origin: Origin) -> str:
    """The quoted name of the table that a model was fitted on."""
    if origin.source_name is None:
        raise BadSource("the model was fitted on a CTE, so it remembers no source; pass source=")
    parts = origin.source_database, origin.source_schema, origin.source_name
    return ".".join(_quoted(part) for part in parts if part is not None)


def select_series(frame: DataFrame, series: str, id: str | None, *keys: Column) -> DataFrame:
    """The frame's id and series columns, renamed to `id` and `series`, and then the `keys`."""
    ids = sf.lit(None).cast("bigint") if id is None else column(id)
    named = (key.alias(f"key_{n}") for n, key in enumerate(keys))
    return frame.select(ids.alias("id"), column(series).alias("series"), *named)


def column(name: str) -> Column:
    """The column of exactly this name, which may have dots in it."""
    return sf.col(_quoted(name))


def batch(rows: pa.RecordBatch | pa.Table, positions: np.ndarray | None = None) -> Batch:
    """Rows of a `select_series` frame. The batch's ids serve only to name a row in an error."""
    ids = single(rows["id"])
    if pa.types.is_string(ids.type):
        ids = pc.binary_join_element_wise("", ids, " ")
    return Batch(
        np.arange(len(rows)) if positions is None else positions, Series.of(rows["series"]), ids
    )


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _sql_type(type: str) -> str:
    if inner := re.fullmatch("array<(.*)>", type):
        return _sql_type(inner[1]) + "[]"
    return "INTEGER" if type == "int" else type.upper()
