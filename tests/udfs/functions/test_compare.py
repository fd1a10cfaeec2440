"""`drop_compare`."""

import duckdb
import numpy as np
import pytest
from helpers import create, rows, walks
from scipy.spatial.distance import cdist

import drop_sql
from drop_sql import limits
from drop_sql.methods import comparison

METHODS = ["drop", "pca", "halko", "svd", "fft", "paa", "random"]


@pytest.fixture
def con(reused):
    return reused


def compared(con, arguments, source="t"):
    found = con.sql(f"FROM drop_compare('{source}', {arguments})").to_arrow_table()
    return {row.pop("method"): row for row in found.to_pylist()}


def labelled(con, label, count=60):
    """Two classes that lie far apart, with no id. `label` is SQL on `id` and the class `c`."""
    create(con, "base", walks(count, 12) + 100 * (np.arange(count) % 2)[:, None])
    con.execute(
        f"CREATE TABLE t AS SELECT {label} AS y, series FROM (SELECT *, id % 2 c FROM base)"
    )


def neighbours(x, count):
    return cdist(x, x).argsort(axis=1)[:, 1 : count + 1]


@pytest.mark.parametrize(
    ("sql", "options"),
    [
        ("tlb := 0.9", {"tlb": 0.9}),
        ("k := 4, seed := 3", {"k": 4, "seed": 3}),
        ("normalize := 'z', length := 20", {"normalize": "z", "length": 20}),
        ("normalize := 'columns', confidence := 0.5", {"normalize": "columns", "confidence": 0.5}),
    ],
)
def test_each_row_describes_the_model_that_a_fit_gives(con, sql, options):
    create(con, "t", raw := walks(200, 30))
    found = compared(con, f"{sql}, neighbours := 5")
    assert list(found) == METHODS
    for method, row in found.items():
        model = drop_sql.fit(raw, method=method, **options)
        x = model.prepare(raw)
        reduced = (x - model.mean) @ model.components.T
        shared = map(np.intersect1d, neighbours(x, 5), neighbours(reduced, 5))
        assert (row["k"], row["tlb"]) == (model.k, pytest.approx(model.tlb))
        assert row["knn_recall"] == pytest.approx(sum(map(len, shared)) / 1_000)
        error = reduced @ model.components + model.mean - x
        assert row["mse"] == pytest.approx(np.mean(error**2))
        assert (row["accuracy"], row["rows_compared"], row["note"]) == (None, 200, None)


def test_nothing_is_stored_and_a_read_only_database_will_do(path):
    with drop_sql.connect(path) as con:
        create(con, "t", walks(50, 10))
    with drop_sql.connect(path, read_only=True) as con:
        assert len(rows(con, "FROM drop_compare('t')")) == len(METHODS)
        assert rows(con, "FROM drop_models()") == []


@pytest.mark.parametrize(
    "label",
    [
        *("c", "c = 1", "c / 3", "c::HUGEINT", "['', 'a b'][c + 1]", "DATE '2020-01-01' + c::INT"),
        *("[c, NULL]", "{'a': c}", "MAP {'a': c}", "c::VARCHAR::ENUM('0', '1')", "(c - 1)::INT"),
    ],
)
def test_labels_may_be_of_any_type(con, label):
    labelled(con, label)
    row = compared(con, "label := 'y', methods := ['drop']")["drop"]
    assert (row["accuracy"], row["raw_accuracy"]) == (1, 1)


@pytest.mark.parametrize("label", ["c", "c::VARCHAR"])
def test_rows_without_a_label_are_fitted_but_neither_vote_nor_count(con, label):
    labelled(con, f"CASE WHEN id % 3 = 0 THEN {label} END")
    row = compared(con, "label := 'Y', methods := ['pca']")["pca"]
    assert (row["accuracy"], row["rows_compared"]) == (1, 60)


@pytest.mark.parametrize("label", ["NULL::VARCHAR", "CASE WHEN id < 2 THEN c END"])
def test_too_few_labels_give_no_accuracy(con, label):
    labelled(con, label)
    assert compared(con, "label := 'y', methods := ['fft']")["fft"]["accuracy"] is None


def test_no_row_is_classified_by_itself(con):
    labelled(con, "id")
    found = compared(con, "label := 'y'").values()
    assert {(row["accuracy"], row["raw_accuracy"]) for row in found} == {(0, 0)}


def test_accuracy_is_that_of_a_basis_that_never_saw_the_fold(con, monkeypatch):
    x = np.random.default_rng(0).standard_normal((50, 80))
    labels, folds = (x[:, :20].sum(axis=1) > 0), np.split(np.arange(50), 5)
    create(con, "t", x, ids=labels)
    monkeypatch.setattr(comparison, "_folds", lambda *_: folds)
    right = raw = 0
    for fold in folds:
        known, votes = np.delete(x, fold, axis=0), np.delete(labels, fold)
        across = np.linalg.svd(known - known.mean(axis=0))[2][:3].T
        right += sum(votes[cdist(x[fold] @ across, known @ across).argmin(axis=1)] == labels[fold])
        raw += sum(votes[cdist(x[fold], known).argmin(axis=1)] == labels[fold])
    row = compared(con, "label := 'id', k := 3, methods := ['pca']")["pca"]
    assert (row["accuracy"], row["raw_accuracy"]) == (right / 50, raw / 50)


@pytest.mark.parametrize("count", [3, 7, 2_000, 4_999, 30_000])
def test_folds_are_disjoint_and_leave_most_rows_to_fit_on(count):
    folds = comparison._folds(np.zeros(count, int), np.random.default_rng(0))
    assert len(set(np.concatenate(folds))) == sum(map(len, folds)) == min(count, 2_000)
    assert all(0 < len(fold) <= -(-count // 5) for fold in folds)


def test_twins_do_not_lower_the_recall_of_a_lossless_basis(con):
    create(con, "t", walks(8, 6).repeat(15, axis=0))
    found = compared(con, "tlb := 1, neighbours := 20").values()
    assert {row["knn_recall"] for row in found} == {1}


def test_two_rows_are_enough_and_null_series_are_left_out(con):
    con.execute("CREATE TABLE t AS FROM (VALUES ([1, 2]), (NULL), ([3, NULL]), ([4, 0])) v(s)")
    assert {row["rows_compared"] for row in compared(con, "missing := 'skip'").values()} == {2}
    assert compared(con, "missing := 'interpolate'")["paa"]["rows_compared"] == 3


@pytest.mark.parametrize("source", ["t", "v"])
@pytest.mark.parametrize(("numbers", "expected"), [(6_000, 500), (2**24, 32_768)])
def test_a_large_source_is_sampled_with_its_labels(con, monkeypatch, source, numbers, expected):
    labelled(con, "c", count=40_000)
    con.execute("CREATE VIEW v AS FROM t")
    monkeypatch.setattr(comparison, "NUMBERS", numbers)
    first, second = (
        compared(con, "label := 'y', methods := ['drop']", source)["drop"] | {"seconds": 0}
        for _ in range(2)
    )
    assert (first["rows_compared"], first["accuracy"]) == (expected, 1)
    assert first == second


def test_a_method_past_a_limit_leaves_the_others_their_rows(con, monkeypatch):
    create(con, "t", walks(40, 300))
    monkeypatch.setattr(limits, "BASIS", 100 * 300)
    found = compared(con, "tlb := 0.9")
    assert [method for method, row in found.items() if row["k"] is None] == ["random"]
    assert "over the limit of 30,000" in found["random"]["note"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'nowhere'", "nowhere"),
        ("'t', tlb := 98", "tlb must be above 0 and at most 1"),
        ("'t', k := 11", "k must be from 1 to the length, 10, not 11"),
        ("'t', label := 'x\"; --'", "'t' has no label column"),
        ("'t', series := 'id'", "column 'id' of 't' is BIGINT"),
        ("'t', methods := ['pca', 'dct']", "each method must be one of 'drop'.* not 'dct'"),
        ("'t', methods := []", "methods must be a list"),
        ("'t', methods := NULL", "methods must be a list"),
        ("'t', neighbours := 0", "neighbours must be a whole number from 1 to 1,000"),
        ("'empty'", "needs at least 2 usable series and found 0"),
        ("'ragged'", "other rows have series of length 10, not 2"),
    ],
)
def test_mistakes_are_named(con, arguments, message):
    create(con, "t", walks(20, 10))
    con.execute("CREATE TABLE empty AS FROM t LIMIT 0")
    con.execute("CREATE TABLE ragged AS FROM t; INSERT INTO ragged VALUES (20, [1, 2])")
    with pytest.raises(duckdb.Error, match=message):
        rows(con, f"FROM drop_compare({arguments})")
