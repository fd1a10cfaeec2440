"""What a fitted model does to NumPy arrays."""

import numpy as np
import pytest
from helpers import walks

import drop_sql
from drop_sql.model import PART


def test_reconstruction_inverts_projection_but_for_the_residual():
    x = walks(300, 50) + np.float32(1_000)
    model = drop_sql.fit(x)
    np.testing.assert_allclose(model.project(x), (x - model.mean) @ model.components.T, atol=1e-4)
    missed = np.linalg.norm(model.reconstruct(model.project(x)) - x, axis=1)
    np.testing.assert_allclose(model.residual(x), missed, atol=1e-4)


@pytest.mark.parametrize("method", ["drop", "svd", "fft", "paa", "random"])
@pytest.mark.parametrize("scale", [1e-170, 1, 1e170])
def test_a_residual_keeps_its_digits_however_small_it_is(method, scale):
    model = drop_sql.fit(walks(300, 50).astype(float) * scale, method=method, k=5)
    inside, outside = model.components[0], np.linalg.svd(model.components)[2][-1]
    sizes = 10.0 ** np.arange(-6, 3)
    x = model.mean + scale * (inside + sizes[:, None] * outside)
    np.testing.assert_allclose(model.residual(x), scale * sizes, rtol=1e-8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_row_gives_the_same_bits_in_any_batch(dtype):
    x = walks(1_003, 140).astype(dtype)
    model = drop_sql.fit(x)
    for function in (model.project, model.residual):
        np.testing.assert_array_equal(function(x[::-1][3:])[::-1], function(x)[:-3])
        np.testing.assert_array_equal(function(x[7:8]), function(x)[7:8])


def test_a_long_batch_is_projected_in_parts():
    x = walks(PART + 1_000, 40)
    x[::7, 3] = np.nan
    model = drop_sql.fit(x, missing="skip")
    whole = model.project(x)
    np.testing.assert_array_equal(
        whole, np.vstack([model.project(y) for y in np.array_split(x, 9)])
    )
    assert np.isnan(whole[::7]).all() and np.isfinite(whole[1::7]).all()


def test_a_masked_value_is_a_gap():
    x = np.ma.masked_array(np.random.default_rng(0).normal(size=(50, 8)))
    model = drop_sql.fit(x, k=2)
    x[3, 4] = np.ma.masked
    for rows in (x, list(x)):
        with pytest.raises(drop_sql.DropError, match="gap"):
            model.project(rows)
