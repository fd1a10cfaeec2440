"""Gaps, odd lengths, odd names and wrong arguments, through every function that they concern."""

import duckdb
import naive
import numpy as np
import pytest
from helpers import create, matrix, record, refused, rows, value, walks

from drop_sql import limits

READERS = (
    "FROM drop_knn('t', [1, 2, 3, 4])",
    "FROM drop_within('t', [1, 2, 3, 4], 1)",
    "FROM drop_knn_join('t')",
    "FROM drop_knn_join('t', 't')",
    "FROM drop_dbscan('t', 1)",
    "FROM drop_check('t')",
    "CALL drop_fit('t')",
)


@pytest.fixture
def con(reused):
    return reused


def prepared(con, series, model="t"):
    """What a lossless model makes of a series."""
    return value(con, "SELECT drop_reconstruct(drop_project(?::DOUBLE[], ?))", series, model)


@pytest.mark.parametrize("sql", [*READERS, "SELECT drop_project(series) FROM t"])
def test_lengths_that_would_reshape_silently_are_refused(con, sql):
    create(con, "t", walks(9, 4))
    rows(con, "CALL drop_fit('t')")
    con.execute("DELETE FROM t; INSERT INTO t VALUES (1, range(4)), (22, range(3)), (3, range(5))")
    with refused(r"drop_\w+: .*length 4, not 3" + ("" if "project" in sql else r" \(id 22\)")):
        rows(con, sql)


@pytest.mark.parametrize(
    ("bad", "count"),
    [*((bad, 50) for bad in ("NULL", "'NaN'", "'Infinity'", "'-Infinity'")), ("'NaN'", 30_000)],
)
def test_a_skipped_gap_makes_a_null_series_whether_sampled_or_not(con, bad, count):
    create(con, "t", walks(count, 4))
    con.execute(f"UPDATE t SET series = [1, {bad}::FLOAT, 3, 4] WHERE id = 7")
    con.execute("UPDATE t SET series = NULL WHERE id = 8")
    fit = record(con, "CALL drop_fit('t', missing := 'skip')")
    assert fit["rows_skipped"] == 2 or fit["rows_sampled"] < count
    for function in ("drop_project", "drop_residual"):
        assert rows(con, f"SELECT id FROM t WHERE {function}(series) IS NULL") == [(7,), (8,)]
    everyone = (
        f"FROM drop_knn('t', [1, 2, 3, 4], {count})",
        "FROM drop_within('t', [1, 2, 3, 4], 'inf')",
    )
    for sql in (*everyone, "(SELECT query_id AS id FROM drop_knn_join('t', k := 1))"):
        sql = sql if sql.startswith("FROM") else f"FROM {sql}"
        assert rows(con, f"SELECT count(*), bool_or(id IN (7, 8)) {sql}") == [(count - 2, False)]
    assert rows(con, "FROM t, drop_knn('t', series) WHERE t.id IN (7, 8)") == []
    clustered = "SELECT cluster, is_core FROM drop_dbscan('t', 0.1, 1) WHERE id IN (7, 8)"
    assert rows(con, clustered) == []


def test_a_table_of_mostly_nulls_fits_on_the_rest(con):
    create(con, "t", x := walks(50_000, 10))
    con.execute("UPDATE t SET series = NULL WHERE id % 500 > 0")
    rows(con, "CALL drop_fit('t', 0.95)")
    assert naive.tlb(x[::500], matrix(con, "SELECT weights FROM drop_basis('t')")) >= 0.95


@pytest.mark.parametrize(
    "values", ["", "(1, [1, 2])", "(1, NULL), (2, NULL)", "(1, [NULL]), (2, [])"]
)
def test_too_few_series_is_an_error(con, values):
    con.execute("CREATE TABLE t (id INTEGER, series FLOAT[])")
    if values:
        con.execute(f"INSERT INTO t VALUES {values}")
    with refused("drop_fit: (needs at least 2 usable series|.*length 1, not 0)"):
        rows(con, "CALL drop_fit('t', missing := 'skip')")


def test_interpolation_and_resampling(con):
    create(con, "t", walks(30, 5))
    rows(con, "CALL drop_fit('t', 1, missing := 'interpolate', length := 5)")
    for series, expected in (
        ([None, 1, None, 3, float("inf")], [1, 1, 2, 3, 3]),
        ([0, 8], [0, 2, 4, 6, 8]),
        ([0, None, 8], [0, 2, 4, 6, 8]),
        ([7], [7] * 5),
        (list(range(9)), [0, 2, 4, 6, 8]),
    ):
        assert prepared(con, series) == pytest.approx(expected, abs=1e-5)
    assert prepared(con, [None, None]) is prepared(con, []) is None


def test_resampling_does_not_step_over_a_gap(con):
    create(con, "t", walks(30, 2))
    rows(con, "CALL drop_fit('t', length := 2, missing := 'skip')")
    assert prepared(con, [1, None, 3]) is None


@pytest.mark.parametrize("normalize", ["z", "unit", "columns"])
@pytest.mark.parametrize("count", [300, 20_000])
def test_distances_are_between_prepared_series(con, normalize, count):
    create(con, "t", x := walks(count, 16) * np.arange(1, 17, dtype="f4") + 50)
    rows(con, "CALL drop_fit('t', normalize := ?)", normalize)
    y = naive.prepared(x, normalize)
    found = rows(con, "FROM drop_knn('t', ?, 6)", x[3].tolist())
    naive.assert_same(found, naive.knn(y, range(count), y[3], 6))


@pytest.mark.parametrize("level", [0, 0.1, 1e9 / 3])
def test_a_constant_series_normalises_to_zeros(con, level):
    create(con, "t", walks(30, 7))
    rows(con, "CALL drop_fit('t', k := 7, normalize := 'z')")
    assert prepared(con, [level] * 7) == pytest.approx([0] * 7, abs=1e-6)


NAMES = [
    'a"b',
    "a'b",
    "a.b",
    "a b",
    "a@b",
    "a@1",
    "é",
    "'; DROP TABLE safe; --",
    "select",
    "{0}",
    "_id",
]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_names(con, name):
    quoted = '"' + name.replace('"', '""')
    create(con, "safe", walks(40, 6))
    con.execute(f'CREATE TABLE {quoted}" AS SELECT id {quoted}", series {quoted}s" FROM safe')
    fit = record(con, "CALL drop_fit($1, series := $1 || 's', id := $1)", name)
    assert fit["ref"] == f"{name}@1"
    for model in (name, fit["ref"]):
        assert value(con, "SELECT count(drop_project(series, ?)) FROM safe", model) == 40
        assert len(rows(con, "FROM drop_knn(?, range(6), source := ?)", model, name)) == 10
        assert len(rows(con, "FROM drop_knn_join(?, ?, 1)", model, name)) == 40
        assert len(rows(con, "FROM drop_dbscan(?, 1)", model)) == 40
        assert record(con, "FROM drop_check(?)", model)["holds"]
    assert value(con, "CALL drop_delete(?)", name) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("drop_fit('ecg', 98)", "tlb must be above 0 and at most 1, such as 0.98, not 98"),
        ("drop_fit('ecg', NULL)", "tlb must be .* not NULL"),
        ("drop_fit('ecg', 'NaN'::DOUBLE)", "tlb must be"),
        ("drop_fit('ecg', confidence := 1)", "confidence must be above 0 and below 1"),
        ("drop_fit('ecg', k := 0)", "k must be a whole number from 1"),
        ("drop_fit('ecg', k := 141)", "k must be from 1 to the length, 140"),
        ("drop_fit('ecg', method := 'umap')", "one of 'drop', 'pca', .* not 'umap'"),
        ("drop_fit('ecg', workload := 1)", "one of 'knn', 'smallest', 'fastest'"),
        ("drop_fit('ecg', normalize := 'l2')", "one of 'none', 'z', 'unit', 'columns'"),
        ("drop_fit('ecg', cost := 'k * 2')", "polynomial in k"),
        ("drop_fit('ecg', length := 1e9)", "length must be a whole number from 1 to 65,536"),
        ("drop_fit('ecg', series := 'label')", "is VARCHAR; a series is a LIST or ARRAY"),
        ("drop_fit('ecg', id := 'key')", "no id column 'key'; it has id, label, series"),
        ("drop_fit('(SELECT 1)')", "cannot read"),
        ("drop_fit(NULL)", "source must be a name"),
        ("drop_basis('nope')", "no model 'nope'; the models are 'ecg'"),
        ("drop_delete(NULL)", "model must be a name"),
        ("drop_knn(NULL, range(140))", "model must be a name"),
        ("drop_knn('ecg', range(140), k := 0)", "k must be a whole number from 1 to 1,000,000"),
        ("drop_knn('ecg', range(140), k := 1e7)", "from 1 to 1,000,000"),
        ("drop_knn('ecg', range(140), k := NULL)", "k must be"),
        ("drop_knn('ecg', range(140), source := NULL)", "source must be a name"),
        ("drop_knn('ecg', range(140), exact := NULL)", "true or false"),
        ("drop_knn('ecg', range(140), exclude := -1)", "exclude must be"),
        ("drop_knn('ecg', range(140), among := 7)", "among must be a list of ids"),
        ("drop_knn('ecg', range(96))", "model 'ecg' takes series of length 140, not 96"),
        ("drop_knn_join('ecg', NULL)", "queries must be a name"),
        ("drop_knn_join('ecg', 'ecg', query_id := 'x')", "no query_id column 'x'"),
        ("drop_within('ecg', range(140), -1)", "radius must be a distance of 0 or more"),
        ("drop_dbscan('ecg', NULL)", "eps must be"),
        ("drop_dbscan('ecg', 1, 0)", "min_samples must be"),
    ],
)
def test_a_wrong_argument_gets_the_allowed_values(ecg, call, message):
    with refused(f"{call.split('(')[0]}: .*{message}"):
        rows(ecg, f"FROM {call}")
    assert rows(ecg, "SELECT ref FROM drop_models()") == [("ecg@1",)]


@pytest.mark.parametrize("series", ["'abc'", "1.5", "['a']", "[[1]]"])
def test_what_is_not_a_series_is_refused(ecg, series):
    with refused("drop_project: .*a series must be a LIST or ARRAY of numbers"):
        rows(ecg, f"SELECT drop_project({series})")


def test_a_source_without_ids_projects_but_shows_how_to_search(ecg):
    ecg.execute("CREATE TABLE t AS SELECT series FROM ecg; CALL drop_fit('t')")
    assert value(ecg, "SELECT count(drop_project(series, 't')) FROM t") == 2_000
    with refused("no id column.*row_number"):
        rows(ecg, "FROM drop_knn('t', range(140))")


def test_limits_refuse(ecg, monkeypatch):
    ecg.execute(f"CREATE TABLE long AS SELECT range({limits.LENGTH + 1}) AS series FROM range(3)")
    with refused("length is 65,537, over the limit of 65,536"):
        rows(ecg, "CALL drop_fit('long')")
    for name in ("BASIS", "SAMPLE"):
        monkeypatch.setattr(limits, name, 1_000)
    with refused("over the limit of 1,000"):
        rows(ecg, "FROM drop_fit('ecg')")


def test_a_query_of_another_length_is_doubted_before_the_model(waves):
    waves.execute("CREATE TABLE q AS SELECT 1 AS id, [1, 2, 3] AS series")
    for call in ("knn('t', [1, 2, 3])", "within('t', [1, 2, 3], 1)", "knn_join('t', 'q')"):
        with refused("not 3.*; the query may be the wrong one; if it is right, fit with length"):
            rows(waves, f"FROM drop_{call}")


@pytest.mark.parametrize("call", ["knn('t', range(24)", "check('t'", "dbscan('t', 1", "embed('t'"])
def test_advice_names_no_parameter_that_the_function_lacks(waves, call):
    waves.execute("CREATE VIEW v AS SELECT id, series AS other FROM t")
    with refused("no series column 'series'; it has id, other; rename one in a view"):
        rows(waves, f"FROM drop_{call}, source := 'v')")


@pytest.mark.parametrize(
    "call",
    [
        *("fit($1)", "fit('t', $1)", "fit('t', series := $1)", "fit('t', cost := [$1])"),
        *("knn($1, [1])", "knn('t', [1], source := $1)", "knn('t', {a: $1})", "delete($1)"),
        *("restore($1)", "export('t', $1)", "import($1 || '.parquet')", "embed('t', $1)"),
        *("read($1)", "windows('t', $1, 'id', 3)"),
    ],
)
def test_a_huge_argument_is_not_repeated_whole(waves, call):
    with pytest.raises(duckdb.Error) as caught:
        rows(waves, f"FROM drop_{call}", "x" * 50_000)
    assert len(str(caught.value)) < 1_000
