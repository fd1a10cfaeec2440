"""A refit keeps the version while it holds, since stored projections depend on its basis."""

import numpy as np
import pytest
from helpers import column, create, record, refs, refused, rows, value, walks

APPEND = "INSERT INTO t SELECT id + 1e6, [v * 1.01 FOR v IN series] FROM t WHERE id < 3"


@pytest.fixture
def con(reused):
    return reused


@pytest.mark.parametrize("count", [100, 3_000, 20_000])
@pytest.mark.parametrize(
    "options",
    [
        *(
            "0.98",
            "0.9, workload := 'smallest'",
            "k := 5",
            "1",
            "method := 'pca'",
            "cost := [0, 1]",
        ),
        "normalize := 'columns', seed := 4",
    ],
)
def test_a_few_more_rows_keep_the_version(con, count, options):
    create(con, "t", walks(count, 24))
    first = record(con, f"CALL drop_fit('t', {options})")
    stored = rows(con, "FROM drop_sql.models")
    assert record(con, f"CALL drop_fit('t', {options})")["ref"] == "t@1"
    if count == 100:
        con.execute("INSERT INTO t FROM t")
    else:
        con.execute(APPEND)
    again = record(con, f"CALL drop_fit('t', {options})")
    assert (again["ref"], again["k"]) == ("t@1", first["k"])
    assert again["rows_total"] == value(con, "SELECT count(*) FROM t")
    assert rows(con, "FROM drop_sql.models") == stored


@pytest.mark.parametrize(
    "change",
    [
        "[v + 3 * (i % 2) FOR v, i IN series]",  # a shifted baseline, which leaves TLB as it is
        "[1e-3 * sin(id * i) FOR v, i IN series]",  # noise, with a smaller residual
        "series[:20]",
    ],
)
@pytest.mark.parametrize("options", ["0.98", "k := 4"])
def test_drift_makes_a_new_version(waves, change, options):
    version = record(waves, f"CALL drop_fit('t', {options})")["version"]
    waves.execute(f"UPDATE t SET series = {change}")
    assert record(waves, f"CALL drop_fit('t', {options})")["version"] == version + 1


@pytest.mark.parametrize(
    "options",
    ["seed := 1", "refit := true", "0.97", "confidence := 0.9", "workload := 'fastest'"],
)
def test_another_setting_fits_afresh(waves, options):
    waves.execute("INSERT INTO t FROM t LIMIT 3")
    assert record(waves, f"CALL drop_fit('t', {options})")["ref"] == "t@2"


def test_another_source_fits_afresh(waves):
    waves.execute("CREATE TABLE u AS FROM t")
    assert record(waves, "CALL drop_fit('main.t', model := 't')")["ref"] == "t@1"
    assert record(waves, "CALL drop_fit('u', model := 't')")["ref"] == "t@2"


def test_one_row_outside_a_lossless_basis_makes_a_new_version(con):
    rng = np.random.default_rng(0)
    create(con, "t", rng.normal(size=(30_000, 2)) @ rng.normal(size=(2, 6)))
    assert column(con, "SELECT k FROM drop_fit('t', 1)") == [2]
    con.execute("INSERT INTO t VALUES (-1, [0.1, 0, 0, 0, 0, 0])")
    assert rows(con, "SELECT version, k FROM drop_fit('t', 1)") == [(2, 3)]


def test_a_projection_is_never_reconstructed_by_a_version_that_did_not_make_it(waves):
    waves.execute("CREATE TABLE kept AS SELECT drop_project(series) AS z FROM t")
    rows(waves, "CALL drop_fit('t', seed := 1); CALL drop_delete('t@1')")
    for _ in range(2):
        for model in ("", ", 't'"):
            with refused("model 't' has 2 versions"):
                rows(waves, f"SELECT drop_reconstruct(z{model}) FROM kept")
        waves.execute("DELETE FROM drop_sql.deleted")
    rows(waves, "CALL drop_delete('t'); CALL drop_fit('t', model := 'other')")
    assert refs(waves) == ["other@1"]
    with refused("'t@1'.* gave .* coordinates too"):
        rows(waves, "SELECT drop_reconstruct(z) FROM kept")


@pytest.mark.parametrize(("growth", "ref"), [(1.05, "t@1"), (1.15, "t@2")])
def test_the_residual_may_grow_by_a_tenth(con, growth, ref):
    """Scaling about the mean changes the residual alone."""
    x = walks(500, 24)
    create(con, "t", x := x - x.mean(axis=0))
    rows(con, "CALL drop_fit('t')")
    create(con, "t", x * growth)
    assert record(con, "CALL drop_fit('t')")["ref"] == ref
