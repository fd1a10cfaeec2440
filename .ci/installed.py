"""The main job on real heartbeats, for a wheel installed without its extras."""

import os
from pathlib import Path

import drop_sql

assert "site-packages" in drop_sql.__file__
beats = Path(os.environ["DROP_SQL_DATA"], "ucr", "ECG5000.parquet")

with drop_sql.connect("beats.duckdb") as con:
    con.execute("CREATE TABLE ecg AS FROM read_parquet(?)", [str(beats)])
    [(fit,)] = con.execute("SELECT drop_fit('ecg', 0.98)").fetchall()
    assert fit["k"] < 30 and fit["tlb_low"] >= 0.98

with drop_sql.connect("beats.duckdb") as con:
    reduced = con.sql("SELECT id, drop_project(series) FROM ecg").fetchall()
    assert [len(row[1]) for row in reduced] == [fit["k"]] * 5_000
    near = con.sql("FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), k := 5)").fetchall()
    assert near[0] == (7, 0.0, 1) and len(near) == 5

print(f"the installed wheel fitted k = {fit['k']}, and projected and searched after reopening")
