"""Search on data with no small basis, and with filters, beside FAISS and plain SQL."""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow.parquet as pq

import drop_sql

from . import peers
from .common import as_matrix, create, data, fit, ratio, report, seconds, shown, table_of
from .search import each
from .wordnet import sentence_embeddings

ROWS, QUERIES, TENANTS = 100_000, 1_000, 50
FUNCTIONS = {"euclidean": "distance", "cosine": "cosine_distance", "ip": "negative_inner_product"}


def run():
    for part in (batches, jobs, processors):
        part()


def loaded(x):
    """A database in memory with the last rows as the queries `q`, and the others as `t`."""
    con = drop_sql.connect()
    for name, rows in (("t", x[:-QUERIES]), ("q", x[-QUERIES:])):
        create(con, name, rows)
        con.execute(
            f"CREATE OR REPLACE TABLE {name} AS FROM {name} SELECT *, hash(id) % {TENANTS} tenant"
        )
    fit(con, "", "t")
    return con


def sets():
    for name, x in (models := sentence_embeddings()).items():
        yield name, x[: ROWS + QUERIES], FUNCTIONS
    # Each row is a gloss with a little of another, so that the spectrum stays as it is.
    x, rng = models["MiniLM"], np.random.default_rng(0)
    mixed = x[rng.integers(len(x) - QUERIES, size=10 * ROWS)]
    for part in np.array_split(mixed, 100):
        part += 0.7 * x[rng.integers(len(x) - QUERIES, size=len(part))]
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    yield "MiniLM, mixed in pairs", np.vstack([mixed, x[-QUERIES:]]), FUNCTIONS
    mnist = as_matrix(pq.read_table(data("mnist.parquet"))["series"])
    yield "MNIST", mnist.astype(np.float32), ["euclidean"]
    yield "Gaussian noise", rng.standard_normal((ROWS + QUERIES, 384), np.float32), ["euclidean"]


def warm(con, sql, *parameters):
    for _ in range(5):
        con.execute(sql, parameters).fetchall()


def batch_row(con, x, metric):
    queries, index = x[-QUERIES:], peers.flat(x[:-QUERIES], metric)
    one = f"FROM drop_knn('t', ?, metric := '{metric}')"
    many = f"FROM drop_knn_join('t', 'q', metric := '{metric}')"
    distance = f"array_{FUNCTIONS[metric]}(series, ?::FLOAT[{x.shape[1]}])"
    scan = f"SELECT id FROM t ORDER BY {distance} LIMIT 10"
    warm(con, one, queries[0].tolist())
    single, plain = (
        each(queries, lambda q, s=s: con.execute(s, [q.tolist()]).fetchall()) for s in (one, scan)
    )
    ours = seconds(lambda: con.execute(many).fetchnumpy())
    peer = seconds(lambda: peers.search(index, queries, 10))
    return shown(ours), ratio(peer / ours), shown(single), ratio(plain / single)


def batches():
    rows = []
    for name, x, metrics in sets():
        with loaded(x) as con:
            shape = f"{len(x) - QUERIES:,} × {x.shape[1]}"
            rows += [(name, shape, metric, *batch_row(con, x, metric)) for metric in metrics]
    header = "1,000 queries", "against FAISS flat", "one query", "against DuckDB's scan"
    report("embeddings", ("data", "shape", "metric", *header), rows)


def job_times(con, x):
    """For each job, our time and the peer's."""
    rows, queries = x[:-QUERIES], x[-QUERIES:]
    index, distance = peers.flat(rows, "cosine"), "array_cosine_distance(t.series, {})"
    gap = float(np.quantile(1 - peers.search(index, rows[:2_000], 2)[0][:, 1], 0.05))
    yield (
        "All near-duplicate pairs; FAISS `range_search`",
        (
            seconds(
                lambda: table_of(con, f"FROM drop_within_join('t', {gap}, metric := 'cosine')"),
                runs=2,
            ),
            seconds(lambda: index.range_search(rows, 1 - gap), runs=0),
        ),
    )

    def both(ours, plain, *parameters):
        warm(con, ours, *parameters)
        return [
            seconds(lambda s=s: con.execute(s, parameters).fetchnumpy(), runs=20)
            for s in (ours, plain)
        ]

    yield (
        f"1,000 queries, `same` over {TENANTS} tenants; the join in SQL",
        both(
            "FROM drop_knn_join('t', 'q', metric := 'cosine', same := 'tenant')",
            f"""SELECT q.id, min_by(t.id, {distance.format("q.series")}, 10)
            FROM q JOIN t USING (tenant) GROUP BY q.id""",
        ),
    )
    order = f"ORDER BY {distance.format(f'?::FLOAT[{x.shape[1]}]')} LIMIT 10"
    for share, where in (("half", "id % 2 = 0"), ("0.1%", "id % 1000 = 0")):
        yield (
            f"One query `among` {share}; the filtered `ORDER BY`",
            both(
                f"""FROM drop_knn('t', ?, metric := 'cosine',
                    among := (SELECT list(id) FROM t WHERE {where}))""",
                f"SELECT id FROM t WHERE {where} {order}",
                queries[0].tolist(),
            ),
        )


def jobs():
    columns = {}
    for name, x in sentence_embeddings().items():
        with loaded(x := x[: ROWS + QUERIES]) as con:
            columns[name] = {
                job: f"{shown(a)}, {ratio(b / a)}" for job, (a, b) in job_times(con, x)
            }
    rows = [(job, *(column[job] for column in columns.values())) for job in columns["MiniLM"]]
    report("embeddings-jobs", ("100,000 × 384, by cosine; the peer", *columns), rows)


AVX2 = {"OPENBLAS_CORETYPE": "Haswell", "FAISS_OPT_LEVEL": "avx2"}
PROCESSORS = {
    "The widest vectors it has": {},
    "AVX2 alone, for FAISS too": AVX2
    | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "Portable vectors; FAISS has AVX2": AVX2 | {"NUMBA_CPU_NAME": "generic"},
}
LOAD = """import time, drop_sql.search.kernels as kernels
began = time.perf_counter(); kernels.load(); print(time.perf_counter() - began)"""
BATCH = """from benchmarks.embeddings import *
x = sentence_embeddings()["MiniLM"][: ROWS + QUERIES]
print(json.dumps(batch_row(loaded(x), x, "cosine")[:2]))"""


def processors():
    rows = []
    for name, settings in PROCESSORS.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | settings | {"NUMBA_CACHE_DIR": cache}
            first, later, batch = (
                json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
                for script in (LOAD, LOAD, BATCH)
            )
        rows.append((name, *batch, shown(first), shown(later)))
    header = "1,000 queries", "against FAISS flat", "compiling", "loading, in a later process"
    report("embeddings-processors", ("MiniLM, by cosine", *header), rows)
