"""Spark's results against DuckDB's, on a cluster with two executors."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import cluster
from helpers import record, rows, value, walks

import drop_sql

pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java", allow_module_level=True)

from pyspark.errors import PythonException  # noqa: E402
from pyspark.sql.functions import arrow_udf  # noqa: E402

import drop_sql.spark as ds  # noqa: E402
from drop_sql.spark.fitting import SparkSource  # noqa: E402

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

D = 32
# In jobs this short, Java's optimising compiler costs more than it saves.
QUICK_START = {
    f"spark.{role}.extraJavaOptions": "-XX:TieredStopAtLevel=1" for role in ("driver", "executor")
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def duck():
    with drop_sql.connect() as con:
        yield con


@pytest.fixture(scope="module")
def spark(folder, duck):
    """Both engines have the same tables, and the model that DuckDB fitted on `big`."""
    small = [*walks(600, D, seed=1)]
    small[10:30] = [small[5]] * 20  # twins, which tie
    small[40], small[41] = None, np.full(D, np.nan, np.float32)
    keys = {"g": [[None, "a", "b"][i % 3] for i in range(600)], "ts": np.arange(600) % 50 * -0.5}
    tables = {
        "big": ({"id": np.arange(30_000), "series": [*walks(30_000, D)]}, 2),
        "small": ({"id": np.arange(600, dtype=np.int32), "series": small}, 2),
        "named": ({"id": [f"é {i // 2}" if i else None for i in range(600)], "series": small}, 2),
        "keyed": ({"id": np.arange(600) // 2, "series": small, **keys}, 2),
        "single": ({"id": np.arange(600), "series": small}, 1),
    }
    with cluster(folder, settings=QUICK_START) as session:
        for name, (columns, files) in tables.items():
            (folder / name).mkdir()
            table = pa.table(columns)
            for part in range(files):
                pq.write_table(table[part::files], folder / name / f"{part}.parquet")
            session.read.parquet(str(folder / name)).createTempView(name)
            duck.execute(f"CREATE TABLE {name} AS FROM '{folder / name}/*.parquet'")
        rows(duck, "CALL drop_fit('big', missing := 'skip')")
        rows(duck, "CALL drop_export('big', ?)", str(folder / "big.parquet"))
        ds.import_model(ds.register(session), folder / "big.parquet")
        yield session


def assert_same_neighbours(found, expected):
    order = lambda n: (repr((n[0], n[3], n[1])), n[2])  # noqa: E731
    found, expected = sorted(found, key=order), sorted(expected, key=order)
    assert expected
    assert [(q, id, rank) for q, id, _, rank in found] == [(q, i, r) for q, i, _, r in expected]
    np.testing.assert_allclose([n[2] for n in found], [n[2] for n in expected], atol=1e-9)


def assert_same_columns(found, expected):
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(zip(*found), zip(*expected)):
        assert [cell is None for cell in ours] == [cell is None for cell in theirs]
        present = ([cell for cell in column if cell is not None] for column in (ours, theirs))
        np.testing.assert_allclose(*present, atol=1e-4)


def test_the_row_functions_equal_duckdbs(spark, duck):
    sql = """SELECT id, drop_project(series), drop_residual(series, 'BIG@1'),
                    drop_reconstruct(drop_project(series, 'big')), drop_project(series, NULL),
                    drop_residual(series, CASE WHEN id % 2 = 0 THEN 'big' END)
             FROM small ORDER BY id"""
    found = spark.sql(sql)
    assert [type for _, type in found.dtypes[1:4]] == ["array<float>", "double", "array<double>"]
    assert_same_columns(found.collect(), rows(duck, sql))


def test_a_table_that_is_read_whole_gives_duckdbs_model(spark, duck, folder):
    ours = ds.fit(spark, "single", 0.95, normalize="z", missing="skip", seed=3)
    theirs = record(
        duck, "CALL drop_fit('single', 0.95, normalize := 'z', missing := 'skip', seed := 3)"
    )
    assert (ours.ref, ours.model.k) == ("single@1", theirs["k"])
    assert ours.model.tlb == pytest.approx(theirs["tlb"])
    refit = ds.fit(spark, "single", k=2)
    assert (refit.ref, refit.model.preparation.normalize) == ("single@2", "z")
    sql = "SELECT drop_project(series, 'single@1') FROM single ORDER BY id"
    assert_same_columns(spark.sql(sql).collect(), rows(duck, sql))

    ds.export_model(spark, "single@2", folder / "second.parquet")
    for _ in range(2):
        assert ds.import_model(spark, folder / "second.parquet", "kept").ref == "kept@2"


def test_a_sampled_fit_holds_and_works_in_duckdb(spark, duck, folder):
    spark.table("big").write.saveAsTable("stored")
    fitted = ds.fit(spark, "stored", 0.97, normalize="columns", missing="skip")
    x = walks(30_000, D).astype(float)
    np.testing.assert_allclose(fitted.model.preparation.column_scale, x.std(axis=0))
    assert fitted.model.rows_total == 30_000 > fitted.model.rows_sampled

    ds.export_model(spark, "stored", folder / "stored.parquet")
    duck.execute("CREATE TABLE stored AS FROM big")
    rows(duck, "CALL drop_import(?)", str(folder / "stored.parquet"))
    assert value(duck, "SELECT holds FROM drop_check('stored')")
    expected = rows(duck, "FROM drop_knn_join('stored', 'small', k := 2)")
    assert_same_neighbours(ds.knn_join(spark, "stored", "small", 2).collect(), expected)


@pytest.mark.parametrize("margin", [6, -20], ids=["over", "short"])
def test_a_draw_is_uniform_exact_and_repeatable(spark, monkeypatch, margin):
    monkeypatch.setattr("drop_sql.spark.fitting.with_surplus", lambda size: size + margin * 90)
    table, again = (SparkSource(spark.table("big"), 0) for _ in range(2))
    first, second = table.sample(8_192), table.sample(8_192)
    assert first.ids == again.sample(8_192).ids
    assert len(set(first.ids.to_pylist())) == 8_192
    counts = np.bincount(first.ids.to_numpy() // 3_000)
    assert abs(counts - 819).max() < 5 * 819**0.5
    shared, here, there = np.intersect1d(first.positions, second.positions, return_indices=True)
    assert abs(len(shared) - 8_192**2 / 30_000) < 250
    assert first.ids.take(here) == second.ids.take(there)


@pytest.mark.parametrize(
    "options",
    [
        {"queries": "named", "k": 3, "exclude": 40},
        {"queries": "small", "k": 4, "source": "named", "exact": False},
        {"k": 3, "source": "named"},
        {"k": 4, "source": "small", "exclude": 7},
        {"k": 3, "source": "keyed", "metric": "ip", "same": "g", "one_per": "ts"},
        {
            "queries": "keyed",
            "source": "keyed",
            "metric": "cosine",
            "before": "ts",
            "different": ["g"],
        },
    ],
    ids=repr,
)
def test_joins_equal_duckdbs(spark, duck, monkeypatch, options):
    monkeypatch.setattr("drop_sql.spark.join.PARCEL", 2**14 if "source" in options else 2**23)
    named = ", ".join(f"{name} := {given!r}" for name, given in options.items())
    found = ds.knn_join(spark, "big", **options)
    assert_same_neighbours(found.collect(), rows(duck, f"FROM drop_knn_join('big', {named})"))
    assert dict(found.dtypes)["id"] == dict(spark.table(options.get("source", "big")).dtypes)["id"]


def test_frames_with_few_rows_or_none(spark):
    few = spark.table("single").where("id < 2")
    asked = few.selectExpr("id AS `a.b`", "series AS s")
    found = ds.knn_join(spark, "big", asked, source=few, query_id="a.b", query_series="s")
    pairs = sorted((n.query_id, n.rank, n.id) for n in found.collect())
    assert pairs == [(0, 1, 0), (0, 2, 1), (1, 1, 1), (1, 2, 0)]
    assert "Broadcast" not in found._jdf.queryExecution().executedPlan().toString()
    assert ds.knn_join(spark, "big", few.where("id < 0"), source=few).collect() == []


def test_mistakes_are_named(spark):
    spark.sql("SELECT series AS a, series AS b FROM small").createTempView("two")
    spark.table("small").where("id < 0").createTempView("empty")
    for call, message in [
        (lambda: ds.fit(spark, "nope"), "fit: cannot read 'nope'"),
        (lambda: ds.fit(spark, "small", 2), "fit: tlb must be"),
        (lambda: ds.fit(spark, "two"), "choose with series='a'"),
        (lambda: ds.fit(spark, "empty"), "needs at least 2 usable series"),
        (lambda: ds.knn_join(spark, "big", spark.range(2)), "'queries' has no .* ARRAY of numbers"),
        (lambda: ds.knn_join(spark, "nope"), "no model 'nope'.*drop_sql.spark.fit"),
        (lambda: ds.knn_join(spark, "big", source="named", exclude=1), "must be whole"),
    ]:
        with pytest.raises(drop_sql.DropError, match=message):
            call()
    with pytest.raises(PythonException, match="drop_project: model 'big' .* length 32, not 2"):
        spark.sql("SELECT drop_project(array(1, 2.5), 'big')").collect()


def test_a_table_over_the_limit_never_reaches_the_driver(spark, monkeypatch):
    monkeypatch.setattr("drop_sql.spark.fitting.DRAWS", (8_192,))
    monkeypatch.setattr("drop_sql.limits.SAMPLE", 10_000 * D)
    monkeypatch.setattr(type(spark.table("big")), "toArrow", None)
    with pytest.raises(drop_sql.DropError, match="is 960,000, over the limit"):
        SparkSource(spark.table("big"), 0).sample(30_000)


def ancestors(pid):
    while pid > 1:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        yield pid


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="finds the executor in /proc")
@pytest.mark.parametrize("job", ["fit", "join"])
def test_results_survive_a_killed_executor(spark, duck, tmp_path, job):
    signpost = tmp_path / "worker"

    @arrow_udf("array<float>")
    def stall(series: pa.Array) -> pa.Array:
        """The first task to get here tells its pid, and waits to be killed."""
        try:
            signpost.symlink_to(str(os.getpid()))
        except FileExistsError:
            return series
        while os.readlink(signpost) == str(os.getpid()):
            time.sleep(0.05)
        return series

    spark.table("big").withColumn("series", stall("series")).createOrReplaceTempView("stalling")
    jobs = {
        "fit": lambda: ds.fit(spark, "stalling"),
        "join": lambda: ds.knn_join(spark, "big", "small", 3, source="stalling").collect(),
    }
    with ThreadPoolExecutor() as pool:
        running = pool.submit(jobs[job])
        while not (signpost.is_symlink() or running.done()):
            time.sleep(0.05)
        try:
            _daemon, executor, *above = ancestors(int(os.readlink(signpost)))
            assert os.getpid() in above
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            assert not running.done()
            os.kill(executor, signal.SIGKILL)
        finally:
            (tmp_path / "over").symlink_to("over")
            (tmp_path / "over").replace(signpost)
        found = running.result()
    if job == "fit":
        calm = ds.fit(spark, "big", model="calm")
        np.testing.assert_array_equal(found.model.components, calm.model.components)
    else:
        assert_same_neighbours(found, rows(duck, "FROM drop_knn_join('big', 'small', k := 3)"))


def test_a_gap_is_an_error_by_default(spark):
    with pytest.raises(drop_sql.DropError, match=r"\(id 41\) has a gap.*missing='skip'"):
        ds.fit(spark, "small", model="strict")
    spark.table("small").where("id < 40").createTempView("clean")
    ds.fit(spark, "clean", model="strict")
    for frame in (
        spark.sql("SELECT drop_project(series, 'strict') FROM single"),
        ds.knn_join(spark, "strict", "clean", source="single"),
    ):
        with pytest.raises(PythonException, match="has a gap"):
            frame.collect()


def test_channels_and_a_refit_that_keeps_its_version(spark):
    channels = "array(slice(series, 1, 16), slice(series, 17, 16)) AS series"
    for count in (9_000, 9_003):
        spark.sql(f"SELECT id, {channels} FROM big WHERE id < {count}").createOrReplaceTempView("c")
        fitted = ds.fit(spark, "c", k=D)
        assert (fitted.ref, fitted.model.rows_total) == ("c@1", count)
    assert ds.fit(spark, "c", k=D, refit=True).ref == "c@2"
    rebuilt = "drop_reconstruct_channels(drop_project(series, 'c'), 'c@2')"
    [(series, found)] = spark.sql(f"SELECT series, {rebuilt} FROM c WHERE id = 5").collect()
    np.testing.assert_allclose(found, series, atol=1e-4)
    [near] = ds.knn_join(spark, "c", spark.table("c").where("id = 5"), 1).collect()
    assert tuple(near) == (5, 5, 0, 1)
