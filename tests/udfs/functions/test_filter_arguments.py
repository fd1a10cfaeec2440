"""What metrics and filters make of odd types, gaps, writes and mistakes."""

import numpy as np
import pytest
from helpers import WAVES, Q, column, create, refused, rows, value, walks
from sklearn.cluster import DBSCAN
from tuning import indexes, tune


@pytest.fixture
def waves(reused):
    rows(reused, WAVES + "CALL drop_fit('t')")
    return reused


@pytest.mark.parametrize(
    ("own", "asked"),
    [
        ("id % 3", "(id % 3 / 2)::DECIMAL(4, 1)"),
        ("[0.0, -0.0::DOUBLE, 'nan', '-inf'][id % 4 + 1]::DOUBLE", "(id % 2)::FLOAT"),
        ("DATE '2020-01-01' + (id % 3)::INT", "TIMESTAMP '2020-01-01' + to_hours(12 * id)"),
        ("['a', 'B', 'b', 'A'][id % 4 + 1] COLLATE NOCASE", "['A', 'b'][id % 2 + 1]"),
        ("['b', 'a'][id % 2 + 1]::ENUM('b', 'a')", "['a', 'b'][id % 2 + 1]::ENUM('b', 'a')"),
        ("[to_days(30), to_months(1), to_hours(1)][id % 3 + 1]", "to_months((id % 2)::INT)"),
        ("{'a': id % 2, 'b': nullif(id % 3, 0)}", "{'a': id % 2, 'b': nullif(id % 3, 0)}"),
        ("(id % 3)::UBIGINT + 18446744073709551000", "id::HUGEINT + 18446744073709551000"),
        ("id % 2 = 0", "id % 3 = 0"),
        ("NULL::TEXT", "'a'"),
    ],
)
def test_columns_compare_as_in_sql(waves, own, asked):
    waves.execute(f"""CREATE TABLE u AS SELECT id, series, {own} AS "a'b" FROM t WHERE id < 12;
        CREATE TABLE q AS SELECT id, series, {asked} AS "A'B" FROM t WHERE id < 4""")
    for name, test in (("same", "="), ("different", "<>"), ("before", "<")):
        call = f"drop_knn_join('t', 'q', 99, source := 'u', {name} := 'a''b')"
        plain = f"""SELECT q.id, u.id FROM q, u WHERE u."a'b" {test} q."a'b" ORDER BY ALL"""
        assert rows(waves, f"SELECT query_id, id FROM {call} ORDER BY ALL") == rows(waves, plain)
    groups = """SELECT count(DISTINCT "a'b") + count_if("a'b" IS NULL) FROM u"""
    found = rows(waves, f"FROM drop_knn('t', {Q}, 99, source := 'u', one_per := 'a''b')")
    assert len(found) == value(waves, groups)


@pytest.mark.parametrize(
    ("id", "without"),
    [("id", "[0.0, 1.5, NULL]"), ("id", "['0']"), ("('A' || id) COLLATE NOCASE", "['a0', 'z']")],
)
def test_without_leaves_out_what_in_finds(waves, id, without):
    waves.execute(f"CREATE TABLE u AS SELECT {id} AS id, series FROM t WHERE t.id < 4")
    sql = f"SELECT id FROM drop_knn('t', {Q}, source := 'u', without := {{}}) ORDER BY id"
    every = column(waves, "SELECT id FROM u ORDER BY id")
    assert column(waves, sql.format(without)) == every[1:]
    for nothing in ("NULL", "[]", "[NULL]", "(SELECT list(id) FROM u WHERE false)"):
        assert column(waves, sql.format(nothing)) == every


@pytest.mark.parametrize("small", [0, 2**30], ids=["sketched", "held"])
@pytest.mark.parametrize("source", ["t", "v"])
@pytest.mark.parametrize(("gap", "metric"), [("NULL", "ip"), ("0", "cosine")])
def test_a_gap_fails_exactly_the_searches_whose_filters_it_passes(con, small, source, gap, metric):
    tune(con, small=small).execute(f"""{WAVES} CALL drop_fit('t'); CREATE VIEW v AS FROM t;
        CREATE OR REPLACE TABLE t AS SELECT id, g,
            if(id = 9, [{gap} FOR v IN series], series) AS series FROM t;
        CREATE TABLE good AS FROM t WHERE id IN (0, 4); CREATE TABLE bad AS FROM t WHERE id < 2""")
    more = f"source := '{source}', metric := '{metric}'"
    for streamed in (20, 20, 20, 0):
        tune(con, small=small, streamed=streamed)
        assert len(rows(con, f"FROM drop_knn('t', {Q}, 2, without := [9], {more})")) == 2
        assert len(rows(con, f"FROM drop_knn_join('t', 'good', 2, same := 'g', {more})")) == 4
        for call in (f"knn('t', {Q}, without := [8]", "knn_join('t', 'bad', same := 'g'"):
            with refused(r"\(id 9\) has a gap"):
                rows(con, f"FROM drop_{call}, {more})")
    assert bool(indexes(con).served) == (source == "t")


@pytest.mark.parametrize("small", [0, 2**30], ids=["sketched", "held"])
def test_columns_that_change_in_place_are_read_anew(con, small):
    rows(
        tune(con, small=small),
        f"{WAVES} CREATE TABLE q AS FROM t LIMIT 3; CREATE VIEW v AS FROM t; CALL drop_fit('t')",
    )
    search = "FROM drop_knn_join('t', 'q', 3, source := ?, same := 'g', one_per := 'id')"
    for write in (
        *["SELECT 1"] * 4,
        "BEGIN; UPDATE t SET id = -id",
        "ROLLBACK",
        *["CHECKPOINT"] + ["SELECT 1"] * 4,
        "UPDATE t SET g = (g + 1) % 4",
        *["CHECKPOINT"] + ["SELECT 1"] * 4,
        "UPDATE t SET id = id // 2",
        "DELETE FROM t WHERE id % 3 = 0",
        "INSERT INTO t FROM q",
        "BEGIN; INSERT INTO t SELECT -id, g, series FROM q",
    ):
        con.execute(write)
        for _ in range(2):
            before = indexes(con).served
            assert rows(con, search, "t") == rows(con, search, "v")
    assert indexes(con).served > before


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("name AS (chr(65 + (id + getvariable('x'))::INT % 2))", "SET VARIABLE x = 1"),
        ("name TEXT DEFAULT 'A'", "SET default_collation = 'nocase'"),
    ],
)
def test_keys_that_change_with_no_write(con, column, change):
    tune(con, small=2**30).execute(f"""{WAVES} SET VARIABLE x = 0; CALL drop_fit('t');
        CREATE TABLE u (id BIGINT, series DOUBLE[], {column}); CREATE VIEW v AS FROM u;
        CREATE TABLE q AS SELECT id, series, if(id = 0, 'A', 'a') AS name FROM t LIMIT 2;
        INSERT INTO u (id, series) SELECT id, series FROM t""")
    search = "FROM drop_knn_join('t', 'q', 3, source := ?, same := 'name')"
    first, *_ = [rows(con, search, "u") for _ in range(6)]
    con.execute(change)
    assert first != rows(con, search, "u") == rows(con, search, "v")


def test_a_small_table_that_nobody_writes_to_is_not_read(con):
    rows(tune(con, small=2**30), WAVES + "CALL drop_fit('t')")
    search = f"FROM drop_knn('t', {Q}, among := [3, 4], without := [4])"
    for _ in range(5):
        rows(con, f"FROM drop_knn('t', {Q})")
    assert "memory.main.t" not in rows(con, f"EXPLAIN (FORMAT json) {search}")[0][1]
    assert column(con, search) == [3]


def test_dbscan_and_inexact_search_by_cosine(reused):
    create(reused, "t", x := walks(300, 16) * np.random.default_rng(0).uniform(1, 1e3, (300, 1)))
    rows(reused, "CALL drop_fit('t', 1)")
    found = rows(
        reused,
        "SELECT coalesce(cluster, -1), is_core FROM drop_dbscan('t', 0.03, 4, metric := 'cosine')",
    )
    expected = DBSCAN(0.03, min_samples=4, metric="cosine").fit(x)
    cores = expected.core_sample_indices_
    assert [(row, c) for row, (c, core) in enumerate(found) if core] == [
        *zip(cores, expected.labels_[cores])
    ]
    search = "FROM drop_knn_join('t', k := 2, metric := 'COSINE', exact := ?)"
    np.testing.assert_allclose(rows(reused, search, False), rows(reused, search, True), atol=1e-6)


def test_constant_series_are_no_motif_under_z(waves):
    waves.execute("UPDATE t SET series = [id FOR v IN series] WHERE id < 9")
    rows(waves, "CALL drop_fit('t', normalize := 'z')")
    assert value(waves, "SELECT min(id) FROM drop_motifs('t', 999)") == 9


def test_patterns_of_few_rows_and_other_ids(waves):
    waves.execute("CREATE VIEW v AS SELECT 'n' || id AS id, series FROM t WHERE t.id < 3")
    assert len(rows(waves, "FROM drop_motifs('t', source := 'v')")) == 1
    assert sorted(column(waves, "FROM drop_discords('t', source := 'v')")) == ["n0", "n1", "n2"]
    for function, among in [(f, a) for f in ("motifs", "discords") for a in ("[1]", "NULL")]:
        assert rows(waves, f"FROM drop_{function}('t', among := {among})") == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (f"knn('t', {Q}, metric := 'l1')", "metric must be one of 'euclidean', 'cosine', 'ip'"),
        (f"knn('t', {Q}, metric := NULL)", "metric must be one of .* not NULL"),
        (f"knn('t', {Q}, metric := 'ip', exact := false)", "leave out exact := false"),
        ("dbscan('t', 1, metric := 'ip')", "DBSCAN needs a distance"),
        (f"within('t', {Q}, -1, metric := 'cosine')", "radius must be a distance of 0 or more"),
        ("within_join('t', NULL, metric := 'ip')", "radius must be a number, not NULL"),
        (f"knn('t', {Q}, without := 3)", "without must be a list of ids"),
        (f"knn('t', {Q}, without := '*')", "without must be a list of ids"),
        (f"knn('t', {Q}, one_per := ['g'])", "one_per must be a column's name in quotes, not"),
        ("knn_join('t', same := NULL)", "same must be a column's name .* not NULL"),
        ("knn_join('t', same := [])", "same must be a column's name"),
        ("motifs('t', different := ['g', NULL])", "different must be a column's name"),
        ("discords('t', before := 'g; --')", "'t' has no before column 'g; --'; it has id, g"),
        ("knn_join('t', 'q', same := 'g')", "'g' is BIGINT in 't' but VARCHAR in 'q'; cast"),
        ("knn('t', [0 FOR v IN range(24)], metric := 'cosine')", "the query .* all zeros"),
        ("motifs('t', 0)", "k must be a whole number"),
    ],
)
def test_mistakes(waves, call, message):
    waves.execute("CREATE VIEW q AS SELECT id, series, 'x' AS g FROM t")
    with refused(message):
        rows(waves, f"FROM drop_{call}")
