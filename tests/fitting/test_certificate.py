"""The promise of a fit: its TLB over all pairs meets the target, as often as it claims."""

import naive
import numpy as np
import pytest
from generated import low_rank, with_outliers
from helpers import read_matrix, walks
from scipy.spatial.distance import pdist

import drop_sql


def test_calibration_with_a_few_outlying_rows():
    """The other rows' plane falls just short of the target, because of pairs that are rare.

    Trusting the sample's mean accepts the plane for half of the seeds, and a normal interval for
    about one in a hundred.
    """
    x = np.pad(np.random.default_rng(0).standard_normal((700, 2)), ((0, 0), (0, 4)))
    x[:2] = 8 * np.eye(6)[2:4]
    true = pdist(x)
    target = naive.tlb(x, np.eye(6)[:2], true) + 1e-4
    models = [drop_sql.fit(x, target, confidence=0.999, seed=seed) for seed in range(600)]
    assert sum(naive.tlb(x, model.components, true) < target for model in models) <= 3


@pytest.mark.slow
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


def test_a_small_table_gets_exact_figures():
    x = walks(60, 40)
    model = drop_sql.fit(x, 0.95)
    assert model.tlb_low == model.tlb == model.tlb_high
    assert model.k == naive.least_k(x, 0.95)
    expected = [naive.tlb(x, model.components[:k]) for k in range(1, model.k + 1)]
    np.testing.assert_allclose(model.tlb_curve, expected, atol=1e-6)


def test_a_rare_direction_is_kept_when_the_target_needs_it():
    x = low_rank(3_000, 30, 3)
    x[1_234] += 100 * np.random.default_rng(1).standard_normal(30)
    for seed in range(5):
        assert naive.tlb(x, drop_sql.fit(x, 0.9999, seed=seed).components) >= 0.9999
