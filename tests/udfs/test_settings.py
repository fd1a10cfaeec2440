"""No session setting changes any result."""

import time

import pytest
from helpers import WAVES, Q, rows
from tuning import tune

import drop_sql
from drop_sql.udfs.sources.sizes import ReadSizes

# Settings that cannot hide one another's effects share a run.
GROUPS = [
    [
        "default_order = 'desc'",
        "default_collation = 'nocase.noaccent'",
        "integer_division = true",
        "threads = 1",
        "arrow_output_list_view = true",
    ],
    [
        "default_null_order = 'nulls_first'",
        "preserve_insertion_order = false",
        "threads = 5",
        "search_path = 'other,main'",
        "produce_arrow_string_view = true",
    ],
    [
        "default_collation = 'de'",
        "ieee_floating_point_ops = false",
        "disabled_optimizers = 'expression_rewriter,statistics_propagation,join_filter_pushdown'",
        "errors_as_json = true",
        "arrow_large_buffer_size = true",
    ],
    [
        "preserve_identifier_case = false",
        "scalar_subquery_error_on_multiple_rows = false",
        "TimeZone = 'Asia/Kathmandu'; SET Calendar = 'japanese'",
        "arrow_lossless_conversion = true",
    ],
    ["enable_optimizer = false"],
]
SETTINGS = [
    *(pytest.param("; SET ".join(group), id=f"group {n}") for n, group in enumerate(GROUPS)),
    *(pytest.param(one, marks=pytest.mark.slow) for group in GROUPS[:-1] for one in group),
]
# Ids that differ only in case tie, and so do NULL and timestamp ids. `big` has to be sampled.
TABLES = f"""{WAVES}
    CREATE SCHEMA other;
    CREATE TABLE s AS SELECT nullif(['a', 'A', 'é', 'B'][g + 1] || id // 8, 'a0') AS id, g,
        first(series) OVER (PARTITION BY id // 8 ORDER BY t.id)::FLOAT[24] AS series
    FROM t WHERE id < 200 ORDER BY t.id;
    CREATE TABLE z AS SELECT to_timestamp(-4e9 + id * 1e7) AS id, series FROM t WHERE id < 200;
    CREATE TABLE big AS SELECT id + 2000 * range AS id,
        [v * (1 + range / 9) FOR v IN series] AS series
    FROM t, range(5) ORDER BY 1;
    CREATE VIEW v AS FROM big; CREATE TABLE few AS FROM t WHERE id < 9"""
FITTED = "SELECT * EXCLUDE (seconds) FROM"
CALLS = [
    *(f"{FITTED} drop_fit('{name}', 0.95)" for name in ("t", "s", "z", "big", "v")),
    f"{FITTED} drop_fit('big', normalize := 'columns', model := 'É')",
    f"{FITTED} drop_fit('big', 0.95)",
    *[f"FROM drop_knn('big', {Q})"] * 3,
    f"FROM drop_knn('s', {Q}, 20)",
    f"SELECT epoch(id), rank FROM drop_knn('z', {Q})",
    f"FROM drop_knn('v', {Q}, among := range(5, 900), exclude := 30)",
    f"FROM drop_within('t', {Q}, 1)",
    "FROM few, drop_knn('big', series, 2)",
    "FROM drop_knn_join('big', 'few', 3)",
    "FROM drop_knn_join('s', k := 3)",
    "FROM drop_knn_join('s', 's', 2)",
    "FROM drop_dbscan('s', 1, 9)",
    "SELECT drop_project(series, 't') z, drop_reconstruct(z, 't') FROM few",
    "SELECT drop_residual(series, 't') FROM few",
    "FROM drop_check('big')",
    "FROM drop_basis('É')",
    f"{FITTED} drop_trace('big')",
    f"{FITTED} drop_compare('s', label := 'id', methods := ['drop', 'paa'])",
    "CREATE TABLE m AS FROM drop_embed('s', 'pca', clusters := 2)",
    "FROM m",
    "WITH e AS (SELECT id, series[1] x, series[9] y FROM big) FROM drop_embed_quality('big', 'e')",
    "SELECT ref FROM drop_export('s', 's.parquet')",
    f"{FITTED} drop_import('s.parquet', 'e')",
    "CALL drop_delete('É')",
    "CALL drop_restore('É')",
    f"{FITTED} drop_models()",
]


def results(folder, setting):
    with pytest.MonkeyPatch.context() as patch, drop_sql.connect(folder / "a.duckdb") as con:
        tune(con, ReadSizes(large=100_000))
        patch.chdir(folder)
        con.execute(f"{TABLES}; SET arrow_output_version = '1.5'; SET {setting}")
        time.sleep(0.03)
        return [sorted(rows(con, sql), key=repr) for sql in CALLS]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return results(tmp_path_factory.mktemp("plain"), "threads = 2")


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_function_gives_the_same_rows(expected, tmp_path, setting):
    for sql, found, wanted in zip(CALLS, results(tmp_path, setting), expected):
        assert found == wanted, sql
