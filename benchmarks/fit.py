"""`drop_fit` and `drop_project` beside export and scikit-learn."""

import itertools
import tracemalloc

import numpy as np
import pyarrow as pa

from . import peers
from .common import (
    LARGE_UCR,
    as_matrix,
    big_tables,
    create,
    create_nothing,
    database,
    export,
    fit,
    geometric_mean,
    ratio,
    report,
    seconds,
    shown,
    ucr,
)

SOLVERS = ("full", "covariance_eigh", "randomized")
SAMPLED = "(FROM t USING SAMPLE 4000 ROWS)"


def run():
    for part in (small, big, growth, project):
        part()


def solver_times(con, solvers, budget=1.5, source="t"):
    return {
        s: seconds(lambda s=s: peers.pca_of_table(con, source, s), budget=budget) for s in solvers
    }


def small():
    rows, figures = [], []
    for name in LARGE_UCR:
        with database() as con:
            create(con, "t", x := ucr(name), "LIST")
            times, ours = solver_times(con, SOLVERS), seconds(lambda: fit(con), runs=15)
            k = np.mean([fit(con, f"seed := {seed}") for seed in range(10)])
            smallest = np.mean([fit(con, f"workload := 'smallest', seed := {s}") for s in range(3)])
        least = peers.least_k(x, peers.pca(x, "full")[0].components_, pairs=200_000)
        best = min(times, key=times.get)
        figures.append((times["full"] / ours, times[best] / ours, k / least, smallest / least))
        full, fastest = map(ratio, figures[-1][:2])
        shape = f"{len(x):,} × {x.shape[1]:,}"
        sizes = least, f"{k:.1f}", f"{smallest:.1f}"
        rows.append((name, shape, shown(ours), full, f"{fastest} ({best})", *sizes))
    full, fastest, k, smallest = (geometric_mean(column) for column in zip(*figures))
    means = ratio(full), ratio(fastest), "", f"{k:.3f}×", f"{smallest:.3f}×"
    rows.append(("**geometric mean**", "", "", *means))
    header = "set", "shape", "drop_fit", "against full SVD", "against the fastest solver"
    report("fit-ucr", (*header, "least k", "k", "k, 'smallest'"), rows)


def peak_megabytes(work):
    """What NumPy and Python allocate. The Arrow batches that they read are DuckDB's."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def big():
    rows = []
    for label, con, _, _ in big_tables():
        best = min(solver_times(con, SOLVERS[1:], budget=9).values())
        ours, memory = seconds(lambda con=con: fit(con)), peak_megabytes(lambda con=con: fit(con))
        shortcut = min(solver_times(con, SOLVERS[1:], source=SAMPLED).values())
        ratios = ratio(best / ours), ratio(shortcut / ours)
        rows.append((label, fit(con), shown(ours), *ratios, memory))
    header = "k", "drop_fit", "against all rows", "against `USING SAMPLE 4000 ROWS`", "memory"
    report("fit-big", ("1,000,000 × 256", *header), rows)


def growth():
    rng, rows, times = np.random.default_rng(0), [], []
    angles = np.outer([1, 2, 3, 5], np.linspace(0, 2 * np.pi, 64, endpoint=False))
    waves = np.vstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
    for count in (100_000, 1_000_000, 10_000_000):
        with database() as con:
            create(con, "t", rng.standard_normal((count, 8), np.float32) @ waves)
            times.append(seconds(lambda: fit(con), runs=15))
            step = ratio(times[-1] / times[-2]) if len(times) > 1 else ""
            rows.append((f"{count:,}", fit(con), shown(times[-1]), step))
    report("fit-growth", ("rows of 64, rank 8", "k", "drop_fit", "of the row above"), rows)


def project():
    rows = [(label, *project_row(con)) for label, con, _, _ in big_tables()]
    header = "CREATE TABLE AS", "against export, transform, import", "of a UDF that does nothing"
    report("project", ("1,000,000 × 256", *header, "memory"), rows)


def project_row(con):
    k = fit(con, "", "t")
    model = peers.PCA(k).fit(export(con, "(FROM t USING SAMPLE 5000)"))
    names = (f"out{number}" for number in itertools.count())
    create_nothing(con, k)

    def ours():
        con.execute(f"CREATE TABLE {next(names)} AS SELECT id, drop_project(series, 't') FROM t")

    def round_trip():
        table = con.sql("FROM t").to_arrow_table()
        reduced = model.transform(as_matrix(table["series"]))
        column = pa.FixedSizeListArray.from_arrays(reduced.ravel(), k)
        con.from_arrow(table.set_column(1, "reduced", column)).create(next(names))

    def scan(function):
        return seconds(lambda: con.execute(f"SELECT count({function}) FROM t").fetchall())

    alone = scan("drop_project(series, 't')") / scan("nothing(series)")
    stored = seconds(ours, runs=3)
    peer = seconds(round_trip, runs=3, budget=5)
    return shown(stored), ratio(peer / stored), ratio(alone), peak_megabytes(ours)
