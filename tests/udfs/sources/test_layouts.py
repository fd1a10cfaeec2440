"""The SQL that the error for a table with no series advises."""

import re

import duckdb
import pytest
from helpers import record, refused, rows

WIDE = "i * 1.5 AS t0, i % 3 AS t1, sin(i) AS t2 FROM range(6) r(i)"
LONG = "(i % 2)::FLOAT * i AS value FROM range(12) r(i) ORDER BY hash(i)"
TABLES = {
    "wide": (f"SELECT i AS id, i % 2 AS label, {WIDE}", 6, [1.5, 1, 0.84147]),
    "wide, in alphabetical order": ("SELECT i t1, 7 t10, -i t2 FROM range(4) r(i)", 4, [1, -1, 7]),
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


@pytest.mark.parametrize("keys", ["sensor", "sensor, 1 AS site", "sensor AS id"])
def test_session_settings_do_not_change_the_advised_view(con, keys):
    con.execute(
        f"""CREATE TABLE long AS SELECT {keys}, nullif(i, 2) AS t, i::DOUBLE AS value
        FROM range(3) r(i), (VALUES ('a'), ('A'), ('á')) v(sensor);
        SET default_order = 'desc'; SET default_null_order = 'nulls_first';
        SET default_collation = 'nocase.noaccent'"""
    )
    view, _ = follow_advice(con, "long")
    assert rows(con, f"SELECT series FROM {view}") == [([0, 1, 2],)] * 3
    assert rows(con, f"SELECT count(DISTINCT id) FROM {view}") == [(3,)]


def test_a_wide_table_keeps_its_row_numbers_without_insertion_order(con):
    con.execute(
        """CREATE TABLE wide AS SELECT i::DOUBLE AS t0, 1.5 AS t1 FROM range(400000) r(i);
        SET preserve_insertion_order = false; SET threads = 4"""
    )
    view, _ = follow_advice(con, "wide")
    assert rows(con, f"SELECT count_if(id <> series[1]) FROM {view}") == [(0,)]


def test_a_recording_with_a_gap_is_told_what_to_add(con):
    con.execute(
        "CREATE TABLE s AS SELECT i + i // 100 * 50 AS t, sin(i) AS mv FROM range(200) r(i)"
    )
    with pytest.raises(duckdb.Error) as first:
        rows(con, "CALL drop_fit('s')")
    create = re.search(r"after: (.*)\)", str(first.value))[1]
    with pytest.raises(duckdb.Error) as second:
        con.execute(f"{create})")
    argument = re.search(r"pass (max_gap := \d+)", str(second.value))[1]
    con.execute(f"{create}, {argument})")
    assert record(con, "CALL drop_fit('s_series')")["rows_total"] == 2 * 37
