import re

import duckdb
import pytest
from helpers import record, refused, rows

WIDE = "i * 1.5 AS t0, i % 3 AS t1, sin(i) AS t2 FROM range(6) r(i)"
LONG = "(i % 2)::FLOAT * i AS value FROM range(12) r(i) ORDER BY hash(i)"
TABLES = {
    "wide": (f"SELECT i AS id, i % 2 AS label, {WIDE}", 6, [1.5, 1, 0.84147]),
    "wide, no id": (f"SELECT i AS patient, current_date AS day, {WIDE}", 6, [1.5, 1, 0.84147]),
    "wide, named": ('SELECT i row_id, i a, 2 "b\'""", \'x\' series FROM range(4) r(i)', 4, [1, 2]),
    "long": (f"SELECT i // 4 AS sensor, i % 4 AS t, {LONG}", 3, [0, 5, 0, 7]),
    "long, labelled": (f"SELECT i // 4 id, 'x' AS label, i % 4 t, {LONG}", 3, [0, 5, 0, 7]),
    "long, row ids": (f"SELECT i id, i // 4 series, i % 4 t, {LONG}", 3, [0, 5, 0, 7]),
    "long, two keys": (
        f"SELECT i // 4 record, 'V5' AS lead, to_timestamp(i % 4) AS \"when\", {LONG}",
        3,
        [0, 5, 0, 7],
    ),
    "one recording": ("SELECT i AS time, i AS mv FROM range(70) r(i)", 7, list(range(1, 65))),
    "text": ("SELECT i AS id, [i, 2]::VARCHAR AS series FROM range(3) r(i)", 3, [1, 2]),
}


def follow_advice(con, source):
    with pytest.raises(duckdb.Error) as caught:
        rows(con, "CALL drop_fit(?)", source)
    message = str(caught.value).splitlines()[0]
    view, sql = re.fullmatch(r".*drop_fit: .* use '(\w+)' after: (.*)", message).groups()
    con.execute(sql)
    return view, record(con, "CALL drop_fit(?)", view)


@pytest.mark.parametrize(("select", "count", "second"), TABLES.values(), ids=TABLES)
def test_the_view_in_the_error_can_be_fitted_and_searched(con, select, count, second):
    con.execute(f'CREATE TABLE "my data" AS {select}')
    view, fit = follow_advice(con, "my data")
    assert (fit["rows_total"], fit["d"]) == (count, len(second))
    [(id,)] = rows(con, f"SELECT id FROM {view} ORDER BY id LIMIT 1 OFFSET 1")
    nearest = rows(con, "SELECT id, distance FROM drop_knn(?, ?, k := 1)", view, second)
    assert nearest == [(id, pytest.approx(0, abs=1e-4))]


def test_files_frames_and_temporary_tables(con, tmp_path):
    con.execute(f"CREATE TEMP TABLE w AS SELECT {WIDE}; COPY w TO '{tmp_path}/f.parquet'")
    con.register("frame", con.table("w").to_arrow_table())
    for source in ("w", "frame", f"{tmp_path}/f.parquet"):
        assert follow_advice(con, source)[1]["d"] == 3


def test_a_ucr_file_keeps_its_label_out_of_the_series(con, tmp_path):
    (file := tmp_path / "Waves_TRAIN.tsv").write_text("1\t0.5\t0.25\n2\t1.5\t0.75\n1\t2.5\t0.5\n")
    assert follow_advice(con, str(file))[1]["d"] == 2


def test_a_table_with_nothing_like_samples(con):
    con.execute("CREATE TABLE notes AS SELECT 1 AS id, 'x' AS text")
    with refused("'notes' has no column that is a LIST .* list_value"):
        rows(con, "CALL drop_fit('notes')")
