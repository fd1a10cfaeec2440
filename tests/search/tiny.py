"""Sizes with which small tables cross every boundary, and tables that are awkward to search."""

import numpy as np

from drop_sql.search.sizes import Sizes

TINY = Sizes(
    leaf=64,
    group=32,
    stride=2**20,
    pending=2_000,
    piece=1_000,
    wide_exclude=8,
    clumped=500,
    always_prune=True,
    few_numbers=2**9,
    short_batch=2**15,
)
ROWS, D = 2_500, 48
KINDS = [
    *("walks", "offset", "tiny", "huge", "beyond float32", "far clusters", "ties", "duplicates"),
    *("near-copies", "outliers", "gaps", "noise"),
]


def awkward(kind):
    rng = np.random.default_rng(1)
    x = np.random.default_rng(1).standard_normal((ROWS, D), np.float32).cumsum(axis=1)
    if kind == "outliers":
        x[::97] *= np.float32(1e18)
        x[5::97] *= np.float32(1e-22)
    if kind == "duplicates":
        x[rng.random(ROWS) < 0.8] = x[0]
        x[1::7] = x[1]
    if kind == "near-copies":
        for row in (0, 1):
            x[row::3] = x[row] * (1 + 1e-7 * rng.standard_normal(x[row::3].shape))
    if kind == "gaps":
        x[::3, 5] = np.nan
    return {
        "offset": lambda: np.round(x) + np.float32(4e6),
        "tiny": lambda: x * np.float32(1e-20),
        "huge": lambda: x * np.float32(1e20),
        "beyond float32": lambda: 1 + 1e-11 * x.astype(float),
        "far clusters": lambda: 1e-4 * x + 1e4 * rng.normal(size=(3, D))[np.arange(ROWS) % 3],
        "ties": lambda: np.repeat(rng.integers(0, 3, (ROWS, D // 8)), 8, axis=1).astype("f4"),
        "noise": lambda: rng.standard_normal((ROWS, D), np.float32),
    }.get(kind, lambda: x)()
