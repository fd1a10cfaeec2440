"""Wherever a relation is named, a CTE in scope comes first."""

import duckdb
import pytest
from helpers import WAVES, Q, column, record, refused, rows, value

import drop_sql

CTE = "WITH u AS (FROM t WHERE g = 1) "
RIVALS = {
    "nothing": "",
    "a table": "CREATE TABLE u AS FROM t",
    "a view": "CREATE VIEW u AS FROM t",
    "a temporary table": "CREATE TEMP TABLE u AS FROM t",
    "a table of another shape": "CREATE TABLE U AS SELECT 'x' AS key, [1] AS vector",
}
CALLS = [
    f"FROM drop_knn('t', {Q}, source := '{{}}')",
    f"FROM drop_within('t', {Q}, 2, source := '{{}}')",
    "FROM (FROM t LIMIT 3) q, drop_knn('t', q.series, source := '{}') ORDER BY ALL",
    "FROM drop_knn_join('t', '{}', 1)",
    "FROM drop_knn_join('t', k := 1, source := '{}')",
    "FROM drop_dbscan('t', 1, source := '{}')",
    "FROM drop_check('t', '{}')",
    "FROM drop_embed('t', 'pca', source := '{}')",
    "SELECT k, tlb, rows_total FROM drop_fit('{}')",
    "SELECT k, tlb, rows_compared FROM drop_compare('{}', methods := ['fft'])",
    "FROM drop_windows('{}', 'g', 'id', 3)",
]


@pytest.fixture(scope="module")
def expected():
    """What each call gives on a table of the CTE's rows."""
    with drop_sql.connect() as con:
        rows(con, f"{WAVES} CALL drop_fit('t'); CREATE TABLE same AS FROM t WHERE g = 1")
        return {sql: rows(con, sql.format("same")) for sql in CALLS}


@pytest.mark.parametrize("rival", RIVALS.values(), ids=RIVALS)
def test_a_cte_is_read_and_not_its_namesake(waves, expected, rival):
    waves.execute(rival or "SELECT 1")
    for sql in CALLS:
        assert rows(waves, CTE + sql.format("u")) == expected[sql], sql


@pytest.mark.parametrize("rival", ["", "CREATE TABLE u AS FROM t"])
def test_a_model_of_a_cte_remembers_no_source(waves, rival):
    waves.execute(rival or "SELECT 1")
    assert value(waves, CTE + "SELECT drop_fit('u').rows_total") == 500
    for prefix in ("", CTE):
        with refused("fitted on the CTE 'u'.* source :="):
            rows(waves, f"{prefix} FROM drop_knn('u', {Q})")
    assert value(waves, f"SELECT id FROM drop_knn('u', {Q}, 1, source := 't')") == 0


def test_a_remembered_source_is_never_swapped(waves):
    swapped = "WITH t AS (FROM main.t WHERE g = 1) "
    assert value(waves, f"{swapped} SELECT id FROM drop_knn('t', {Q}, 1)") == 0
    assert value(waves, f"{swapped} SELECT id FROM drop_knn('t', {Q}, 1, source := 'main.t')") == 0


def test_a_cte_and_a_python_variable(waves):
    u = waves.table("t").to_arrow_table()  # noqa: F841 (DuckDB finds it by its name)
    search = f"SELECT id FROM drop_knn('u', {Q}, 1)"
    assert waves.execute("SELECT drop_fit('u').rows_total").fetchall() == [(2_000,)]
    assert waves.execute(CTE + search).fetchall() == [(0,)]
    assert waves.execute(CTE + "SELECT drop_fit('u').rows_total").fetchall() == [(500,)]
    with refused("remembers no source"):
        waves.execute(search)


def test_a_cte_that_cannot_be_read_is_refused(waves):
    waves.execute("CREATE TABLE u AS FROM t")
    with refused("'u' has no series column 'series'; it has a; rename"):
        rows(waves, f"WITH u AS (SELECT 1 AS a) FROM drop_knn('t', {Q}, source := 'u')")
    with refused("cannot read 'nowhere'"):
        rows(waves, "CALL drop_fit('nowhere')")
    with pytest.raises(duckdb.CatalogException, match="nowhere"):
        rows(waves, f"{CTE} FROM drop_fit('nowhere')")


def test_a_cte_in_a_view_and_in_a_lazy_relation(waves):
    search = f"{CTE} SELECT id FROM drop_knn('t', {Q}, 3, source := 'u')"
    waves.execute(f"CREATE TABLE u AS FROM t; CREATE VIEW v AS {search}")
    found = column(waves, "FROM v")
    assert [id % 4 for id in found] == [1] * 3
    assert waves.sql(search).fetchall() == [(id,) for id in found]


def test_a_table_in_a_nested_schema(waves):
    waves.execute("CREATE SCHEMA a; CREATE SCHEMA a.b; CREATE TABLE a.b.u AS FROM t WHERE g = 1")
    for name in ("a.b.u", "memory.a.b.u"):
        assert record(waves, "CALL drop_fit(?)", name)["rows_total"] == 500
        assert value(waves, f"SELECT id % 4 FROM drop_knn(?, {Q}, 1)", name) == 1
