from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from helpers import refused, rows, value

from drop_sql.udfs import windows

SIZES = {"a": 61, "b": 2, "c": 40}


@pytest.mark.parametrize("length", [1, 2, 7, 40, 100])
@pytest.mark.parametrize("step", [1, 3, 7, 50])
def test_windows_equal_slices_in_any_row_order(con, monkeypatch, length, step):
    monkeypatch.setattr(windows, "BLOCK", 4)
    rng, samples, expected = np.random.default_rng(0), [], []
    for number, (name, size) in enumerate(SIZES.items()):
        times = rng.integers(1, 9, size).cumsum().tolist()
        values = [None if v < 0.1 else v for v in rng.random(size).tolist()]
        samples += [{"per": name, "n": t, "time": v} for t, v in zip(times, values)]
        for id, at in enumerate(range(0, size - length + 1, step), number * 10**10):
            expected.append((id, name, times[at], values[at : at + length]))
    con.register("s", pa.Table.from_pylist(samples).take(rng.permutation(len(samples))))
    assert rows(con, "FROM drop_windows('s', 'time', 'n', ?, ?, 'per')", length, step) == expected


def test_timestamps_and_several_per_columns(con):
    con.execute(
        """CREATE TEMP TABLE "a'b" AS SELECT 1 AS "r r", nullif(i % 2, 0) AS lead, i AS v,
        TIMESTAMP '2024-01-01' + to_hours(i // 2) AS t FROM range(4) r(i)"""
    )
    assert rows(con, "FROM drop_windows('a''b', 'v', 't', 2, per := ['r r', 'lead'])") == [
        (0, {"r r": 1, "lead": 1}, datetime(2024, 1, 1), [1, 3]),
        (10**10, {"r r": 1, "lead": None}, datetime(2024, 1, 1), [0, 2]),
    ]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ("INSERT INTO s VALUES (1, 5, 0)", "'v', 't', 2, 4, 'r'", "time 5.0 more .* recording 1"),
        ("INSERT INTO s VALUES (1, NULL, 0)", "'v', 't', 2", "time is NULL"),
        ("INSERT INTO s VALUES (1, 'nan', 0)", "'v', 't', 2", "time is nan"),
        ("ALTER TABLE s ALTER t TYPE VARCHAR", "'v', 't', 2", "'t' of 's' is VARCHAR"),
        ("ALTER TABLE s ALTER v TYPE VARCHAR", "'v', 't', 2", "'v' of 's' is VARCHAR"),
        ("", "'v', 't', 2, per := 'x'", "no per column 'x'"),
        ("", "'v', 't', 65537", "length must be .* 65,536"),
        ("", "'v', 't', 2, 0", "step must be"),
    ],
)
def test_bad_recordings_and_arguments(con, change, arguments, message):
    con.execute(f"CREATE TABLE s AS SELECT 1 r, i::DOUBLE t, i v FROM range(9) r(i); {change}")
    with refused(f"drop_windows: .*{message}"):
        rows(con, f"SELECT count(*) FROM drop_windows('s', {arguments})")


def test_exclude_does_not_reach_across_recordings(con):
    con.execute(
        """CREATE TABLE s AS SELECT i // 50 r, i % 50 t, sin(i / 9) v FROM range(100) r(i);
        CREATE TABLE w AS FROM drop_windows('s', 'v', 't', 8, per := 'r'); CALL drop_fit('w')"""
    ).fetchall()
    found = "drop_knn('w', (SELECT series FROM w WHERE id = 3), k := 5, exclude := 1000000)"
    assert rows(con, f"SELECT per FROM {found} JOIN w USING (id) ORDER BY rank") == [(0,), (1,)]


def test_windows_larger_than_memory(con, tmp_path):
    con.execute(
        f"""SET memory_limit = '150MB'; SET threads = 2; SET temp_directory = '{tmp_path}';
        CREATE VIEW s AS SELECT i * 7919 % 500000 AS t, t::DOUBLE AS v FROM range(500000) r(i)"""
    )
    right = "series[1] = id AND series[256] = id + 255 AND start = id"
    assert value(con, f"SELECT count_if({right}) FROM drop_windows('s', 'v', 't', 256)") == 499_745
