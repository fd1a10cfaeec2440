"""A series may be a list of channels, each of which is prepared alone."""

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import column, create, matrix, record, refused, rows, value, walks

import drop_sql

X = walks(900, 20).reshape(300, 3, 20) * np.float32([[1], [100], [0.01]]) + np.float32(5)
Z = naive.prepared(X.reshape(900, 20), "z").reshape(300, 60)


@pytest.fixture
def con(reused):
    return reused


def fitted(con, options, type="FLOAT[][]"):
    con.register("x", pa.table({"id": range(300), "s": X.tolist()}))
    con.execute(f"CREATE TABLE c AS SELECT id, s::{type} AS series FROM x")
    return record(con, f"CALL drop_fit('c', {options})")


@pytest.mark.parametrize("type", ["FLOAT[][]", "FLOAT[20][3]", "DOUBLE[20][]", "DOUBLE[][3]"])
def test_distance_is_over_all_channels_each_normalised_alone(con, type):
    assert fitted(con, "normalize := 'z'", type)["d"] == 60
    expected = naive.knn(Z, range(300), Z[4], 5)
    naive.assert_same(rows(con, "FROM drop_knn('c', ?, 5)", X[4].tolist()), expected)
    join = "SELECT id, distance FROM drop_knn_join('c', 'c', 5) WHERE query_id = 4"
    naive.assert_same(rows(con, join), expected)
    for call in ("dbscan('c', 1)", "embed('c')", "knn_join('c', k := 1)"):
        assert value(con, f"SELECT count(*) FROM drop_{call}") == 300
    assert record(con, "FROM drop_check('c')")["holds"]
    assert value(con, "SELECT rows_compared FROM drop_compare('c', methods := ['drop'])") == 300


def test_reconstruct_gives_the_channels_back(con):
    fitted(con, "1, normalize := 'z'")
    sql = "SELECT drop_reconstruct(drop_project(series, 'c'){}) FROM c"
    for model in ("", ", 'c'", ", if(id < 0, 'x', 'c')"):
        np.testing.assert_allclose(matrix(con, sql.format(model)), Z.reshape(X.shape), atol=1e-4)
    create(con, "flat", walks(20, 4))
    rows(con, "CALL drop_fit('flat', 1)")
    assert matrix(con, sql.format(", ?"), "c").shape == X.shape
    flat = "SELECT drop_reconstruct(drop_project(series)) FROM flat"
    assert matrix(con, flat).shape == (20, 4)
    with refused("name 'c@1' in a literal"):
        rows(con, sql.format(", if(id < 0, 'x', 'c')"))


def test_channels_are_filled_and_resampled_alone(con):
    assert fitted(con, "k := 9, length := 3, missing := 'interpolate'")["d"] == 9
    series = [[1, None], [None, 10, 20, 30, 40], [7]]
    found = value(con, "SELECT drop_reconstruct(drop_project(?::DOUBLE[][]))", series)
    np.testing.assert_allclose(found, [[1, 1, 1], [10, 20, 40], [7, 7, 7]], atol=1e-3)
    assert record(con, "CALL drop_fit('c', k := 9)")["ref"] == "c@1"
    con.execute("UPDATE c SET series = if(id = 1, NULL, [series[1], NULL, series[3]]) WHERE id < 2")
    assert column(con, "SELECT id FROM c WHERE drop_project(series) IS NULL ORDER BY id") == [0, 1]


@pytest.mark.parametrize(
    ("series", "message"),
    [
        ("series[:2]", "3 channels, not 2 channels"),
        ("[series[1][:19], series[2] || [0], series[3]]", "channels of length 20, not 19"),
        ("[series[1], NULL, series[3]]", "has a gap"),
    ],
)
def test_channels_that_do_not_fit_are_refused(con, series, message):
    fitted(con, "0.9")
    with refused("must be a list of 3 channels"):
        rows(con, "FROM drop_knn('c', range(60))")
    with refused("3 channels, not one flat list"):
        rows(con, "SELECT drop_project(range(60))")
    con.execute(f"UPDATE c SET series = {series} WHERE id = 9")
    with refused(f"(?=.*id 9).*{message}"):
        rows(con, "FROM drop_knn_join('c')")


def test_numpy_takes_channels_as_an_array_or_as_lists():
    model = drop_sql.fit(X, 1, normalize="z")
    np.testing.assert_allclose(model.reconstruct(model.project(X)), Z.reshape(X.shape), atol=1e-4)
    found = model.project([X[0], None, list(X[2])])
    np.testing.assert_array_equal(found[::2], model.project(X[:3])[::2])
    assert np.isnan(found[1]).all()


def test_plots_and_exports_take_channels(con, tmp_path):
    fitted(con, "0.9")
    assert len(drop_sql.plot.neighbours(con, "c", X[0].tolist(), 3).axes[0].lines) == 4
    assert len(drop_sql.plot.report(con, "c").axes) == 4
    rows(con, "CALL drop_export('c', ?)", path := str(tmp_path / "c.parquet"))
    rows(con, "CALL drop_import(?, 'copy')", path)
    assert value(con, "SELECT id FROM drop_knn('copy', ?, 1)", X[8].tolist()) == 8
