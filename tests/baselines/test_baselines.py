"""The baseline methods, against slow and obvious versions of them."""

import tracemalloc

import numpy as np
import pytest
from helpers import create, matrix, read_matrix, record, refused, rows, walks
from scipy.spatial.distance import cdist, pdist
from threadpoolctl import threadpool_limits

import drop_sql
from drop_sql import limits

BASELINES = ["pca", "halko", "svd", "fft", "paa", "random"]
every_baseline = pytest.mark.parametrize("method", BASELINES)


@pytest.fixture(autouse=True, scope="module")
def quick_oracles():
    """On a busy machine, BLAS threads make many small products tens of times slower."""
    with threadpool_limits(1, "blas"):
        yield


def true_tlb(x, reduced):
    whole, kept = pdist(x), pdist(reduced)
    return np.mean(kept[whole > 0] / whole[whole > 0])


def slowly_reduced(method, x, k):
    x, d = x.astype(float), x.shape[1]
    if method == "paa":
        parts = [x[:, i * d // k : (i + 1) * d // k] for i in range(k)]
        return np.column_stack([part.mean(axis=1) * part.shape[1] ** 0.5 for part in parts])
    if method == "fft":
        spectrum = np.fft.rfft(x, norm="ortho")
        spectrum[:, 1 : (d + 1) // 2] *= 2**0.5
        return np.delete(spectrum.view(float), 1, axis=1)[:, :k]
    centred = x if method == "svd" else x - x.mean(axis=0)
    return x @ np.linalg.svd(centred, full_matrices=False)[2][:k].T


def slowly_least_k(method, x, target):
    d = x.shape[1]
    widest = slowly_reduced(method, x, d)
    reduced = (
        slowly_reduced(method, x, k) if method == "paa" else widest[:, :k] for k in range(1, d + 1)
    )
    return next(k for k, z in enumerate(reduced, 1) if true_tlb(x, z) >= target)


@pytest.mark.parametrize("method", ["pca", "svd", "fft", "paa"])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (24, 1), (24, 7), (24, 24), (25, 10), (25, 25)])
def test_a_fixed_k_keeps_the_distances_of_the_textbook_method(method, d, k):
    x = walks(60, d) + 3
    model = drop_sql.fit(x, method=method, k=k)
    expected = slowly_reduced(method, x, k)
    assert (model.k, model.target) == (k, None)
    np.testing.assert_allclose(pdist(model.reduce(x)), pdist(expected), atol=1e-8)
    assert model.tlb == pytest.approx(true_tlb(x, expected))


def test_the_full_svd_is_the_same_in_blocks():
    x = walks(20_000, 64) + 100
    model = drop_sql.fit(x, method="pca", k=5)
    _, singular, expected = np.linalg.svd(x - x.mean(axis=0, dtype=float), full_matrices=False)
    np.testing.assert_allclose(np.abs(model.components @ expected[:5].T), np.eye(5), atol=1e-6)
    np.testing.assert_allclose(model.variance_ratio, singular[:5] ** 2 / (singular**2).sum(), 1e-5)
    assert (model.rows_sampled, model.rows_skipped) == (20_000, 0)


@pytest.mark.parametrize("method", ["pca", "halko", "svd", "fft", "paa"])
@pytest.mark.parametrize("target", [0.75, 0.98, 0.997])
def test_k_is_the_least_where_every_pair_is_measured(method, target):
    x = walks(100, 90, seed=1) + 5
    assert drop_sql.fit(x, target, method=method).k == slowly_least_k(method, x, target)


@every_baseline
@pytest.mark.parametrize("seed", range(2))
def test_the_target_holds_and_k_is_near_the_least_on_sampled_pairs(method, seed):
    x = walks(300, 70, seed)
    x[::50] = np.random.default_rng(seed).normal(0, 20, (6, 70))  # rare rows that fit badly
    model = drop_sql.fit(x, 0.95, method=method, seed=seed)
    reduced = model.reduce(x)
    assert true_tlb(x, reduced) >= 0.95
    assert 0.95 <= model.tlb_low <= model.tlb <= model.tlb_high
    if method == "random":
        assert true_tlb(x, reduced[:, :-2]) < 0.95
    else:
        assert model.k <= slowly_least_k(method, x, 0.95) + 2


def test_paa_finds_a_k_that_its_successors_do_not_match():
    x = np.random.default_rng(0).standard_normal((400, 6)).repeat(10, axis=1)
    assert true_tlb(x, slowly_reduced("paa", x, 7)) < 0.9
    assert drop_sql.fit(x, 0.99, method="paa").k == 6


def test_paa_keeps_its_last_segments_though_they_hold_nothing():
    x = np.pad(walks(300, 30), ((0, 0), (0, 30)))
    model = drop_sql.fit(x, method="paa")
    assert (np.count_nonzero(model.components, axis=0) == 1).all()
    assert len(model.tlb_curve) == model.k
    assert 0.98 <= model.tlb_low <= true_tlb(x, model.reduce(x))


@every_baseline
@pytest.mark.parametrize("shape", [(12, 40), (200, 15)])
def test_tlb_1_loses_nothing(method, shape):
    x = walks(*shape) + 2
    model = drop_sql.fit(x, 1, method=method)
    most = {"pca": len(x) - 1, "halko": len(x) - 1, "svd": len(x)}.get(method, shape[1])
    assert (model.k, model.tlb_low) == (min(most, shape[1]), 1)
    np.testing.assert_allclose(pdist(model.reduce(x)), pdist(x), rtol=1e-9)


@pytest.mark.parametrize("method", ["pca", "halko"])
def test_a_target_too_near_1_to_test_gives_the_rank(method):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3_000, 3)) @ rng.standard_normal((3, 8))
    assert drop_sql.fit(x, 1 - 1e-9, method=method).k == 3


@every_baseline
@pytest.mark.parametrize("target", [0.98, 1])
@pytest.mark.parametrize("count", [5, 300])
def test_equal_rows_need_one_component(method, target, count):
    model = drop_sql.fit(np.tile(np.arange(9.0), (count, 1)), target, method=method)
    assert (model.k, model.tlb) == (1, 1)


@every_baseline
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_scale_changes_nothing_and_null_series_are_skipped(method, scale):
    x = np.vstack([walks(80, 30), np.full((3, 30), np.nan)])
    plain, model = (drop_sql.fit(y, method=method, missing="skip") for y in (x, x * scale))
    assert (model.k, model.rows_skipped) == (plain.k, 3)
    np.testing.assert_allclose(model.variance_ratio, plain.variance_ratio, atol=1e-5)


@every_baseline
def test_k_may_exceed_the_number_of_rows(method):
    weights = drop_sql.fit(walks(5, 30), method=method, k=20).components
    np.testing.assert_allclose(weights @ weights.T, np.eye(20), atol=1e-12)


@pytest.mark.parametrize("method", ["halko", "random"])
def test_the_seed_decides_the_basis(method):
    x = walks(200, 60)
    a, b, c = (drop_sql.fit(x, method=method, seed=seed).weights for seed in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@every_baseline
def test_long_series_need_no_square_matrix(method):
    rng, d = np.random.default_rng(0), 20_000
    x = rng.standard_normal((20, 3)) @ np.sin(np.outer([1, 2, 3], np.linspace(0, 2 * np.pi, d)))
    tracemalloc.start()
    model = drop_sql.fit(x, method=method, k=10 if method == "random" else None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.k < 40
    assert peak < d * d  # an eighth of a d × d matrix


@pytest.mark.parametrize("method", ["halko", "fft", "paa", "random"])
def test_a_basis_past_the_limit_is_refused_and_one_within_it_is_not(method, monkeypatch):
    x = np.random.default_rng(0).standard_normal((120, 200))
    monkeypatch.setattr(limits, "BASIS", 60 * 200)
    with pytest.raises(drop_sql.DropError, match="over the limit of 12,000; lower tlb"):
        drop_sql.fit(x, method=method)
    assert drop_sql.fit(x, 0.8 if method == "halko" else 0.42, method=method).k > 32


@every_baseline
def test_every_other_function_works_on_a_baseline(con, method):
    x = walks(400, 50) + 7
    create(con, "t", x)
    fitted = record(con, "FROM drop_fit('t', 0.9, method := ?)", method)
    assert (fitted["method"], fitted["rows_sampled"]) == (method, 400)
    weights = matrix(con, "SELECT weights FROM drop_basis('t') ORDER BY component")
    np.testing.assert_allclose(weights @ weights.T, np.eye(fitted["k"]), atol=1e-6)

    reduced = matrix(con, "SELECT drop_project(series) FROM t ORDER BY id")
    back = matrix(con, "SELECT drop_reconstruct(drop_project(series)) FROM t ORDER BY id")
    residual = matrix(con, "SELECT drop_residual(series) FROM t ORDER BY id")
    assert true_tlb(x, reduced) >= 0.9
    np.testing.assert_allclose(pdist(back), pdist(reduced), atol=1e-3)
    np.testing.assert_allclose(residual, np.linalg.norm(x - back, axis=1), atol=1e-3)
    assert record(con, "FROM drop_check('t')")["holds"]
    assert rows(con, "SELECT decision FROM drop_trace('t') ORDER BY round")[-1] == ("stop",)

    nearest = cdist(x, x).argsort(axis=1)
    found = matrix(con, "SELECT id FROM drop_knn('t', ?, k := 5) ORDER BY rank", x[3].tolist())
    assert found.tolist() == nearest[3, :5].tolist()
    found = matrix(con, "SELECT id FROM drop_knn_join('t', k := 3) ORDER BY query_id, rank")
    assert found.tolist() == nearest[:, 1:4].ravel().tolist()


def test_a_full_svd_past_the_limit_names_the_alternatives(con, monkeypatch):
    create(con, "t", walks(50, 50))
    monkeypatch.setattr(limits, "BASIS", 2_000)
    with refused("drop_fit: a full SVD.* is 2,500, .*use method := 'halko' or 'drop'"):
        rows(con, "FROM drop_fit('t', method := 'pca')")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pca", "fft", "paa"])
@pytest.mark.parametrize("name", ["ArrowHead", "ItalyPowerDemand"])
def test_real_series_get_about_the_least_k(data, name, method):
    x = read_matrix(data / f"ucr/{name}.parquet")
    assert drop_sql.fit(x, 0.9, method=method).k - slowly_least_k(method, x, 0.9) in (0, 1)
