"""Every function on inputs that nothing was tuned to, beside what a user would do instead."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import DBSCAN

import drop_sql

from . import peers
from .common import (
    as_matrix,
    create,
    data,
    database,
    export,
    fit,
    ratio,
    report,
    seconds,
    shown,
    table_of,
    walks,
)
from .search import each
from .wordnet import sentence_embeddings


def run():
    for part in (shapes, options, interfaces):
        part()


def quickly(work, **options):
    return seconds(work, runs=5, budget=2, **options)


def smooth(rows, d, dtype=np.float32):
    """Walks of 24 steps, stretched to d points, with a little noise."""
    rng, at = np.random.default_rng(3), np.linspace(0, 23, d)
    stretch = np.maximum(1 - np.abs(at - np.arange(24)[:, None]), 0).astype(dtype)
    x = walks(rows, 24, seed=3).astype(dtype) @ stretch
    x += 0.05 * rng.standard_normal(x.shape, dtype)
    return x


def inputs():
    yield "smooth", smooth(400, 24), "LIST", "table"
    yield "smooth", smooth(20_200, 128, np.float64), "ARRAY", "table"
    yield "smooth", smooth(2_200, 20_000), "ARRAY", "table"
    yield "smooth", smooth(200_200, 512, np.float64), "LIST", "table"
    yield "smooth", smooth(200_200, 512), "LIST", "Parquet"
    yield "smooth", smooth(10_000_200, 24), "ARRAY", "table"
    yield "MNIST", as_matrix(pq.read_table(data("mnist.parquet"))["series"]), "LIST", "view"
    yield "text embeddings", sentence_embeddings()["MiniLM"][:20_200], "ARRAY", "table"


def as_source(con, x, kind, form, folder):
    create(con, "t" if form == "table" else "stored", x, kind)
    if form == "Parquet":
        con.execute(f"COPY stored TO '{folder}/t.parquet'")
        con.execute(f"CREATE VIEW t AS FROM '{folder}/t.parquet'")
    elif form == "view":
        con.execute("CREATE VIEW t AS FROM stored")


def own_scan(con, queries, k=10, where="true"):
    type = str(con.sql("SELECT series FROM t").types[0])
    function = "list_distance" if type.endswith("[]") else "array_distance"
    sql = f"SELECT id FROM t WHERE {where} ORDER BY {function}(series, ?::{type}) LIMIT {k}"
    return each(queries, lambda q: con.execute(sql, [q.tolist()]).fetchall())


def ours_one(con, queries, arguments="10", **options):
    sql = f"FROM drop_knn('t', ?, {arguments})"
    for query in queries[:3]:  # by the third search there is an index
        con.execute(sql, [query.tolist()]).fetchall()
    return each(queries, lambda q: con.execute(sql, [q.tolist()]).fetchall(), **options)


def by_peer(con, queries, k=10, rows="t"):
    return min(map(quickly, peers.searchers(lambda: export(con, rows), queries, k)))


def fitting_peer(con, d):
    solvers = ["covariance_eigh"] * (d <= 2_000) + ["randomized"] * (d >= 512)
    return min(quickly(lambda s=s: peers.pca_of_table(con, "t", s)) for s in solvers)


def pca_of_width(x, k):
    """A stand-in with k components, for timing `transform`."""
    model = peers.PCA(1).fit(x[:100])
    model.components_ = np.resize(model.components_, (k, x.shape[1]))
    return model


def shape_row(con, x, queries):
    fitting = fitting_peer(con, x.shape[1]) / quickly(lambda: fit(con))
    model = pca_of_width(x, k := fit(con, "", "t"))
    projecting = quickly(lambda: model.transform(export(con, "t")))
    projecting /= quickly(lambda: table_of(con, "SELECT drop_project(series, 't') FROM t"))

    def batch():
        table_of(con, "FROM drop_knn_join('t', 'q')")

    def write():
        con.execute("CREATE OR REPLACE TABLE other AS SELECT 1")

    many, one = by_peer(con, queries), own_scan(con, queries)
    batch(), batch(), batch()  # by now there is an index, if there can be one
    warm = many / quickly(batch), one / ours_one(con, queries)
    cold = many / quickly(batch, before=write), one / ours_one(con, queries, before=write)
    return k, *map(ratio, (fitting, projecting, *warm, *cold))


def shapes():
    rows = []
    for name, x, kind, form in inputs():
        queries, x = x[:200], x[200:]
        with database() as con, tempfile.TemporaryDirectory() as folder:
            as_source(con, x, kind, form, folder)
            create(con, "q", queries, kind)
            type = f"{'FLOAT' if x.dtype == np.float32 else 'DOUBLE'} {kind}, {form}"
            rows.append((name, f"{len(x):,} × {x.shape[1]:,}", type, *shape_row(con, x, queries)))
    header = "k", "fit", "project", "200 queries", "one query", "200, cold", "one, cold"
    report("wide-shapes", ("data", "shape", "stored as", *header), rows)


def option_rows(con, x, queries):
    def sql(text):
        return quickly(lambda: table_of(con, text))

    model = peers.PCA(fit(con, "", "t")).fit(x[:5_000])
    for k in (1, 1_000):
        yield f"one query, k = {k:,}", ours_one(con, queries, k), own_scan(con, queries, k)
        peer = by_peer(con, queries, k)
        yield f"200 queries, k = {k:,}", sql(f"FROM drop_knn_join('t', 'q', {k})"), peer
    lateral = sql("SELECT q.id, n.* FROM q, drop_knn('t', q.series) n")
    yield "200 lateral queries", lateral, by_peer(con, queries)
    for share, where in (("0.1%", "id % 1000 = 0"), ("half", "id % 2 = 0")):
        among = f"among := (SELECT list(id) FROM t WHERE {where})"
        yield (
            f"one query among {share}",
            ours_one(con, queries, among),
            own_scan(con, queries, 10, where),
        )
        peer = by_peer(con, queries, 10, f"t WHERE {where}")
        yield f"200 queries among {share}", sql(f"FROM drop_knn_join('t', 'q', {among})"), peer
    query = f"{queries[0].tolist()}::FLOAT[{x.shape[1]}]"
    radius = table_of(con, f"FROM drop_knn('t', {query}, 100)")["distance"][-1].as_py()
    peer = sql(f"SELECT id FROM t WHERE array_distance(series, {query}) <= {radius}")
    yield "drop_within, 100 rows", sql(f"FROM drop_within('t', {query}, {radius})"), peer
    few = "t WHERE id % 1000 = 0"
    peer = quickly(lambda: model.transform(export(con, few)))
    yield "drop_project of 0.1%", sql(f"SELECT drop_project(series) FROM {few}"), peer

    def residuals():
        rows = export(con, "t")
        return np.linalg.norm(rows - model.inverse_transform(model.transform(rows)), axis=1)

    yield "drop_residual", sql("SELECT drop_residual(series) FROM t"), quickly(residuals)
    con.execute("CREATE TABLE z AS SELECT drop_project(series) AS series FROM t")
    peer = quickly(lambda: model.inverse_transform(export(con, "z")))
    yield "drop_reconstruct", sql("SELECT drop_reconstruct(series) FROM z"), peer
    peer = quickly(lambda: peers.least_k(export(con, "t"), model.components_))
    yield "drop_check", sql("FROM drop_check('t')"), peer
    con.execute("CREATE TABLE part AS FROM t LIMIT 50000")
    peer = by_peer(con, x[:50_000], 11, "part")
    yield "self-join of 50,000", sql("FROM drop_knn_join('t', source := 'part')"), peer
    peer = quickly(lambda: DBSCAN(radius).fit(export(con, "part")))
    yield "DBSCAN of 50,000", sql(f"FROM drop_dbscan('t', {radius}, source := 'part')"), peer
    peer = quickly(lambda: peers.recall(export(con, "(FROM t USING SAMPLE 32768)")))
    yield "drop_compare, PCA alone", sql("FROM drop_compare('t', methods := ['pca'])"), peer
    peer = quickly(lambda: peers.PCA(2).fit_transform(export(con, "t")))
    yield "drop_embed, 'pca'", sql("FROM drop_embed('t', 'pca')"), peer
    con.execute("CREATE TABLE map AS SELECT id, x, y, [x, y] AS series FROM drop_embed('t', 'pca')")
    peer = quickly(lambda: peers.faithfulness(export(con, "t"), export(con, "map")))
    yield "drop_embed_quality", sql("FROM drop_embed_quality('t', 'map')"), peer

    def normalised():
        rows = export(con, "t")
        rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
        return model.transform(rows)

    fit(con, "normalize := 'z'", "t")
    yield "drop_project under 'z'", sql("SELECT drop_project(series) FROM t"), quickly(normalised)


def options():
    x = smooth(500_200, 192)
    with database() as con:
        create(con, "t", x[200:])
        create(con, "q", x[:200])
        rows = [
            (w, shown(ours), ratio(peer / ours))
            for w, ours, peer in option_rows(con, x[200:], x[:200])
        ]
    report("wide-options", ("500,000 × 192", "drop-sql", "against its peer"), rows)


def process(*arguments):
    return seconds(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    )


def interfaces():
    base = "import duckdb, numpy, pyarrow; con = duckdb.connect()"
    added = process("-c", f"{base}; import drop_sql; drop_sql.register(con)") - process("-c", base)
    rows = [
        ("`import drop_sql` and `register`, beyond duckdb, numpy and pyarrow", shown(added), "")
    ]
    for count, d in ((200, 24), (5_000, 500), (1_000_000, 128)):
        x = smooth(count, d)
        peer = min(
            quickly(lambda s=s, x=x: peers.pca(x, s)) for s in ("covariance_eigh", "randomized")
        )
        ours = quickly(lambda x=x: drop_sql.fit(x))
        rows.append((f"`drop_sql.fit`, {count:,} × {d}", shown(ours), ratio(peer / ours)))
        model = drop_sql.fit(x)
        theirs = pca_of_width(x, model.k)
        ours, peer = (quickly(partial(f, x)) for f in (model.project, theirs.transform))
        rows.append((f"`Model.project`, {count:,} × {d}", shown(ours), ratio(peer / ours)))
    with tempfile.TemporaryDirectory() as folder:
        with drop_sql.connect(path := f"{folder}/b.duckdb") as con:
            create(con, "t", x)
        job = """CALL drop_fit('t', refit := true);
            FROM drop_knn('t', (SELECT series FROM t WHERE id = 7))"""
        script = f"""import duckdb; from sklearn.decomposition import PCA
column = duckdb.connect({path!r}).sql("SELECT series FROM t").to_arrow_table()[0].combine_chunks()
x = column.flatten().to_numpy().reshape(len(column), -1)
PCA().fit(x); print(((x - x[7]) ** 2).sum(axis=1).argpartition(10)[:10])"""
        ours, peer = process("-m", "drop_sql.shell", path, "-c", job), process("-c", script)
    rows.append(
        ("The shell: start, fit and search 1,000,000 × 128", shown(ours), ratio(peer / ours))
    )
    report("wide-interfaces", ("work", "drop-sql", "against scikit-learn"), rows)
