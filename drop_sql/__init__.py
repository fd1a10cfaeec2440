"""DROP in DuckDB: the smallest PCA basis that keeps pairwise distances, and exact search on it."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DropError
from .fitting import fit
from .model import Model

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["DropError", "Model", "connect", "fit", "register"]


def connect(*args: Any, **kwargs: Any) -> "DuckDBPyConnection":
    """Return `duckdb.connect(*args, **kwargs)` with the `drop_*` functions registered."""
    import duckdb

    return register(duckdb.connect(*args, **kwargs))


def register(con: "DuckDBPyConnection", persist: bool = False) -> "DuckDBPyConnection":
    """Give `con` the `drop_*` functions and return it. Calling it again is harmless.

    Nothing is written to the database unless `persist` is set, which also stores the macros so
    that the connection's cursors see them.
    """
    from drop_sql.udfs import registration

    registration.register(con, persist)
    return con


def __getattr__(name: str) -> Any:
    """`drop_sql.plot` and `drop_sql.spark` need extras, so they load on first use."""
    if name not in ("plot", "spark"):
        raise AttributeError(f"module 'drop_sql' has no attribute {name!r}")
    return importlib.import_module(f"drop_sql.{name}")
