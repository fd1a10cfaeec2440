"""Fitting, storing and applying models through SQL."""

import shutil

import duckdb
import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import create, matrix, record, refs, refused, rows, value, walks

import drop_sql
from drop_sql.catalog.record import SCHEMA


def weights(con, model):
    return matrix(con, "SELECT weights FROM drop_basis(?)", model)


def test_the_main_job_survives_reopening_and_renaming(data, path, tmp_path):
    with drop_sql.connect(path) as con:
        con.execute("CREATE TABLE ecg AS FROM read_parquet(?)", [f"{data}/ucr/ECG5000.parquet"])
        fit = value(con, "SELECT drop_fit('ecg', 0.98)")
        before = rows(con, "SELECT id, drop_project(series) FROM ecg")
    with drop_sql.connect(shutil.move(path, tmp_path / "renamed.duckdb")) as con:
        assert rows(con, "SELECT id, drop_project(series) FROM ecg") == before
        near = rows(con, "FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), k := 5)")
    assert 18 <= fit["k"] == len(before[0][1]) <= 24 and near[0] == (7, 0, 1)


def test_sql_and_numpy_give_one_model(con):
    create(con, "t", x := walks(3_000, 40))
    fit, model = record(con, "CALL drop_fit('t', 0.95, seed := 3)"), drop_sql.fit(x, 0.95, seed=3)
    np.testing.assert_array_equal(weights(con, "t"), model.components)
    assert (fit["ref"], fit["source"], fit["d"], fit["rows_total"]) == ("t@1", "t", 40, 3_000)
    assert record(con, "FROM drop_models()") == fit
    assert [r[:4] for r in rows(con, "FROM drop_trace('t')")] == [r[:4] for r in model.trace]
    for sql, expected in (
        ("drop_project(series)", model.project(x)),
        ("drop_residual(series)", model.residual(x)),
        ("drop_reconstruct(drop_project(series))", model.reconstruct(model.project(x))),
    ):
        np.testing.assert_allclose(matrix(con, f"SELECT {sql} FROM t"), expected, atol=1e-4)


@pytest.mark.parametrize("count", [500, 20_000])
def test_types_and_kinds_of_source_give_one_model(con, count, tmp_path):
    x = np.round(4 * walks(count, 12))
    sources = ["pandas_frame", "polars_frame", "v", str(tmp_path / "t.parquet")]
    for type in ("INTEGER[]", "DOUBLE[]", "DECIMAL(9, 2)[]", "FLOAT[12]", "SMALLINT[12]"):
        sources.append(f"t{len(sources)}")
        create(con, sources[-1], x, type=type)
    create(con, "t", x)
    con.execute(f"CREATE VIEW v AS FROM t; COPY t TO '{sources[3]}'")
    con.register("pandas_frame", pd.DataFrame({"series": list(x)}))
    con.register("polars_frame", pl.DataFrame({"series": x}))
    for source in ("t", *sources):
        rows(con, "CALL drop_fit(?)", source)
        np.testing.assert_allclose(weights(con, source), weights(con, "t"), atol=1e-4)
    for source in sources[4:]:
        found = matrix(con, f"SELECT drop_project(series, 't') FROM {source} LIMIT 9")
        expected = matrix(con, "SELECT drop_project(series, 't') FROM t LIMIT 9")
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("normalize", ["none", "columns"])
def test_the_thread_count_does_not_change_the_model(con, normalize):
    create(con, "t", walks(260_000, 8))
    for threads in (1, 4, 2):
        con.execute(f"SET threads = {threads}")
        assert record(con, "CALL drop_fit('t', normalize := ?)", normalize)["version"] == 1


@pytest.mark.parametrize("order", ["sorted", "interleaved"])
def test_the_promise_holds_in_any_row_order(con, order):
    rng, count = np.random.default_rng(0), 80_000
    sensor = np.arange(count) // (count // 8) if order == "sorted" else np.arange(count) % 8
    x = np.einsum("ij,ijk->ik", rng.normal(size=(count, 2)), rng.normal(size=(8, 2, 40))[sensor])
    create(con, "t", x)
    assert record(con, "CALL drop_fit('t')")["rows_sampled"] < count / 10
    assert naive.tlb(x[rng.choice(count, 2_500)], weights(con, "t")) >= 0.98


def test_versions(ecg):
    assert record(ecg, "CALL drop_fit('ecg')")["ref"] == "ecg@1"
    ecg.execute("CREATE TABLE kept AS SELECT drop_project(series) AS z FROM ecg")
    assert record(ecg, "CALL drop_fit('ECG', 0.8)")["ref"] == "ecg@2"
    assert value(ecg, "SELECT len(drop_project(series, 'Ecg')) FROM ecg LIMIT 1") < 9
    assert value(ecg, "SELECT len(drop_reconstruct(z, 'ecg@1')) FROM kept LIMIT 1") == 140
    with refused("drop_reconstruct: model 'ecg' has 2 versions"):
        rows(ecg, "SELECT drop_reconstruct(z) FROM kept")
    with refused("gives . coordinates, not"):
        rows(ecg, "SELECT drop_reconstruct(z, 'ecg@2') FROM kept")
    assert value(ecg, "CALL drop_delete('ecg@2')") == 1
    assert record(ecg, "CALL drop_fit('ecg', 0.8)")["ref"] == "ecg@3"
    assert rows(ecg, "SELECT deleted FROM drop_delete('ecg'), range(2)") == [(2,), (2,)]
    assert record(ecg, "CALL drop_fit('ecg')")["ref"] == "ecg@4"
    with refused("no 'ecg@9'; the versions are 'ecg@4'"):
        rows(ecg, "FROM drop_basis('ecg@9')")
    with refused("would clash"):
        rows(ecg, "CALL drop_fit('ecg', model := 'ecg@4')")


def test_refits_repeat_to_the_last_bit(ecg):
    assert {record(ecg, "CALL drop_fit('ecg')")["version"] for _ in range(40)} == {1}


def test_a_refit_keeps_columns_and_preparation(ecg):
    ecg.execute("CREATE TABLE t AS SELECT id AS key, series AS a, series[:50] AS b FROM ecg")
    with refused("2 series columns, a, b; choose with series := 'a'"):
        rows(ecg, "CALL drop_fit('t')")
    rows(ecg, "CALL drop_fit('t', series := 'B', id := 'key', normalize := 'z', length := 30)")
    rows(ecg, "CALL drop_fit('t', 0.9)")
    rows(ecg, "CALL drop_fit('t', normalize := 'none', length := NULL)")
    columns = "series_column, id_column, normalize, d"
    assert rows(ecg, f"SELECT {columns} FROM drop_sql.models WHERE model = 't'") == [
        *[("b", "key", "z", 30)] * 2,
        ("b", "key", "none", 50),
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT drop_fit('ecg', 0.5) WHERE false",
        "SELECT drop_fit('ecg', 0.5) FROM ecg WHERE id < 0",
        "SELECT CASE WHEN count(*) = 0 THEN drop_fit('ecg', 0.5) END FROM ecg",
        "DESCRIBE SELECT drop_fit('ecg', 0.5)",
        "EXPLAIN FROM drop_fit('ecg', 0.5)",
        "PREPARE p AS SELECT drop_fit('ecg', 0.5)",
        "EXPLAIN FROM drop_delete('ecg')",
        "FROM drop_delete('ecg') WHERE false",
    ],
)
def test_a_call_that_is_not_run_stores_nothing(ecg, sql):
    rows(ecg, sql)
    assert refs(ecg) == ["ecg@1"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT drop_fit('ecg', 0.5) FROM ecg",
        "SELECT fit.k, fit.d FROM (SELECT drop_fit('ecg', 0.5) AS fit)",
        "SELECT count(*) FROM drop_fit('ecg', 0.5)",
        "CREATE TABLE log AS FROM drop_fit('ecg', 0.5)",
    ],
)
def test_a_call_that_is_run_stores_once(ecg, sql):
    rows(ecg, sql)
    assert refs(ecg) == ["ecg@1", "ecg@2"]


def test_a_prepared_statement_and_a_view_follow_a_refit(ecg):
    query = "list_transform(range(140), lambda i: i / 140)"
    ecg.execute(f"PREPARE p AS SELECT len(drop_project({query}))")
    ecg.execute(f"CREATE VIEW v AS SELECT len([drop_project(s) FOR s IN [{query}]][1])")
    for k in (3, 5):
        rows(ecg, "CALL drop_fit('ecg', k := ?)", k)
        assert value(ecg, "EXECUTE p") == value(ecg, "FROM v") == k
    assert len(value(ecg, f"SELECT drop_project({query})::FLOAT[5]")) == 5


def test_one_statement_sees_one_version(ecg):
    other = drop_sql.register(ecg.cursor())

    def refit(id):
        if id == 5_000:
            rows(other, "CALL drop_fit('ecg', k := 2)")
        return True

    ecg.create_function("refit", refit, ["BIGINT"], "BOOLEAN", side_effects=True)
    ecg.execute("CREATE TABLE long AS SELECT range * 2000 + id AS id, series FROM ecg, range(5)")
    sizes = rows(ecg, "SELECT DISTINCT len(drop_project(series)) FROM long WHERE refit(id)")
    assert len(sizes) == 1 and refs(ecg) == ["ecg@1", "ecg@2"]


def test_a_fit_sees_the_open_transaction_and_outlives_it(con):
    con.execute("BEGIN")
    create(con, "t", walks(100, 9))
    assert record(con, "CALL drop_fit('t')")["rows_total"] == 100
    assert value(con, "SELECT count(drop_project(series)) FROM t") == 100
    con.execute("ROLLBACK")
    assert refs(con) == ["t@1"]
    with refused("drop_knn_join: cannot read 't'.*source :="):
        rows(con, "FROM drop_knn_join('t')")


def test_a_source_means_what_the_caller_sees_and_stays_so(con):
    con.execute("CREATE SCHEMA s; ATTACH ':memory:' AS other")
    for count, name in enumerate(("t", "s.t", "other.t"), 10):
        create(con, name, walks(count, 9))
    con.execute("CREATE TEMP TABLE t AS FROM t LIMIT 5")
    for source, count in (("t", 5), ("memory.main.t", 10), ("s.t", 11), ("other.t", 12)):
        assert record(con, "CALL drop_fit(?)", source)["rows_total"] == count
    con.execute("DROP TABLE temp.t; USE s")
    assert record(con, "CALL drop_fit('t', model := 'm')")["rows_total"] == 11
    for use in ("memory.main", "other"):
        con.execute(f"USE {use}")
        assert (
            value(con, "WITH t AS (SELECT 1) SELECT count(*) FROM drop_knn_join('m', k := 1)") == 11
        )


def test_which_model_a_projection_takes(con):
    with refused("drop_project: there is no model;.*CALL.*lazy"):
        rows(con, "SELECT drop_project([1, 2])")
    for name, d, k in (("a", 4, 1), ("b", 5, 2), ("c", 6, 3), ("d", 6, 4)):
        create(con, name, walks(20, d))
        rows(con, "CALL drop_fit(?, k := ?)", name, k)
    mixed = "(VALUES (range(4)), (NULL), (range(5)), (range(4))) v(s)"
    assert rows(con, f"SELECT len(drop_project(s)) FROM {mixed}") == [(1,), (None,), (2,), (1,)]
    named = "(VALUES ('d'), (NULL), ('c')) v(m)"
    assert rows(con, f"SELECT len(drop_project(range(6), m)) FROM {named}") == [(4,), (None,), (3,)]
    with refused("2 models take length 6; name one of 'c', 'd'"):
        rows(con, "SELECT drop_project(range(6))")
    with refused("model 'a' takes series of length 4, not 6; fit with length := 4 to resample"):
        rows(con, "SELECT drop_project(range(6), 'a')")


def test_check_tells_drift(ecg):
    report = record(ecg, "FROM drop_check('ecg')")
    x = matrix(ecg, "SELECT series FROM ecg")
    assert report["holds"] and report["target"] == 0.98
    assert report["tlb"] == pytest.approx(naive.tlb(x, weights(ecg, "ecg")), abs=0.002)
    create(ecg, "drifted", drifted := walks(20_000, 140))
    report = record(ecg, "FROM drop_check('ecg', source := 'drifted')")
    assert not report["holds"]
    assert report["tlb"] == pytest.approx(naive.tlb(drifted[:2_000], weights(ecg, "ecg")), abs=0.02)


def test_register_writes_nothing_and_a_read_only_fit_lasts_until_closing(path):
    with duckdb.connect(path) as con:
        create(con, "t", walks(50, 9))
    with open(path, "rb") as file:
        before = file.read()
    drop_sql.register(drop_sql.connect(path)).close()
    with drop_sql.connect(path, read_only=True) as con:
        assert record(con, "CALL drop_fit('t')")["stored"] is False
        assert value(con, "SELECT count(*) FROM drop_knn_join('t', k := 1)") == 50
        assert value(con, "CALL drop_delete('t')") == 1
        assert record(con, "CALL drop_fit('t')")["ref"] == "t@2"
    with drop_sql.connect(path, read_only=True) as con, open(path, "rb") as file:
        assert refs(con) == [] and file.read() == before


def test_register_survives_a_rollback():
    with duckdb.connect() as con:
        con.execute("BEGIN")
        create(con, "t", walks(50, 9))
        assert record(drop_sql.register(con), "CALL drop_fit('t')")["version"] == 1
        con.execute("ROLLBACK")
        assert refs(drop_sql.register(con)) == ["t@1"]


def test_plain_duckdb_projects_from_the_tables(tmp_path):
    path = tmp_path / "drop_sql.duckdb"  # the database has the schema's name
    with drop_sql.connect(path) as con:
        create(con, "ecg", walks(200, 30))
        rows(con, "CALL drop_fit('ecg')")
        expected = matrix(con, "SELECT drop_project(series) FROM ecg")
    with duckdb.connect(shutil.move(path, tmp_path / "plain.duckdb")) as con:
        assert con.sql("FROM drop_sql.models").columns == SCHEMA.names
        found = matrix(
            con,
            """SELECT [list_dot_product(w, series::DOUBLE[]) - list_dot_product(w, mean)
                       FOR w IN components] FROM ecg, drop_sql.models ORDER BY id""",
        )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_source_may_be_a_view_over_our_own_functions(ecg):
    ecg.execute(
        """CREATE VIEW near AS SELECT id, series
        FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), 50) JOIN ecg USING (id)"""
    )
    assert record(ecg, "CALL drop_fit('near')")["rows_total"] == 50
    assert len(rows(ecg, "FROM drop_knn_join('near', 'near', 2)")) == 100
