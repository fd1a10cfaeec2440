"""drop_embed: beside scikit-learn on all raw rows, in memory at 100,000 rows, and at 1,000,000."""

import multiprocessing
import re
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
from sklearn.manifold import MDS, Isomap, LocallyLinearEmbedding

import drop_sql

from .common import create, database, ecg_windows, ratio, report, seconds, shown, ucr

METHODS = ("pca", "ica", "mds", "isomap", "lle", "curve")
THEIRS = {
    "mds": lambda: MDS(n_init=1, init="classical_mds"),
    "isomap": lambda: Isomap(n_neighbors=10),
    "lle": lambda: LocallyLinearEmbedding(n_neighbors=10, random_state=0),
}


def embed(con, method):
    con.execute("CREATE OR REPLACE TEMP TABLE map AS FROM drop_embed('t', ?)", [method])


def spearman(con, name):
    [(found,)] = con.execute("SELECT spearman FROM drop_embed_quality('t', ?)", [name]).fetchall()
    return f"{found:.3f}"


def beside(name, methods):
    """Our time includes reading and reducing the rows, but not the model's fit."""
    x = ucr(name)[:5_000]
    with database() as con:
        create(con, "t", x)
        con.execute("CALL drop_fit('t')")
        embed(con, "pca")  # imports
        for method in methods:
            ours = seconds(lambda method=method: embed(con, method))
            began = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                xy = THEIRS[method]().fit_transform(x)
            theirs = time.perf_counter() - began
            con.register("theirs", pa.table({"id": range(len(x)), "x": xy[:, 0], "y": xy[:, 1]}))
            against = f"{shown(theirs)} ({ratio(theirs / ours)}), {spearman(con, 'theirs')}"
            yield f"{name}, {len(x):,}", method, shown(ours), spearman(con, "map"), "", against


def alone(path, method):
    """In a new process, whose peak memory includes Python, DuckDB and the table's pages."""
    with drop_sql.connect(path, read_only=True) as con:
        con.execute(
            "SET enable_progress_bar = false; FROM drop_embed('t', among := [0])"
        ).fetchall()
        began = time.perf_counter()
        embed(con, method)
        took = time.perf_counter() - began
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        rows, used = con.execute("SELECT count(*), any_value(method) FROM map").fetchone()
        label = method if used == method else f"{method} ({used})"
        return (
            f"MIT-BIH, {rows:,}",
            label,
            shown(took),
            spearman(con, "map"),
            f"{peak * 1024e-6:,.0f} MB",
            "",
        )


def at_scale(rows, methods):
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        with drop_sql.connect(path := f"{folder}/b.duckdb") as con:
            create(con, "t", ecg_windows(rows, step=14))
            con.execute("CALL drop_fit('t')")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            return [pool.submit(alone, path, method).result() for method in methods]


def run():
    header = (
        "data, rows",
        "method",
        "time",
        "Spearman",
        "peak memory",
        "scikit-learn: time, Spearman",
    )
    rows = [
        *beside("ECG5000", THEIRS),
        *beside("TwoPatterns", ["isomap", "lle"]),  # their MDS is too slow to run again
        *beside("Wafer", ["isomap", "lle"]),
        *at_scale(100_000, METHODS),
        *at_scale(1_000_000, ["auto"]),
    ]
    report("maps", header, rows)
