"""From a table and options to a model: the one fit under NumPy, DuckDB and Spark."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from .. import arguments, limits
from ..errors import keyword
from ..fitting import drift
from ..fitting.options import Options
from ..fitting.sample import DRAWS, pool_of, require_two
from ..model import Model
from ..moments import Moments
from ..preparation import Preparation
from ..series import Series
from ..source import OTHER_ROWS, ArraySource, Batch, Source
from ..threads import one_blas_thread


def fit(series: object, tlb: float = 0.98, **options: Any) -> Model:
    """Find the smallest PCA basis that keeps the share `tlb` of the rows' pairwise distances.

    `series` has a series a row. The options are `drop_fit`'s: confidence, workload, cost (also a
    function from k to seconds), seed, method, k, normalize, missing and length.
    """
    checked = Options(tlb, **options)
    return fit_source(ArraySource(Series.of(series), checked.seed), checked)


def fit_source(table: Source, options: Options, present: Model | None = None) -> Model:
    """Fit a model to `table`.

    If the `present` model had the same options and still fits, it is returned instead, with its
    figures measured again.
    """
    # These load SciPy, which would triple the time to import drop_sql. They come before
    # `one_blas_thread`, which can limit SciPy's BLAS only once it is loaded.
    from ..baselines.baseline import fit_baseline
    from ..fitting.drop import fit_drop

    began, draw = perf_counter(), table.sample if present is None else cache(table.sample)
    with one_blas_thread():
        preparation, first = _preparation(table, draw, options)
        if options.k is not None and options.k > preparation.d:
            raise arguments.refuse("k", f"from 1 to the length, {preparation.d}", options.k)
        if present and drift.was_fitted_with(present, options, preparation):
            pool = pool_of(draw, table.rows, present.preparation, options.seed, OTHER_ROWS, first)
            if kept := drift.revalidated(present, pool):
                return replace(kept, seconds=perf_counter() - began)
        pool = pool_of(draw, table.rows, preparation, options.seed, OTHER_ROWS, first)
        del first  # the pool has its rows, prepared
        result = (fit_drop if options.method == "drop" else fit_baseline)(pool, options)
        basis, certificate = result.basis, result.certificate
        residual = drift.mean_residual(pool, basis.mean, basis.weights[: certificate.k])
    return Model(
        method=options.method,
        k=certificate.k,
        tlb_low=certificate.low,
        tlb_high=certificate.high,
        target=options.target,
        confidence=options.confidence,
        seed=options.seed,
        workload=options.workload,
        cost=options.polynomial,
        rows_total=pool.total,
        rows_skipped=result.rows_skipped,
        seconds=perf_counter() - began,
        preparation=preparation,
        spread=basis.spread,
        mean_residual=residual,
        mean=basis.mean,
        weights=basis.weights,
        variance_ratio=basis.variance_ratio[: certificate.k],
        tlb_curve=certificate.curve,
        trace=result.trace,
    )


def _preparation(
    table: Source, draw: Callable[[int], Batch], options: Options
) -> tuple[Preparation, Batch]:
    """The preparation, and the draw from which it was learnt: the first that has a series in it."""
    sizes = (*DRAWS, table.rows) if options.method == "drop" else (DRAWS[0], table.rows)
    for size in sizes:
        batch = draw(size)
        if (batch.series.lengths > 0).any() or size >= table.rows:
            break
    order = np.argsort(batch.positions)
    if not len(filled := order[batch.series.lengths[order] > 0]):
        require_two(0, len(order), table.rows)
    channels, length = batch.series.shape(filled[0])
    d = (channels or 1) * (options.length or length)
    limits.require("a series' length", d, limits.LENGTH, f"fit with a smaller {keyword('length')}")
    resample = options.length is not None
    preparation = Preparation(d, options.normalize, options.missing, resample, channels)
    if options.normalize == "columns":
        if size >= table.rows:
            found = Moments.of(batch.prepared(preparation, OTHER_ROWS)[order])
        else:
            parts = table.map(lambda part: Moments.of(part.prepared(preparation, OTHER_ROWS)))
            found = Moments.merged(parts)
        preparation = preparation.scaled_by(found, batch.series.values.dtype)
    if options.method != "drop" and size < table.rows:
        limits.require_sample(table.rows * d)
        batch = draw(table.rows)
    return preparation, batch
