"""Matrices with a known structure, for tests of the fit."""

import numpy as np


def with_outliers(x, share=0.01, seed=1):
    rng, x = np.random.default_rng(seed), x.copy()
    rows = rng.choice(len(x), int(share * len(x)), replace=False)
    x[rows] += 3 * x.std() * rng.standard_normal((len(rows), x.shape[1]), np.float32)
    return x


def low_rank(rows, d, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, d))
