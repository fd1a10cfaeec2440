"""Every route to an answer equals float64 brute force."""

import time
import uuid

import naive
import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import Q, create, matrix, refused, rows, value, walks
from search.tiny import KINDS, ROWS, D, awkward
from sklearn.cluster import DBSCAN
from tuning import indexes, tune

import drop_sql


@pytest.fixture
def con(reused):
    return reused


@pytest.fixture
def small(path):
    """A database file, with every block size so small that test tables cross it."""
    with drop_sql.connect(path) as con:
        yield tune(con, many_rows=65_536)


def fitted(con, x, ids=None, **options):
    create(con, "t", x, ids)
    options["missing"] = "'skip'" if np.isnan(x).any() or "normalize" in options else "'error'"
    settings = "".join(f", {name} := {option}" for name, option in options.items())
    rows(con, f"CALL drop_fit('t'{settings})")
    time.sleep(0.03)  # until the new file's time can be trusted


def by_query(found):
    grouped = {}
    for query, *rest in found:
        grouped.setdefault(query, []).append(tuple(rest))
    return grouped


@pytest.mark.parametrize(
    ("kind", "exclude"),
    [*((kind, None) for kind in KINDS), *((kind, 3) for kind in ("walks", "duplicates", "gaps"))],
)
def test_all_routes_equal_brute_force(small, kind, exclude):
    x, ids = awkward(kind), np.random.default_rng(2).permutation(ROWS)
    fitted(small, x, ids, tlb=0.95)
    stored = x[[1, 2, 4, 5, 97, 1_000, 1_001, 2_497]].astype(float)
    queries = np.vstack([stored, (stored + stored[::-1]) / 2, 3 * stored - 2 * stored[::-1]])
    create(small, "q", queries)
    small.execute("CREATE VIEW v AS FROM t; CREATE VIEW few AS FROM q WHERE id % 2 = 0")
    expected = [naive.knn(x, ids, query, 7, exclude) for query in queries]
    for sql in (
        "FROM drop_knn_join('t', 'few', 7, exclude := ?)",  # builds the index
        "FROM drop_knn_join('t', 'few', 7, exclude := ?)",  # uses it
        "FROM drop_knn_join('t', 'q', 7, exclude := ?)",  # holds the source
        "FROM drop_knn_join('t', 'few', 7, source := 'v', exclude := ?)",
        "SELECT q.id, n.* FROM q, drop_knn('t', series, 7, exclude := ?) n ORDER BY q.id, rank",
    ):
        found = by_query(rows(small, sql, exclude))
        assert len(found) == (12 if "few" in sql else 24)
        for query, near in found.items():
            naive.assert_same(near, expected[query])
            assert [row[2] for row in near] == list(range(1, 8))
    for source in ("t", "v"):
        for query, near in zip(queries[::8].tolist(), expected[::8]):
            sql = "FROM drop_knn('t', ?, 7, source := ?, exclude := ?)"
            naive.assert_same(rows(small, sql, query, source, exclude), near)


@pytest.mark.parametrize(
    ("kind", "exclude"), [("gaps", None), ("beyond float32", None), ("ties", 3)]
)
def test_a_self_join_equals_brute_force(small, kind, exclude):
    x, ids = awkward(kind), np.random.default_rng(2).permutation(ROWS)
    fitted(small, x, ids, tlb=0.95)
    own = by_query(rows(small, "FROM drop_knn_join('t', k := 4, exclude := ?)", exclude))
    for row in range(1, ROWS, 171 * 3):
        naive.assert_same(own[ids[row]], naive.knn(x, ids, x[row], 4, exclude, own=row))


@pytest.mark.parametrize("kind", ["walks", "ties", "offset", "duplicates", "gaps"])
def test_within_takes_its_boundary(small, kind):
    fitted(small, x := awkward(kind), tlb=0.95)
    radius = rows(small, "FROM drop_knn('t', ?, 30)", x[1].tolist())[-1][1]
    expected = [r for r in naive.knn(x, range(ROWS), x[1], ROWS) if r[1] <= radius * (1 + 1e-14)]
    for _ in range(3):
        found = rows(small, "FROM drop_within('t', ?, ?)", x[1].tolist(), radius)
        naive.assert_same(found, expected)


def test_a_query_gets_the_same_answer_alone_and_in_a_batch(con):
    fitted(con, awkward("ties"))
    create(con, "q", queries := np.round(walks(3_000, D, seed=5)))
    batch = by_query(rows(con, "FROM drop_knn_join('t', 'q', 6)"))
    lateral = "SELECT q.id, n.* FROM q, drop_knn('t', series, 6) n ORDER BY q.id, rank"
    assert by_query(rows(con, lateral)) == batch
    for query in (0, 1_500, 2_999):
        assert rows(con, "FROM drop_knn('t', ?, 5)", queries[query].tolist()) == batch[query][:5]


@pytest.mark.parametrize("far", [1e3, 1e9, 1e30])
def test_a_query_far_from_the_model(small, far):
    fitted(small, x := walks(ROWS, D), tlb=0.9)
    query = far * np.random.default_rng(0).normal(size=D)
    expected = [distance for _, distance in naive.knn(x, range(ROWS), query, 5)]
    for _ in range(3):
        found = matrix(small, "SELECT distance FROM drop_knn('t', ?, 5)", query.tolist())
        np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_among_comes_before_the_top_k(con):
    fitted(con, x := walks(1_000, D))
    far = naive.knn(x, range(1_000), x[0], 1_000)[-20:]
    ids, query = [id for id, _ in far], x[0].tolist()
    con.execute("CREATE VIEW first AS FROM t WHERE id = 0")
    naive.assert_same(rows(con, "FROM drop_knn('t', ?, among := ?)", query, ids * 2), far[:10])
    naive.assert_same(rows(con, "FROM drop_within('t', ?, 1e9, among := ?)", query, ids), far)
    for queries in ("'first'", "'*'"):
        sql = f"FROM drop_knn_join('t', {queries}, 30, among := ?)"
        naive.assert_same(by_query(rows(con, sql, ids))[0], far)
    for nothing in ("[]", "NULL", "[NULL]", "(SELECT list(id) FROM t WHERE id < 0)"):
        assert rows(con, f"FROM drop_knn('t', ?, among := {nothing})", query) == []
        assert rows(con, f"FROM drop_knn_join('t', among := {nothing})") == []


@pytest.mark.parametrize(
    ("kind", "every"),
    [*(("walks", every) for every in (2, 11, 400, 10_000)), ("duplicates", 11), ("noise", 2)],
)
def test_among_on_a_large_table(small, kind, every):
    tune(small)
    fitted(small, x := awkward(kind), tlb=0.9)
    create(small, "q", x[:25])
    small.execute("CREATE VIEW few AS FROM q LIMIT 6")
    among = f"among := (SELECT list(id) FROM t WHERE id % {every} = {every - 1})"
    ids = np.arange(ROWS)[every - 1 :: every]
    expected = [naive.knn(x[ids], ids, query, 5) for query in x[:25]]
    for _ in range(3):
        found = rows(small, f"FROM drop_knn('t', ?, 5, {among})", x[0].tolist())
        naive.assert_same(found, expected[0])
    for sql in (
        f"FROM drop_knn_join('t', 'few', 5, {among})",
        f"FROM drop_knn_join('t', 'q', 5, {among})",
        f"SELECT q.id, n.* FROM q, drop_knn('t', series, 5, {among}) n ORDER BY rank",
        f"""SELECT q.id, n.* FROM q,
            drop_knn('t', series, 5, {among[:-1]} AND t.id + q.id >= 0)) n ORDER BY rank""",
    ):
        found = by_query(rows(small, sql))
        for query in range(6):
            naive.assert_same(found.get(query, []), expected[query])


def test_an_empty_source_gives_nothing_and_a_short_one_all(con):
    fitted(con, walks(6, D))
    assert len(rows(con, "FROM drop_knn('t', range(48), 1000)")) == 6
    assert len(rows(con, "FROM drop_knn_join('t', k := 1000)")) == 30
    con.execute("CREATE TABLE q AS FROM t; DELETE FROM t")
    for call in ("knn('t', range(48))", "knn_join('t')", "knn_join('t', 'q')", "dbscan('t', 1)"):
        assert rows(con, f"FROM drop_{call}") == []
    assert rows(con, "FROM drop_knn_join('t', 't', source := 'q')") == []


@pytest.mark.parametrize(
    "id",
    [
        "'é ' || (id * 7919 % 300)",
        "md5(id::TEXT)::UUID",
        "id // 3",
        "nullif(id, 5)",
        "(150 - id) / 7",
        "id::HUGEINT * 10000000000000000000000",
        "TIMESTAMP '2020-01-01' - to_microseconds(id)",
        "{'a': 'x, ''y' || id % 2, 'b': -id}",
        "('\\x00' || id)::BLOB",
        "(['b', 'a'][id % 2 + 1])::ENUM('b', 'a')",
        "CASE WHEN id > 5 THEN id::TEXT WHEN id = 5 THEN '' END",
    ],
)
def test_ids_keep_their_type_and_break_ties_in_its_order(con, id):
    create(con, "raw", np.tile(walks(10, D), (30, 1)))
    con.execute(f"CREATE TABLE t AS SELECT {id} AS id, series FROM raw; CALL drop_fit('t')")
    query = "(SELECT series FROM raw WHERE id = 5)"
    order = f"list_distance(series::DOUBLE[], {query}::DOUBLE[]), id"
    expected = rows(con, f"SELECT id, typeof(id) FROM t ORDER BY {order} LIMIT 45")
    assert rows(con, f"SELECT id, typeof(id) FROM drop_knn('t', {query}, 45)") == expected
    among = "(SELECT list(id) FROM t WHERE rowid = 17)"
    assert rows(
        con, f"SELECT DISTINCT [id] = {among} FROM drop_knn('t', {query}, among := {among})"
    ) == [(True,)]
    for call in ("drop_knn_join('t', 't', 1)", "drop_knn_join('t', k := 1)"):
        assert rows(con, f"SELECT query_id FROM {call}") == rows(con, "SELECT id FROM t")


def test_the_primary_key_is_the_id(con):
    con.execute("CREATE TABLE t (key UUID PRIMARY KEY, id INTEGER, series INTEGER[2])")
    con.execute("INSERT INTO t SELECT uuid(), 0, [range, range % 3] FROM range(9)")
    rows(con, "CALL drop_fit('t')")
    assert isinstance(value(con, "SELECT id FROM drop_knn('t', [0, 0], 1)"), uuid.UUID)
    with refused("exclude counts ids.*not UUID"):
        rows(con, "FROM drop_knn('t', [0, 0], exclude := 1)")


@pytest.mark.parametrize("kind", ["walks", "noise"])
@pytest.mark.parametrize("most", [5, 10_000], ids=["left to a scan", "read by rowid"])
def test_an_index_serves_any_basis_and_any_shortlist(small, kind, most):
    tune(small, many_rows=most)
    x = awkward(kind)
    create(small, "q", queries := x[:12] / 2)
    fitted(small, x, tlb=0.95)
    rows(small, "FROM drop_knn_join('t', 'q')")
    before = indexes(small).served
    for sql in (
        "FROM drop_knn_join('t', 'q', 40)",
        "SELECT q.id, n.* FROM q, drop_knn('t', series, 40) n ORDER BY rank",
    ):
        found = by_query(rows(small, sql))
        for number, query in enumerate(queries):
            naive.assert_same(found[number], naive.knn(x, range(ROWS), query, 40))
    assert indexes(small).served == before + 2 * (most > 5)


def test_exclude_with_repeated_ids(small):
    x, ids = awkward("duplicates")[:1_000], np.arange(1_000) // 50
    fitted(small, x, ids, tlb=0.9)
    for exclude in (0, 0, 2):
        found = rows(small, "FROM drop_knn('t', ?, 8, exclude := ?)", x[9].tolist(), exclude)
        naive.assert_same(found, naive.knn(x, ids, x[9], 8, exclude))
        own = by_query(rows(small, "FROM drop_knn_join('t', k := 2, exclude := ?)", exclude))
        naive.assert_same(own[0][:2], naive.knn(x, ids, x[0], 2, exclude, own=0))


@pytest.mark.slow
def test_exclude_finds_the_ectopic_beat(con, data):
    recording = pq.read_table(data / "mitbih_ecg.parquet").to_pandas()
    recording = recording[recording.record.astype(str) == "100"]
    signal = recording[recording.lead == recording.lead.iloc[0]].sort_values("t").value.to_numpy()
    beat = int(signal.argmin())  # the one ventricular beat dips far below the rest
    start = max(beat - 6_000, 0)
    windows = np.lib.stride_tricks.sliding_window_view(signal[start : beat + 6_000], 256)
    fitted(con, windows.astype("f4"), normalize="'z'")
    sql = "SELECT query_id FROM drop_knn_join('t', k := 1, exclude := ?) ORDER BY distance DESC"
    top = rows(con, sql, 256)[0][0]
    assert abs(start + top + 128 - beat) < 256
    assert rows(con, sql, None).index((top,)) > 0.8 * len(windows)
    near = matrix(con, "SELECT id FROM drop_knn('t', ?, 5, exclude := 128)", windows[top].tolist())
    assert near[0] == top and np.diff(np.sort(near)).min() > 128


def test_lateral_views_prepared_statements_and_two_calls(con):
    fitted(con, x := walks(300, D))
    create(con, "q", queries := walks(5, D, seed=9))
    expected = [(i, naive.knn(x, range(300), q, 1)[0][0]) for i, q in enumerate(queries)]
    con.execute("CREATE VIEW v AS SELECT q.id, n.id FROM q, drop_knn('t', series, 1) n")
    con.execute("PREPARE nearest AS SELECT id FROM drop_knn($1, $2, k := $3)")
    assert sorted(rows(con, "FROM v")) == expected
    assert value(con, f"EXECUTE nearest('t', {queries[2].tolist()}, 1)") == expected[2][1]
    scalar = "SELECT id, (SELECT id FROM drop_knn('t', series, 1)) FROM q ORDER BY id"
    assert rows(con, scalar) == expected
    twice = """SELECT q.id, b.id FROM q, drop_knn('t', q.series, 1) a JOIN t ON t.id = a.id,
               drop_knn('t', t.series, 1) b ORDER BY q.id"""
    assert rows(con, twice) == expected
    varying = """SELECT q.id, count(*), min(n.id % 5) FROM (SELECT *, id + 1 AS k FROM q) q,
        drop_knn('t', series, k, among := (SELECT list(id) FROM t WHERE t.id % 5 = q.id)) n
        GROUP BY ALL ORDER BY ALL"""
    assert rows(con, varying) == [(i, i + 1, i) for i in range(5)]
    renamed = """WITH c AS (SELECT 'q' || id AS name, series AS s FROM q)
        SELECT query_id, id
        FROM drop_knn_join('t', 'c', 1, query_id := 'name', query_series := 's')"""
    assert rows(con, renamed) == [(f"q{i}", id) for i, id in expected]


def test_inexact_search_ranks_by_reduced_distance(small):
    fitted(small, x := walks(ROWS, D), tlb=0.9)
    z = x @ matrix(small, "SELECT weights FROM drop_basis('t')").T
    for _ in range(3):
        found = rows(small, "FROM drop_knn('t', ?, exact := false)", (x[3] + x[4]).tolist())
        assert [r[0] for r in found] == [r[0] for r in naive.knn(z, range(ROWS), z[3] + z[4], 10)]
    own = by_query(rows(small, "FROM drop_knn_join('t', exact := false)"))
    naive.assert_same(own[3], naive.knn(z, range(ROWS), z[3], 10, own=3))


def check_dbscan(con, x, eps, min_samples):
    found = rows(con, "FROM drop_dbscan('t', ?, ?) ORDER BY id", eps, min_samples)
    cluster = np.array([-1 if row[1] is None else row[1] for row in found])
    core, x = np.array([row[2] for row in found]), x.astype(float)
    expected = DBSCAN(eps=eps, min_samples=min_samples, algorithm="ball_tree").fit(x)
    np.testing.assert_array_equal(np.flatnonzero(core), expected.core_sample_indices_)
    np.testing.assert_array_equal(cluster[core], expected.labels_[core])
    np.testing.assert_array_equal(cluster < 0, expected.labels_ < 0)
    for row in np.flatnonzero(~core & (cluster >= 0))[:50]:
        assert cluster[row] == cluster[core][np.linalg.norm(x[core] - x[row], axis=1).argmin()]


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"gaps", "near-copies"}))
def test_dbscan_agrees_with_scikit_learn(small, kind):
    fitted(small, x := awkward(kind)[:650], tlb=0.95)
    gaps = np.linalg.norm(x[:200, None].astype(float) - x, axis=2)
    for share, min_samples in ((0.001, 1), (0.004, 5), (0.1, 100)):
        check_dbscan(small, x, np.quantile(gaps[gaps > 0], share) * (1 + 1e-9), min_samples)


@pytest.mark.slow
def test_a_source_too_big_for_memory_is_searched_in_parts(small):
    fitted(small, x := walks(9_000, D), tlb=0.95)
    small.execute("SET memory_limit = '12MB'")
    own = by_query(rows(small, "FROM drop_knn_join('t', k := 3)"))
    for row in (0, 5_000, 8_999):
        naive.assert_same(own[row], naive.knn(x, range(9_000), x[row], 3, own=row))
    check_dbscan(small, x, 11.0, 5)


@pytest.mark.parametrize("d", [1, 2, 5, 9, 20])
def test_short_series_equal_brute_force(small, d):
    fitted(small, x := walks(ROWS, d, seed=d))
    create(small, "q", queries := x[:15] + np.float32(0.1))
    own = by_query(rows(small, "FROM drop_knn_join('t', k := 3)"))
    for _ in range(2):
        found = by_query(rows(small, "FROM drop_knn_join('t', 'q', 3)"))
        for row, query in enumerate(queries):
            naive.assert_same(found[row], naive.knn(x, range(ROWS), query, 3))
            naive.assert_same(own[row], naive.knn(x, range(ROWS), x[row], 3, own=row))
    eps = 1.000001 * float(np.median([near[-1][1] for near in own.values()]))
    cores = rows(small, "SELECT id FROM drop_dbscan('t', ?, 4) WHERE is_core ORDER BY id", eps)
    expected = DBSCAN(eps, min_samples=4, algorithm="kd_tree").fit(x.astype(float))
    assert [id for (id,) in cores] == expected.core_sample_indices_.tolist()


def test_zeros_have_no_cosine_and_are_nobodys_neighbour(con):
    x = np.random.default_rng(0).standard_normal((200, 300))
    x[7] = 0
    fitted(con, x, normalize="'unit'")
    found = rows(con, "SELECT query_id, id FROM drop_knn_join('t', k := 1)")
    cosine = x @ x.T / np.maximum(np.linalg.norm(x, axis=1), 1) - 1e9 * np.eye(200)
    assert found == [(row, cosine[row].argmax()) for row in range(200) if row != 7]
    assert rows(con, "SELECT id FROM t WHERE drop_project(series) IS NULL") == [(7,)]


@pytest.mark.parametrize("query", ["7", "[range(48)]", "'seven'", "['a']", "{'series': [1]}"])
def test_a_query_that_is_no_series_is_named(con, query):
    fitted(con, walks(20, D))
    for call in (f"drop_knn('t', {query})", f"drop_within('t', {query}, 1)"):
        with refused("the query must be one flat list of numbers, not .*SELECT series"):
            rows(con, f"FROM {call}")
    assert len(rows(con, "FROM drop_knn('t', range(48)::VARCHAR)")) == 10


@pytest.mark.parametrize("source", ["t", "v"])
def test_lists_with_one_hash_are_told_apart(waves, source):
    waves.execute("CREATE VIEW v AS FROM t")
    sql = f"""SELECT a, id FROM (VALUES ([0, 5]), ([5])) v(a),
        drop_knn('t', {Q}, 1, among := a, source := ?) ORDER BY id"""
    assert rows(waves, sql, source) == [([0, 5], 0), ([5], 5)]


@pytest.mark.parametrize(
    ("id", "among"),
    [
        ("id", "1.5, 7.4, 9.0"),
        ("id::TINYINT", "3, 1000"),
        ("id", "'3', '04'"),
        ("(id / 10)::DECIMAL(4, 1)", "0.14, 0.3"),
        ("DATE '2020-01-01' + id::INT", "TIMESTAMP '2020-01-02', TIMESTAMP '2020-01-03 12:00:00'"),
        ("(['a', 'B', 'c'][id % 3 + 1] || id) COLLATE NOCASE", "'A0', 'a0', 'b1'"),
        ("(['a', 'b'][id % 2 + 1])::ENUM('a', 'b')", "'b', 'z'"),
    ],
)
def test_among_finds_what_in_finds(waves, id, among):
    waves.execute(f"CREATE TABLE u AS SELECT {id} AS id, series FROM t WHERE t.id < 40")
    waves.execute("CREATE VIEW one AS FROM u LIMIT 1; CALL drop_fit('u')").fetchall()
    expected = rows(waves, f"SELECT id FROM u WHERE id IN ({among}) ORDER BY id")
    assert expected
    for call in (f"knn('u', {Q}, 99", "knn_join('u', 'one', 99", "embed('u'"):
        assert (
            rows(waves, f"SELECT id FROM drop_{call}, among := [{among}]) ORDER BY 1") == expected
        )


@pytest.mark.parametrize(
    "id",
    [
        "(['a', 'B', 'é', 'F'][id % 4 + 1] || id) COLLATE NOCASE",
        "(['a', 'B', 'é', 'F'][id % 4 + 1] || id) COLLATE NOCASE.NOACCENT",
        "(['a', 'B', 'ä', 'F'][id % 4 + 1] || id) COLLATE de",
        "[id::VARIANT, id::TEXT::VARIANT, (id + 0.5)::VARIANT][id % 3 + 1]",
        "if(id % 2, id::INT::UNION(n INT, s TEXT), id::TEXT::UNION(n INT, s TEXT))",
    ],
)
def test_odd_ids_come_back_as_they_are_and_tie_as_duckdb_orders_them(waves, id):
    waves.execute(f"CREATE TABLE u AS SELECT {id} AS id, {Q} AS series FROM t WHERE t.id < 12")
    expected = rows(waves, "SELECT id FROM u ORDER BY id LIMIT 7")
    assert rows(waves, f"SELECT id FROM drop_knn('t', {Q}, 7, source := 'u')") == expected
    assert (
        rows(waves, f"SELECT id FROM drop_knn('t', {Q}, 7, source := 'u') ORDER BY 1") == expected
    )
    join = "SELECT query_id FROM drop_knn_join('t', 'u', 1) ORDER BY 1 LIMIT 7"
    assert rows(waves, join) == expected


def test_a_prepared_among(waves):
    waves.execute(f"PREPARE p AS SELECT id FROM drop_knn('t', {Q}, 1, among := $1)")
    assert [rows(waves, f"EXECUTE p({a})") for a in ("[4]", "NULL", "[9.0]")] == [
        [(4,)],
        [],
        [(9,)],
    ]
