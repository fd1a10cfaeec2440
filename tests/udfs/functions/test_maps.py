"""drop_embed and drop_embed_quality."""

import sys

import duckdb
import naive
import numpy as np
import pytest
from helpers import create, record, refused, rows, value, walks
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import drop_sql
from drop_sql import limits
from drop_sql.embed import maps

pytestmark = pytest.mark.filterwarnings("error")
every_method = pytest.mark.parametrize("method", maps.METHODS[1:])


@pytest.fixture
def con(reused):
    return reused


def fit(con, x, settings="tlb := 1", ids=None):
    create(con, "t", np.asarray(x), ids)
    con.execute(f"CALL drop_fit('t', {settings})").fetchall()


def embed(con, method, more=""):
    sql = f"SELECT x, y FROM drop_embed('t', ?{more}) ORDER BY id"
    return np.array(rows(con, sql, method), float).reshape(-1, 2)


@pytest.mark.parametrize("method", ["pca", "mds"])
def test_a_plane_keeps_its_distances_in_its_own_units(con, method):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 30, (900, 2)) @ rng.normal(size=(2, 12)) + 1e4
    fit(con, x)
    assert naive.stress(x, embed(con, method)) < 2e-3


@pytest.mark.parametrize(
    "method",
    [
        "mds",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("pca", "ica", "isomap", "lle", "curve")
        ),
    ],
)
def test_the_same_on_any_thread_count(method):
    with drop_sql.connect() as con:
        fit(con, walks(130_000, 6), "0.9")  # two row groups
        sql = "FROM drop_embed('t', ?, range(0, 130000, 97), 5) ORDER BY id"
        con.execute("SET threads = 4")
        first = rows(con, sql, method)
        con.execute("SET threads = 1")
        assert rows(con, sql, method) == first


@every_method
def test_a_few_rows(con, method):
    fit(con, x := walks(12, 6))
    for count in (0, 1, 2, 3, 4, 5, 11, 12):
        xy = embed(con, method, f", range({count}), clusters := 3")
        assert len(xy) == count and np.isfinite(xy).all()
        if count <= 3:
            np.testing.assert_allclose(pdist(xy), pdist(x[:count]), rtol=1e-6)


@every_method
def test_twins_share_a_place(con, method):
    fit(con, np.tile(walks(20, 6), (40, 1)))
    xy = embed(con, method).reshape(40, 20, 2)
    assert np.allclose(xy, xy[0], atol=1e-5) and pdist(xy[0]).min() > 1e-3


@every_method
def test_equal_rows_are_one_point_and_one_cluster(con, method):
    fit(con, np.full((30, 4), 0.1))
    assert rows(
        con, "SELECT DISTINCT * EXCLUDE (id) FROM drop_embed('t', ?, clusters := 3)", method
    ) == [(0, 0, 0, "pca")]


@every_method
def test_one_component_is_a_line(con, method):
    fit(con, walks(50, 6), "k := 1")
    xy = embed(con, method)
    line = np.array(rows(con, "SELECT drop_project(series)[1] FROM t ORDER BY id"))
    np.testing.assert_allclose(pdist(xy), pdist(line), atol=1e-4)
    assert not xy[:, 1].any()


def test_a_null_series_has_no_place_and_moves_nobody(con):
    create(con, "t", walks(40, 3))
    rows(con, "CALL drop_fit('t', missing := 'skip')")
    sql = "FROM drop_embed('t', clusters := 2) ORDER BY id"
    before = rows(con, sql)
    con.execute("INSERT INTO t VALUES (40, NULL), (41, [1, NULL, 2]), (42, [1, 1 / 0, 2])")
    assert rows(con, sql) == before + [(id, None, None, None, "mds") for id in (40, 41, 42)]
    assert np.isnan(embed(con, "lle", ", [40, 41], 2")).all()


@pytest.mark.parametrize("id", ["'it''s ' || id", "DATE '2020-01-01' + id::INT", "{'a': id}"])
def test_ids_of_any_type(con, id):
    create(con, "plain", walks(30, 4))
    con.execute(f"CREATE TABLE t AS SELECT {id} AS id, series FROM plain; CALL drop_fit('t', 1)")
    con.execute("CREATE TABLE m AS FROM drop_embed('t', among := (SELECT list(id)[:20] FROM t))")
    assert rows(con, "SELECT id FROM m") == rows(con, "SELECT id FROM t LIMIT 20")
    assert record(con, "FROM drop_embed_quality('t', 'm')")["pairs"] == 190


@pytest.mark.parametrize("among", ["NULL", "[]", "[-1]", "(SELECT list(id) FROM ecg WHERE false)"])
def test_among_nothing(ecg, among):
    assert rows(ecg, f"FROM drop_embed('ecg', among := {among}, clusters := 2)") == []


def test_among_is_the_map_of_those_rows_alone(ecg):
    ecg.execute("CREATE VIEW early AS FROM ecg WHERE label = 'early'")
    assert rows(ecg, "FROM drop_embed('ecg', 'pca', (SELECT list(id) FROM early))") == rows(
        ecg, "FROM drop_embed('ecg', 'pca', source := 'early')"
    )


def test_clusters_are_numbered_from_the_largest(con):
    kind = np.repeat([2, 0, 1], [10, 50, 30])
    fit(con, 100 * np.eye(3)[kind] + walks(90, 3))
    found = rows(con, "SELECT cluster FROM drop_embed('t', clusters := 3) ORDER BY id")
    assert [cluster for (cluster,) in found] == list(kind)
    assert value(con, "SELECT count(cluster) FROM drop_embed('t')") == 0


def test_auto_goes_by_the_rows_to_map(con):
    fit(con, walks(maps.QUICK_MDS + 1, 3))
    sql = "SELECT DISTINCT method FROM drop_embed('t', among := range(?))"
    assert [value(con, sql, count) for count in (100, maps.QUICK_MDS + 1)] == ["mds", "pca"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("'ecg', 'tsne'", "method must be one of 'auto', 'pca', .* not 'tsne'"),
        ("'ecg', NULL", "method must be .* not NULL"),
        ("'ecg', clusters := 0", "clusters must be a whole number from 1 to 1,000, not 0"),
    ],
)
def test_bad_arguments(ecg, arguments, message):
    with refused(f"drop_embed: {message}"):
        rows(ecg, f"FROM drop_embed({arguments})")


def test_too_many_rows_are_refused_but_some_of_them_are_not(ecg, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE", 1_000)
    with refused("over the limit of 1,000; map some of the rows"):
        rows(ecg, "FROM drop_embed('ecg')")
    assert len(rows(ecg, "FROM drop_embed('ecg', among := range(9))")) == 9


def test_without_scikit_learn(ecg, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with refused(r"drop_embed: cannot import sklearn; run: pip install 'drop-sql\[embed\]'"):
        rows(ecg, "FROM drop_embed('ecg')")


def quality(con, map):
    return record(con, f"WITH m AS ({map}) FROM drop_embed_quality('t', 'm')")


@pytest.mark.parametrize("count, tolerance", [(160, 1e-9), (4_500, 0.02)])
def test_quality_is_against_the_prepared_series(con, count, tolerance):
    fit(con, x := walks(count, 10).astype(float), "k := 3, normalize := 'z'")
    x = ((x - x.mean(axis=1)[:, None]) / x.std(axis=1)[:, None])[:1_200]
    true, shown = pdist(x), pdist(embed(con, "pca")[:1_200])
    bins = [d.argsort().argsort() * 16 // len(d) for d in (shown, true)]
    joint = np.histogram2d(*bins, 16)[0] / len(true)
    given = (joint / joint.sum(axis=1)[:, None])[joint > 0]
    found = quality(con, "FROM drop_embed('t', 'pca')")
    assert found.pop("pairs") == min(count * (count - 1) // 2, 100_000)
    assert found == pytest.approx(
        {
            "stress": np.sqrt(1 - (true @ shown) ** 2 / (true @ true) / (shown @ shown)),
            "spearman": spearmanr(true, shown).statistic,
            "entropy": -joint[joint > 0] @ np.log2(given),
        },
        abs=tolerance,
        rel=tolerance,
    )


def test_quality_of_the_best_and_worst_maps(con):
    fit(con, np.ldexp(walks(100, 2).astype(float), 400))
    best = quality(con, "SELECT id, 1e150 * series[2] AS x, 1e150 * series[1] AS y FROM t")
    assert list(best.values()) == pytest.approx([0, 1, 0, 4_950], abs=1e-9)
    worst = quality(con, "SELECT id, 0 AS x, 0 AS y FROM t")
    assert list(worst.values()) == pytest.approx([1, None, 4, 4_950], abs=1e-3)


def test_quality_ignores_order_and_rows_without_a_place_or_a_series(con):
    fit(con, walks(5_000, 3))
    con.execute("CREATE TABLE map AS SELECT id, series[1] AS x, series[3] AS y FROM t")
    assert quality(con, "FROM map ORDER BY x") == quality(con, "FROM map")
    con.execute("UPDATE t SET series = NULL WHERE id = 0")
    odd = "VALUES (5, NULL, 1), (6, 'nan'::DOUBLE, 1), (-1, 1, 1)"
    assert quality(con, f"FROM map WHERE id < 5 UNION ALL {odd}")["pairs"] == 6
    for count in (0, 2):
        assert list(quality(con, f"FROM map WHERE id < {count}").values()) == [None, None, None, 0]


def test_quality_refuses_what_is_not_one_map(con):
    fit(con, walks(9, 3))
    with pytest.raises(duckdb.Error, match="drop_embed_quality: 't' has no column x; a map needs"):
        rows(con, "FROM drop_embed_quality('t', 't')")
    with refused("'m' has an id more than once"):
        quality(con, "FROM drop_embed('t', 'pca') UNION ALL FROM drop_embed('t', 'mds')")
