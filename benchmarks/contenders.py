"""The DROP paper's four ways to a basis, with one test of the TLB for them all."""

from typing import NamedTuple

import numpy as np

from drop_sql.baselines.baseline import baseline
from drop_sql.fitting.basis import principal, with_margin
from drop_sql.fitting.certificate import Certifier
from drop_sql.fitting.drop import drop
from drop_sql.fitting.sample import Pool
from drop_sql.fitting.tlb import least_k, measure
from drop_sql.fitting.workload import Workload
from drop_sql.threads import one_blas_thread

from .common import seconds

TARGET = 0.98


class Result(NamedTuple):
    k: int
    rows: int
    seconds: float


def certifier_of(x, seed=0):
    """With DROP's default budget of pairs; `drop_fit` would give a baseline far more."""
    return Certifier(
        Pool.of_array(x, np.random.default_rng(seed)), 0.95, Workload.named("knn", len(x))
    )


def timed(fit, x, seed=0, budget=0.3):
    """`fit` takes a certifier and gives a `FitResult`."""
    found = []
    with one_blas_thread():
        took = seconds(lambda: found.append(fit(certifier_of(x, seed))), budget=budget)
    return Result(found[-1].certificate.k, found[-1].trace[-1].rows_sampled, took)


def race(x):
    results = {
        method: timed(lambda certifier, method=method: baseline(certifier, method, TARGET), x)
        for method in ("pca", "halko")
    }
    return results | {"oracle": oracle(x), "drop": timed(lambda e: drop(e, TARGET), x)}


def oracle(x):
    """One round, on the smallest sample that gives the whole table's k; finding it is not timed."""
    pool, found = certifier_of(x).pool, []
    pairs, shuffled = pool.pairs(4_096), pool.sample(len(x)).rows

    def basis(rows, width):
        return principal(shuffled[:rows], width, np.random.default_rng(0)).weights[:width]

    def k_of(weights):
        return least_k(measure(x, pairs, weights).mean, TARGET) or np.inf

    with one_blas_thread():
        rows = k = k_of(basis(len(x), x.shape[1]))
        width = with_margin(k)
        while rows < len(x) and k_of(basis(rows, width)) > k:
            rows = min(int(1.3 * rows) + 1, len(x))
        took = seconds(
            lambda: found.append(certifier_of(x).certify(basis(rows, width), TARGET)), budget=0.3
        )
    return Result(found[-1].k, rows, took)
