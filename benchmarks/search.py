"""Exact search beside FAISS, scikit-learn and DuckDB's own."""

import itertools

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from . import peers
from .common import (
    LARGE_UCR,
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
)

JOIN = "FROM drop_knn_join('t', 'q', 10, source := '{}')"
ONE = "FROM drop_knn('t', ?, 10, source := '{}')"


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


def run():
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
