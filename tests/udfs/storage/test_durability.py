"""Stored models stay whole, and users' tables unchanged, whatever goes wrong."""

import gc
import os
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import create, output, python, record, refused, rows, value, walks
from threadpoolctl import threadpool_info, threadpool_limits

import drop_sql
from drop_sql.threads import one_blas_thread
from drop_sql.udfs.functions import fit

FINGERPRINT = "SELECT sum(hash(t)) FROM t"
unix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("original") / "test.duckdb")
    with drop_sql.connect(path) as con:
        create(con, "t", walks(600, 200))
        rows(con, "CALL drop_fit('t')")
        return path, value(con, FINGERPRINT)


@pytest.fixture
def stored(original, path):
    """A closed file with a table and its model; gives the table's fingerprint."""
    file, fingerprint = original
    shutil.copy(file, path)
    return fingerprint


def assert_whole(path, fingerprint):
    with drop_sql.connect(path) as con:
        versions = rows(con, "SELECT version, k FROM drop_models()")  # verifies each checksum
        assert [version for version, _ in versions] == list(range(1, len(versions) + 1))
        assert value(con, "SELECT len(drop_project(series)) FROM t LIMIT 1") == versions[-1][1]
        assert value(con, FINGERPRINT) == fingerprint
    return len(versions)


@pytest.mark.slow
def test_kill_during_a_fit(path, stored):
    script = """
con = drop_sql.connect(sys.argv[1], config={"checkpoint_threshold": "200KB"})
for seed in range(1000):
    print(con.execute("CALL drop_fit('t', seed := ?)", [seed]).fetchall()[0][1], flush=True)"""
    rng = random.Random(0)
    for _ in range(int(os.environ.get("DROP_SQL_KILLS", 5))):
        with python(script, path) as process:
            first = process.stdout.readline()
            time.sleep(rng.uniform(0, 0.06))
            process.kill()
            confirmed = int((first + process.stdout.read()).split()[-1])
        assert assert_whole(path, stored) >= confirmed


@unix
def test_a_failed_write(path, stored):
    script = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
con = drop_sql.connect(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
try:
    con.execute("CALL drop_fit('t', 0.99)").fetchall()
except duckdb.Error as error:
    print(error)
print(con.execute("SELECT ref FROM drop_models()").fetchall())"""
    message, models = output(script, path).splitlines()
    assert "drop_fit:" in message and models == "[('t@1',)]"
    assert assert_whole(path, stored) == 1


def test_eight_threads_at_once(path, stored):
    def work(number):
        with drop_sql.connect(path) as con:
            for turn in range(2):
                made = record(con, "CALL drop_fit('t', seed := ?)", 1 + 10 * number + turn)
                sizes = rows(
                    con, "SELECT DISTINCT len(drop_project(series, ?)) FROM t", made["ref"]
                )
                assert sizes == [(made["k"],)]
                query = f"(SELECT series FROM t WHERE id = {number})"
                assert rows(con, f"FROM drop_knn('t', {query}, 1)") == [(number, 0, 1)]

    with drop_sql.connect(path), ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert assert_whole(path, stored) == 17


def test_the_registering_connection_closes_while_another_works(path, stored, monkeypatch):
    first, second = drop_sql.connect(path), drop_sql.connect(path)
    fit_source = fit.fit_source
    monkeypatch.setattr(fit, "fit_source", lambda *given: first.close() or fit_source(*given))
    for seed in (1, 2):
        assert record(second, "CALL drop_fit('t', seed := ?)", seed)["version"] == seed + 1
    assert len(rows(second, "FROM drop_knn_join('t', k := 1)")) == 600
    second.close()
    assert_whole(path, stored)


def test_two_databases_keep_their_own_models():
    with drop_sql.connect() as a, drop_sql.connect() as b:
        for con, k in ((a, 2), (b, 3)):
            create(con, "t", walks(30, 9))
            rows(con, "CALL drop_fit('t', k := ?)", k)
        assert [value(con, "SELECT len(drop_project(range(9)))") for con in (a, b)] == [2, 3]


@pytest.mark.parametrize("close", [True, False])
def test_the_last_connection_releases_the_file(path, stored, close):
    con = drop_sql.connect(path)
    rows(con, "CALL drop_fit('t', 0.9); FROM drop_knn_join('t')")
    with refused("length 200, not 2"):
        rows(con, "FROM drop_knn('t', [1, 2])")
    if close:
        con.close()
    else:
        del con
        gc.collect()  # the error above holds it
    count = "print(duckdb.connect(sys.argv[1]).sql('FROM drop_sql.models').shape[0])"
    assert output(count, path) == "2\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            "UPDATE {} SET format = 3",
            "has format 3 and this release reads .* 2; upgrade",
        ),
        ("UPDATE {} SET components = components[2:]", "edited"),
        ("UPDATE {} SET components = list_reverse(components)", "edited"),
        ("UPDATE {} SET mean = [v + 1e-9 FOR v IN mean]", "edited"),
        ("UPDATE {} SET mean = [NULL FOR v IN mean]", "edited"),
        ("UPDATE {} SET search_components = NULL", "edited"),
        ("UPDATE {} SET k = k - 1", "edited"),
        ("UPDATE {} SET normalize = 'z'", "edited"),
        ("UPDATE {} SET trace = []", "edited"),
        ("UPDATE {} SET version = NULL", "edited"),
        ("INSERT INTO {0} FROM {0}", "edited"),
        ("ALTER TABLE {} DROP COLUMN spread", "edited"),
        ("ALTER TABLE {} DROP COLUMN version", "edited"),
    ],
)
def test_tables_edited_by_hand_give_a_clear_error(path, stored, edit, message):
    with drop_sql.connect(path) as con:
        rows(con, "SELECT drop_project(series) FROM t")
        con.execute(edit.format("drop_sql.models"))
        for sql in ("SELECT drop_project(series) FROM t", "FROM drop_knn_join('t')"):
            with refused(message):
                rows(con, sql)


def test_a_damaged_version_can_be_refitted_and_deleted(path, stored):
    with drop_sql.connect(path) as con:
        con.execute("UPDATE drop_sql.models SET mean = NULL")
        assert record(con, "CALL drop_fit('t')")["ref"] == "t@2"
        assert value(con, "CALL drop_delete('t@1')") == 1
        assert value(con, "SELECT ref FROM drop_models()") == "t@2"


@unix
def test_limits_refuse_within_a_memory_cap():
    script = """
import resource
con = drop_sql.connect(config={"threads": 2})
con.execute("CREATE TABLE t AS SELECT range AS id, [range, range % 7] AS series FROM range(200000)")
con.execute("CREATE TABLE long AS SELECT range(i, i + 60000) AS series FROM range(9) r(i)")
con.execute("CALL drop_fit('t')").fetchall()
cap = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize() + 2**31
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for call in ("t, drop_knn('t', series, 100000)",
             "drop_fit('long', k := 50000)", "drop_fit('t', length := 1e9)",
             "drop_fit('t', length := 60000, method := 'pca')"):
    try:
        con.execute(f"FROM {call}").fetchall()
    except duckdb.Error as error:
        print(str(error).splitlines()[0])"""
    messages = output(script, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}).splitlines()
    assert len(messages) == 4
    assert all("over the limit" in message or "to 65,536" in message for message in messages)


def test_blas_is_held_to_one_thread_from_any_thread_and_then_restored():
    def counts():
        return [found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"]

    def inside():
        with one_blas_thread():
            return counts()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = counts()
        assert set(pool.submit(inside).result()) == set(inside()) == {1}
        assert counts() == before
