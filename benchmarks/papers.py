"""The papers' experiments, for docs/papers.md. Each part runs alone, as in `papers.sizes`."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq

import drop_sql
from drop_sql.fitting.drop import drop
from drop_sql.fitting.tlb import least_k, measure
from drop_sql.threads import one_blas_thread

from . import published
from .common import LARGE_UCR, as_matrix, data, database, geometric_mean, ratio, report, shown, ucr
from .contenders import TARGET, certifier_of, race, timed
from .pipelines import dbscan, knn
from .published import TARGETS


def sizes():
    cells = [(target, method) for target in TARGETS for method in ("paa", "fft", "pca")]
    rows, ours = [], []
    for name, theirs in published.SIZES.items():
        x = ucr(name)
        ours.append([drop_sql.fit(x, target, method=method).k for target, method in cells])
        rows.append([name, x.shape[1], *(f"{a} ({b})" for a, b in zip(ours[-1], theirs))])

    def against_pca(table):
        k = np.reshape(table, (-1, len(TARGETS), 3))
        return map(geometric_mean, (k / k[..., -1:]).reshape(len(k), -1).T)

    means = zip(against_pca(ours), against_pca(list(published.SIZES.values())))
    rows.append(["÷ PCA, geometric mean", "", *(f"{a:.1f} ({b:.1f})" for a, b in means)])
    header = ["data set", "d", *(f"{method.upper()} {target:.2f}" for target, method in cells)]
    report("papers-sizes", header, rows)


def samples():
    @one_blas_thread()
    def needed(x, seed):
        """All components of n rows span their differences, so one QR serves every n."""
        pool = certifier_of(x, seed).pool
        sample = pool.sample(x.shape[1] + 1).rows.astype(float)
        curve = measure(x, pool.pairs(4_096), np.linalg.qr((sample[1:] - sample[0]).T)[0].T).mean
        return [least_k(curve, target) + 1 for target in TARGETS]

    rows = []
    for name, theirs in published.SAMPLES.items():
        x = ucr(name)
        ours = np.mean([needed(x, seed) for seed in range(5)], axis=0) / len(x)
        cells = [f"{a:.2%} ({f'{b:.2%}' if b else '?'})" for a, b in zip(ours, theirs)]
        rows.append([name, f"{len(x):,}", *cells])
    report("papers-samples", ["data set", "rows", *(f"TLB {t:.2f}" for t in TARGETS)], rows)


def speed():
    times, ks, slower, larger = [], [], [], []
    for name in LARGE_UCR:
        pca, _, oracle, ours = results = list(race(x := ucr(name)).values())
        slower.append([other.seconds / ours.seconds for other in results[:-1]])
        larger.append([other.k / pca.k for other in results])
        times.append([name, shown(ours.seconds), *map(ratio, slower[-1])])
        shares = (f"{result.rows / len(x):.0%}" for result in (oracle, ours))
        ks.append([name, *(result.k for result in results), *shares])
    times.append(["geometric mean", "", *(ratio(geometric_mean(c)) for c in zip(*slower))])
    times.append(["the paper's 18", "", *map(ratio, published.FIT_TIMES)])
    report(
        "papers-speed", ["data set", "DROP", "PCA ÷ DROP", "Halko ÷ DROP", "oracle ÷ DROP"], times
    )
    ks.append(["÷ PCA, geometric mean", *(ratio(geometric_mean(c)) for c in zip(*larger)), "", ""])
    ks.append(["the paper's 18", ratio(1), "", ratio(1), ratio(published.FIT_SIZE), "", ""])
    header = ["data set", "PCA", "Halko", "oracle", "DROP", "oracle's rows", "DROP's rows"]
    report("papers-k", header, ks)


def carry():
    shares, tables = (0, 0.1, 0.25, 0.5), [ucr(name) for name in LARGE_UCR]
    found = np.array(
        [
            [timed(partial(drop, target=TARGET, carry=share), x, seed, 0.05) for share in shares]
            for x in tables
            for seed in range(3)
        ]
    )
    means = np.exp(np.log(found / found[:, :1]).mean(axis=0))
    rows = [[f"{share:.0%}", *(f"{v:.3f}" for v in mean)] for share, mean in zip(shares, means)]
    report("papers-carry", ["carried over", "k", "rows sampled", "time"], rows)


def mnist():
    path = data("mnist.parquet")
    results = race(x := as_matrix(pq.read_table(path)["series"]))
    with database() as con:
        sql = "FROM drop_compare(?, neighbours := 1, methods := ['pca', 'halko', 'drop'])"
        found = con.execute(f"SELECT method, knn_recall {sql}", [str(path)]).fetchall()
    recall, rows = {method: f"{value:.3f}" for method, value in found}, []
    for method, (k, sampled, took) in results.items():
        ours = (sampled / len(x), results["halko"].seconds / took, k / results["pca"].k)
        shows = ("{:.1%}".format, ratio, ratio)
        cells = [show(value) for show, value in zip(shows, ours)]
        for at, value in enumerate(published.MNIST.get(method, ())):
            cells[at] += f" ({shows[at](value)})"
        rows.append([method, k, shown(took), *cells, recall.get(method, "")])
    header = ["method", "k", "time", "rows", "Halko's time ÷ this", "k ÷ PCA's", "retrieval"]
    report("papers-mnist", header, rows)


def pca_svd():
    sql = """SELECT accuracy, mse, raw_accuracy FROM drop_compare(
        ?, label := 'label', k := ?, normalize := ?, methods := ['pca', 'svd'])"""
    rows = []
    with database() as con:
        for name, theirs in published.RAW_ACCURACY.items():
            for k in (1, 2, 5, 10, 20):
                (pca, svd), (scaled, _) = (
                    con.execute(sql, [str(data(f"{name}.parquet")), k, normalize]).fetchall()
                    for normalize in ("none", "columns")
                )
                accuracy = (f"{each[0]:.1%}" for each in (pca, svd, scaled))
                rows.append([name, k, *accuracy, f"{pca[1]:.4g}", f"{svd[1]:.4g}"])
            raw = f"{pca[2]:.1%}"
            rows.append([name, "all", raw, raw, f"{scaled[2]:.1%} ({theirs:.1%})", 0, 0])
    header = ["data set", "k", "PCA", "SVD", "PCA, scaled", "PCA's error", "SVD's error"]
    report("papers-pca-svd", header, rows)


def run():
    for part in (sizes, samples, speed, carry, knn, dbscan, mnist, pca_svd):
        part()
