import os
from pathlib import Path

import heartbeats
import pytest
from helpers import WAVES
from threadpoolctl import threadpool_limits

import drop_sql


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The oracles' threads would otherwise fight those of the other test process."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def con():
    with drop_sql.connect() as connection:
        yield connection


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "test.duckdb")


@pytest.fixture
def ecg(con):
    """A connection with 2,000 generated heartbeats in `ecg`, and their model."""
    heartbeats.create(con, 2_000)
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
