"""Tools that open a cursor for each statement, and the example pipeline."""

import os
import subprocess
import sys

import duckdb
import heartbeats
import numpy as np
import pipeline
import pyarrow.parquet as pq
import pytest
from helpers import rows

import drop_sql

SEARCH = "SELECT id FROM drop_knn('ecg', (SELECT series FROM ecg WHERE id = 7), k := 3)"
BRUTE_FORCE = """SELECT id FROM ecg
    ORDER BY list_distance(series, (SELECT series FROM ecg WHERE id = 7)) LIMIT 3"""


def on_cursor(con, sql):
    with con.cursor() as cursor:
        return rows(cursor, sql)


@pytest.fixture
def stored(path):
    """A closed database with `ecg`, its model and the macros."""
    with drop_sql.register(duckdb.connect(path), persist=True) as con:
        heartbeats.create(con, 500)
        on_cursor(con, "CALL drop_fit('ecg')")
    return path


def test_cursors_see_the_functions_only_with_persist(ecg):
    with pytest.raises(duckdb.CatalogException, match="drop_knn"):
        on_cursor(ecg, SEARCH)
    for _ in range(2):
        drop_sql.register(ecg, persist=True)
        assert on_cursor(ecg, SEARCH) == rows(ecg, BRUTE_FORCE)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("persist", [False, True])
def test_cursors_after_reopening(stored, read_only, persist):
    with drop_sql.register(duckdb.connect(stored, read_only=read_only), persist) as con:
        assert on_cursor(con, SEARCH) == rows(con, BRUTE_FORCE)
        on_cursor(con, "CALL drop_fit('ecg', k := 2, model := 'two')")
        assert on_cursor(con, "SELECT DISTINCT len(drop_project(series, 'two')) FROM ecg") == [(2,)]


def test_a_cursor_sees_another_cursors_write(stored):
    with drop_sql.connect(stored) as con:
        [_, (nearest,), _] = on_cursor(con, SEARCH)
        on_cursor(con, f"DELETE FROM ecg WHERE id = {nearest}")
        assert on_cursor(con, SEARCH) == rows(con, BRUTE_FORCE)


def test_plain_duckdb_still_reads_the_database(stored):
    with duckdb.connect(stored) as con:
        assert len(rows(con, BRUTE_FORCE)) == 3


def test_macros_cannot_be_stored_in_a_read_only_database(path):
    duckdb.connect(path).close()
    with (
        duckdb.connect(path, read_only=True) as con,
        pytest.raises((duckdb.Error, drop_sql.DropError), match="read-only"),
    ):
        drop_sql.register(con, persist=True)


NOTEBOOK = f"""
import sys
sys.modules["pyspark"] = None  # JupySQL fails to load beside a PySpark that lacks gRPC
import drop_sql, duckdb
from IPython.core.interactiveshell import InteractiveShell

con = drop_sql.register(duckdb.connect(sys.argv[1]), persist=True)
notebook = InteractiveShell.instance(user_ns={{"con": con}})

def cell(text):
    outcome = notebook.run_cell(text)
    outcome.raise_error()
    return outcome.result

cell("%load_ext sql")
cell("%sql con")
cell("%sql SELECT drop_fit('ecg', 0.9)")
cell("%sql CALL drop_fit('ecg', 0.99)")
assert list(cell("%sql SELECT ref FROM drop_models()")) == [("ecg@1",), ("ecg@2",)]
found = cell('''%%sql\\n{SEARCH}''').DataFrame()
assert [(id,) for id in found["id"]] == con.execute('''{BRUTE_FORCE}''').fetchall()
"""


@pytest.mark.slow
def test_jupysql(path, tmp_path):
    with duckdb.connect(path) as con:
        heartbeats.create(con, 500)
    private = {"PLOOMBER_STATS_ENABLED": "false", "PLOOMBER_VERSION_CHECK_DISABLED": "true"}
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, path],
        env=os.environ | private | {"HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_pipeline(tmp_path):
    known, new = heartbeats.beats(600).to_pandas(), heartbeats.beats(20, seed=1).to_pandas()
    found = pipeline.run(known, new.drop(columns="label"), str(tmp_path / "reduced.parquet"))
    x, queries = np.stack(known["series"]), np.stack(new["series"])
    distances = np.linalg.norm(queries[:, None] - x, axis=2)
    np.testing.assert_allclose(found["nearest"], distances.min(axis=1), rtol=1e-5)
    assert list(found["label"]) == list(new["label"])
    reduced = np.stack(pq.read_table(tmp_path / "reduced.parquet")["reduced"].to_numpy())
    kept = np.linalg.norm(np.diff(reduced, axis=0), axis=1) / np.linalg.norm(
        np.diff(x, axis=0), axis=1
    )
    assert reduced.shape[1] < 40 and 0.97 < kept.mean() <= 1


def test_macros_that_another_release_stored_are_refreshed(stored):
    with duckdb.connect(stored) as con:
        con.execute(
            "DROP MACRO _drop_release; CREATE OR REPLACE MACRO drop_models() AS TABLE SELECT 1"
        )
    for read_only, columns in ((True, 1), (False, 16), (True, 16)):
        with drop_sql.connect(stored, read_only=read_only) as con:
            assert len(con.cursor().sql("FROM drop_models()").columns) == columns
