"""Whatever statement a function that writes stands in, nothing is gone for good."""

import shutil

import duckdb
import pytest
from helpers import WAVES, Q, column, output, record, refs, refused, rows, value

import drop_sql

STORED = "FROM drop_sql.models UNION ALL BY NAME FROM drop_sql.deleted ORDER BY model, version"
SHAPES = [
    "FROM {} LIMIT 0",
    "FROM {} OFFSET 1",
    "FROM {} WHERE (SELECT count(*) FROM t) < 0",
    "FROM {} JOIN t ON id < 0",
    "FROM t, {} ORDER BY id LIMIT 1",
    "SELECT EXISTS (FROM {}) FROM t WHERE id < 2",
    "SELECT CASE WHEN id < 0 THEN (SELECT count(*) FROM {}) END FROM t",
    "BEGIN; FROM {}; ROLLBACK",
]


@pytest.fixture
def three(waves, tmp_path, monkeypatch):
    """Three versions of `t`, and the first in a file."""
    monkeypatch.chdir(tmp_path)
    rows(waves, "CALL drop_fit('t', 0.9); CALL drop_fit('t', 0.8)")
    rows(waves, "CALL drop_export('t@1', 'm.parquet')")
    return waves


@pytest.mark.parametrize(
    "call",
    [
        *("drop_delete('t')", "drop_delete('t@1')", "drop_restore('t@3')", "drop_fit('t', 0.7)"),
        *("drop_import('m.parquet')", "drop_export('t@1', 'm.parquet')"),
    ],
)
def test_every_version_can_be_had_back(three, call):
    before = rows(three, STORED)
    for shape in SHAPES:
        rows(three, "CALL drop_delete('t@3')")
        rows(three, shape.format(call))
        if value(three, "SELECT count(*) FROM drop_sql.deleted"):
            rows(three, "CALL drop_restore('t')")
        assert rows(three, "FROM drop_sql.models ORDER BY version LIMIT 3") == before


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT drop_delete(ref) FROM drop_models() ORDER BY version LIMIT 1",
        "FROM drop_models() m, drop_delete(m.ref) ORDER BY version LIMIT 1",
        "FROM drop_models() m, drop_delete(ref) ORDER BY version LIMIT 1",
        "FROM drop_delete((SELECT min(ref) FROM drop_models()))",
    ],
)
def test_a_delete_takes_no_column(three, sql):
    with pytest.raises(duckdb.Error):
        rows(three, sql)
    assert refs(three) == ["t@1", "t@2", "t@3"]


def test_delete_restore_and_remove_for_good(three):
    found = rows(three, f"FROM drop_knn('t', {Q})")
    assert value(three, "CALL drop_delete(?)", "t@3") == 1
    assert value(three, "SELECT len(drop_project(series)) FROM t LIMIT 1") == value(
        three, "SELECT k FROM drop_models() WHERE version = 2"
    )
    assert value(three, "CALL drop_delete('T')") == 2
    for use in (f"FROM drop_knn('t', {Q})", "FROM drop_basis('t@2')", f"SELECT drop_project({Q})"):
        with refused(r"was deleted; bring it back with CALL drop_restore\('t"):
            rows(three, use)
    assert value(three, "CALL drop_restore('t@1')") == 1
    assert rows(three, f"FROM drop_knn('t', {Q})") == found
    three.execute("DELETE FROM drop_sql.deleted")
    with refused("nothing to restore"):
        rows(three, "CALL drop_restore('t')")
    assert record(three, "CALL drop_fit('t', 0.5)")["ref"] == "t@4"


def test_names_that_a_collation_would_confuse(waves):
    waves.execute("SET default_collation = 'nocase.noaccent'")
    rows(waves, "CALL drop_fit('t', 0.5, model := 'é'); CALL drop_fit('t', model := 'e')")
    rows(waves, "CALL drop_delete('é')")
    assert refs(waves) == ["e@1", "t@1"]


def test_two_models_never_share_one_file(three):
    with refused("two models would go to"):
        rows(three, "SELECT drop_export(ref, 'all.parquet') FROM drop_models()")


def test_a_read_only_database_restores_too(path):
    with duckdb.connect(path) as con:
        con.execute(WAVES)
    with drop_sql.connect(path, read_only=True) as con:
        rows(con, "CALL drop_fit('t'); CALL drop_delete('t'); CALL drop_restore('t')")
        assert refs(con) == ["t@1"]


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE t ALTER series TYPE FLOAT[] USING drop_project(series)",
        "alter table t alter g type double using drop_residual(series, 't')",
        "CREATE MACRO m(x) AS drop_residual(x); ALTER TABLE t ALTER g TYPE REAL USING m(series)",
        "ALTER TABLE t ALTER series TYPE DOUBLE[] USING drop_reconstruct(series)",
        "TRUNCATE t; ALTER TABLE t ALTER series TYPE FLOAT[] USING drop_project(series)",
        "ALTER TABLE t ALTER g TYPE TEXT USING drop_export('t', 'x.parquet').ref",
        "ALTER TABLE t ALTER g TYPE TEXT USING drop_import('x.parquet').ref",
    ],
)
def test_statements_that_could_not_be_replayed_are_refused(waves, sql):
    with refused("cannot stand in ALTER .* UPDATE t SET"):
        waves.execute(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE INDEX i ON t ((drop_residual(series)))",
        "ALTER TABLE t ALTER g TYPE TEXT USING drop_fit('t').ref",
    ],
)
def test_so_are_their_relatives(waves, sql):
    with pytest.raises(duckdb.BinderException):
        waves.execute(sql)


@pytest.mark.parametrize("persist", [False, True])
def test_the_database_opens_after_a_crash_whatever_calls_us(path, persist):
    sql = f"""{WAVES} CALL drop_fit('t');
        ALTER TABLE t ADD z FLOAT[] DEFAULT drop_project(range(24));
        UPDATE t SET z = drop_project(series);
        CREATE VIEW v AS SELECT drop_project(series) FROM t;
        CREATE TABLE c (s DOUBLE[] CHECK (drop_residual(s) < 9), z AS (drop_project(s)),
                        y AS (drop_reconstruct(drop_project(s))), n INTEGER);
        INSERT INTO c SELECT series, id FROM t;
        ALTER TABLE c ALTER n TYPE BIGINT; ALTER TABLE c ADD m INTEGER; ALTER TABLE c DROP m;
        SELECT 'ALTER', drop_project(series) FROM t JOIN t u USING (series) LIMIT 0"""
    crash = f"""con = drop_sql.register(duckdb.connect(sys.argv[1]), persist={persist})
con.execute(sys.argv[2]); os._exit(0)"""
    output(crash, path, sql)
    with drop_sql.connect(path) as con:
        assert rows(con, "SELECT z FROM c") == rows(con, "SELECT z FROM t") == rows(con, "FROM v")


def test_row_functions_stand_wherever_an_expression_can(waves):
    score = "drop_residual(series)"
    waves.execute(f"CREATE TABLE s AS SELECT id, g, {score} AS r FROM t")
    for sql in (
        "SELECT {0} AS x, x * 2 FROM {1}",
        "SELECT id FROM {1} QUALIFY row_number() OVER (PARTITION BY g ORDER BY {0} DESC) = 1",
        "SELECT round({0}, 1) AS x, count(*) FROM {1} GROUP BY round({0}, 1) HAVING max({0}) > 0.1",
        "SELECT round({0}, 1), count(*) FROM {1} GROUP BY ALL",
        "SELECT DISTINCT ON (g) id FROM {1} ORDER BY g, {0}",
        "SELECT a FROM {1} JOIN range(3) v(a) ON {0} * 9 > a",
        "SELECT (SELECT max(a + {0}) FROM range(3) v(a)) FROM {1}",
        "SELECT x FROM {1}, LATERAL (SELECT {0} AS x)",
        "SELECT [a * {0} FOR a IN [1, 2]] FROM {1}",
        "SELECT list(id ORDER BY {0}, id) FILTER ({0} > 0.1) FROM {1}",
        "UPDATE {1} SET g = g WHERE {0} > 0.1 RETURNING id, {0}",
    ):
        assert sorted(rows(waves, sql.format(score, "t"))) == sorted(
            rows(waves, sql.format("r", "s"))
        )
    both = "SELECT drop_project(series) AS z, drop_reconstruct(z) AS y, len(y) FROM t LIMIT 1"
    assert rows(waves, both)[0][2] == 24


def test_a_transaction_s_next_statement_sees_a_refit(waves):
    waves.execute("BEGIN")
    for k in (2, 3):
        rows(waves, "CALL drop_fit('t', k := ?)", k)
        assert column(waves, "SELECT DISTINCT len(drop_project(series)) FROM t") == [k]


def test_persisting_again_removes_macros_that_are_gone(path, tmp_path):
    with duckdb.connect(path) as con:
        con.execute("CREATE MACRO drop_delete(model) AS '_drop_' || model")
    with drop_sql.register(duckdb.connect(shutil.copy(path, tmp_path / "b")), True) as con:
        kinds = "SELECT DISTINCT function_type FROM duckdb_functions() WHERE function_name = ?"
        assert column(con, kinds, "drop_delete") == ["table_macro"]
