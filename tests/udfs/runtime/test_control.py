"""DuckDB's interrupts and settings govern our jobs too."""

import signal
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import duckdb
import naive
import numpy as np
import pytest
import terminal
from helpers import WAVES, Q, create, output, refs, refused, rows, value, walks
from terminal import CTRL_C, last_line
from threadpoolctl import threadpool_info, threadpool_limits

import drop_sql
from drop_sql import threads
from drop_sql.search.scan import Scan
from drop_sql.udfs.functions import fit
from drop_sql.udfs.sources.among import Lists


def until(condition):
    deadline = time.monotonic() + terminal.PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def jobs():
    return [thread for thread in threading.enumerate() if thread.name.startswith("drop_")]


def blas_threads():
    return [found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"]


@pytest.mark.parametrize(
    ("call", "owner", "step"),
    [
        ("fit('t', 0.9)", fit, "fit_source"),
        (f"knn('t', (SELECT {Q}))", Scan, "__init__"),
        (f"knn('t', (SELECT {Q}))", Scan, "result"),
        ("knn_join('t', 't', 1) WHERE (SELECT count(*) FROM t)", Scan, "__init__"),
    ],
)
@pytest.mark.parametrize("transaction", [False, True])
def test_an_interrupt_frees_the_thread_its_memory_and_blas(
    waves, monkeypatch, call, owner, step, transaction
):
    held = []

    def endless(*_):
        held.append(weakref.ref(memory := np.ones(9)))
        waves.interrupt()
        while memory.any():
            threads.parallel(time.sleep, [0.001] * 4)

    monkeypatch.setattr(owner, step, endless)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(duckdb.InterruptException):
            rows(waves, f"{'BEGIN;' * transaction} FROM drop_{call}")
        until(lambda: not jobs())
        assert held[0]() is None and blas_threads() == before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert refs(drop_sql.register(waves.cursor())) == ["t@1"]


def test_an_interrupt_during_a_read_ends_the_job(waves):
    waves.create_function("stop", lambda id: waves.interrupt() or id, ["BIGINT"], "BIGINT")
    waves.execute("CREATE VIEW v AS SELECT stop(id) AS id, series FROM t, range(50)")
    with pytest.raises(duckdb.InterruptException):
        rows(waves, "FROM drop_knn_join('t', source := 'v')")
    until(lambda: not jobs())


def test_a_result_may_be_read_slowly_or_only_in_part(waves):
    waves.execute("SET streaming_buffer_size = '1kB'")
    batches = waves.sql("FROM drop_knn_join('t', k := 400)").to_arrow_reader(1_000)
    first = batches.read_next_batch()
    time.sleep(0.7)
    assert len(first) + sum(map(len, batches)) == 2_000 * 400
    assert len(rows(waves, "FROM drop_knn_join('t', k := 400) LIMIT 3")) == 3
    until(lambda: not jobs())


def test_python_exits_while_a_result_is_half_read():
    script = """con = drop_sql.connect()
con.execute("SET streaming_buffer_size = '1kB'")
con.execute("CREATE TABLE t AS SELECT range id, [range, 1] series FROM range(9999)")
con.execute("CALL drop_fit('t')").fetchall()
print(con.execute("FROM drop_knn_join('t', k := 999)").fetchone()[3])"""
    assert output(script) == "1\n"


def test_a_call_in_a_recursion_runs_each_time(waves):
    chain = """WITH RECURSIVE chain(step, id) AS (
        SELECT 0, 0::BIGINT UNION ALL SELECT step + 1, n.id FROM chain JOIN t USING (id),
        drop_knn('t', t.series, 3) n WHERE rank = 3 AND step < 3) SELECT id FROM chain"""
    x, expected = np.array(value(waves, "SELECT list(series ORDER BY id) FROM t")), [0]
    for _ in range(3):
        expected.append(naive.knn(x, range(2_000), x[expected[-1]], 3)[2][0])
    assert [id for (id,) in rows(waves, chain)] == expected


@pytest.mark.parametrize("call", ["knn_join('t')", "dbscan('t', 9)", "fit('t', method := 'pca')"])
def test_one_thread_means_one(con, monkeypatch, call):
    create(con, "t", walks(9_000, 64))
    con.execute("SET threads = 1; CALL drop_fit('t')").fetchall()
    monkeypatch.setattr(threads, "ThreadPoolExecutor", None)
    assert rows(con, f"FROM drop_{call}")


def test_a_list_is_handled_once_however_many_rows_use_it(waves, monkeypatch):
    handled, number = [], Lists.number
    monkeypatch.setattr(Lists, "number", lambda *given: handled.append(1) or number(*given))
    among = "(SELECT list(id) FROM t WHERE g = q.g)"
    sql = f"SELECT count_if(n.id % 4 = q.g) FROM t q, drop_knn('t', series, 2, among := {among}) n"
    assert value(waves, sql) == 4_000 and len(handled) == 4


@pytest.mark.slow
def test_results_stream_or_count_against_the_memory_limit(con):
    create(con, "t", walks(20_000, 3))
    con.execute("SET memory_limit = '100MB'; CALL drop_fit('t')").fetchall()
    tracemalloc.start()
    try:
        assert value(con, "SELECT count(*) FROM drop_knn_join('t', k := 250)") == 5_000_000
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    for call in ("knn('t', series, 250)", "within('t', series, 1)"):
        with refused("neighbours to hold .* allow more memory"):
            rows(con, f"SELECT count(*) FROM t, drop_{call}")


@pytest.mark.slow
def test_rows_that_spill_are_duckdbs_to_hold(path, tmp_path):
    x = np.tile(walks(30_000, 2), 128)
    with drop_sql.connect(path) as con:
        create(con, "t", x, type="FLOAT[256]")
        con.execute("CHECKPOINT; CALL drop_fit('t')").fetchall()
        con.execute(f"SET memory_limit = '36MB'; SET temp_directory = '{tmp_path}/spill'")
        sql = "SELECT id, distance FROM drop_knn_join('t', k := 3) WHERE query_id = 29999"
        naive.assert_same(rows(con, sql), naive.knn(x, range(30_000), x[-1], 3, own=29_999))
        assert (tmp_path / "spill").exists()
        con.execute("SET max_temp_directory_size = '4MB'")
        with pytest.raises(duckdb.Error, match="offload|max_temp_directory_size"):
            rows(con, sql)


def test_a_forced_checkpoint_beside_a_call(path):
    with drop_sql.connect(path) as con, con.cursor() as other, ThreadPoolExecutor(1) as pool:
        con.execute(f"{WAVES} CALL drop_fit('t'); BEGIN; DELETE FROM t WHERE id = 1").fetchall()
        forced = pool.submit(other.execute, "FORCE CHECKPOINT")
        time.sleep(0.2)  # the test holds whether or not the checkpoint has begun to wait
        assert value(con, "SELECT ref FROM drop_fit('t', k := 2)") == "t@2"
        assert value(con, "SELECT max(len(drop_project(series))) FROM t") == 2
        assert value(con, f"SELECT id FROM drop_knn('t', {Q}, 1)") == 0
        con.execute("COMMIT")
        forced.result()
        until(lambda: value(con, "SELECT bool_and(stored) FROM drop_models()"))
        assert value(con, "SELECT count(*) FROM drop_sql.models") == 2


# Fits that never end, on a thread pool as the real ones are.
ENDLESS = """
import signal, sys, threading, time
import drop_sql
from drop_sql import threads
from drop_sql.udfs.functions import fit
from drop_sql.udfs.runtime import job, progress

def endless(*arguments):
    print("working", flush=True)
    while True:
        threads.parallel(time.sleep, [0.01] * 50)

fit.fit_source = endless
con = drop_sql.connect()
con.execute("CREATE TABLE t AS SELECT [range, 1] AS series FROM range(9)").fetchall()
"""


@pytest.mark.parametrize("cores", [1, 4])
def test_ctrl_c_in_a_script(tmp_path, cores):
    """With one thread the job is polled on Python's main thread; with more, mostly elsewhere."""
    program = f"""{ENDLESS}
con.execute("SET threads = {cores}")
for delay in (3600, 3600, 3600, 0):
    job.Progress = lambda label: progress.Progress(label, delay)
    try:
        con.execute("CALL drop_fit('t')").fetchall()
    except BaseException as error:
        print("stopped:", repr(error), con.execute("FROM drop_models()").fetchall())
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""
    with terminal.python("-c", program, home=tmp_path) as screen:
        for begun in ["working"] * 3 + [r"drop_fit \|"]:
            screen.expect(begun)
            screen.type(CTRL_C)
            assert last_line(screen.expect("stopped:")) == "stopped:"
            screen.expect(r"(?i)interrupt.* \[\]")
        assert screen.exit_code() == 0
