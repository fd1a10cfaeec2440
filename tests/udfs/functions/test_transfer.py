import os
import subprocess
import sys

import heartbeats
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import record, refused, rows, value

import drop_sql
from drop_sql.catalog import exports

RESULTS = "SELECT drop_project(series, $1), drop_residual(series, $1) FROM ecg ORDER BY id"
SEARCH = "FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def other():
    """Another database with the same table, and no model."""
    with drop_sql.connect() as connection:
        heartbeats.create(connection, 2_000)
        yield connection


@pytest.fixture
def exported(ecg):
    rows(ecg, "CALL drop_export('ecg', 'm.parquet')")
    return pq.read_table("m.parquet")


@pytest.mark.parametrize("options", ["k := 3", "normalize := 'columns'", "length := 50"])
def test_an_imported_model_gives_the_same_results(ecg, other, options):
    rows(ecg, "CALL drop_delete('ecg')")
    fitted = record(ecg, f"CALL drop_fit('ecg', {options})")
    written = record(ecg, "CALL drop_export('ecg', 'm.parquet')")
    assert written == {"ref": "ecg@2", "path": os.path.realpath("m.parquet")}
    imported = record(other, "CALL drop_import('m.parquet')")
    assert imported == fitted | {"exported_as": "ecg@2"}
    assert rows(other, RESULTS, "ecg") == rows(ecg, RESULTS, "ecg")
    assert rows(other, SEARCH) == rows(ecg, SEARCH)


def test_the_file_is_the_stored_row(ecg, exported):
    assert rows(ecg, "FROM 'm.parquet'") == rows(ecg, "FROM drop_sql.models")


@pytest.mark.parametrize("source", ["lab.main.ecg", "lab.ward.ecg", "temp.main.ecg"])
def test_an_imported_model_finds_the_table_of_its_name(con, other, source):
    con.execute("ATTACH ':memory:' AS lab; CREATE SCHEMA lab.ward")
    con.register("beats", heartbeats.beats(500))
    con.execute(f"CREATE {'TEMP' * source.startswith('temp')} TABLE {source} AS FROM beats")
    rows(con, "CALL drop_fit(?, model := 'ecg')", source)
    rows(con, "CALL drop_export('ecg', 'm.parquet')")
    rows(other, "CALL drop_import('m.parquet')")
    assert value(other, "SELECT count(*) FROM drop_knn_join('ecg', k := 1)") == 2_000


def test_a_schema_of_the_same_name_is_kept(con, other):
    for connection in (con, other):
        connection.register("beats", heartbeats.beats(50))
        connection.execute("CREATE SCHEMA ward; CREATE TABLE ward.ecg AS FROM beats")
    rows(con, "CALL drop_fit('ward.ecg'); CALL drop_export('ward.ecg', 'm.parquet')")
    rows(other, "CALL drop_import('m.parquet')")
    assert value(other, "SELECT count(*) FROM drop_knn_join('ward.ecg', k := 1)") == 50


def test_an_import_never_changes_what_a_number_means(exported, other):
    rows(other, "CALL drop_fit('ecg', k := 2)")
    before = rows(other, RESULTS, "ecg@1")
    for _ in range(2):
        assert value(other, "SELECT drop_import('m.parquet').ref") == "ecg@2"
    assert rows(other, RESULTS, "ecg@1") == before
    assert value(other, "SELECT drop_import('m.parquet', model := 'it''s').ref") == "it's@1"


def test_each_version_can_be_exported_in_one_statement(ecg):
    rows(ecg, "CALL drop_fit('ecg', k := 2)")
    rows(ecg, "SELECT drop_export(ref, ref || '.parquet') FROM drop_models()")
    assert rows(ecg, "SELECT version FROM 'ecg@*.parquet' ORDER BY 1") == [(1,), (2,)]


def test_a_call_runs_once_a_statement(ecg, exported, other, monkeypatch):
    calls = []
    for name in ("write", "read"):
        real = getattr(exports, name)
        monkeypatch.setattr(exports, name, lambda *a, f=real: calls.append(f) or f(*a))
    rows(ecg, "SELECT drop_export('ecg', 'm.parquet') FROM range(5000)")
    rows(other, "SELECT unnest(drop_import('m.parquet')) FROM range(5000)")
    assert [call.__name__ for call in calls] == ["write", "read"]


@pytest.mark.parametrize(
    "shape",
    [
        "SELECT {} WHERE false",
        "SELECT {} FROM range(9) WHERE range > 9 + random()",
        "SELECT CASE WHEN random() > 2 THEN {} END",
        "EXPLAIN SELECT {}",
        "EXPLAIN FROM {}",
        "DESCRIBE FROM {}",
        "PREPARE later AS FROM {}",
    ],
)
def test_a_call_that_is_not_reached_does_nothing(ecg, exported, other, shape):
    rows(ecg, shape.format("drop_export('ecg', 'new.parquet')"))
    rows(other, shape.format("drop_import('m.parquet')"))
    assert os.listdir() == ["m.parquet"]
    assert rows(other, "FROM drop_models()") == []


def test_an_export_replaces_nothing_but_an_export(ecg, exported, tmp_path):
    rows(ecg, "CALL drop_fit('ecg', k := 2); CALL drop_export('ecg', 'm.parquet')")
    assert value(ecg, "SELECT version FROM 'm.parquet'") == 2
    ecg.execute("COPY (FROM ecg LIMIT 1) TO 'data.parquet'; COPY drop_sql.models TO 'all.parquet'")
    (tmp_path / "text.parquet").write_text("notes")
    (tmp_path / "link.parquet").symlink_to("data.parquet")
    for name in ("data.parquet", "all.parquet", "text.parquet", "link.parquet"):
        before = (tmp_path / name).read_bytes()
        with refused("drop_export: .* exists and is not an exported model"):
            rows(ecg, "CALL drop_export('ecg', ?)", name)
        with refused("drop_import: .* is not an exported model"):
            rows(ecg, "CALL drop_import(?)", name)
        assert (tmp_path / name).read_bytes() == before


def test_the_database_keeps_its_file_and_its_lock(path):
    with drop_sql.connect(path) as con:
        heartbeats.create(con, 100)
        rows(con, "CALL drop_fit('ecg')")
        for call in ("drop_export('ecg', ?)", "drop_export('ecg', ? || '.wal')", "drop_import(?)"):
            with refused("ends in .parquet"):
                rows(con, f"CALL {call}", path)
        opening = [sys.executable, "-c", f"import duckdb; duckdb.connect({path!r})"]
        assert "lock" in subprocess.run(opening, capture_output=True, text=True).stderr


def test_a_failed_export_leaves_the_last_one(ecg, exported, monkeypatch):
    def full(_table, file, **_):
        file.write(b"PAR1")
        raise OSError("No space left on device")

    monkeypatch.setattr(pq, "write_table", full)
    with refused("drop_export: No space left"):
        rows(ecg, "CALL drop_export('ecg', 'm.parquet')")
    assert os.listdir() == ["m.parquet"]
    assert pq.read_table("m.parquet") == exported


@pytest.mark.parametrize(
    "column, cell, message",
    [("format", 3, "has format 3"), ("mean", [0.0] * 140, "damaged"), ("k", None, "damaged")],
)
def test_an_edited_file_is_refused(exported, other, column, cell, message):
    place, field = exported.column_names.index(column), exported.field(column)
    pq.write_table(exported.set_column(place, field, pa.array([cell], field.type)), "m.parquet")
    with refused(f"drop_import: .*{message}"):
        rows(other, "CALL drop_import('m.parquet')")
    assert rows(other, "FROM drop_models()") == []


def test_a_corrupted_file_is_refused(exported, other):
    with open("m.parquet", "r+b") as file:
        file.seek(os.path.getsize("m.parquet") // 3)
        file.write(bytes(64))
    with refused("drop_import: .* was damaged"):
        rows(other, "CALL drop_import('m.parquet')")


def test_duckdbs_file_settings_hold(ecg, exported, tmp_path):
    os.mkdir("open")
    ecg.execute("SET allowed_directories = ?", [[str(tmp_path / "open")]])
    ecg.execute("SET enable_external_access = false")
    for call in ("drop_export('ecg', 'open/../new.parquet')", "drop_import('m.parquet')"):
        with refused("disabled by configuration"):
            rows(ecg, f"CALL {call}")
    rows(ecg, "CALL drop_export('ecg', 'open/m.parquet')")
    assert value(ecg, "SELECT drop_import('open/m.parquet').ref") == "ecg@1"
    assert sorted(os.listdir()) == ["m.parquet", "open"]


def test_a_read_only_database_holds_an_import_until_it_closes(exported, path):
    drop_sql.connect(path).close()
    with drop_sql.connect(path, read_only=True) as con:
        assert value(con, "SELECT drop_import('m.parquet').stored") is False
        assert value(con, "SELECT ref FROM drop_models()") == "ecg@1"


@pytest.mark.parametrize(
    "call, message",
    [
        ("drop_export('nope', 'x.parquet')", "there is no model 'nope'"),
        ("drop_export(NULL, 'x.parquet')", "model must be a name"),
        ("drop_export('ecg', NULL)", "path must be"),
        ("drop_export('ecg', 'no/x.parquet')", "there is no folder"),
        ("drop_import('x.parquet')", "there is no file"),
        ("drop_import('file:///m.parquet')", "must be a local file"),
        ("drop_import('m.parquet', model := NULL)", "model must be a name"),
        ("drop_import('m.parquet', model := 'ecg@1')", "would clash"),
    ],
)
def test_mistakes_get_one_line(ecg, exported, call, message):
    with refused(message):
        rows(ecg, f"CALL {call}")
