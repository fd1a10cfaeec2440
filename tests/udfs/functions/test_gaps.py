"""A gap in a series is an error unless the model says what to do with it."""

import time

import naive
import numpy as np
import pytest
from helpers import Q, column, create, record, refused, rows, value, walks
from tuning import tune

import drop_sql

REMEDIES = "missing := 'skip' .* missing := 'interpolate'"
SPOIL = "UPDATE t SET series = series[:4] || [{}] || series[6:] WHERE id = 7"


@pytest.fixture
def con(reused):
    return reused


@pytest.mark.parametrize(
    "call",
    [
        *(f"knn('t', {Q})", f"within('t', {Q}, 0.1)", f"knn('t', {Q}, exact := false)"),
        *("knn_join('t')", "knn_join('t', 'few')", "dbscan('t', 1)", "embed('t')"),
        *("check('t')", "fit('t')", "fit('t', method := 'fft')", "compare('t')"),
    ],
)
def test_every_reader_names_the_row_and_both_remedies(waves, call):
    waves.execute("CREATE VIEW few AS FROM t WHERE id < 3")
    for gap in ("NULL", "'NaN'::DOUBLE", "'-Infinity'::DOUBLE"):
        waves.execute(SPOIL.format(gap))
        with refused(rf"\(id 7\) has a gap: .* position 5; .*{REMEDIES}"):
            rows(waves, f"FROM drop_{call}")


@pytest.mark.parametrize("function", ["drop_project", "drop_residual"])
def test_row_functions_show_the_series_and_pass_null_on(waves, function):
    waves.execute(SPOIL.format("NULL"))
    with refused(rf"{function}: the series \[.*\] has a gap.*{REMEDIES}"):
        rows(waves, f"SELECT {function}(series) FROM t")
    assert value(waves, f"SELECT count({function}(series)) FROM t WHERE id <> 7") == 1_999
    assert value(waves, f"SELECT {function}(NULL::FLOAT[])") is None


def test_a_query_with_a_gap_is_an_error_and_a_null_one_finds_nothing(waves):
    waves.execute(f"CREATE TABLE q AS SELECT 70 AS id, {Q}[:23] || [NULL] AS series")
    for call in ("knn('t', (SELECT series FROM q))", "knn_join('t', 'q')"):
        with refused(f"the query .* has a gap.*{REMEDIES}"):
            rows(waves, f"FROM drop_{call}")
    assert rows(waves, "FROM drop_knn('t', NULL)") == []


def test_zeros_are_a_gap_only_where_a_direction_is_needed(waves):
    rows(waves, "CALL drop_fit('t', model := 'unit', normalize := 'unit')")
    waves.execute("UPDATE t SET series = [0 FOR v IN series] WHERE id = 7")
    assert len(rows(waves, f"FROM drop_knn('t', {Q})")) == 10
    with refused(r"\(id 7\) has a gap: all zeros"):
        rows(waves, f"FROM drop_knn('unit', {Q})")


def test_dbscan_leaves_out_rows_that_have_no_series(waves):
    waves.execute("UPDATE t SET series = NULL WHERE g = 1")
    found = column(waves, "SELECT id FROM drop_dbscan('t', 1)")
    assert found == [id for id in range(2_000) if id % 4 != 1]


def test_numpy_names_the_row():
    model = drop_sql.fit(x := walks(20_000, 8))
    x[12_345, 2] = np.nan
    for call in (model.project, model.residual, lambda x: drop_sql.fit(x, method="pca")):
        with pytest.raises(drop_sql.DropError, match=r"\(row 12345\) has a gap.*skip.*interpolate"):
            call(x)
    assert np.isnan(model.project([x[0], None])[1]).all()
    assert np.isnan(drop_sql.fit(x, missing="skip").project(x)[12_345]).all()
    with pytest.raises(drop_sql.DropError, match="lacks some of its coordinates"):
        model.reconstruct([[np.nan] + [1.0] * (model.k - 1)])


@pytest.mark.parametrize("source", ["t", "v"])
@pytest.mark.parametrize(
    ("bad", "message"),
    [("series[:15] || ['inf'::FLOAT]", "has a gap"), ("series[:2]", "length 16, not 2")],
)
def test_a_search_fails_exactly_when_a_bad_row_passes_its_filter(path, source, bad, message):
    x, even = walks(9_000, 16), "(SELECT list(range) FROM range(0, 9000, 2))"
    with drop_sql.connect(path) as con:
        create(tune(con), "clean", x)
        con.execute(
            f"""CREATE TABLE t AS SELECT id, if(id = 8001, {bad}, series) AS series FROM clean;
            CREATE VIEW v AS FROM t; CALL drop_fit('clean')"""
        ).fetchall()
        time.sleep(0.03)
        search = f"FROM drop_knn('clean', ?, ?, source := '{source}', among := {{}})"
        expected = naive.knn(x[::2], range(0, 9_000, 2), x[1], 4_500)
        for k in (5, 5, 5, 4_500):  # a scan, the build of an index, its use, and every row
            naive.assert_same(rows(con, search.format(even), x[1].tolist(), k), expected[:k])
            for among in ("'*'", f"{even} || [8001]", "[1, 8001]"):
                with refused(f"(?=.*id 8001).*{message}"):
                    rows(con, search.format(among), x[1].tolist(), k)


@pytest.mark.parametrize("normalize", ["none", "columns"])
def test_a_table_of_nearly_nothing_but_nulls_is_fitted(con, normalize):
    con.execute(
        """CREATE TABLE t AS SELECT i AS id,
        CASE WHEN i % 33333 = 0 THEN [sin(i), cos(i), i % 7] END AS series
        FROM range(1000000) r(i)"""
    )
    fit = record(con, "CALL drop_fit('t', normalize := ?)", normalize)
    assert fit["d"] == 3 and fit["tlb"] >= 0.98
