"""The algorithm, on NumPy arrays."""

import tracemalloc

import naive
import numpy as np
import pytest
from helpers import read_matrix, walks
from scipy.spatial.distance import pdist

import drop_sql
from drop_sql.fitting import basis, drop, sample, tlb
from drop_sql.fitting.workload import Workload, expected_k


def with_outliers(x, share=0.01, seed=1):
    rng, x = np.random.default_rng(seed), x.copy()
    rows = rng.choice(len(x), int(share * len(x)), replace=False)
    x[rows] += 3 * x.std() * rng.standard_normal((len(rows), x.shape[1]), np.float32)
    return x


def low_rank(rows, d, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, d))


@pytest.mark.parametrize("target", [0.5, 0.9, 0.98, 0.995])
def test_k_meets_the_target_and_is_near_the_least(target):
    x = walks(1_000, 64)
    model, least = drop_sql.fit(x, target, workload="smallest"), naive.least_k(x, target)
    assert naive.tlb(x, model.components) >= target
    assert target <= model.tlb_low <= model.tlb <= model.tlb_high
    assert least <= model.k <= 1.03 * least + 1


@pytest.mark.parametrize(
    "name", ["ECG5000", "Wafer", "CBF", "ItalyPowerDemand", "InsectWingbeatSound", "outliers"]
)
def test_calibration_on_real_data(data, name):
    x = read_matrix(data / "ucr" / f"{'ECG5000' if name == 'outliers' else name}.parquet")
    x = with_outliers(x) if name == "outliers" else x
    centred = x - x.mean(axis=0)
    true = pdist(centred)
    weight = np.zeros((len(x), len(x)), np.float32)
    weight[np.triu_indices(len(x), 1)] = np.divide(1, true, np.zeros_like(true), where=true > 0)

    def all_pairs_tlb(z):
        """As `naive.tlb`, by products, since 200 of those would take minutes."""
        size, total = (z * z).sum(axis=1), 0.0
        left = np.column_stack([-2 * z, size, np.ones_like(size)])
        right = np.column_stack([z, np.ones_like(size), size])
        for at in range(0, len(z), 64):
            reduced = np.sqrt(np.abs(left[at : at + 64] @ right[at:].T))
            total += np.einsum("ij,ij->i", reduced, weight[at : at + 64, at:]).sum(dtype=float)
        return total / np.count_nonzero(true)

    models = [drop_sql.fit(x, 0.98, seed=seed) for seed in range(200)]
    found = [all_pairs_tlb(centred @ m.components.T.astype(np.float32)) for m in models]
    assert found[0] == pytest.approx(naive.tlb(x, models[0].components, true), abs=1e-5)
    assert sum(value >= 0.98 for value in found) >= 183


@pytest.mark.parametrize("share", [0.0005, 0.002, 0.02, 0.5])
def test_the_bound_covers_a_mean_with_rare_bad_pairs(share):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(1_000):
        loss = np.where(rng.random(2_048) < share, 0.9, rng.uniform(0, 0.004, 2_048))
        losses = tlb.Losses(2_048, np.array([[(loss**p).sum()] for p in (1, 2, 3)]))
        misses += losses.low(0.05)[0] > 1 - (0.9 * share + 0.002 * (1 - share))
    assert misses <= 65


def test_a_small_table_gets_exact_figures():
    x = walks(60, 40)
    model = drop_sql.fit(x, 0.95)
    assert model.tlb_low == model.tlb == model.tlb_high
    assert model.k == naive.least_k(x, 0.95)
    expected = [naive.tlb(x, model.components[:k]) for k in range(1, model.k + 1)]
    np.testing.assert_allclose(model.tlb_curve, expected, atol=1e-6)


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


def test_work_follows_the_rank_and_not_the_rows():
    small, large = (drop_sql.fit(low_rank(rows, 32, 8).astype("f4")) for rows in (10_000, 300_000))
    assert small.k == large.k == 8
    assert large.rows_sampled <= 1_024


def test_noise_gets_an_honest_k():
    x = np.random.default_rng(0).standard_normal((1_500, 100))
    model = drop_sql.fit(x)
    assert model.k >= 93 and model.rounds <= 4
    assert naive.tlb(x, model.components) >= 0.98


@pytest.mark.parametrize(("x", "rank"), [(low_rank(9_000, 30, 6), 6), (walks(300, 20), 20)])
def test_a_target_of_one_is_lossless(x, rank):
    model = drop_sql.fit(x, 1)
    assert (model.k, model.tlb, model.tlb_low) == (rank, 1, 1)
    assert model.residual(x).max() < 1e-9


def test_a_target_too_fine_to_test_gives_the_rank():
    assert drop_sql.fit(low_rank(5_000, 30, 6), 1 - 1e-9).k == 6


def test_a_rare_direction_is_kept_when_the_target_needs_it():
    x = low_rank(3_000, 30, 3)
    x[1_234] += 100 * np.random.default_rng(1).standard_normal(30)
    for seed in range(5):
        assert naive.tlb(x, drop_sql.fit(x, 0.9999, seed=seed).components) >= 0.9999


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


@pytest.mark.parametrize("shape", [(5, 4_096), (2, 10), (300, 1), (2, 1), (3, 2)])
def test_odd_shapes_fit(shape):
    x = walks(*shape)
    model = drop_sql.fit(x)
    assert model.k <= min(shape[0] - 1, shape[1])
    assert naive.tlb(x, model.components) >= 0.98


def test_long_series_build_no_square_matrix():
    x = walks(200, 20_000)
    tracemalloc.start()
    model = drop_sql.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.tlb_low >= 0.98 and peak < 20_000**2 * 4 / 8


def test_workloads_trade_rows_for_dimensions():
    x = with_outliers(walks(6_000, 128), 0.002) + np.random.default_rng(2).normal(
        0, 1, (6_000, 128)
    )
    fastest, smallest = (drop_sql.fit(x, workload=name) for name in ("fastest", "smallest"))
    assert fastest.rows_sampled < smallest.rows_sampled
    assert fastest.k >= smallest.k


@pytest.mark.parametrize(("cheap", "dear"), [([0], [0, 1e6]), (lambda k: 0, lambda k: 1e6 * k)])
def test_a_dearer_dimension_buys_more_rounds(cheap, dear):
    x = walks(6_000, 128)
    assert drop_sql.fit(x, cost=cheap).rounds < drop_sql.fit(x, cost=dear).rounds


def test_the_stopping_rule_weighs_the_saving_against_the_round():
    workload = Workload(lambda k: 10 * k)
    assert workload.worth_continuing(20, 15, work=49, seconds=0) and not workload.worth_continuing(
        20, 15, 51, 0
    )
    assert expected_k([(100, 30), (200, 25)], 400) == pytest.approx(22.5)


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


def test_deals_from_a_partial_pool_are_uniform_over_the_table():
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


@pytest.mark.parametrize(("rows", "k"), [(500, 1), (500, 7), (500, 40), (4, 10)])
def test_a_fixed_k_only_reports_the_tlb(rows, k):
    x = walks(rows, 40)
    model = drop_sql.fit(x, k=k)
    assert (model.k, model.target) == (k, None)
    assert model.tlb == pytest.approx(naive.tlb(x, model.components), abs=0.02)
    np.testing.assert_allclose(model.components @ model.components.T, np.eye(k), atol=1e-12)


def test_reconstruction_inverts_projection_but_for_the_residual():
    x = walks(300, 50) + np.float32(1_000)
    model = drop_sql.fit(x)
    np.testing.assert_allclose(model.project(x), (x - model.mean) @ model.components.T, atol=1e-4)
    missed = np.linalg.norm(model.reconstruct(model.project(x)) - x, axis=1)
    np.testing.assert_allclose(model.residual(x), missed, atol=1e-4)


@pytest.mark.parametrize("bad", [[1, 2, 3], "abc", np.zeros((2,) * 4), [["a"], ["b"]], None])
def test_what_is_not_rows_of_numbers_is_refused(bad):
    with pytest.raises(drop_sql.DropError, match="a series a row"):
        drop_sql.fit(bad)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_row_gives_the_same_bits_in_any_batch(dtype):
    x = walks(1_003, 140).astype(dtype)
    model = drop_sql.fit(x)
    for function in (model.project, model.residual):
        np.testing.assert_array_equal(function(x[::-1][3:])[::-1], function(x)[:-3])
        np.testing.assert_array_equal(function(x[7:8]), function(x)[7:8])


def test_a_long_batch_is_projected_in_parts(monkeypatch):
    x = walks(1_000, 40)
    x[::7, 3] = np.nan
    model = drop_sql.fit(x, missing="skip")
    whole = model.project(x)
    monkeypatch.setattr("drop_sql.model.PART", 99)
    np.testing.assert_array_equal(model.project(x), whole)
    assert np.isnan(whole[::7]).all() and np.isfinite(whole[1::7]).all()
