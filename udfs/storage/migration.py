"""Creating the tables that hold models, and bringing those of an earlier format up to date."""

import duckdb

from drop_sql.catalog.record import SCHEMA

from ..runtime import quoting
from . import reading


def create_or_migrate(cursor: duckdb.DuckDBPyConnection, home: str) -> None:
    """In the cursor's open transaction. Old rows stay as they are, beside the new columns."""
    models, deleted, issued = (
        reading.table(home, name) for name in ("models", "deleted", "issued")
    )
    types = cursor.from_arrow(SCHEMA.empty_table().__arrow_c_stream__()).types
    columns = {name: f"{quoting.name(name)} {type}" for name, type in zip(SCHEMA.names, types)}
    cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quoting.name(home, 'drop_sql')}")
    cursor.execute(f"CREATE TABLE IF NOT EXISTS {issued} (model TEXT, version INTEGER, k INTEGER)")
    for table in (models, deleted):
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(columns.values())})")
        present = cursor.sql(f"FROM {table}").columns
        for name in (name for name in columns if name not in present):
            cursor.execute(f"ALTER TABLE {table} ADD COLUMN {columns[name]}")
        cursor.execute(f"INSERT INTO {issued} SELECT model, version, k FROM {table}")
    # Format 1 kept only the numbers of deleted versions, which are now in `issued`.
    cursor.execute(f"DELETE FROM {deleted} WHERE format IS NULL")
