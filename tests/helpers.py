"""Making tables and reading results. Nothing here calls drop_sql."""

from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def walks(rows, d, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, d), np.float32).cumsum(axis=1)


def create(con, name, x, ids=None, type=None):
    """A table `id, series`; a LIST of x's own precision unless `type` says otherwise."""
    type = type or ("FLOAT[]" if x.dtype == np.float32 else "DOUBLE[]")
    series = pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(x).ravel(), x.shape[1])
    con.register("_new", pa.table({"id": np.arange(len(x)) if ids is None else ids, "s": series}))
    con.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT id, s::{type} AS series FROM _new")
    con.unregister("_new")


def rows(con, sql, *parameters):
    return con.execute(sql, parameters).fetchall()


def value(con, sql, *parameters):
    [(only,)] = rows(con, sql, *parameters)
    return only


def record(con, sql, *parameters):
    """The only row, as a dict."""
    [row] = rows(con, sql, *parameters)
    return dict(zip([column[0] for column in con.description], row))


def matrix(con, sql, *parameters):
    return np.array([row[0] for row in rows(con, sql, *parameters)])


def read_matrix(path):
    series = pq.read_table(path)["series"].combine_chunks()
    return series.flatten().to_numpy().reshape(len(series), -1)


@contextmanager
def refused(pattern):
    """Expect an error of one line that matches `pattern`."""
    with pytest.raises(duckdb.Error, match=pattern) as caught:
        yield
    assert "\n" not in str(caught.value).split("\n\nLINE ")[0]  # DuckDB may point at the call
