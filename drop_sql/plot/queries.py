"""Asking a connection for what a figure shows."""

from typing import TYPE_CHECKING, Any

from ..errors import BadSource

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection


def value_of(con: "Connection", expression: str, *parameters: Any) -> Any:
    """The value of one SQL expression."""
    return con.execute(f"SELECT {expression}", parameters).fetchall()[0][0]


def columns_of(con: "Connection", sql: str, *parameters: Any) -> dict[str, list[Any]]:
    """A query's columns, by name."""
    rows = con.execute(sql, parameters).fetchall()
    return {name: [row[at] for row in rows] for at, (name, *_) in enumerate(con.description)}


def column_names(con: "Connection", relation: str, *needed: str) -> list[str]:
    """Those of a named relation, in lower case. It must have the `needed` ones."""
    names = [name.lower() for name in columns_of(con, "FROM query_table(?) LIMIT 0", relation)]
    if lacking := [name for name in needed if name not in names]:
        raise BadSource(f"'{relation}' has no column {lacking[0]}; it has {', '.join(names)}")
    return names
