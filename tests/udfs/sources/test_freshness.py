"""Whatever is cached, the answer is for the rows that the caller sees now."""

import gc
import random
import time
import weakref
from dataclasses import replace

import duckdb
import pytest
from helpers import create, rows, walks
from tuning import SMALL, indexes, tune

import drop_sql
from drop_sql.search.scan import Scan


@pytest.fixture
def con(con):
    return tune(con)


D = 32
QUERY = walks(1, D, seed=7)[0].tolist()


def near(shift):
    """SQL for a series that beats all the random ones."""
    return f"[v + {shift} FOR v IN {QUERY}]"


def check(con, source="t", times=3):
    """Three searches: a scan, the build of an index, and its use."""
    expected = rows(
        con,
        f"""SELECT id FROM (SELECT ?::DOUBLE[] AS q) JOIN {source} EXACT NEAREST 5
            BY DISTANCE list_distance(series::DOUBLE[], q)
            ORDER BY list_distance(series::DOUBLE[], q)""",
        QUERY,
    )
    for _ in range(times):
        assert (
            rows(con, "SELECT id FROM drop_knn('t', ?, 5, source := ?)", QUERY, source) == expected
        )


def opened(path, type="FLOAT[]"):
    con = tune(drop_sql.connect(path))
    create(con, "spare", walks(1_500, D, seed=1), type=type)
    create(con, "t", walks(1_500, D), type=type)
    rows(con, "CALL drop_fit('t', 0.9)")
    time.sleep(0.03)
    return con


def changes(rng, step, type):
    id, new, series = rng.randrange(1_500), 10_000 + step, near(1 / (step + 2))
    nearest = f"(SELECT arg_min(id, list_distance(series::FLOAT[], {QUERY})) FROM t)"
    return [
        f"INSERT INTO t VALUES ({new}, {series})",
        f"UPDATE t SET series = {series} WHERE id = {id}",
        f"UPDATE t SET id = {new} WHERE id = {nearest}",
        f"DELETE FROM t WHERE id = {nearest}",
        f"""MERGE INTO t USING (SELECT {id} AS id) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET series = {series}
            WHEN NOT MATCHED THEN INSERT VALUES (s.id, {series})""",
        f"TRUNCATE t; INSERT INTO t FROM spare ORDER BY hash(id + {step})",
        f"""ALTER TABLE t ALTER series TYPE {type}
            USING (CASE WHEN id = {id} THEN {series} ELSE series::FLOAT[] END)::{type}""",
        f"CREATE OR REPLACE TABLE t AS FROM t ORDER BY hash(id + {step})",
        "ALTER TABLE t RENAME TO u; ALTER TABLE spare RENAME TO t; ALTER TABLE u RENAME TO spare",
    ]


@pytest.mark.parametrize(("seed", "type"), [(0, "FLOAT[]"), (1, f"FLOAT[{D}]"), (2, "DOUBLE[]")])
def test_state_machine(path, seed, type):
    rng = random.Random(seed)
    with opened(path, type) as con, tune(drop_sql.connect(path)) as other:
        for step in range(27):
            change = changes(rng, step, type)[step % 9]
            how = rng.choice(["here", "there", "rollback", "commit", "old snapshot"])
            if how in ("here", "there"):
                (con if how == "here" else other).execute(change)
            elif how == "old snapshot":
                con.execute("BEGIN")
                check(con, times=1)
                other.execute(change)
                for either in rng.sample([con, other], 2):
                    check(either)
                con.execute("COMMIT")
            else:
                con.execute(f"BEGIN; {change}")
                for either in rng.sample([con, other], 2):
                    check(either)
                con.execute(how)
            if rng.random() < 0.3:
                con.execute("CHECKPOINT")
                time.sleep(rng.choice([0, 0.03]))
            if rng.random() < 0.1:
                rows(other, "CALL drop_fit('t', 0.9, seed := ?)", step)
            check(con)
        assert indexes(con).served > 12


def test_an_index_that_was_built_in_vain_is_not_built_again_at_once(path):
    def used(write):
        if write:
            con.execute("INSERT INTO t FROM spare LIMIT 1")
        before = indexes(con).served
        rows(con, "FROM drop_knn_join('t', 'few')")
        return indexes(con).served > before

    with opened(path) as con:
        tune(con, search=replace(SMALL.search, busy=100))
        con.execute("CREATE VIEW few AS FROM spare LIMIT 9")
        writes = [True, True, True, False, False, True]
        assert [used(write) for write in writes] == [True, False, False, True, True, True]


def test_a_reload_that_moves_no_cheap_signal(path):
    with opened(path) as con:
        check(con)
        con.execute("TRUNCATE t; CHECKPOINT; INSERT INTO t FROM spare; CHECKPOINT")
        time.sleep(0.03)
        check(con)
        assert indexes(con).served == 4


def test_a_database_that_writes_no_log(con, path):
    opened(path).close()
    con.execute(f"ATTACH '{path}' AS quiet (RECOVERY_MODE no_wal_writes); USE quiet")
    time.sleep(0.03)
    check(con)
    con.execute(changes(random.Random(0), 0, "FLOAT[]")[6])
    check(con)


def test_another_file_attached_under_the_same_name(con, tmp_path):
    for number in (0, 1):
        with opened(str(tmp_path / f"{number}.duckdb")) as maker:
            maker.execute(f"CREATE OR REPLACE TABLE t AS FROM {['t', 'spare'][number]}")
    time.sleep(0.03)
    for number in (0, 1):
        con.execute(f"ATTACH '{tmp_path}/{number}.duckdb' AS a (READ_ONLY); USE a")
        check(con, times=4)  # the first also learns of the database
        con.execute("USE memory; DETACH a")
    assert indexes(con).served == 4


def test_files_views_and_memory_are_read_each_time(tmp_path):
    with opened(":memory:") as con:
        file = tmp_path / "t.parquet"
        con.execute("CREATE VIEW v AS FROM t")
        for step in range(3):
            con.execute(f"UPDATE t SET series = {near(1 / (step + 2))} WHERE id = {step}")
            con.execute(f"COPY t TO '{file}'")
            for source in ("t", "v", f'"{file}"'):
                check(con, source)
        assert not indexes(con).served


@pytest.mark.parametrize("end", ["delete", "close", "forget"])
def test_an_index_is_freed(path, end):
    con = opened(path)
    check(con)
    [index] = (weakref.ref(kept.index) for kept in indexes(con).kept.values())
    if end == "delete":
        rows(con, "CALL drop_delete('t')")
    elif end == "close":
        con.close()
    else:
        del con
    gc.collect()
    assert index() is None


def test_a_file_whose_log_duckdb_names_otherwise(tmp_path):
    with opened(str(tmp_path / "wh?t.db")) as con:
        check(con)
        con.execute(changes(random.Random(0), 0, "FLOAT[]")[6])
        check(con)


def test_a_generated_series(path):
    with opened(path) as con:
        con.execute(
            """SET VARIABLE x = 0;
            CREATE TABLE g (id BIGINT, raw FLOAT[],
                            series AS (if(getvariable('x') = 0, raw, list_reverse(raw))));
            INSERT INTO g FROM t"""
        )
        check(con, "g")
        con.execute("SET VARIABLE x = 1")
        check(con, "g")


@pytest.mark.parametrize("among", ["'*'", "(SELECT list(id) FROM t WHERE id % 2 = 0)"])
def test_a_checkpoint_that_vacuums_during_a_search(path, monkeypatch, among):
    search = f"FROM drop_knn('t', {QUERY}, 5, among := {among})"
    start = Scan.__init__

    def checkpointing(*arguments):
        other.execute("CHECKPOINT")
        start(*arguments)

    with tune(drop_sql.connect(path)) as con, duckdb.connect(path) as other:
        create(con, "t", walks(250_000, D))
        con.execute("CALL drop_fit('t'); DELETE FROM t WHERE id % 3 > 0")
        time.sleep(0.03)
        [*_, expected] = (rows(con, search) for _ in range(3))
        monkeypatch.setattr(Scan, "__init__", checkpointing)
        assert rows(con, search) == expected
        assert rows(con, "SELECT max(rowid) < 100000 FROM t") == [(True,)]


def test_a_database_that_is_replaced_during_a_transaction(con, tmp_path):
    for number in (0, 1):
        with opened(str(tmp_path / f"{number}.duckdb")) as maker:
            maker.execute(f"CREATE OR REPLACE TABLE u AS FROM {['t', 'spare'][number]}")
    time.sleep(0.03)
    con.execute(f"ATTACH '{tmp_path}/0.duckdb' AS a; CREATE TABLE t AS FROM a.t")
    other = drop_sql.register(con.cursor())
    rows(con, "CALL drop_fit('t'); BEGIN")
    check(con, "a.u")
    other.execute(f"ATTACH OR REPLACE '{tmp_path}/1.duckdb' AS a")
    for either in (con, other, con):
        check(either, "a.u")
    con.execute("COMMIT")
    check(con, "a.u")
    assert indexes(con).served


def test_a_home_database_that_writes_no_log(path):
    opened(path).close()
    with duckdb.connect() as con:
        con.execute(f"ATTACH '{path}' AS q (RECOVERY_MODE no_wal_writes); USE q; DETACH memory")
        time.sleep(0.03)
        check(tune(con))
        con.execute(changes(random.Random(0), 0, "FLOAT[]")[6])
        check(con)


def test_another_model_of_the_same_name_and_first_component(con, path, tmp_path):
    opened(path).close()
    con.execute(f"ATTACH '{path}' AS data (READ_ONLY)")
    for shift in (0, 50):
        con.execute(f"ATTACH '{tmp_path}/{shift}.duckdb' AS models; USE models")
        con.execute(
            f"CREATE TABLE t AS SELECT id, [v + {shift} FOR v IN series] series FROM data.t"
        )
        rows(con, "CALL drop_fit('t', k := 6, method := 'fft')")
        check(con, "data.t")
        con.execute("USE memory; DETACH models")
    assert indexes(con).served
