"""Each kind of loss beside its floor: the part of our work that is DuckDB's, timed alone."""

import numpy as np

from .common import (
    create,
    create_nothing,
    database,
    export,
    fit,
    report,
    shown,
    table_of,
    ucr,
)
from .search import each
from .wide import by_peer, fitting_peer, ours_one, own_scan, pca_of_width, quickly, smooth
from .wordnet import sentence_embeddings

NARROW = "id % 1000 = 0"


def run():
    tiny = smooth(200, 24)
    large = smooth(500_000, 192)
    embeddings = sentence_embeddings()["MiniLM"][:20_200]
    cases = {
        "project 0.1% of 500,000 × 192": (projecting, large, f"t WHERE {NARROW}"),
        "project 10,000,000 × 24": (projecting, smooth(10_000_000, 24)),
        "project embeddings": (projecting, embeddings),
        "reconstruct 500,000 × 192": (reconstructing, large),
        "fit 200 × 24": (fitting, tiny),
        "fit ECG5000": (fitting, ucr("ECG5000")),
        "fit embeddings": (fitting, embeddings),
        "one query, 200 × 24": (one_query, tiny),
        "one query among 0.1%": (one_query, large, NARROW),
        "200 queries, 200 × 24": (many_queries, tiny),
        "200 queries among 0.1%": (many_queries, large, NARROW),
    }
    rows = []
    for name, (case, x, *arguments) in cases.items():
        with database() as con:
            create(con, "t", x)
            fit(con, "", "t")
            rows.append((name, *map(shown, case(con, x, *arguments))))
    report("losses", ("work", "drop-sql", "its floor", "the peer"), rows)


def selecting(con, function, rows):
    return quickly(lambda: table_of(con, f"SELECT {function}(series) FROM {rows}"))


def model_of(con, x):
    return pca_of_width(x, con.execute("SELECT k FROM drop_models()").fetchall()[0][0])


def projecting(con, x, rows="t"):
    model = model_of(con, x)
    create_nothing(con, len(model.components_))
    peer = quickly(lambda: model.transform(export(con, rows)))
    return selecting(con, "drop_project", rows), selecting(con, "nothing", rows), peer


def reconstructing(con, x):
    model = model_of(con, x)
    con.execute("CREATE TABLE z AS SELECT drop_project(series) AS series FROM t")
    create_nothing(con, x.shape[1], np.float64)
    peer = quickly(lambda: model.inverse_transform(export(con, "z")))
    return selecting(con, "drop_reconstruct", "z"), selecting(con, "nothing", "z"), peer


def fitting(con, x):
    con.execute("CREATE TABLE first AS FROM drop_sql.models; CREATE TABLE copies AS FROM first")

    def floor():
        con.execute("DESCRIBE FROM drop_fit('t')").fetchall()
        export(con, "t")
        con.execute("INSERT INTO copies FROM first")

    return quickly(lambda: fit(con)), quickly(floor), fitting_peer(con, x.shape[1])


def among(where):
    return f"among := (SELECT list(id) FROM t WHERE {where})" if where else "10"


def one_query(con, x, where=""):
    sql = f"DESCRIBE FROM drop_knn('t', ?, {among(where)})"
    floor = each(x, lambda q: con.execute(sql, [q.tolist()]).fetchall())
    return ours_one(con, x, among(where)), floor, own_scan(con, x, 10, where or "true")


def many_queries(con, x, where=""):
    create(con, "q", x[:200])
    sql = f"FROM drop_knn_join('t', 'q', {among(where)})"
    ours, floor = (quickly(lambda s=s: table_of(con, s)) for s in (sql, f"DESCRIBE {sql}"))
    return ours, floor, by_peer(con, x[:200], 10, f"t WHERE {where or 'true'}")
