"""Making tables and reading results. Nothing here calls drop_sql."""

import subprocess
import sys
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# 2,000 series of 24 numbers in four groups, and the first one in the variable that `Q` reads.
WAVES = """
    CREATE TABLE t AS SELECT i AS id, i % 4 AS g,
        [sin(i * 0.37 + j / (3 + i % 7)) + (i % 11) * 0.1 FOR j IN range(24)] AS series
    FROM range(2000) r(i);
    SET VARIABLE q = (SELECT series FROM t WHERE id = 0);"""
Q = "getvariable('q')"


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


def column(con, sql, *parameters):
    return [row[0] for row in rows(con, sql, *parameters)]


def refs(con):
    return column(con, "SELECT ref FROM drop_models()")


def python(script, *arguments, **options):
    """A process that runs `script`, with the usual modules imported."""
    command = [sys.executable, "-c", f"import os, sys, duckdb, drop_sql\n{script}", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output(script, *arguments, **options):
    with python(script, *arguments, **options) as process:
        text = process.stdout.read()
    assert process.returncode == 0
    return text


def read_matrix(path):
    series = pq.read_table(path)["series"].combine_chunks()
    return series.flatten().to_numpy().reshape(len(series), -1)


@contextmanager
def refused(pattern):
    """Expect an error of one line that matches `pattern`."""
    with pytest.raises(duckdb.Error, match=pattern) as caught:
        yield
    assert "\n" not in str(caught.value).split("\n\nLINE ")[0]  # DuckDB may point at the call
