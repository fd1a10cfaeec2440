"""Data, timing and tables for the benchmarks."""

import itertools
import os
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import drop_sql

WRITE = False
LARGE_UCR = (
    *("ChlorineConcentration", "ECG5000", "ElectricDevices", "FordA", "HandOutlines"),
    *("InsectWingbeatSound", "Mallat", "NonInvasiveFetalECGThorax1", "Phoneme", "TwoPatterns"),
    "Wafer",
)


def data(name):
    """A path in the folder of real data."""
    if "DROP_SQL_DATA" not in os.environ:
        raise SystemExit("set DROP_SQL_DATA to the folder of real data; see docs/performance.md")
    return Path(os.environ["DROP_SQL_DATA"], name)


def as_matrix(column):
    column = column.combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), -1)


def ucr(name):
    return as_matrix(pq.read_table(data(f"ucr/{name}.parquet"))["series"])


def walks(rows, d=256, seed=0):
    steps = np.random.default_rng(seed).standard_normal((rows, d), np.float32)
    return np.cumsum(steps, axis=1, out=steps)


def ecg_windows(rows, d=256, step=15, start=0):
    """Z-normalised MIT-BIH windows. Another `start` gives windows that are not among them."""
    table = pq.read_table(data("mitbih_ecg.parquet"))
    table = table.sort_by([(column, "ascending") for column in ("record", "lead", "t")])
    values, t = table["value"].to_numpy().astype(np.float32), table["t"].to_numpy()
    starts = np.arange(start, len(values) - d, step)
    starts = starts[t[starts + d - 1] - t[starts] == d - 1]  # within one recording
    x = np.lib.stride_tricks.sliding_window_view(values, d)[
        starts[np.linspace(0, len(starts) - 1, min(rows, len(starts))).astype(int)]
    ]
    x -= x.mean(axis=1, keepdims=True)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x) / d), 1e-12)[:, None]
    return x


@contextmanager
def database():
    """A connection to a new database file."""
    with tempfile.TemporaryDirectory() as folder, drop_sql.connect(f"{folder}/b.duckdb") as con:
        con.execute("SET enable_progress_bar = false")
        yield con


def create(con, name, x, kind="ARRAY"):
    """A table `id, series`, checkpointed."""
    type = ("FLOAT" if x.dtype == np.float32 else "DOUBLE") + (
        f"[{x.shape[1]}]" if kind == "ARRAY" else "[]"
    )
    series = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
    con.register("_new", pa.table({"id": np.arange(len(x)), "series": series}))
    con.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT id, series::{type} AS series FROM _new")
    con.unregister("_new")
    con.execute("CHECKPOINT")


def create_nothing(con, width, dtype=np.float32):
    """The UDF `nothing(series)`, which gives ready-made lists of this width."""
    zeros = pa.ListArray.from_arrays(np.arange(2_049) * width, np.zeros(2_048 * width, dtype))
    type = "FLOAT[]" if dtype == np.float32 else "DOUBLE[]"
    con.create_function("nothing", lambda s: zeros[: len(s)], None, type, type="arrow")


def big_tables():
    """A label, a connection with 1,000,000 × 256 in `t`, those rows, and 1,000 others."""
    for name in ("MIT-BIH", "random walks"):
        if name == "MIT-BIH":
            x, queries = ecg_windows(1_000_000), ecg_windows(1_000, start=7)
        else:
            x, queries = walks(1_000_000), walks(1_000, seed=1)
        for kind in ("ARRAY", "LIST"):
            with database() as con:
                create(con, "t", x, kind)
                yield f"{name}, {kind}", con, x, queries


_fits = itertools.count()


def fit(con, options="", model=None):
    """Fit `t` and give k. Each call has a new model to store."""
    number = next(_fits)
    options = options or f"seed := {number}"
    sql = f"SELECT k FROM drop_fit('t', {options}, model := '{model or number}')"
    return con.execute(sql).fetchall()[0][0]


def table_of(con, sql):
    return con.sql(sql).to_arrow_table()


def export(con, name):
    """What a user of scikit-learn or FAISS does first."""
    return as_matrix(con.sql(f"SELECT series FROM {name}").to_arrow_table()["series"])


def timings(work, runs=7, budget=3.0, before=None):
    """Up to `runs` runs after a first, in about `budget` seconds. `before` is not timed."""
    times = []
    time.sleep(0.15)  # the last side's BLAS threads spin for a while
    while len(times) <= runs and sum(times) < (budget if len(times) > 3 else 5 * budget):
        if before:
            before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return times


def seconds(work, **options):
    """The best run: a shared machine only ever adds time, and most to the side with more memory."""
    return min(timings(work, **options))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def shown(duration):
    return f"{duration:.2f} s" if duration >= 1 else f"{1e3 * duration:.3g} ms"


def ratio(value):
    return f"{value:.0f}×" if value >= 20 else f"{value:.1f}×" if value >= 2 else f"{value:.2f}×"


def report(name, header, rows):
    """Print a table. With --write, also put it between `<!-- name -->` and `<!-- /name -->`."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    for page in (Path(__file__).parent.parent / "docs").glob("*.md") if WRITE else []:
        block = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)"
        page.write_text(re.sub(block, lambda _: table, page.read_text()))
