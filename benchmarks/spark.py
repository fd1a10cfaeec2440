"""Fit and project beside MLlib's PCA, on a local cluster of two executors with a core each."""

import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.cluster import cluster

from .common import ratio, report, shown, walks

ROWS, WARM_UP, FILES, QUERIES = 1_000_000, 40_000, 8, 1_000


def run():
    with tempfile.TemporaryDirectory() as folder, cluster(folder, 3_072) as spark:
        for name, rows, seed in (("warm", WARM_UP, 1), ("walks", ROWS, 0), ("asked", QUERIES, 2)):
            _create(spark, folder, name, walks(rows, seed=seed))
        _steps(spark, "warm")
        k, took = _steps(spark, "walks")
    took["fit and project"] = np.add(took["fit"], took["project"])
    report(
        "spark",
        [f"{ROWS:,} × 256, k = {k}", "drop-sql", "core time a row", "MLlib", "MLlib ÷ drop-sql"],
        [
            [step, shown(ours), f"{2e6 * ours / ROWS:.1f} µs"]
            + ([shown(theirs[0]), ratio(theirs[0] / ours)] if theirs else ["", ""])
            for step, (ours, *theirs) in took.items()
        ],
    )


def _create(spark, folder, name, x):
    """Parquet files, as a view."""
    for number, part in enumerate(np.array_split(np.arange(len(x)), FILES)):
        series = pa.FixedSizeListArray.from_arrays(x[part].ravel(), x.shape[1])
        table = pa.table({"id": part, "series": series})
        pq.write_table(table, f"{folder}/{name}{number}.parquet", 32_768, use_dictionary=False)
    spark.read.parquet(f"{folder}/{name}*.parquet").createTempView(name)


def _steps(spark, name):
    """The k that was found, and each step's seconds: ours, then MLlib's if it has that step."""
    from pyspark.ml.feature import PCA
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import arrow_udf

    import drop_sql.spark

    table = spark.table(name)
    vectors = table.select("id", array_to_vector("series").alias("vector"))
    fitted, fit = _timed(lambda: drop_sql.spark.fit(spark, name, 0.98))
    pca, their_fit = _timed(lambda: PCA(k=fitted.model.k, inputCol="vector").fit(vectors))
    ours = table.selectExpr("id", f"drop_project(series, '{name}')")
    zeros = pa.scalar([0.0] * fitted.model.k, pa.list_(pa.float32()))
    nothing = arrow_udf(lambda series: pa.repeat(zeros, len(series)), "array<float>")
    return fitted.model.k, {
        "read the series, and nothing else": [_drained(lambda: table)],
        "the same through a UDF that does nothing": [
            _drained(lambda: table.select("id", nothing("series")))
        ],
        "fit": [fit, their_fit],
        "project": [
            _drained(lambda: ours),
            _drained(lambda: pca.transform(vectors).drop("vector")),
        ],
        "fit and project": [],
        f"knn_join, {QUERIES:,} queries": [
            _drained(lambda: drop_sql.spark.knn_join(spark, name, "asked"))
        ],
    }


def _timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def _drained(frame):
    """Seconds to compute every row and write none."""
    return _timed(lambda: frame().write.format("noop").mode("overwrite").save())[1]
