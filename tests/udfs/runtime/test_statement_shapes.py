"""A call gives the same rows wherever it stands in a statement."""

import gc
import threading

import duckdb
import pytest
from helpers import WAVES, Q, refused, rows, value

import drop_sql
from drop_sql.udfs import registration
from drop_sql.udfs.runtime.job import Job

# More callers than DuckDB passes in two batches. Each asks about the row `own` of `t`.
CALLERS = """CREATE TABLE o AS SELECT i AS caller, id AS own, series, 1 + i % 3 AS k,
    i % 2 = 0 AS exact, i % 5 * 0.2 AS radius, i % 4 AS team
    FROM range(4500) r(i) JOIN t ON id = i % 2000"""


@pytest.fixture(scope="module")
def con():
    with drop_sql.connect() as connection:
        rows(connection, f"{WAVES} {CALLERS}; CALL drop_fit('t')")
        yield connection


@pytest.mark.parametrize("threads", [1, 8])
def test_arguments_vary_from_row_to_row_across_batches(con, threads):
    con.execute(f"SET threads = {threads}")
    wanted = value(con, "SELECT sum(k) FROM o")
    found = """SELECT count(*), count_if(rank = 1 AND id = own)
        FROM o, drop_knn('t', series, k, exact := exact)"""
    assert rows(con, found) == [(wanted, 4_500)]
    teams = """SELECT count_if(id % 4 = team)
        FROM o, drop_knn('t', series, k, among := (SELECT list(id) FROM t WHERE g = team))"""
    assert value(con, teams) == wanted
    pairs = "SELECT count(*), sum(hash(caller, id)) FROM o, "
    assert rows(con, f"{pairs} drop_within('t', series, radius)") == rows(
        con, f"{pairs} t WHERE list_distance(o.series, t.series) <= radius"
    )


@pytest.mark.parametrize(
    ("relation", "count"),
    [
        ("(FROM o WHERE caller < 0), drop_knn('t', series, k)", 0),
        ("(FROM o WHERE false), drop_within('t', series, radius)", 0),
        ("o LEFT JOIN LATERAL drop_knn('t', if(exact, series, NULL), 2) ON true", 6_750),
        (f"drop_knn('t', {Q}, 3) a, drop_knn('t', {Q}, 4) b", 12),
        (f"(FROM drop_knn('t', {Q}, 3) UNION ALL FROM drop_knn('t', {Q}, 3))", 6),
        ("o WHERE EXISTS (FROM drop_within('t', series, radius) WHERE id = caller)", 2_000),
        ("o WHERE caller IN (SELECT id FROM drop_knn('t', series, 1))", 2_000),
        ("(FROM o, drop_knn('t', series, 2) LIMIT 3)", 3),
        (f"range(3) r(i), LATERAL (FROM drop_knn('t', {Q}, 3) WHERE rank > i)", 6),
        (f"range(2) a(i), LATERAL (FROM range(3) b(j), drop_knn('t', {Q}, i + j + 1))", 15),
    ],
)
def test_a_call_under_joins_subqueries_and_limits(con, relation, count):
    sql = f"SELECT count(*) FROM {relation}"
    assert con.execute(sql).fetchall() == con.sql(sql).fetchall() == [(count,)]


@pytest.mark.parametrize(
    "around",
    [
        "FROM {}",
        "FROM range(3), {} ORDER BY ALL",
        "WITH u AS NOT MATERIALIZED (FROM {}) FROM u JOIN u AS v USING (id) ORDER BY ALL",
        """WITH RECURSIVE r(n, id) AS (SELECT 0, 0::BIGINT UNION
            SELECT n + 1, k.id FROM r, {} k WHERE n < 3) FROM r ORDER BY ALL""",
    ],
)
@pytest.mark.parametrize("call", ["knn('t', {}, 4, without := [0])", "within('t', {}, 0.7)"])
def test_constants_on_a_small_table_need_no_thread(con, monkeypatch, around, call):
    by_thread = around.replace("NOT ", "").format("drop_" + call.format(f"(SELECT {Q})"))
    expected = rows(con, by_thread)
    monkeypatch.setattr(Job, "start", None)
    assert rows(con, around.format("drop_" + call.format(Q))) == expected != []


def test_a_small_table_of_series_that_are_far_too_long(con):
    con.execute("""CREATE TEMP TABLE long AS
        SELECT range AS id, repeat([1::FLOAT], 4000) AS series FROM range(2100)""")
    with refused("model 't' takes series of length 24"):
        rows(con, f"FROM drop_knn('t', {Q}, source := 'long')")


def test_a_cte_as_the_source_of_lateral_queries(con):
    lateral = """SELECT count(*) FROM range(4) r(i), LATERAL (
        WITH u AS (FROM t WHERE g = {}) FROM drop_knn('t', {}, i + 1, source := 'u'))"""
    assert value(con, lateral.format(1, Q)) == 10
    with pytest.raises(duckdb.Error, match="source differs from one caller to the next"):
        rows(con, lateral.format("i", Q))


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize(
    "call",
    [
        "FROM drop_knn_join('t', k := 2)",
        "SELECT t.id query_id, n.id FROM t, drop_knn('t', series, 2) n",
    ],
)
def test_a_call_that_duckdb_copies_is_right_or_refused(con, call, threads):
    sql = f"""SET threads = {threads}; WITH u AS {{}} ({call})
        SELECT count(*) FROM u a JOIN u b ON a.id = b.query_id"""
    assert value(con, sql.format("")) == 8_000
    try:
        assert value(con, sql.format("NOT MATERIALIZED")) == 8_000
    except duckdb.Error as error:
        assert "MATERIALIZED" in str(error)


def test_finished_calls_leave_no_job_behind(con):
    for id in range(20):
        assert value(con, f"SELECT id FROM drop_knn('t', {Q}, among := [?])", id) == id
    for thread in threading.enumerate():
        if thread.name.startswith("drop_"):
            thread.join()
    gc.collect()
    jobs = [each for each in gc.get_objects() if type(each) is Job]
    session = registration.register(con)
    assert sum(job.statement.session is session for job in jobs) <= 1
