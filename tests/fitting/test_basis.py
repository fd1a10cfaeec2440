"""Principal components, by each solver and at any offset or scale."""

import tracemalloc

import naive
import numpy as np
import pytest
from generated import low_rank
from helpers import walks

import drop_sql
from drop_sql.fitting import basis


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("solver", ["halko", "exact"])
@pytest.mark.parametrize("shape", [(400, 90), (90, 400)])
def test_solvers_agree_with_the_svd(solver, precise, shape):
    x = walks(*shape)
    found = basis.principal(x, 30, np.random.default_rng(0), solver=solver, precise=precise)
    weights = found.first(8).normalized().weights
    np.testing.assert_allclose(np.abs(weights @ naive.pca(x)[:8].T), np.eye(8), atol=2e-2)
    np.testing.assert_allclose(weights @ weights.T, np.eye(8), atol=1e-13)
    assert (weights[np.arange(8), np.abs(weights).argmax(axis=1)] > 0).all()


def test_an_offset_leaves_the_basis_alone():
    x = np.random.default_rng(0).standard_normal((1_000, 4), np.float32) * np.float32([8, 4, 2, 1])
    plain, moved = drop_sql.fit(x, 0.95), drop_sql.fit(x + np.float32(10_000), 0.95)
    np.testing.assert_allclose(moved.components, plain.components, atol=1e-3)
    np.testing.assert_allclose(moved.project(x + np.float32(10_000)), plain.project(x), atol=1e-2)


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-25, "f4"), (1e25, "f4"), (1e-200, "f8"), (1e200, "f8")]
)
def test_a_scale_leaves_the_basis_alone(scale, dtype):
    x = walks(600, 32)
    scaled = drop_sql.fit((x.astype(float) * scale).astype(dtype))
    np.testing.assert_allclose(scaled.components, drop_sql.fit(x).components, atol=1e-3)


def test_a_few_enormous_rows_do_not_drown_the_rest():
    x = low_rank(200, 60, 5)
    x[:3] *= 1e9
    model = drop_sql.fit(x)
    assert model.k <= 5
    assert naive.tlb(x, model.components) >= 0.98


def test_long_series_build_no_square_matrix():
    x = walks(200, 20_000)
    tracemalloc.start()
    model = drop_sql.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.tlb_low >= 0.98 and peak < 20_000**2 * 4 / 8
