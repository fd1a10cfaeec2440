"""Neither a series' scale nor its rounding noise changes an answer."""

from itertools import product

import numpy as np
import pytest
from helpers import WAVES, Q, create, refused, rows, value, walks

import drop_sql


@pytest.fixture
def con(reused):
    return reused


@pytest.mark.parametrize(
    ("normalize", "power"),
    [("none", -100), ("none", 100), *product(["none", "z", "unit", "columns"], [-700, 700])],
)
def test_a_scaled_table_has_the_same_answers(con, power, normalize):
    con.execute(f"{WAVES} DELETE FROM t WHERE id >= 600")
    scale = 2.0**power
    unit = scale if normalize == "none" else 1
    con.execute(f"CREATE TABLE s AS SELECT id, [v * 2 ** {power} FOR v IN series] AS series FROM t")
    for name in "ts":
        rows(con, "CALL drop_fit(?, normalize := ?)", name, normalize)
    for sql in (
        "SELECT id, distance / $1 FROM drop_knn('{0}', (SELECT series FROM {0} WHERE id = 0))",
        "SELECT id, distance / $1 FROM drop_within('{0}', (SELECT series FROM {0} LIMIT 1), $1/2)",
        "SELECT id, distance / $1 FROM drop_knn_join('{0}', k := 2)",
        "SELECT id, distance / $1 FROM drop_knn_join('{0}', '{0}', 2, exact := false)",
        "SELECT coalesce(cluster, -1), is_core::INT FROM drop_dbscan('{0}', 0.3::DOUBLE * $1)",
        "SELECT id, drop_residual(series, '{0}') / $1 FROM {0}",
        "SELECT x / $1, y / $1 FROM drop_embed('{0}', 'pca')",
    ):
        found, expected = rows(con, sql.format("s"), unit), rows(con, sql.format("t"), 1.0)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=sql)


@pytest.mark.parametrize(("scale", "word"), [(1e200, "large"), (1e-200, "small")])
def test_coordinates_that_float_cannot_hold_are_refused(con, scale, word):
    create(con, "t", scale * walks(50, 6).astype(float))
    rows(con, "CALL drop_fit('t')")
    with refused(f"too {word} for FLOAT"):
        rows(con, "SELECT drop_project(series) FROM t")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", [0.3, -7e-20, 1e9 / 3])
def test_rounding_noise_is_constant(dtype, level):
    noise = np.where(np.arange(24) % 2, dtype(level), np.nextafter(dtype(level), dtype(np.inf)))
    for options in ({}, {"length": 9}, {"missing": "interpolate"}):
        model = drop_sql.fit(walks(30, 24), normalize="z", **options)
        assert not model.prepare([noise]).any() and not model.prepare([noise.tolist()]).any()
    x = walks(24, 5).astype(dtype)
    x[:, 2] = noise
    assert np.abs(drop_sql.fit(x, normalize="columns").prepare(x)[:, 2]).max() < 1e-6


@pytest.mark.parametrize("series", [[16_000_000, 16_000_001] * 12, [1e9, 1e9 + 1e-5] * 12])
def test_a_small_signal_on_a_large_offset_is_not(series):
    model = drop_sql.fit(walks(30, 24), normalize="z")
    np.testing.assert_allclose(model.prepare([series])[0], [-1, 1] * 12)


def test_rounding_noise_is_no_anomaly(waves):
    rows(waves, "CALL drop_fit('t', normalize := 'z')")
    noise = "[if(j % 2 = 0, 0.1::DOUBLE + 0.2, 0.3) FOR j IN range(24)]"
    constant = value(waves, f"SELECT drop_residual([0.3 FOR v IN {Q}])")
    assert value(waves, f"SELECT drop_residual({noise})") == constant < 0.1
