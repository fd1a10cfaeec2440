"""Bounds hold the true distance, whatever rounding does."""

import numpy as np
import pytest
from tiny import KINDS, D, awkward

import drop_sql
from drop_sql.search.bounds import Coder, FineBounds
from drop_sql.search.sketch import QueryResiduals, Sketch
from drop_sql.search.sweep import Hits


def table(kind):
    x = awkward(kind)[:200]
    return x[np.isfinite(x).all(axis=1)]


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_the_true_distance(kind, reduced):
    model = drop_sql.fit(x := table(kind))
    coder = Coder(model.origin, model.spread, D, model.weights[:12] if reduced else None)
    codes = coder(x)
    low = codes.as_queries() @ codes.values.T + codes.values[:, -1:]
    residual = codes.values[:, -2]
    high = low + 4 * np.outer(residual, residual) + codes.slack + codes.slack[:, None]
    true = (((x.astype(float)[:, None] - x) * coder.scale) ** 2).sum(axis=2)
    assert (low <= true).all() and (true <= high).all()
    if reduced:
        hits = Hits(*np.indices(true.shape).reshape(2, -1), low.ravel(), high.ravel())
        sharp = Sketch.of(coder, x, codes).sharpen(hits, QueryResiduals.of(coder, x, codes))
        assert (sharp.low <= true.ravel()).all() and (true.ravel() <= sharp.high).all()
        assert kind != "walks" or np.median((sharp.high - sharp.low) / (high - low).ravel()) < 0.2


@pytest.mark.parametrize("width", [None, 12])
def test_the_margin_covers_the_worst_case_of_rounding(width):
    """Real rounding errors mostly cancel, so no table shows a margin that is half too small."""
    coder = Coder(None, 1.0, D, width and np.eye(width, D))
    projection = 2 * width**0.5 * (D + 1) if width else 0
    worst = (D + projection + 2 * ((width or D) + 2)) * 2.0**-24
    codes = coder(np.eye(1, D, dtype=np.float32))
    assert 1 - codes.values[0, -1] >= worst and codes.slack[0] >= 2 * worst


@pytest.mark.parametrize("kind", KINDS)
def test_fine_bounds_hold_the_true_distance(kind):
    x = table(kind)
    fine = FineBounds(x, x[0], 1.0)
    bounds, true = fine(x), np.linalg.norm(x.astype(float)[:, None] - x, axis=2)
    high = bounds.high()
    for row, distance in enumerate(true.T):
        assert (bounds.low[:, row] <= fine.limit(distance)).all()
        assert (high[:, row] >= fine.limit(distance, surely=True)).all()


def test_the_fine_margin_covers_the_worst_case_of_rounding():
    """The product and the exact distance may each be off by 2d roundings, and the norms by d."""
    origin = np.zeros(D)
    bounds = FineBounds(origin[None], origin, 1.0)(np.eye(1, D))
    worst = (5 * D + 12) * 2.0**-53
    assert 1 - bounds.low[0, 0] >= worst and bounds.high()[0, 0] - 1 >= worst


def test_a_residual_that_rounding_hides_is_still_bounded():
    x = np.zeros((1, D), np.float32)
    x[0, [0, -1]] = 1, 1e-4  # in float32, its squared norm is 1
    assert Coder(None, 1.0, D, np.eye(12, D))(x).values[0, -2] >= x[0, -1]


def test_the_screen_keeps_rows_that_are_nearer_than_rounding_can_tell():
    x, coder = table("walks"), Coder(None, 1.0, D, None)
    for row in range(20):
        assert row in coder.screen(x, coder(x[[row]]), coder.limit(np.zeros(1)), None)
