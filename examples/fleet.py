"""From a CSV file for each of a fleet's sensors to a ranked list of anomalies."""

import tempfile
from pathlib import Path

import numpy as np

import drop_sql

DAY = 288  # readings, five minutes apart


def write_exports(folder):
    """Two months of eight pumps, with jitter and lost readings. Two of them have a bad day."""
    rng = np.random.default_rng(0)
    for pump in range(8):
        at = np.arange(60 * DAY)
        load = np.sin(2 * np.pi * at / DAY + pump) + 0.3 * np.sin(6 * np.pi * at / DAY)
        if pump == 2:  # it sticks for six hours on 21 January
            load[20 * DAY : 20 * DAY + 72] = load[20 * DAY]
        if pump == 5:  # it surges on 10 February
            load[40 * DAY + 100 : 40 * DAY + 130] += 1.5
        values = 20 + pump + (1 + pump) * (load + 0.05 * rng.standard_normal(len(at)))
        times = (
            np.datetime64("2025-01-01") + 300 * at.astype("m8[s]") + rng.integers(9, size=len(at))
        )
        kept = rng.random(len(at)) > 0.01
        lines = (f"{time},{value:.3f}\n" for time, value in zip(times[kept], values[kept]))
        Path(folder, f"pump_{pump}.csv").write_text("timestamp,value\n" + "".join(lines))


con = drop_sql.connect()
with tempfile.TemporaryDirectory() as folder:
    write_exports(folder)
    con.execute(
        """CREATE TABLE readings AS
        SELECT parse_filename(filename, true) AS sensor, timestamp, value FROM read_csv(?)""",
        [f"{folder}/*.csv"],
    )

# A window is a day, and is compared only with the other days of its own sensor.
con.execute("""
    CALL drop_fit('readings', value := 'value', time := 'timestamp', per := 'sensor', length := 288,
                  every := INTERVAL 5 MINUTE, max_gap := INTERVAL 1 HOUR, normalize := 'z');
    CREATE TABLE anomalies AS FROM drop_discords('readings', k := 5, same := 'per')""")
con.sql("SELECT rank, per, start, stop, round(distance, 2) AS distance FROM anomalies").show()
