"""`knn_join`: each partition meets each block of queries, and their candidates are merged.

A broadcast would take the queries through the driver. So both sides are packed into parcels of
many rows, and Spark pairs the parcels on the executors, without a shuffle of the source.
"""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from .. import arguments
from ..errors import BadArgument, BadSource
from ..search.metric import Metric
from ..search.topk import Goal
from . import frames, models
from .executors import Search

PARCEL = 2**21  # numbers in a parcel, and about as many candidates for a block of queries


def knn_join(
    spark: SparkSession,
    model: str,
    queries: str | DataFrame | None = None,
    k: int = 10,
    *,
    source: str | DataFrame | None = None,
    exclude: int | None = None,
    exact: bool = True,
    query_id: str | None = None,
    query_series: str | None = None,
) -> DataFrame:
    """`drop_knn_join`, as a lazy frame of `query_id, id, distance, rank`."""
    with models.errors_from("knn_join"):
        record, goal = models.find(spark, model), Goal.checked(k, exclude)
        metric = Metric(record.model, arguments.flag("exact", exact))
        source = frames.table_name(record.origin) if source is None else source
        frame, relation = frames.open_source(spark, "source", source)
        series, id = relation.as_fitted(record.origin)
        if id is None:
            raise BadSource(f"'{relation.label}' has no id column; add one, or refit with id='…'")
        rows = query_rows = frames.select_series(frame, series, id)
        if queries is not None:
            frame, relation = frames.open_source(spark, "queries", queries)
            series = relation.series_column(query_series or series, "query_series")
            query_rows = frames.select_series(
                frame, series, relation.column("query_id", query_id or id)
            )
        types = query_rows.schema["id"].dataType, rows.schema["id"].dataType
        _require_order(types[1], goal)
    if exclude is not None:
        rows = rows.withColumn("id", sf.col("id").cast("bigint"))
        query_rows = rows if queries is None else query_rows
    search = Search(metric, f"model '{record.name}' takes", goal, queries is None, PARCEL)
    blocks = 1 + query_rows.count() * max(metric.model.d, search.wider.depth or 0) // PARCEL
    # Blocks depend on their rows alone, so one that is rebuilt after a failure is the same.
    blocked = (
        query_rows.repartitionById(blocks, sf.pmod(sf.hash("id", "series"), sf.lit(blocks)))
        .sortWithinPartitions("id", "series")
        .mapInArrow(search.pack_queries, "queries binary")
        .withColumn("block", sf.spark_partition_id())
    )
    result = st.StructType().add("query_id", query_rows.schema["id"].dataType)
    result.add("id", rows.schema["id"].dataType).add("distance", "double").add("rank", "long")
    return (
        rows.mapInArrow(search.pack_rows, "rows binary")
        .crossJoin(blocked.hint("shuffle_replicate_nl"))
        .mapInArrow(search.scan, "block int, found binary")
        .repartitionById(blocks, "block")
        .mapInArrow(search.merge, result)
        .withColumns(
            {"query_id": sf.col("query_id").cast(types[0]), "id": sf.col("id").cast(types[1])}
        )
    )


def _require_order(id: st.DataType, goal: Goal) -> None:
    """Refuse ids that cannot be sorted, or that `exclude` cannot count."""
    if goal.exclude is not None and not isinstance(id, st.IntegralType):
        raise BadArgument(f"exclude counts ids, so they must be whole, not {id.simpleString()}")
    if not isinstance(id, st.AtomicType):
        raise BadSource(f"ids break ties, so they cannot be {id.simpleString()}; cast them")
