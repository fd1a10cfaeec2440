"""From a table and options to a model: the one fit under NumPy, DuckDB and Spark."""

from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from . import arguments, limits
from .model import Model
from .options import Options
from .preparation import Preparation, moments
from .sample import DRAWS, Pool, require_two
from .series import Series
from .table import ArrayTable, Batch, Table
from .threads import one_blas_thread
from .tlb import look

OTHER_ROWS = "other rows have"
ROUNDING = 1e-6  # of a TLB that is measured in float32


def fit(series: object, tlb: float = 0.98, **options: Any) -> Model:
    """Find the smallest PCA basis that keeps the share `tlb` of the rows' pairwise distances.

    `series` has a series a row. The options are `drop_fit`'s: confidence, workload, cost (also a
    function from k to seconds), seed, method, k, normalize, missing and length.
    """
    checked = Options(tlb, **options)
    return fit_table(ArrayTable(Series.of(series), checked.seed), checked)


def fit_table(table: Table, options: Options) -> Model:
    from .methods import run  # with SciPy, which would triple the time to import drop_sql

    began = perf_counter()
    with one_blas_thread():
        preparation, first = _preparation(table, options)
        if options.k is not None and options.k > preparation.d:
            raise arguments.refuse("k", f"from 1 to the length, {preparation.d}", options.k)
        pool = pool_of(table, preparation, options.seed, OTHER_ROWS, first)
        basis, certificate, trace, skipped = run(pool, options)
    return Model(
        method=options.method,
        k=certificate.k,
        tlb_low=certificate.low,
        tlb_high=certificate.high,
        target=options.tlb if options.k is None else None,
        confidence=options.confidence,
        rows_total=pool.total,
        rows_skipped=skipped,
        seconds=perf_counter() - began,
        preparation=preparation,
        spread=basis.spread,
        mean=basis.mean,
        weights=basis.weights,
        variance_ratio=basis.variance_ratio[: certificate.k],
        tlb_curve=certificate.curve,
        trace=trace,
    )


class Check(NamedTuple):
    tlb: float
    tlb_low: float
    tlb_high: float
    target: float  # for a model of fixed k, the TLB that its fit could promise
    holds: bool


def check_table(table: Table, model: Model, subject: str) -> Check:
    """The model's TLB on any table. `subject` names the model in errors."""
    pool = pool_of(table, model.preparation, 2**63, subject)  # a seed that no fit has
    pool.sample(2)
    evidence, risk = look(pool, model.components), (1 - model.confidence) / 2
    tlb, low, high = (
        float(c[-1]) for c in (evidence.mean, evidence.low(risk), evidence.high(risk))
    )
    target = model.target or model.tlb_low
    return Check(tlb, low, high, target, high >= target - ROUNDING)


def pool_of(
    table: Table, preparation: Preparation, seed: int, subject: str, first: Batch | None = None
) -> Pool:
    """A pool of the table's prepared rows. `first` is a draw that was made already."""
    waiting = [first] if first else []

    def draw(size: int) -> tuple[np.ndarray, np.ndarray]:
        batch = waiting.pop() if waiting else table.draw(size)
        limits.require_sample(len(batch.positions) * preparation.d)
        return batch.positions, batch.prepared(preparation, subject)

    return Pool(draw, table.rows, np.random.default_rng(seed))


def _preparation(table: Table, options: Options) -> tuple[Preparation, Batch]:
    """Learn d, and the columns' statistics if asked, from the first draw with a series in it."""
    sizes = (*DRAWS, table.rows) if options.method == "drop" else (DRAWS[0], table.rows)
    for size in sizes:
        batch = table.draw(size)
        if (batch.series.lengths > 0).any() or size >= table.rows:
            break
    lengths = batch.series.lengths[np.argsort(batch.positions)]
    if not (lengths > 0).any():
        require_two(0, len(lengths), table.rows)
    d = options.length or int(lengths[lengths > 0][0])
    limits.require("a series' length", d, limits.LENGTH, "fit with a smaller length :=")
    preparation = Preparation(d, options.normalize, options.missing, options.length is not None)
    if options.normalize == "columns":
        if len(lengths) >= table.rows:
            rows = batch.prepared(preparation, OTHER_ROWS)
            _, mean, deviation = moments(rows[np.argsort(batch.positions)])
        else:
            _, mean, deviation = table.moments(preparation)
        scale = np.where(deviation > 0, deviation, 1)
        preparation = replace(preparation, column_mean=mean, column_scale=scale)
    if options.method != "drop" and len(lengths) < table.rows:
        limits.require_sample(table.rows * d)
        batch = table.draw(table.rows)
    return preparation, batch
