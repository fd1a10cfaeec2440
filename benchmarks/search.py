"""Exact search beside FAISS, scikit-learn and DuckDB's own."""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

import drop_sql

from . import peers
from .common import (
    LARGE_UCR,
    big_tables,
    create,
    database,
    export,
    fit,
    geometric_mean,
    ratio,
    report,
    seconds,
    shown,
    table_of,
    timings,
    ucr,
    walks,
)

JOIN = "FROM drop_knn_join('t', 'q', 10, source := '{}')"
ONE = "FROM drop_knn('t', ?, 10, source := '{}')"


def run():
    for part in (big, kernel, small, unprunable):
        part()


def each(queries, work, **options):
    """The median time of one query, a different one on each run."""
    turns = itertools.cycle(queries)
    return float(np.median(timings(lambda: work(next(turns)), runs=40, budget=1.2, **options)))


def one(con, queries, source="t", **options):
    sql = ONE.format(source)
    return each(queries, lambda q: con.execute(sql, [q.tolist()]).fetchall(), **options)


def scan(con, queries, source="t"):
    type = con.sql("SELECT series FROM t").types[0]
    function = "list_distance" if str(type).endswith("[]") else "array_distance"
    sql = f"SELECT id FROM {source} ORDER BY {function}(series, ?::{type}) LIMIT 10"
    return each(queries, lambda q: con.execute(sql, [q.tolist()]).fetchall())


def batch(con, source="t", **options):
    return seconds(lambda: table_of(con, JOIN.format(source)), **options)


def faiss_times(x, queries):
    flat, panorama = peers.flat(x), peers.panorama(x)
    return (
        seconds(lambda: peers.search(flat, queries, 10), budget=1),
        seconds(lambda: peers.search(panorama, queries, 10), budget=1),
        each(queries, lambda q: peers.search(panorama, q[None], 10)),
    )


def big():
    warm, cold, times = [], [], None
    for label, con, x, queries in big_tables():
        if label.endswith("ARRAY"):
            times = faiss_times(x, queries)
        create(con, "q", queries)
        warm.append((label, *warm_row(con, queries, *times)))
        cold += [(f"{label}, {case}", *row) for case, row in cold_rows(con, queries, x, times[0])]
    header = "1,000 queries", "against FAISS flat", "against Panorama"
    single = "one query", "against DuckDB's scan", "against Panorama"
    report("search-warm", ("1,000,000 × 256", *header, *single, "from nothing"), warm)
    report("search-cold", ("no index", *header[:2], single[0], "of DuckDB's scan"), cold)


def warm_row(con, queries, flat, panorama, panorama_one):
    loading = seconds(lambda: peers.flat(export(con, "t")), runs=1)
    from_nothing = seconds(lambda: (fit(con, "", "t"), table_of(con, JOIN.format("t"))), runs=2)
    many, single = batch(con), one(con, queries)
    return (
        *(shown(many), ratio(flat / many), ratio(panorama / many)),
        *(shown(single), ratio(scan(con, queries) / single), ratio(panorama_one / single)),
        ratio((loading + flat) / from_nothing),
    )


def cold_rows(con, queries, x, flat):
    def row(con, source, **options):
        many = batch(con, source, runs=2, **options)
        single = one(con, queries, source, **options)
        return shown(many), ratio(flat / many), shown(single), ratio(single / scan(con, queries))

    con.execute("CREATE VIEW v AS FROM t")
    yield "view", row(con, "v")
    write = "INSERT INTO t SELECT -1, series FROM t LIMIT 1"
    yield "after a write", row(con, "t", before=lambda: con.execute(write))
    with drop_sql.connect() as memory:
        memory.execute("SET enable_progress_bar = false")
        kind = "LIST" if str(con.sql("SELECT series FROM t").types[0]).endswith("[]") else "ARRAY"
        create(memory, "t", x, kind)
        create(memory, "q", queries)
        fit(memory, "", "t")
        yield "in memory", row(memory, "t")


def kernel():
    """FAISS's own OpenBLAS may not know the processor, so also give it the kernel NumPy chose."""
    name = next(b["architecture"] for b in threadpool_info() if "numpy" in b["filepath"])
    script = """from benchmarks import common, peers
index, queries = peers.flat(common.walks(1_000_000)), common.walks(1_000, seed=1)
print(common.seconds(lambda: peers.search(index, queries, 10)))"""
    environment = os.environ | {"OPENBLAS_CORETYPE": name}
    peer = float(subprocess.check_output([sys.executable, "-c", script], env=environment))
    with database() as con:
        create(con, "t", walks(1_000_000))
        create(con, "q", walks(1_000, seed=1))
        fit(con, "", "t")
        con.execute("CREATE VIEW v AS FROM t")
        warm, cold = batch(con), batch(con, "v")
    row = name, shown(peer), shown(warm), ratio(peer / warm), shown(cold), ratio(peer / cold)
    header = "kernel", "FAISS flat", "drop_knn_join, warm", "ratio", "with no index", "ratio"
    report("search-kernel", header, [row])


def duckdb_join(con, count):
    """DuckDB's brute-force join, timed on 64 queries and scaled to all."""
    sql = """FROM (FROM t LIMIT 64) q JOIN t EXACT NEAREST 2
        BY DISTANCE list_distance(q.series, t.series) SELECT q.id, t.id"""
    return seconds(lambda: con.execute(sql).fetchall(), runs=1) * count / 64


def small_row(con, x):
    def faiss(k):
        return peers.search(peers.flat(rows := export(con, "t")), rows, k + 1)

    def sklearn(k):
        return NearestNeighbors(n_neighbors=k).fit(export(con, "t")).kneighbors()

    def ours(call):
        return seconds(lambda: (fit(con, "", "t"), table_of(con, f"FROM {call}")), budget=1.5)

    figures = []
    for k in (1, 10):
        peer = min(seconds(lambda k=k, f=f: f(k), budget=1) for f in (faiss, sklearn))
        figures.append((mine := ours(f"drop_knn_join('t', k := {k})"), peer / mine))
    # The usual choice: the median distance to the min_samples-th neighbour.
    eps = float(np.median(sklearn(5)[0][:, -1]))
    peer = seconds(lambda: DBSCAN(eps, min_samples=5).fit(export(con, "t")), budget=1)
    (first, nearest), (_, ten) = figures
    clustering = peer / ours(f"drop_dbscan('t', {eps}, 5)")
    return first, nearest, duckdb_join(con, len(x)) / first, ten, clustering


def small():
    figures = []
    for name in LARGE_UCR:
        with database() as con:
            create(con, "t", x := ucr(name), "LIST")
            figures.append(small_row(con, x))
    rows = [(name, shown(f[0]), *map(ratio, f[1:])) for name, f in zip(LARGE_UCR, figures)]
    means = [ratio(geometric_mean(column)) for column in list(zip(*figures))[1:]]
    header = "fit and nearest neighbour", "against FAISS or scikit-learn", "against DuckDB's join"
    rows.append(("**geometric mean**", "", *means))
    report("search-ucr", ("set", *header, "the same, k = 10", "fit and DBSCAN"), rows)


def unprunable():
    noise, rows = np.random.default_rng(0).standard_normal((201_000, 256), np.float32), []
    for name, x in (("Gaussian noise", noise), ("Phoneme", ucr("Phoneme"))):
        queries, x = x[:1_000], x[1_000:]
        with database() as con:
            create(con, "t", x)
            create(con, "q", queries)
            fit(con, "", "t")
            time.sleep(0.05)
            ours, index = batch(con), peers.flat(x)
        peer = seconds(lambda index=index, queries=queries: peers.search(index, queries, 10))
        rows.append((name, f"{len(x):,} × {x.shape[1]:,}", shown(ours), ratio(ours / peer)))
    report("search-unprunable", ("data", "shape", "1,000 queries", "of FAISS flat's time"), rows)
