"""The bounds on a TLB."""

import numpy as np
import pytest

from drop_sql.fitting import tlb


@pytest.mark.parametrize("share", [0.0005, 0.002, 0.02, 0.5])
def test_the_bound_covers_a_mean_with_rare_bad_pairs(share):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(1_000):
        loss = np.where(rng.random(2_048) < share, 0.9, rng.uniform(0, 0.004, 2_048))
        losses = tlb.Losses(2_048, np.array([[(loss**p).sum()] for p in (1, 2, 3)]))
        misses += losses.low(0.05)[0] > 1 - (0.9 * share + 0.002 * (1 - share))
    assert misses <= 65
