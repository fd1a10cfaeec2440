"""Samples of rows and of pairs."""

import numpy as np
import pytest
from helpers import walks
from scipy.spatial.distance import pdist

import drop_sql
from drop_sql.fitting import sample


def test_samples_from_a_partial_pool_are_uniform_over_the_table():
    rng, total = np.random.default_rng(0), 20_000

    def draw(size):
        rows = rng.permutation(total)[:size]
        return rows, rows[:, None].astype(float)

    pool = sample.Pool(draw, total, rng)
    trained = pool.sample(2_000).rows[:, 0]
    sampled = pool.rows[np.concatenate(pool.pairs(2_000)), 0]
    assert not pool.whole and len(set(trained)) == 2_000
    assert np.isin(sampled, trained).mean() == pytest.approx(0.1, abs=0.02)
    assert sampled.mean() == pytest.approx(total / 2, rel=0.04)


@pytest.mark.parametrize("rows", [2, 100, 5_000, 40_000])
def test_equal_rows_need_one_dimension(rows):
    model = drop_sql.fit(np.tile(np.float32([0.1, 0.2, 0.7]), (rows, 1)))
    assert (model.k, model.tlb) == (1, 1)


@pytest.mark.parametrize(("rows", "distinct"), [(3_000, 30), (20_000, 200), (5_000, 1)])
def test_mostly_equal_rows_do_not_inflate_the_tlb(rows, distinct):
    x = np.ones((rows, 24), np.float32)
    x[-distinct:] = odd = walks(distinct, 24)
    model = drop_sql.fit(x, 0.95)
    to_the_rest = np.linalg.norm((odd - 1) @ model.components.T, axis=1)
    total = (to_the_rest / np.linalg.norm(odd - 1, axis=1)).sum() * (rows - distinct)
    total += (pdist(odd @ model.components.T) / pdist(odd)).sum()
    true = total / (distinct * (rows - distinct) + distinct * (distinct - 1) / 2)
    assert true >= 0.95 and model.tlb == pytest.approx(true, abs=0.005)
