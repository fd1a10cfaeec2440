"""Getting series in: `drop_read` and `drop_windows` beside what a user would otherwise write."""

import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa

from .common import create, data, database, ratio, report, seconds, shown, ucr

LENGTH, STEP = 256, 15


def compared(task, sides):
    """Rows of the report. The first side is ours."""
    times = {name: seconds(work, runs=3, budget=10) for name, work in sides.items()}
    ours = next(iter(times.values()))
    return [[task, name, shown(time), ratio(time / ours)] for name, time in times.items()]


def reading(con, folder, name):
    x, path = ucr(name), f"{folder}/{name}_TRAIN.tsv"
    np.savetxt(path, np.column_stack([np.arange(len(x)) % 2, x]), "%.8g", "\t")

    def ours():
        con.execute("CREATE OR REPLACE TABLE t AS FROM drop_read(?)", [path]).fetchall()
        con.execute("CHECKPOINT")

    def pandas():
        create(con, "t", pd.read_csv(path, sep="\t", header=None).to_numpy()[:, 1:], "LIST")

    sides = {
        "`drop_read`": ours,
        "`pandas.read_csv`, import": pandas,
        "`numpy.loadtxt`, import": lambda: create(con, "t", np.loadtxt(path)[:, 1:], "LIST"),
    }
    return compared(f"{name}, {len(x):,} × {x.shape[1]:,}", sides)


def in_numpy(con):
    found = con.sql("SELECT record, value FROM samples ORDER BY record, t").fetchnumpy()
    recordings = np.split(found["value"], np.flatnonzero(np.diff(found["record"])) + 1)
    x = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(r, LENGTH)[::STEP] for r in recordings]
    )
    series = pa.FixedSizeListArray.from_arrays(x.ravel(), LENGTH)
    con.register("cut", pa.table({"id": np.arange(len(x)), "series": series}))
    return "SELECT id, series::FLOAT[] AS series FROM cut"


def windowing(con, task, where, rival):
    con.execute(
        f"CREATE OR REPLACE TABLE samples AS FROM read_parquet(?) WHERE {where}",
        [str(data("mitbih_ecg.parquet"))],
    )
    selects = {
        "`drop_windows`": lambda: (
            f"FROM drop_windows('samples', 'value', 't', {LENGTH}, {STEP}, 'record')"
        ),
        "export, NumPy, import": lambda: in_numpy(con),
    }
    if rival:
        selects["`list(value) OVER (…)`"] = lambda: (
            f"""SELECT record, t, list(value) OVER (w ROWS BETWEEN CURRENT ROW
                AND {LENGTH - 1} FOLLOWING) AS series
            FROM samples WINDOW w AS (PARTITION BY record ORDER BY t)
            QUALIFY (row_number() OVER w - 1) % {STEP} = 0 AND len(series) = {LENGTH}"""
        )

    def storing(select):
        return lambda: con.execute(f"CREATE OR REPLACE TABLE t AS {select()}; CHECKPOINT")

    return compared(task, {name: storing(select) for name, select in selects.items()})


def run():
    """The window function builds a list for every sample, so it gets one recording only."""
    with database() as con, tempfile.TemporaryDirectory() as folder:
        rows = [*reading(con, folder, "ElectricDevices"), *reading(con, folder, "HandOutlines")]
        rows += windowing(con, "MIT-BIH, one recording", "record = 100", True)
        rows += windowing(con, "MIT-BIH, all", "true", False)
    report("inputs", ["into a stored table", "by", "time", "÷ ours"], rows)
