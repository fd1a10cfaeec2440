"""Whether a model still fits a table whose rows may have changed since the fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arithmetic import blocks, norms, usable
from ..model import Model
from ..preparation import Preparation
from ..source import Source
from ..threads import parallel
from .options import Options
from .sample import Pool, pool_of
from .tlb import FIRST_PAIRS, MOST_PAIRS, Losses, measure_fresh

# The error of measuring in float32: absolute for a TLB, and times the spread for a residual.
ROUNDING = 1e-6
# A refit makes a new version once the mean residual has grown by more than this factor.
GROWTH = 1.1


class Check(NamedTuple):
    """A model's TLB on the current rows. It `holds` unless its upper bound is below the target."""

    tlb: float
    tlb_low: float
    tlb_high: float
    target: float  # for a model of fixed k, the TLB that its fit could promise
    holds: bool


def check_source(table: Source, model: Model, subject: str) -> Check:
    """The model's TLB on any table. `subject` names the model in errors."""
    pool = pool_of(table.sample, table.rows, model.preparation, 2**63, subject)  # no fit's seed
    pool.sample(2)
    tlb, low, high = _interval(measure_fresh(pool, model.components), model)
    target = model.target or model.tlb_low
    return Check(tlb, low, high, target, high >= target - ROUNDING)


def was_fitted_with(model: Model, options: Options, preparation: Preparation) -> bool:
    """Whether `model` came from these options, and from series of this shape."""
    same = ("method", "target", "confidence", "seed", "workload")
    steps = ("d", "channels", "normalize", "missing", "resample")
    return (
        all(getattr(model, name) == getattr(options, name) for name in same)
        and all(getattr(model.preparation, name) == getattr(preparation, name) for name in steps)
        and options.k in (None, model.k)
        and model.cost == options.polynomial
    )


def revalidated(model: Model, pool: Pool) -> Model | None:
    """The model with its figures measured again, or None if it no longer fits the pool's rows.

    Its TLB must meet the target, and its residual must not have grown. TLB alone would miss a
    shifted baseline, which changes no distance between rows.
    """
    sample = pool.sample(model.rows_sampled)
    residual = mean_residual(pool, model.mean, model.components)
    if residual > GROWTH * _residual_at_fit(model) + ROUNDING * model.spread:
        return None
    if model.tlb_low == 1 and model.k < model.d and not _spans_all_rows(model, pool):
        return None
    # Where k was fixed, the share of distance that is lost may grow as much as the residual.
    target = (model.target or 1 - GROWTH * (1 - model.tlb_low)) - ROUNDING
    losses = measure_fresh(pool, model.components, count := FIRST_PAIRS)
    tlb, low, high = _interval(losses, model)
    # A fit leaves little margin, so a few pairs may fall short of the target by chance alone.
    while tlb < target <= high and (count := 4 * count) <= MOST_PAIRS:
        losses += measure_fresh(pool, model.components, count)
        tlb, low, high = _interval(losses, model)
    if tlb < target:
        return None
    return replace(
        model,
        tlb_curve=losses.mean,
        tlb_low=low,
        tlb_high=high,
        rows_total=pool.total,
        rows_skipped=sample.skipped,
    )


def mean_residual(pool: Pool, mean: np.ndarray, components: np.ndarray) -> float:
    """The mean distance from a row to its reconstruction.

    It uses the pool's first draw, which is nearly the same for the same seed, so that two
    measurements differ because the table changed and not by chance.
    """
    x = pool.first_draw
    # The mean is subtracted in two parts, so that float32 rows far from 0 lose no digits.
    near = mean.astype(x.dtype)
    rest, weights = (mean - near).astype(x.dtype), components.astype(x.dtype)

    def residuals(block: slice) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            centred = x[block] - near
            centred -= rest
            centred -= centred @ weights.T @ weights
            return norms(centred)

    found = np.concatenate(parallel(residuals, blocks(len(x), x.shape[1] // 2)))
    found = np.sort(found[np.isfinite(found)])  # rows arrive in any order, and sums depend on it
    return float(found.mean()) if len(found) else 0.0


def _residual_at_fit(model: Model) -> float:
    """Models of format 1 did not store it, so there it is estimated from the lost variance."""
    if model.mean_residual is not None:
        return model.mean_residual
    return model.spread * max(1 - model.variance_ratio.sum(), 1 - model.tlb**2, 0) ** 0.5


def _spans_all_rows(model: Model, pool: Pool) -> bool:
    """Whether a lossless basis still loses nothing. That takes every row, and not a sample."""
    while pool.grow():
        pass
    x = pool.rows[usable(pool.rows)]
    return pool.whole and model.prepared_residual(x).max() <= 100 * ROUNDING * model.spread


def _interval(losses: Losses, model: Model) -> tuple[float, float, float]:
    """The TLB of the whole basis, and its two bounds."""
    risk = (1 - model.confidence) / 2
    return float(losses.mean[-1]), float(losses.low(risk)[-1]), float(losses.high(risk)[-1])
