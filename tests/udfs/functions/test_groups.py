"""A model for each group."""

import pytest
from helpers import WAVES, Q, column, record, refs, refused, rows, value

import drop_sql
from drop_sql.udfs.storage import writing


@pytest.fixture
def grouped(reused):
    rows(reused, WAVES + "CALL drop_fit('t', 0.95, group_by := 'g')")
    return reused


def test_each_is_the_model_of_its_rows(grouped):
    assert refs(grouped) == [f"t/{g}@1" for g in range(4)]
    grouped.execute("CREATE TABLE two AS FROM t WHERE g = 2")
    rows(grouped, "CALL drop_fit('two', 0.95)")
    assert rows(grouped, "FROM drop_basis('T/2')") == rows(grouped, "FROM drop_basis('two')")
    for call in (f"knn({{}}, {Q})", "discords({})"):
        assert rows(grouped, "FROM drop_" + call.format("'t/2'")) == rows(
            grouped, "FROM drop_" + call.format("'two'")
        )
    assert value(grouped, "SELECT holds FROM drop_check('t/2')")
    assert value(grouped, f"SELECT id FROM drop_knn('t/2', {Q}, 1, source := 't')") == 0
    scores = "SELECT id, drop_residual(series, {}) FROM t WHERE g = 2 ORDER BY id"
    assert rows(grouped, scores.format("'t/' || g")) == rows(grouped, scores.format("'two'"))


def test_a_refit_keeps_what_still_fits_and_a_delete_covers_all(grouped):
    grouped.execute("UPDATE t SET series = [v + id * (n % 2) FOR v, n IN series] WHERE g = 1")
    again = "SELECT ref FROM drop_fit('t', 0.95, group_by := 'g')"
    assert column(grouped, again) == ["t/0@1", "t/1@2", "t/2@1", "t/3@1"]
    assert value(grouped, "CALL drop_delete('T')") == 5 and refs(grouped) == []
    assert value(grouped, "CALL drop_restore('t/1')") == 2
    assert column(grouped, again) == ["t/0@2", "t/1@2", "t/2@2", "t/3@2"]


def test_values_are_text_that_is_compared_exactly(path):
    values = ["a", "A", "a@1", "a/b", "", "'; --", "é"]
    with drop_sql.connect(path) as con:
        con.execute(WAVES)
        con.execute(
            "CREATE TABLE u AS FROM t SELECT *, (?::TEXT[])[id % 8 + 1] COLLATE NOCASE AS p",
            [values],
        )
        assert column(con, "SELECT model FROM drop_fit('u', group_by := 'p')") == [
            f"u/{v}" for v in sorted(values)
        ]
    with drop_sql.connect(path) as con:
        for number, each in enumerate(values):
            found = column(con, "SELECT DISTINCT id % 8 FROM drop_knn_join(?, k := 1)", f"U/{each}")
            assert found == [number]
        assert (
            value(
                con,
                "SELECT len(drop_reconstruct(drop_project(series, 'u/A'), 'u/A')) FROM u LIMIT 1",
            )
            == 24
        )
        assert value(con, "CALL drop_delete('u/A')") == 1 and len(refs(con)) == 6


def test_tiny_groups_get_lossless_models(reused):
    reused.execute(
        WAVES
        + """CREATE TABLE u AS SELECT id, if(id < 7, series, NULL) AS series, floor(sqrt(id)) p
            FROM t WHERE id < 16"""
    )
    found = rows(reused, "SELECT model, rows_total FROM drop_fit('u', group_by := 'p')")
    assert found == [("u/0.0", 1), ("u/1.0", 3), ("u/2.0", 5)]
    assert value(reused, "SELECT drop_residual(series, 'u/0.0') FROM u WHERE id = 0") == 0
    assert rows(reused, f"FROM drop_knn('u/0.0', {Q})") == [(0, 0, 1)]


def test_all_are_stored_or_none(con, monkeypatch):
    con.execute(WAVES + "UPDATE t SET series = [NULL] WHERE id = 7")
    with refused("in the group '3', .*id 7"):
        rows(con, "CALL drop_fit('t', group_by := 'g')")
    con.execute("DELETE FROM t WHERE id = 7")
    monkeypatch.setattr(
        writing, "table", lambda home, name: f"drop_sql.{name.replace('issued', 'no')}"
    )
    with refused("drop_fit"):
        rows(con, "CALL drop_fit('t', group_by := 'g')")
    assert refs(con) == []


def test_a_model_for_each_sensor(reused):
    reused.execute("""CREATE TABLE s AS SELECT i % 3 AS sensor, i % 2 AS lead,
        i // 6 * (1 + i % 3) AS t, sin(i // 6 / (2 + i % 3)) AS v FROM range(1200) r(i)""")
    fit = """FROM drop_fit('s', value := 'v', time := 't', per := 'lead', length := 9,
        group_by := 'sensor')"""
    assert rows(reused, f"SELECT model, rows_total {fit}") == [(f"s/{n}", 384) for n in range(3)]
    assert rows(
        reused, "SELECT DISTINCT per, stop - start FROM drop_knn_join('s/2', k := 1) ORDER BY 1"
    ) == [(0, 24), (1, 24)]
    assert column(reused, "SELECT rows_total FROM drop_fit('s', group_by := 'sensor')") == [384] * 3


def test_a_group_travels_and_the_scalar_form_refuses(grouped, tmp_path):
    rows(grouped, "CALL drop_export('t/3', ?)", file := str(tmp_path / "m.parquet"))
    assert record(grouped, "CALL drop_import(?, 'three')", file)["ref"] == "three@1"
    assert column(grouped, f"SELECT DISTINCT id % 4 FROM drop_knn('THREE', {Q})") == [3]
    with refused("group_by gives a row for each group"):
        rows(grouped, "SELECT drop_fit('t', group_by := 'g')")
