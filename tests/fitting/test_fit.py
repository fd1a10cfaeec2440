"""DROP's loop, on NumPy arrays."""

import naive
import numpy as np
import pytest
from generated import low_rank
from helpers import walks
from threadpoolctl import threadpool_limits

import drop_sql
from drop_sql.fitting import basis, drop


@pytest.fixture(autouse=True, scope="module")
def quick_oracles():
    """On a busy machine, BLAS threads make many small products tens of times slower."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.mark.parametrize("target", [0.5, 0.9, 0.98, 0.995])
def test_k_meets_the_target_and_is_near_the_least(target):
    x = walks(500, 64)
    model, least = drop_sql.fit(x, target, workload="smallest"), naive.least_k(x, target)
    assert naive.tlb(x, model.components) >= target
    assert target <= model.tlb_low <= model.tlb <= model.tlb_high
    assert least <= model.k <= 1.03 * least + 1


def test_work_follows_the_rank_and_not_the_rows():
    small, large = (drop_sql.fit(low_rank(rows, 32, 8).astype("f4")) for rows in (10_000, 300_000))
    assert small.k == large.k == 8
    assert large.rows_sampled <= 1_024


def test_noise_gets_an_honest_k():
    x = np.random.default_rng(0).standard_normal((1_500, 100))
    model = drop_sql.fit(x)
    assert model.k >= 93 and model.rounds <= 4
    assert naive.tlb(x, model.components) >= 0.98


@pytest.mark.parametrize("shape", [(5, 4_096), (2, 10), (300, 1), (2, 1), (3, 2)])
def test_odd_shapes_fit(shape):
    x = walks(*shape)
    model = drop_sql.fit(x)
    assert model.k <= min(shape[0] - 1, shape[1])
    assert naive.tlb(x, model.components) >= 0.98


def test_rounds_carry_their_worst_rows_and_bound_the_next_width(monkeypatch):
    calls = []

    def spy(x, width, *args, **kwargs):
        calls.append((x, width, basis.principal(x, width, *args, **kwargs)))
        return calls[-1][2]

    monkeypatch.setattr(drop, "principal", spy)
    model = drop_sql.fit(walks(8_000, 300), 0.99, workload="smallest")
    (first, _, found), (second, width, _) = calls[:2]
    k = model.trace[0].k or len(found)
    centred = first - found.mean
    kept = np.linalg.norm(centred @ found.weights[:k].T, axis=1) / np.linalg.norm(centred, axis=1)
    assert {row.tobytes() for row in first[np.argsort(kept)[:20]]} <= {r.tobytes() for r in second}
    assert len(second) == model.trace[1].rows_sampled + len(first) // 10
    assert width < 3 * k


@pytest.mark.parametrize(("rows", "k"), [(500, 1), (500, 7), (500, 40), (4, 10)])
def test_a_fixed_k_only_reports_the_tlb(rows, k):
    x = walks(rows, 40)
    model = drop_sql.fit(x, k=k)
    assert (model.k, model.target) == (k, None)
    assert model.tlb == pytest.approx(naive.tlb(x, model.components), abs=0.02)
    np.testing.assert_allclose(model.components @ model.components.T, np.eye(k), atol=1e-12)


@pytest.mark.parametrize("bad", [[1, 2, 3], "abc", np.zeros((2,) * 4), [["a"], ["b"]], None])
def test_what_is_not_rows_of_numbers_is_refused(bad):
    with pytest.raises(drop_sql.DropError, match="a series a row"):
        drop_sql.fit(bad)
