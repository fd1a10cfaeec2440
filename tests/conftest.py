import gc
import importlib
import os
import signal
from pathlib import Path

import heartbeats
import pytest
from helpers import WAVES
from threadpoolctl import threadpool_limits

import drop_sql
from drop_sql.search import kernels


def pytest_sessionstart():
    """Compile once, before the workers start, and not in the middle of a test."""
    kernels.load()
    importlib.import_module("drop_sql.search.kernels.matching")


def pytest_configure():
    """A shell's background job ignores Ctrl-C, which would leave our handler of it untested."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The collector would otherwise walk every imported library again and again."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The oracles' threads would otherwise fight those of the other test process."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def con():
    with drop_sql.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def lasting():
    with drop_sql.connect() as connection:
        yield connection


@pytest.fixture
def reused(lasting):
    """An empty database on a shared connection, as connecting costs more than many a test.

    It is for tests that change no setting and leave no transaction open.
    """
    lasting.execute("ATTACH ':memory:' AS scratch; USE scratch")
    yield lasting
    lasting.execute("USE memory; DETACH scratch")
    temporary = """SELECT 'TABLE', table_name FROM duckdb_tables() WHERE temporary
        UNION ALL SELECT 'VIEW', view_name FROM duckdb_views() WHERE temporary AND NOT internal"""
    for kind, name in lasting.execute(temporary).fetchall():
        lasting.execute(f'DROP {kind} temp."{name}"')


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "test.duckdb")


@pytest.fixture(scope="session")
def beats():
    return heartbeats.beats(2_000)


@pytest.fixture
def ecg(con, beats):
    """A connection with 2,000 generated heartbeats in `ecg`, and their model."""
    con.from_arrow(beats).select("id, label, series::FLOAT[] AS series").create("ecg")
    con.execute("CALL drop_fit('ecg')").fetchall()
    return con


@pytest.fixture
def waves(con):
    """A connection with `helpers.WAVES`, and the model of its table `t`."""
    con.execute(WAVES + "CALL drop_fit('t')").fetchall()
    return con


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if "DROP_SQL_DATA" not in os.environ:
        pytest.skip("DROP_SQL_DATA is not set")
    return Path(os.environ["DROP_SQL_DATA"])
