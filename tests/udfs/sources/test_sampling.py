"""Every kind of source gives a uniform sample."""

import naive
import numpy as np
import pyarrow as pa
import pytest
from helpers import matrix, record, rows
from scipy.stats import kstest

from drop_sql.methods import fitting

ROWS = 40_000
NUMBERED = f"SELECT i AS id, [i, sin(i)] AS series FROM range({ROWS}) r(i)"
SPARSE = f"SELECT i // 64 AS id, [i // 64, i % 64] AS series FROM range({64 * ROWS}) r(i)"
SOURCES = {
    "a table": f"CREATE TABLE s AS {NUMBERED}",
    "uncommitted rows": f"""CREATE TABLE s AS {NUMBERED} LIMIT 9;
        BEGIN; INSERT INTO s {NUMBERED} OFFSET 9""",
    "mostly deleted rows": f"CREATE TABLE s AS {SPARSE}; DELETE FROM s WHERE series[2] > 0",
    "a selective view": f"CREATE VIEW s AS FROM ({SPARSE}) WHERE series[2] = 0",
    "a grouped view": f"""CREATE VIEW s AS
        SELECT id, min(series) AS series FROM ({NUMBERED}) GROUP BY id""",
    "files": f"""COPY (SELECT *, id // 999 AS part FROM ({NUMBERED})) TO 'p'
        (FORMAT parquet, PARTITION_BY part); CREATE VIEW s AS FROM 'p/*/*.parquet'""",
    "thin batches": "CREATE VIEW s AS FROM thin",
}


def thin(table, rows=1):
    return pa.Table.from_batches(table.to_batches(max_chunksize=rows))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_the_drawn_rows_are_spread_evenly(con, source, tmp_path, monkeypatch):
    drawn, pool_of = [], fitting.pool_of

    def spy(*arguments):
        pool = pool_of(*arguments)
        drawn.append(pool.first_draw[:, 0])
        return pool

    monkeypatch.setattr(fitting, "pool_of", spy)
    monkeypatch.chdir(tmp_path)
    con.register("thin", thin(con.sql(NUMBERED).to_arrow_table(), 7))
    con.execute(source)
    for seed in (0, 1):
        assert record(con, "CALL drop_fit('s', seed := ?)", seed)["rows_total"] == ROWS
    for ids in drawn:
        assert 8_192 <= len(ids) == len(set(ids)) < 10_000
        assert kstest(ids / ROWS, "uniform").pvalue > 1e-4
        assert np.bincount(ids.astype(int) % 16).min() > 0.8 * len(ids) / 16
    assert len(np.intersect1d(*drawn)) == pytest.approx(len(drawn[0]) ** 2 / ROWS, rel=0.15)


def test_the_certificate_holds_on_one_row_batches(con):
    rng, x = np.random.default_rng(0), np.zeros((30_000, 4))
    x[:12_000, :2], x[12_000:, 2:] = rng.normal(size=(12_000, 2)), rng.normal(size=(18_000, 2))
    con.register("s", thin(pa.table({"series": x.tolist()})))
    rows(con, "CALL drop_fit('s')")
    assert naive.tlb(x[::20], matrix(con, "SELECT weights FROM drop_basis('s')")) >= 0.98
