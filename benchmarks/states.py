"""Search in each state that a table can be in, beside DuckDB's scan and FAISS at its best."""

import itertools
import tempfile
import time
from contextlib import contextmanager

import numpy as np

import drop_sql
from drop_sql.udfs import registration
from drop_sql.udfs.routes.cache import Indexes

from . import peers
from .common import create, ecg_windows, fit, ratio, report, seconds, shown, table_of, ucr, walks

ROWS, ROUNDS = 1_000_000, 30
PEERS = "DuckDB's scan; FAISS"
SMALL = ("InsectWingbeatSound", "ECG5000", "Mallat", "NonInvasiveFetalECGThorax1", "FordA")


def run():
    for part in (table, parquet, upkeep, small):
        part()


def sets():
    yield "MIT-BIH", ecg_windows(ROWS), ecg_windows(1_000, start=7)
    yield "random walks", walks(ROWS), walks(1_000, seed=1)


def flat_time():
    """FAISS flat takes as long on any data of this shape."""
    index, queries = peers.flat(walks(ROWS)), walks(1_000, seed=1)
    return seconds(lambda: peers.search(index, queries, 10), runs=3)


class Bench:
    """A connection with the table `t`, its model, and the queries `q`."""

    def __init__(self, con, x, queries, kind):
        self.con, self.queries, self.turns = con, itertools.cycle(queries), itertools.count()
        con.execute("SET enable_progress_bar = false; CREATE TABLE log (n INTEGER)")
        create(con, "t", x, kind)
        create(con, "q", queries, kind)
        fit(con, "", "t")
        con.execute("CREATE VIEW v AS FROM t")

    def timed(self, work, write="", rounds=ROUNDS):
        """Rounds of one write, which is not timed, and one search."""
        times = []
        for _ in range(rounds):
            if write:
                self.con.execute(write.format(n=next(self.turns)))
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        return np.array(times)

    def one(self, source="*"):
        sql = f"FROM drop_knn('t', ?, 10, source := '{source}')"
        self.con.execute(sql, [next(self.queries).tolist()]).fetchall()

    def many(self, source="*"):
        table_of(self.con, f"FROM drop_knn_join('t', 'q', 10, source := '{source}')")

    def scan(self, source="t", rounds=7):
        type = self.con.sql(f"SELECT series FROM {source}").types[0]
        function = "list_distance" if str(type).endswith("[]") else "array_distance"
        sql = f"SELECT id FROM {source} ORDER BY {function}(series, ?::{type}) LIMIT 10"
        work = lambda: self.con.execute(sql, [next(self.queries).tolist()]).fetchall()  # noqa: E731
        return np.median(self.timed(work, rounds=rounds))

    def warm(self, source="*"):
        """Search until an index serves, and give the time of the search that made it ready."""
        kept = registration.register(self.con).state(Indexes)
        time.sleep(0.05)
        for _ in range(99):
            before, (took,) = kept.served, self.timed(lambda: self.one(source), rounds=1)
            if kept.served > before:
                return took
        raise AssertionError("no index served")


@contextmanager
def bench(x, queries, kind="ARRAY", place="memory"):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/b.duckdb" if place == "file" else ":memory:"
        with drop_sql.connect(path) as con:
            yield Bench(con, x, queries, kind)


WRITES = {
    "Nothing written": "",
    "After a write to another table": "INSERT INTO log VALUES ({n})",
    "After appending 1,000 rows": f"""INSERT INTO t SELECT id + {ROWS} + 1000 * {{n}},
        [v + 0.01 * ({{n}} + 1) FOR v IN series]
        FROM t WHERE rowid BETWEEN 1000 * {{n}} AND 1000 * {{n}} + 999""",
    "After updating another table in place": "UPDATE log SET n = {n}",
    "After deleting 100": "DELETE FROM t WHERE id % 10000 = {n}",
    "After updating 100": "UPDATE t SET series = [v + 0.1 FOR v IN series] WHERE id % 10000 = {n}",
}
ALTER = """ALTER TABLE t ALTER series TYPE {type}
    USING (CASE WHEN id = 7 THEN list_reverse(series) ELSE series::FLOAT[] END)::{type}"""


def states(b, faiss):
    """For each state, the ratios for one query, by its median and its mean, and for 1,000."""
    scan = b.scan()

    def row(write="", source="*", rounds=ROUNDS):
        one = b.timed(lambda: b.one(source), write, rounds)
        many = b.timed(lambda: b.many(source), write, 3)
        return scan / np.median(one), scan / one.mean(), faiss / many.min()

    def once(took):
        return scan / took, None, None

    yield "First search", once(b.timed(b.one, rounds=1)[0])
    yield "The search that builds the index", once(b.warm())
    for state, write in WRITES.items():
        b.warm()
        yield state, row(write)
    b.warm()
    b.con.execute("BEGIN; INSERT INTO t SELECT -id, series FROM t LIMIT 1000")
    yield "In a transaction with 1,000 uncommitted rows", row()
    b.con.execute("ROLLBACK")
    alter = ALTER.format(type=b.con.sql("SELECT series FROM t").types[0])
    for state, event in (
        ("a checkpoint", "INSERT INTO log VALUES (0); CHECKPOINT"),
        ("an ALTER", alter),
    ):
        b.warm()
        b.timed(b.one, rounds=3)
        b.con.execute(event)
        yield f"The first search after {state}", once(b.timed(b.one, rounds=1)[0])
        yield f"The second after {state}", once(b.warm())
    yield "A CREATE TABLE before each search", row("CREATE TABLE new_{n} (a INTEGER)", rounds=7)
    yield "A view", row(source="v", rounds=7)
    yield PEERS, (scan, None, faiss)


def table():
    """Each cell spans both data sets, in memory and on file."""
    faiss, runs = flat_time(), {"ARRAY": [], "LIST": []}
    for _, x, queries in sets():
        for kind, place in itertools.product(runs, ("memory", "file")):
            with bench(x, queries, kind, place) as b:
                runs[kind].append(dict(states(b, faiss)))

    def cell(state, at, kinds):
        found = [run[state][at] for kind in kinds for run in runs[kind]]
        if None in found:
            return ""
        ends = map(shown if state == PEERS else ratio, (min(found), max(found)))
        return " to ".join(dict.fromkeys(ends))

    columns = {
        "one query, ARRAY": (0, ["ARRAY"]),
        "one query, LIST": (0, ["LIST"]),
        "both, by the mean": (1, runs),
        "1,000 queries, ARRAY": (2, ["ARRAY"]),
        "1,000 queries, LIST": (2, ["LIST"]),
    }
    rows = [(s, *(cell(s, *column) for column in columns.values())) for s in runs["LIST"][0]]
    report("states", ("state", *columns), rows)


def small():
    """One query on a table that DuckDB's own ORDER BY goes through in a few milliseconds."""
    rows = []
    tables = {"random walks": walks(200, 24)} | {name: ucr(name) for name in SMALL}
    for name, x in tables.items():
        cells = []
        for place in ("memory", "file"):
            with bench(x, x[::-1][:100], place=place) as b:
                b.timed(b.one)
                rest, scan = np.median(b.timed(b.one, rounds=99)), b.scan(rounds=99)
                after = np.median(b.timed(b.one, "INSERT INTO t FROM t LIMIT 1"))
                cells += [f"{shown(rest)}, {ratio(scan / rest)}", ratio(scan / after)]
        rows.append((name, f"{len(x):,} × {x.shape[1]:,}", *cells))
    header = "in memory", "after an insert", "on file", "after an insert"
    report("states-small", ("data", "shape", *header), rows)


def parquet():
    faiss, rows = flat_time(), []
    for name, x, queries in sets():
        with bench(x, queries) as b, tempfile.TemporaryDirectory() as folder:
            b.con.execute(f"COPY t TO '{(file := f'{folder}/t.parquet')}'; TRUNCATE t")
            scan, build = b.scan(f"'{file}'"), b.warm(file)
            one = np.median(b.timed(lambda: b.one(file)))
            many = seconds(lambda: b.many(file), runs=3)
        rows.append((name, shown(one), ratio(scan / one), ratio(faiss / many), shown(build)))
    header = "one query", "against a scan of the file", "1,000 queries, against FAISS", "building"
    report("states-parquet", ("Parquet", *header), rows)


def upkeep():
    """Ten times the rows, and then very many rounds of an update and a search."""
    rows = []
    for count, d, rounds in (
        (ROWS, 256, 0),
        (ROWS, 64, 0),
        (10 * ROWS, 64, 0),
        (100_000, 64, 10_000),
    ):
        with bench(walks(count, d), walks(1_000, d, seed=1)) as b:
            b.warm()
            [slot] = registration.register(b.con).state(Indexes).slots.values()
            for label in ("", f", after {rounds:,} rounds")[: 1 + bool(rounds)]:
                write = (
                    "UPDATE t SET series = [v + 0.1 FOR v IN series] WHERE id // 20 = {n} % 5000"
                )
                b.timed(b.one, write, rounds * bool(label))
                took = np.median(b.timed(b.one, write * bool(rounds), 100))
                share = slot.contents.nbytes / (4 * count * d)
                rows.append((f"{count:,} × {d}{label}", shown(took), f"{share:.2f}"))
    report("states-upkeep", ("random walks, in memory", "one query", "index ÷ table"), rows)
