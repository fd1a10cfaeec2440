"""`knn_join`: each partition meets each block of queries, and their candidates are merged.

A broadcast would take the queries through the driver. So both sides are packed into parcels of
many rows, and Spark pairs the parcels on the executors, without a shuffle of the source.
"""

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from ..catalog.columns import Columns
from ..errors import BadArgument, BadSource, shown
from ..search.goal import Goal, Rule, named_columns
from ..search.metric import Metric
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
    metric: str = "euclidean",
    **filters: str | Sequence[str],
) -> DataFrame:
    """`drop_knn_join`, as a lazy frame of `query_id, id, distance, rank`.

    The `filters` are same, different, before and one_per.
    """
    with models.errors_from("knn_join"):
        if unknown := filters.keys() - {"same", "different", "before", "one_per"}:
            raise BadArgument(f"it has no parameter '{shown(min(unknown))}'")
        record, named = models.find(spark, model), list(named_columns(filters))
        goal = Goal.checked(k, exclude, tuple(rule for rule, _ in named))
        measure = Metric.checked(record.model, metric, exact)
        if record.origin.value_columns:
            raise BadSource(f"model '{record.name}' is of a recording, which only DuckDB searches")
        if record.origin.group_column and source is None:
            raise BadSource(f"model '{record.name}' is of one group; pass its rows as source=")
        source = frames.table_name(record.origin) if source is None else source
        own = asked = frames.open_source(spark, "source", source)
        series, id = own[1].as_fitted(record.origin)
        if id is None:
            raise BadSource(f"'{own[1].label}' has no id column; add one, or refit with id='…'")
        if queries is not None:
            asked = frames.open_source(spark, "queries", queries)
        keys = [_keys(rule, column, own, asked) for rule, column in named]
        rows = query_rows = frames.select_series(own[0], series, id, *(key for key, _ in keys))
        if queries is not None:
            series = asked[1].series_column(query_series or series, "query_series")
            id = asked[1].column("query_id", query_id or id)
            query_rows = frames.select_series(asked[0], series, id, *(key for _, key in keys))
        types = query_rows.schema["id"].dataType, rows.schema["id"].dataType
        _require_order(types[1], goal)
    if exclude is not None:
        rows = rows.withColumn("id", sf.col("id").cast("bigint"))
    if queries is None:
        rule, key = (Rule.OTHER, _identity(rows)) if exclude is None else (Rule.APART, sf.col("id"))
        goal, query_rows = goal.adding(rule), (rows := rows.withColumn("own", key))
    search = Search(measure, f"model '{record.name}' takes", goal, queries is None, PARCEL)
    blocks = 1 + query_rows.count() * max(record.model.d, goal.depth) // PARCEL
    # Blocks depend on their rows alone, so one that is rebuilt after a failure is the same.
    blocked = (
        query_rows.repartitionById(blocks, sf.pmod(sf.hash("id", "series"), sf.lit(blocks)))
        .sortWithinPartitions(*query_rows.columns)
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


def _keys(
    rule: Rule, column: str, own: tuple[DataFrame, Columns], asked: tuple[DataFrame, Columns]
) -> tuple[Column, Column]:
    """A filter's column of the source and of the queries, in one type that Arrow can compare."""
    sides = [own, own if rule is Rule.ONE_PER else asked]
    columns = [frames.column(names.column(rule.name.lower(), column)) for _, names in sides]
    try:
        both = sides[0][0].select(columns[0]).union(sides[1][0].select(columns[1]))
        type = both.schema[0].dataType
    except AnalysisException:
        raise BadSource(f"column '{shown(column)}' has two types; cast one to the other") from None
    if not isinstance(type, st.AtomicType) or "collate" in type.simpleString():
        raise BadSource(
            f"a filter cannot compare {shown(type.simpleString())}; cast '{shown(column)}'"
        )
    keys = [each.cast("bigint" if isinstance(type, st.IntegralType) else type) for each in columns]
    if isinstance(type, st.FloatType | st.DoubleType):
        keys = [key + 0.0 for key in keys]  # which makes 0 of −0
    return keys[0], sf.lit(0) if rule is Rule.ONE_PER else keys[1]


def _identity(rows: DataFrame) -> Column:
    """Text that tells each row from all others, and is the same whenever Spark computes it."""
    number = sf.row_number().over(Window.partitionBy("id").orderBy(*rows.columns))
    return sf.concat_ws(" ", number.cast("string"), sf.col("id").cast("string"))


def _require_order(id: st.DataType, goal: Goal) -> None:
    """Refuse ids that cannot be sorted, or that `exclude` cannot count."""
    if goal.exclude is not None and not isinstance(id, st.IntegralType):
        raise BadArgument(f"exclude counts ids, so they must be whole, not {id.simpleString()}")
    if not isinstance(id, st.AtomicType):
        raise BadSource(f"ids break ties, so they cannot be {id.simpleString()}; cast them")
