"""The DROP paper's end-to-end tasks in SQL: fit, then search or cluster the reduced rows."""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from . import published
from .common import (
    LARGE_UCR,
    create,
    database,
    export,
    geometric_mean,
    ratio,
    report,
    seconds,
    shown,
    ucr,
)

METHODS = ("pca", "halko", "drop")
BUDGET = 0.3  # seconds of repeats for one figure


def _timed(work):
    """The seconds that `work` takes, and its result."""
    found = []
    return seconds(lambda: found.append(work()), budget=BUDGET), found[-1]


def _tables():
    for name in LARGE_UCR:
        with database() as con:
            create(con, "t", x := ucr(name))
            yield name, con, x


def _fit(con, method):
    """Its seconds and its k."""
    sql = "SELECT k FROM drop_fit('t', method := ?, refit := true)"  # or it would keep the last
    return _timed(lambda: con.execute(sql, [method]).fetchall()[0][0])


def _column(con, sql):
    return _timed(lambda: con.sql(sql).to_arrow_table()[0].to_numpy())


def _beside(ours, theirs, show=ratio):
    return [f"{show(a)} ({show(b)})" for a, b in zip(ours, theirs)]


def _geometric_means(rows):
    return [geometric_mean(column) for column in np.transpose(rows)]


def knn():
    sql = "SELECT id FROM drop_knn_join('t', k := 1, exact := {}) ORDER BY query_id"
    times, ours, theirs, accuracy, objective = [], [], [], [], []
    for name, con, x in _tables():
        raw, _ = _timed(
            lambda con=con: NearestNeighbors(n_neighbors=1).fit(export(con, "t")).kneighbors()
        )
        fits, searches, found = [], [], []
        for method in METHODS:
            fits.append(_fit(con, method))
            took, ids = _column(con, sql.format(False))
            searches.append(took)
            found.append(np.linalg.norm(x - x[ids], axis=1))
        exact, ids = _column(con, sql.format(True))
        accuracy.append(np.mean(found <= np.linalg.norm(x - x[ids], axis=1), axis=1))
        fit, k = np.transpose(fits)
        objective.append(fit / raw + k / x.shape[1])
        ours.append(raw / np.append(fit + searches, fit[-1] + exact))
        theirs.append(published.KNN_TIMES[name][0] / np.array(published.KNN_TIMES[name][1:]))
        share = f"{fit[-1] / (fit[-1] + searches[-1]):.0%}"
        times.append([name, shown(raw), *_beside(ours[-1], theirs[-1]), ratio(ours[-1][-1]), share])
    means = _geometric_means(ours)
    times.append(
        ["geometric mean", "", *_beside(means, _geometric_means(theirs)), ratio(means[-1]), ""]
    )
    header = ["data set", "no reduction", "PCA", "Halko", "DROP", "DROP, exact", "DROP's fit"]
    report("papers-knn", header, times)
    report("papers-objective", ["PCA", "Halko", "DROP"], [map(ratio, _geometric_means(objective))])

    reported = [published.RETRIEVAL[name] for name in LARGE_UCR]
    lines = [*zip(LARGE_UCR, accuracy, reported), ("mean", *np.mean([accuracy, reported], axis=1))]
    rows = [[name, *_beside(a, b, "{:.3f}".format)] for name, a, b in lines]
    report("papers-retrieval", ["data set", "PCA", "Halko", "DROP"], rows)


def dbscan():
    sql = "SELECT coalesce(cluster, -1) FROM drop_dbscan('t', {}, exact := {}) ORDER BY id"
    rows, ours = [], []
    for name, con, x in _tables():
        eps = float(np.median(NearestNeighbors().fit(x).kneighbors(x[::10], 5)[0][:, -1]))
        raw, expected = _timed(lambda con=con, eps=eps: DBSCAN(eps).fit_predict(export(con, "t")))
        totals = []
        for method in METHODS:
            fit, _ = _fit(con, method)
            took, found = _column(con, sql.format(eps, False))
            totals.append(fit + took)
        totals.append(fit + _column(con, sql.format(eps, True))[0])
        ours.append(raw / np.array(totals))
        agreement = f"{adjusted_rand_score(expected, found):.2f}"
        rows.append([name, shown(raw), *map(ratio, ours[-1]), agreement])
    none, svd, halko = published.DBSCAN_TIMES
    rows.append(["geometric mean", "", *map(ratio, _geometric_means(ours)), ""])
    rows.append(["the paper's 18", "", *map(ratio, (none / svd, none / halko, none)), "", ""])
    header = ["data set", "no reduction", "PCA", "Halko", "DROP", "DROP, exact", "agreement"]
    report("papers-dbscan", header, rows)
