"""Whatever is cached, the answer is for the rows that the caller sees now."""

import gc
import json
import random
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest
from helpers import create, rows, value, walks
from tuning import indexes, tune

import drop_sql
from drop_sql.search.index import Index
from drop_sql.search.scan import Scan
from drop_sql.udfs.routes import epochs
from drop_sql.udfs.sources.databases import FINE_TICK

D = 32
QUERY = walks(1, D, seed=7)[0].tolist()
SEARCH = "SELECT id FROM drop_knn('t', ?, 5, source := ?)"


@pytest.fixture
def con(con):
    return tune(con)


@pytest.fixture(params=["memory", "file, held"])
def either(request, path):
    where = path if "file" in request.param else ":memory:"
    small = 2**30 * ("held" in request.param)
    with opened(where, small=small) as con:
        yield con


@pytest.fixture
def coded(monkeypatch):
    """The number of rows in each batch that is coded."""
    counts, of = [], Index.coded
    monkeypatch.setattr(
        Index, "coded", lambda i, x, *rest: counts.append(len(x)) or of(i, x, *rest)
    )
    return counts


def near(shift):
    """SQL for a series that beats all the random ones."""
    return f"[v + {shift} FOR v IN {QUERY}]"


def expected(con, source="t"):
    order = "list_distance(series::DOUBLE[], ?::DOUBLE[]), id"
    return rows(con, f"SELECT id FROM {source} ORDER BY {order} LIMIT 5", QUERY)


def check(con, source="t", times=3):
    """Search so many times, and give how often an index served."""
    wanted, kept = expected(con, source), indexes(con)
    before = kept.served
    for _ in range(times):
        assert rows(con, SEARCH, QUERY, source) == wanted
    return kept.served - before


def warm(con, source="t"):
    """Search until an index serves every time."""
    time.sleep(FINE_TICK)  # until a new file's time can be trusted
    assert any(check(con, source) == 3 for _ in range(6))


def opened(path, type="FLOAT[]", **sizes):
    con = tune(drop_sql.connect(path), **sizes)
    create(con, "spare", walks(1_500, D, seed=1), type=type)
    create(con, "t", walks(1_500, D), type=type)
    rows(con, "CALL drop_fit('t', 0.9)")
    return con


def in_row_groups(con):
    """Use a database like the first, but with several row groups in `t`, which a vacuum merges."""
    path = value(
        con, "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
    )
    con.execute(f"ATTACH '{f'{path}.a' if path else ':memory:'}' AS a (ROW_GROUP_SIZE 2048)")
    type = value(con, "SELECT typeof(series) FROM t LIMIT 1")
    con.execute("CREATE TABLE a.spare AS FROM spare; USE a")
    create(con, "t", walks(9_000, D), type=type)
    rows(con, "CALL drop_fit('t', 0.9)")
    return con


def changes(rng, step, type):
    """Statements that change rows, and then those that change the catalog."""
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
        f"UPDATE t SET series = {series} WHERE rowid = (SELECT max(rowid) FROM t)",
        f"DELETE FROM t WHERE hash(id + {step}) % 3 = 0; INSERT INTO spare FROM t LIMIT 1",
        f"""ALTER TABLE t ALTER series TYPE {type}
            USING (CASE WHEN id = {id} THEN {series} ELSE series::FLOAT[] END)::{type}""",
        f"TRUNCATE t; INSERT INTO t FROM spare ORDER BY hash(id + {step})",
        f"CREATE OR REPLACE TABLE t AS FROM t ORDER BY hash(id + {step})",
        "ALTER TABLE t RENAME TO u; ALTER TABLE spare RENAME TO t; ALTER TABLE u RENAME TO spare",
    ]


PLACES = ["memory", "file", "attached memory", "attached file"]
ALTER = changes(random.Random(0), 0, "FLOAT[]")[7]


@pytest.mark.parametrize(
    ("seed", "type", "where"),
    [
        *((0, "FLOAT[]", "memory"), (1, f"FLOAT[{D}]", "file")),
        pytest.param(2, "DOUBLE[]", "attached file", marks=pytest.mark.slow),
        pytest.param(3, f"FLOAT[{D}]", "attached memory", marks=pytest.mark.slow),
        *(
            pytest.param(seed, "FLOAT[]", PLACES[seed % 4], marks=pytest.mark.slow)
            for seed in range(4, 16)
        ),
    ],
)
def test_state_machine(path, seed, type, where):
    rng = random.Random(seed)
    small = 2**30 * (seed % 3 == 0)  # so that some indexes hold their rows
    with opened(path if "file" in where else ":memory:", type, small=small) as con:
        other = drop_sql.register(con.cursor())
        if where.startswith("attached"):
            in_row_groups(con)
            other.execute("USE a")
        for step in range(22):
            warm(con) if step % 3 == 0 else check(con, times=2)
            change = changes(rng, step, type)[(step + seed) % 11]
            how = rng.choice(["here", "there", "rollback", "commit", "old snapshot"])
            if how in ("here", "there"):
                (con if how == "here" else other).execute(change)
            else:
                con.execute("BEGIN")
                check(con, times=1)
                (other if how == "old snapshot" else con).execute(change)
                for one in rng.sample([con, other], 2):
                    check(one, times=2)
                con.execute("ROLLBACK" if how == "rollback" else "COMMIT")
            if rng.random() < 0.3:
                con.execute("CHECKPOINT")
                time.sleep(rng.choice([0, FINE_TICK]))
            if rng.random() < 0.1:
                rows(other, "CALL drop_fit('t', 0.9, seed := ?)", step)
            check(other, times=1)
        assert indexes(con).served > 50


def test_an_old_snapshot_is_not_given_rows_that_were_held_since():
    with opened(":memory:", small=2**30) as con, drop_sql.register(con.cursor()) as other:
        in_row_groups(con)
        other.execute("USE a")
        warm(con)
        con.execute("BEGIN")
        check(con, times=1)
        other.execute(f"UPDATE t SET series = {near(0)} WHERE id = 7")
        check(other)
        check(con)


@pytest.mark.parametrize("where", ["memory", "file"])
def test_a_small_table_is_held_only_while_it_rests(path, where):
    with opened(path if where == "file" else ":memory:", large=2**30, small=2**30, rest=3) as con:
        for step in (0, 1, 3, 5, 7):
            warm(con)
            con.execute(changes(random.Random(step), step, "FLOAT[]")[step])
            assert check(con) == 0


def test_writes_cost_only_their_own_rows(either, coded):
    warm(either)
    for step in range(14):
        coded.clear()
        either.execute(changes(random.Random(step), step, "FLOAT[]")[step % 7])
        # The first UPDATE in place makes searches look for DDL, which they cannot rule out at once.
        assert check(either, times=2) >= 2 - (step == 2) and sum(coded) <= 1
    either.execute(f"BEGIN; INSERT INTO t VALUES (-1, {near(0)})")
    assert check(either) == 3
    either.execute(f"ROLLBACK; BEGIN; INSERT INTO t VALUES (-2, {near(9)})")
    assert check(either) == 3


@pytest.mark.parametrize(
    "event",
    [
        ALTER,
        "DELETE FROM t WHERE id % 2 = 0; CHECKPOINT",
        f"UPDATE t SET series = {near(0)} WHERE id = 8999; CHECKPOINT",
        "CREATE OR REPLACE TABLE t AS FROM t ORDER BY hash(id)",
    ],
    ids=["alter", "vacuum", "last row", "reorder"],
)
def test_a_new_epoch_codes_only_the_rows_that_changed(either, coded, event):
    warm(in_row_groups(either))
    coded.clear()
    either.execute(event)
    warm(either)
    assert sum(coded) <= 1


@pytest.mark.parametrize(
    "change", [ALTER, "DELETE FROM t WHERE id % 2 = 0"], ids=["alter", "delete"]
)
@pytest.mark.parametrize("updated", [False, True])
def test_a_change_that_only_some_transactions_see(either, change, updated):
    other = drop_sql.register(either.cursor())
    either.execute("UPDATE spare SET id = id + 1" if updated else "SELECT 1")
    warm(either)
    for end in ("ROLLBACK", "COMMIT"):
        either.execute(f"BEGIN; {change}")
        other.execute("BEGIN")
        for con in (either, other, either):
            check(con)
        either.execute(end)
        for con in (either, other, either):
            check(con)
        other.execute("COMMIT")
        warm(either)


@pytest.mark.parametrize("left", [0, 1, 3])
@pytest.mark.parametrize("indexed", [False, True])
def test_a_table_that_is_all_but_emptied(either, left, indexed):
    if indexed:
        warm(either)
    either.execute(f"DELETE FROM t WHERE id >= {left}")
    time.sleep(FINE_TICK)
    check(either, times=5)
    either.execute("INSERT INTO t FROM spare")
    warm(either)


def test_a_reload_that_moves_no_cheap_signal(either):
    warm(either)
    either.execute("TRUNCATE t; CHECKPOINT; INSERT INTO t FROM spare; CHECKPOINT")
    warm(either)


def test_a_catalog_that_never_rests_is_scanned(either, monkeypatch):
    warm(either)
    moves, moved_to = [], Index.moved_to
    monkeypatch.setattr(Index, "moved_to", lambda *given: moves.append(1) or moved_to(*given))
    for step in range(12):
        either.execute(f"CREATE TABLE new_{step} (a INTEGER)")
        check(either, times=1 + step // 4 % 2)
    assert len(moves) <= 2


def test_models_share_an_index_whose_basis_is_of_todays_rows(either, coded):
    either.execute("CREATE VIEW odd AS SELECT id, list_reverse(series) AS series FROM t LIMIT 9")
    rows(either, "CALL drop_fit('odd', k := 1)")
    warm(either)
    coded.clear()
    before = indexes(either).served
    assert rows(either, SEARCH.replace("'t'", "'odd'"), QUERY, "t") == expected(either)
    assert indexes(either).served == before + 1 and not coded


@pytest.mark.slow
def test_searches_in_threads_during_writes_and_checkpoints(either):
    done, start = threading.Event(), threading.Barrier(3)

    def search():
        with drop_sql.register(either.cursor()) as con:
            start.wait()
            while not done.is_set():
                con.execute("BEGIN")
                assert rows(con, SEARCH, QUERY, "t") == expected(con)
                con.execute("COMMIT")

    warm(either)
    with ThreadPoolExecutor(2) as pool:
        searching = [pool.submit(search) for _ in range(2)]
        try:
            start.wait()
            for step in range(30):
                either.execute(changes(random.Random(step), step, "FLOAT[]")[step % 8])
                with suppress(duckdb.TransactionException):
                    either.execute("CHECKPOINT" if step % 4 == 0 else "SELECT 1")
                check(either, times=2)
        finally:
            done.set()
        [future.result() for future in searching]


def test_no_search_waits_for_anothers_build(either, monkeypatch):
    other, adding, served = drop_sql.register(either.cursor()), Index.adding, []
    meanwhile = lambda *given: served.append(check(other)) or adding(*given)  # noqa: E731
    monkeypatch.setattr(Index, "adding", meanwhile)
    warm(either)
    assert served[0] == 0


@pytest.mark.parametrize("among", ["'*'", "(SELECT list(id) FROM t WHERE id % 2 = 0)"])
@pytest.mark.parametrize("known", [False, True], ids=["new holes", "known holes"])
@pytest.mark.parametrize(
    "either", ["file", "file, held"], indirect=True
)  # memory has only large row groups
def test_a_checkpoint_that_vacuums_during_a_search(either, monkeypatch, among, known):
    search, other = f"FROM drop_knn('t', {QUERY}, 5, among := {among})", either.cursor()
    in_row_groups(either).execute("CREATE VIEW v AS FROM t")
    warm(either)
    either.execute("DELETE FROM t WHERE id % 3 > 0")
    wanted = rows(either, search.replace("5, among", "5, source := 'v', among"))
    assert not known or check(either) == 3
    start = Scan.__init__
    monkeypatch.setattr(Scan, "__init__", lambda *a: other.execute("CHECKPOINT a") and start(*a))
    assert rows(either, search) == wanted
    stored = (
        "SELECT estimated_size FROM duckdb_tables() WHERE database_name = 'a' AND table_name = 't'"
    )
    assert value(either, stored) < 9_000


@pytest.mark.parametrize("either", ["file", "file, held"], indirect=True)
@pytest.mark.parametrize("deleted", ["id < 2048", "id < 6144 AND id % 3 > 0"])
def test_moved_rows_are_noticed_even_before_the_checkpoint_shows(either, monkeypatch, deleted):
    warm(in_row_groups(either))
    seen, sight = [], epochs.sight
    monkeypatch.setattr(epochs, "sight", lambda *given: seen.append(sight(*given)) or seen[0])
    monkeypatch.setattr(epochs, "has_lasted", lambda *_: True)
    check(either, times=1)
    either.execute(f"""DELETE FROM t WHERE {deleted}; CHECKPOINT;
        INSERT INTO t FROM t LIMIT 2047; INSERT INTO t VALUES (-1, {near(0)})""")
    assert check(either, times=1) == 0


def test_parquet_files_that_are_rewritten_added_and_removed(con, tmp_path):
    rng, files = random.Random(0), f"'{tmp_path}/*.parquet'"
    create(con, "t", walks(1_500, D))
    con.execute(f"CALL drop_fit('t'); COPY t TO '{tmp_path}/first.parquet'").fetchall()
    for step in range(8):
        file = tmp_path / f"{rng.randrange(2)}.parquet"
        if file.exists() and step % 3 == 0:
            file.unlink()
        else:
            con.execute(
                f"COPY (SELECT {-step} id, {near(1 / (step + 2))}::FLOAT[] series) TO '{file}'"
            )
        check(con, source := files.replace("'", '"'), times=rng.randrange(1, 3))
        warm(con, source)
    assert rows(
        con, "SELECT id FROM drop_knn_join('t', 't', 1, source := ?) WHERE query_id = 9", source
    ) == [(9,)]


@pytest.mark.parametrize(
    "call",
    [
        *(f"knn('t', {QUERY}, {more}" for more in ("5, exact := false", "5, exclude := 9", "999")),
        f"within('t', {QUERY}, 0",
        f"within('t', {QUERY}, 30",
        "knn_join('t', 'q', 3",
        "knn_join('t', k := 1",
    ],
    ids=["inexact", "exclude", "most rows", "no rows", "within", "join", "self-join"],
)
def test_held_parquet_rows_answer_as_the_table_does(tmp_path, call):
    with opened(":memory:") as con:
        con.execute(f"COPY t TO '{(file := tmp_path / 't.parquet')}'")
        con.execute("CREATE TABLE q AS FROM spare LIMIT 9")
        warm(con, f'"{file}"')
        found = rows(con, f"FROM drop_{call}, source := ?) ORDER BY ALL", str(file))
        assert found == rows(con, f"FROM drop_{call}) ORDER BY ALL")


def test_views_and_temporary_tables_are_read_each_time(either):
    either.execute("CREATE VIEW v AS FROM t; CREATE TEMP TABLE u AS FROM t")
    assert check(either, "v") + check(either, "u") == 0


def test_a_file_whose_log_duckdb_names_otherwise(tmp_path):
    with opened(str(tmp_path / "wh?t.db")) as con:
        warm(con)
        con.execute(ALTER)
        warm(con)


@pytest.mark.parametrize("home", [False, True])
def test_a_database_that_writes_no_log(path, home):
    opened(path).close()
    with duckdb.connect() as con:
        con.execute(f"ATTACH '{path}' AS q (RECOVERY_MODE no_wal_writes); USE q")
        con.execute("DETACH memory" if home else "SELECT 1")
        warm(tune(drop_sql.register(con)))
        con.execute(ALTER)
        warm(con)


def test_a_generated_series(either):
    either.execute(
        """SET VARIABLE x = 0;
        CREATE TABLE g (id BIGINT, raw FLOAT[],
                        series AS (if(getvariable('x') = 0, raw, list_reverse(raw))));
        INSERT INTO g FROM t"""
    )
    time.sleep(FINE_TICK)
    check(either, "g", times=5)
    either.execute("SET VARIABLE x = 1")
    check(either, "g")


def test_a_database_that_is_replaced_during_a_transaction(con, tmp_path):
    for number in (0, 1):
        with opened(str(tmp_path / f"{number}.duckdb")) as maker:
            maker.execute(f"CREATE OR REPLACE TABLE u AS FROM {['t', 'spare'][number]}")
    con.execute(
        f"ATTACH '{tmp_path}/0.duckdb' AS a; CREATE TABLE t AS FROM a.t; CALL drop_fit('t')"
    )
    other = drop_sql.register(con.cursor())
    warm(con, "a.u")
    con.execute("BEGIN")
    check(con, "a.u")
    other.execute(f"ATTACH OR REPLACE '{tmp_path}/1.duckdb' AS a")
    for one in (con, other, con):
        check(one, "a.u", times=4)
    con.execute("COMMIT")
    warm(con, "a.u")


def test_another_model_of_the_same_name_and_first_component(con, path, tmp_path):
    opened(path).close()
    con.execute(f"ATTACH '{path}' AS data (READ_ONLY)")
    for shift in (0, 50):
        con.execute(f"ATTACH '{tmp_path}/{shift}.duckdb' AS models; USE models")
        con.execute(
            f"CREATE TABLE t AS SELECT id, [v + {shift} FOR v IN series] series FROM data.t"
        )
        rows(con, "CALL drop_fit('t', k := 6, method := 'fft')")
        warm(con, "data.t")
        con.execute("USE memory; DETACH models")


@pytest.mark.parametrize("end", ["delete", "close", "forget"])
def test_an_index_is_freed(path, end):
    con = opened(path)
    warm(con)
    [index] = (weakref.ref(slot.contents) for slot in indexes(con).slots.values())
    if end == "delete":
        rows(con, "CALL drop_delete('t')")
    elif end == "close":
        con.close()
    else:
        del con
    gc.collect()
    assert index() is None


def test_indexes_keep_within_their_share_of_the_memory_limit(con):
    for name in "tu":
        create(con, name, walks(20_000, D), type=f"FLOAT[{D}]")
    con.execute("SET memory_limit = '20MB'; CALL drop_fit('t')").fetchall()
    for name in "tu":
        warm(con, name)
    assert [bool(slot.contents) for slot in indexes(con).slots.values()] == [False, True]


@pytest.mark.parametrize(
    "call",
    [
        "q, drop_knn('t', series, 2)",
        "drop_knn_join('t', 'q', 2)",
        "drop_knn_join('t', 'q', 2, among := range(30000), one_per := 'id')",
    ],
)
def test_a_plan_of_many_stages_reads_only_the_shortlisted_series(con, call):
    create(tune(con, many_rows=10**6, streamed=99), "t", walks(30_000, D), type=f"FLOAT[{D}]")
    con.execute("CREATE TABLE q AS FROM t LIMIT 50; CALL drop_fit('t')").fetchall()
    warm(con)
    con.execute("DELETE FROM t WHERE id = 7")
    [(_, plan)] = rows(con, f"EXPLAIN (ANALYZE, FORMAT json) FROM {call}")

    def scanned(node):
        series = node["type"] == "TABLE_SCAN" and "series" in node["extra_info"]["Projections"]
        return node["intermediate_rows"] * series + sum(map(scanned, node.get("children", [])))

    assert 50 < sum(map(scanned, json.loads(plan)["operator"])) < 9_000


def test_held_rows_serve_searches_that_want_too_many_to_fetch(either):
    warm(con := tune(either, small=2**30, many_rows=4))
    insert = f"INSERT INTO t VALUES (-1, {near(0.1)}), (-2, {near(0.2)})"
    for write in insert, "DELETE FROM t WHERE id = -1":
        con.execute(write)
        assert check(con, times=1) == 0
        warm(con)


def test_searches_that_want_too_many_build_no_index_that_cannot_hold_rows():
    with opened(":memory:", many_rows=4) as con:
        assert check(con, times=5) == 0
        assert not any(slot.contents for slot in indexes(con).slots.values())
