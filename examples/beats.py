"""The examples' data: real where DROP_SQL_DATA names the folder of it, and else generated."""

import os
from pathlib import Path

import heartbeats
import numpy as np
import pyarrow as pa

DATA = os.environ.get("DROP_SQL_DATA")


def load(con):
    """Make `ecg(id, label, series)`, a heartbeat a row. The real one is the UCR's ECG5000."""
    if DATA:
        path = str(Path(DATA, "ucr", "ECG5000.parquet"))
        con.execute("CREATE TABLE ecg AS SELECT id, label, series FROM read_parquet(?)", [path])
    else:
        heartbeats.create(con)


def load_recording(con):
    """Make `recording(t, value)`, a sample a row at 360 Hz. The real one is MIT-BIH's 100."""
    if DATA:
        con.execute(
            "CREATE TABLE recording AS SELECT t, value FROM read_parquet(?) WHERE record = 100",
            [str(Path(DATA, "mitbih_ecg.parquet"))],
        )
        return
    table = heartbeats.beats(1_000, length=288)
    label, series = table["label"].to_numpy(), np.stack(table["series"].to_numpy())
    chosen = series[label == "normal"][:600]
    chosen[400] = series[label == "ventricular"][0]  # the one to find, 320 seconds in
    con.from_arrow(pa.table({"t": np.arange(chosen.size), "value": chosen.ravel()})).create(
        "recording"
    )
