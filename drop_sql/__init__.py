"""DROP in DuckDB: the smallest PCA basis that keeps pairwise distances, and exact search on it."""

import importlib
import re
from typing import TYPE_CHECKING, Any

from .errors import DropError
from .methods.fitting import fit
from .model import Model

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["DropError", "Model", "connect", "fit", "register"]


def connect(*args: Any, **kwargs: Any) -> "DuckDBPyConnection":
    """Return `duckdb.connect(*args, **kwargs)` with the `drop_*` functions registered."""
    import duckdb

    from drop_sql.udfs import registration

    try:
        con = duckdb.connect(*args, **kwargs)
    except duckdb.CatalogException as error:
        read_only = kwargs.get("read_only") or (len(args) > 1 and args[1])
        if read_only or not re.search(r"replaying WAL.* name _?drop_", str(error)):
            raise
        registration.recover(str(args[0] if args else kwargs["database"]), kwargs.get("config", {}))
        con = duckdb.connect(*args, **kwargs)
    return register(con)


def register(con: "DuckDBPyConnection", persist: bool = False) -> "DuckDBPyConnection":
    """Give `con` the `drop_*` functions and return it. Calling it again is harmless.

    Nothing is written to the database unless `persist` is set, which also stores the macros so
    that the connection's cursors see them. Those that another release stored are refreshed.
    """
    from drop_sql.udfs import registration

    registration.register(con, persist)
    return con


def __getattr__(name: str) -> Any:
    """`drop_sql.plot` and `drop_sql.spark` need extras, so they load on first use."""
    if name not in ("plot", "spark"):
        raise AttributeError(f"module 'drop_sql' has no attribute {name!r}")
    return importlib.import_module(f"drop_sql.{name}")
