"""Each metric and filter, alone and combined, equals the plain SQL that means the same."""

import random
import time
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from helpers import rows, value
from tuning import indexes, tune

import drop_sql

FUNCTIONS = {
    "euclidean": "list_distance",
    "cosine": "list_cosine_distance",
    "ip": "list_negative_inner_product",
}
TESTS = {"same": "=", "different": "<>", "before": "<"}
KINDS = ["ties", "offset", "norms"]
# Columns of several types, each with NULLs and few values.
COLUMNS = """nullif(hash(id, 1) % 4, 3)::INT AS tenant,
    ['a', 'B', 'b', NULL][1 + (hash(id, 2) % 4)::INT] AS name,
    DATE '2020-01-01' + nullif(hash(id, 3) % 40, 7)::INT AS day,
    nullif(hash(id, 4) % 30, 0) / 2 AS doc"""


def series(kind, count, rng):
    """Whole numbers, so that sums are exact and equal distances tie in SQL as they do for us."""
    x = rng.integers(-2, 3, (count, 12)).cumsum(axis=1)
    x[:, 0], x[::5] = rng.integers(1, 3, count), x[0]
    x = {"offset": x + 100_000, "norms": x * rng.choice([1, 32, 1_024], (count, 1))}.get(kind, x)
    return pa.array([None if row % 29 == 3 else each for row, each in enumerate(x.tolist())])


@pytest.fixture(scope="module", params=KINDS)
def con(request, tmp_path_factory):
    rng = np.random.default_rng(KINDS.index(request.param))
    file = tmp_path_factory.mktemp("t") / "t.parquet"
    with drop_sql.connect() as con:
        for name, count in (("t", 400), ("q", 14)):
            con.register(
                "new",
                pa.table({"id": rng.permutation(count), "s": series(request.param, count, rng)}),
            )
            con.execute(
                f"CREATE TABLE {name} AS SELECT id, s::DOUBLE[] AS series, {COLUMNS} FROM new"
            )
        con.execute(f"""CREATE VIEW v AS FROM t; CREATE TABLE held AS FROM t; COPY t TO '{file}';
            SET VARIABLE file = '{file}'; CALL drop_fit('t', 0.9)""").fetchall()
        time.sleep(0.03)  # until the new file's time can be trusted
        yield con


def routes(con):
    """A source for each way to search, with the sizes that make it that way."""
    for source, changes in (
        ("'t'", {}),
        ("'held'", {"small": 2**30}),
        ("'v'", {}),
        ("'v'", {"streamed": 0}),
        ("getvariable('file')", {}),
    ):
        tune(con, many_rows=10**6, **changes)
        yield source


def drawn(rng, names):
    """Some filters, as arguments."""
    options = {
        "same": ["'tenant'", "'name'", "['tenant', 'name']"],
        "different": ["'name'", "'day'", "['doc', 'tenant']"],
        "before": ["'day'", "'id'", "['day', 'name']"],
        "one_per": ["'doc'", "'tenant'", "'name'"],
        "among": ["range(0, 400, 2)", "[5, 6, 7, NULL]"],
    }
    return {name: rng.choice(options[name]) for name in names if rng.random() < 0.5}


def spelled(filters, metric):
    return "".join(f", {n} := {v}" for n, v in filters.items()) + f", metric := '{metric}'"


def pairs_sql(queries, metric, filters, more="true"):
    """Each pair that passes the filters, with its distance."""
    tests = [more, f"t.id IN (SELECT unnest({filters['among']}))" if "among" in filters else "true"]
    for name, test in TESTS.items():
        columns = filters.get(name, "").strip("[]").replace("'", "").split(", ")
        tests += [f"t.{column} {test} q.{column}" for column in columns if column]
    group = filters.get("one_per", "id").strip("'")
    return f"""SELECT q.id AS query_id, t.id, {FUNCTIONS[metric]}(t.series, q.series) AS distance,
        coalesce(t.{group}::TEXT, 'row ' || t.id) AS grouped FROM {queries} q, t
        WHERE t.series IS NOT NULL AND q.series IS NOT NULL AND {" AND ".join(tests)}"""


def nearest_sql(pairs, k):
    order = "ORDER BY distance, id"
    best = f"FROM ({pairs}) QUALIFY row_number() OVER (PARTITION BY query_id, grouped {order}) = 1"
    return f"""SELECT query_id, id, distance,
        row_number() OVER (PARTITION BY query_id {order}) AS rank
        FROM ({best}) QUALIFY rank <= {k} ORDER BY query_id, rank"""


@pytest.mark.parametrize(("metric", "seed"), list(product(FUNCTIONS, range(2))))
def test_joins(con, metric, seed):
    rng = random.Random(f"{metric} {seed} {value(con, 'SELECT sum(series[2]) FROM t')}")
    filters, k = drawn(rng, [*TESTS, "one_per", "among"]), rng.choice([1, 4, 40])
    wanted = rows(con, nearest_sql(pairs_sql("q", metric, filters), k))
    radius = rng.choice(wanted or [(0, 0, 0)])[2]
    plain = {name: given for name, given in filters.items() if name != "one_per"}
    close = (
        f"FROM ({pairs_sql('q', metric, plain)}) SELECT #1, #2, #3 WHERE distance <= ? ORDER BY ALL"
    )
    close, before = rows(con, close, radius), indexes(con).served
    for source in routes(con):
        call = f"drop_knn_join('t', 'q', {k}, source := {source}{spelled(filters, metric)})"
        for _ in range(1 if source == "'v'" else 2):
            assert rows(con, f"FROM {call} ORDER BY query_id, rank") == wanted
        call = f"drop_within_join('t', ?, 'q', source := {source}{spelled(plain, metric)})"
        assert rows(con, f"FROM {call} ORDER BY ALL", radius) == close
    assert indexes(con).served > before


@pytest.mark.parametrize(("metric", "seed"), list(product(FUNCTIONS, range(2))))
def test_self_joins_motifs_and_discords(con, metric, seed):
    rng = random.Random(f"{seed} {metric} {value(con, 'SELECT sum(series[2]) FROM t')}")
    filters, gap = drawn(rng, [*TESTS, "one_per", "among"]), rng.choice([0, 2, 30])
    wanted = rows(tune(con), nearest_sql(pairs_sql("t", metric, filters, "t.id <> q.id"), 3))
    assert (
        rows(con, f"FROM drop_knn_join('t', k := 3{spelled(filters, metric)}) ORDER BY 1, 4")
        == wanted
    )

    filters.pop("one_per", None)
    member = f"q.id IN (SELECT unnest({filters.get('among', 'range(400)')}))"
    once = "true" if "before" in filters else "q.id < t.id"
    radius = rng.choice(wanted or [(0, 0, 0)])[2]
    close = f"SELECT #1, #2, #3 FROM ({pairs_sql('t', metric, filters, f'{once} AND {member}')})"
    found = rows(
        con, f"FROM drop_within_join('t', ?{spelled(filters, metric)}) ORDER BY ALL", radius
    )
    assert found == rows(con, f"{close} WHERE distance <= ? ORDER BY ALL", radius)

    def greedy(candidates, ends):
        chosen = []
        for pair in candidates:
            if all(abs(a - b) > gap for old in chosen for a in old[:ends] for b in pair[:ends]):
                chosen.append((*pair[:3], len(chosen) + 1))
            if len(chosen) == 6:
                break
        return chosen

    apart, exclude = f"abs(t.id - q.id) > {gap} AND {member}", gap or None
    profile = nearest_sql(pairs_sql("t", metric, filters, apart), 1)
    expected = greedy(rows(con, f"FROM ({profile}) ORDER BY distance DESC, query_id"), 1)
    assert (
        rows(con, f"FROM drop_discords('t', 6, exclude := ?{spelled(filters, metric)})", exclude)
        == expected
    )
    filters.pop("before", None)
    every = pairs_sql("t", metric, filters, f"{apart} AND q.id < t.id")
    expected = greedy(rows(con, f"{every} ORDER BY distance, query_id, t.id"), 2)
    assert (
        rows(con, f"FROM drop_motifs('t', 6, exclude := ?{spelled(filters, metric)})", exclude)
        == expected
    )


@pytest.mark.parametrize("metric", FUNCTIONS)
def test_lateral_queries_without_what_each_has_seen(con, metric):
    rng = random.Random(metric + str(value(con, "SELECT sum(series[2]) FROM t")))
    filters, seen = drawn(rng, ["one_per", "among"]), "if(q.id = 1, NULL, range(q.id * 20))"
    pairs = pairs_sql("q", metric, filters, f"list_contains({seen}, t.id) IS NOT TRUE")
    wanted = rows(con, nearest_sql(pairs, 5))
    plain = {name: given for name, given in filters.items() if name != "one_per"}
    close = (
        f"SELECT #1, #2, #3 FROM ({pairs}) WHERE distance <= {wanted[0][2]!r}::DOUBLE ORDER BY ALL"
    )
    for source in routes(con):
        more = f"source := {source}, without := {seen}"
        call = f"q, drop_knn('t', series, 5, {more}{spelled(filters, metric)}) n"
        assert rows(con, f"SELECT q.id, n.* FROM {call} ORDER BY 1, 4") == wanted
        call = f"q, drop_within('t', series, {wanted[0][2]!r}, {more}{spelled(plain, metric)}) n"
        assert rows(con, f"SELECT q.id, n.* FROM {call} ORDER BY ALL") == rows(con, close)


@pytest.mark.parametrize("exclude", [0, 3, 25])
def test_one_per_with_exclude(con, exclude):
    wanted, taken = [], {}
    pairs = pairs_sql("q", "euclidean", {"one_per": "'doc'"})
    for query, id, distance, doc in rows(con, f"{pairs} ORDER BY query_id, distance, t.id"):
        old = taken.setdefault(query, [])
        if len(old) < 4 and all(abs(id - a) > exclude and doc != b for a, b in old):
            old.append((id, doc))
            wanted.append((query, id, distance, len(old)))
    for source in routes(con):
        call = f"drop_knn_join('t', 'q', 4, source := {source}, exclude := ?, one_per := 'doc')"
        assert rows(con, f"FROM {call} ORDER BY 1, 4", exclude) == wanted
