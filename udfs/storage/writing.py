"""Writing models. Each change is one transaction of its own, and one runs at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from drop_sql import arguments
from drop_sql.catalog import names
from drop_sql.catalog.names import Entry
from drop_sql.catalog.record import SCHEMA, Record
from drop_sql.errors import BadArgument, DamagedModel, NoModel, shown

from ..runtime import quoting
from ..runtime.session import Statement
from ..sources import indexes
from . import reading
from .reading import Shelf, Unstored


def save(statement: Statement, record: Record) -> tuple[Record, bool]:
    """Add `record` as its name's next version, unless the newest is the same.

    Gives the version that now stands for it, and whether that will outlast the session.
    """
    home = statement.database
    with statement.session.write_lock:
        held = reading.read_shelf(statement, home)
        earlier = names.versions(held.catalog.entries, record.name)
        if earlier and (newest := intact(statement, earlier[-1], held)) and record.same_as(newest):
            return newest, earlier[-1] not in held.unstored
        record = held.catalog.numbered(record)
        with _writing(statement, home, held) as cursor:
            if held.state.readonly:
                _unstored(statement, held).records[Entry.of(record, home)] = record
                return record, False
            cursor.from_arrow(record.to_arrow().__arrow_c_stream__()).insert_into(
                reading.table(home)
            )
            issued = f"{quoting.literal(record.name)}, {record.version}, {record.model.k}"
            cursor.execute(f"INSERT INTO {reading.table(home, 'issued')} VALUES ({issued})")
        reading.added(statement, held, record)
    return record, True


def delete(statement: Statement, ref: object) -> int:
    """Move the versions that `ref` means to `drop_sql.deleted`, and count them."""
    with statement.session.write_lock:
        home = reading.visible(statement).meant(ref)[0].database
        held = reading.read_shelf(statement, home)
        entries = held.catalog.meant(ref)
        _move(statement, held, entries, "models", "deleted")
        indexes.forget(statement.session, entries)
    return len(entries)


def restore(statement: Statement, ref: object) -> int:
    """Move the versions that `ref` means back from `drop_sql.deleted`, and count them."""
    text = arguments.text("model", ref)
    with statement.session.write_lock:
        for entry in names.matching(reading.visible(statement).deleted, text)[:1]:
            held = reading.read_shelf(statement, entry.database)
            if entries := names.matching(held.catalog.deleted, text):
                _move(statement, held, entries, "deleted", "models")
                return len(entries)
    raise NoModel(f"'{shown(text)}' is not in drop_sql.deleted, so there is nothing to restore")


def intact(statement: Statement, entry: Entry, held: Shelf | None = None) -> Record | None:
    """None for a damaged version, which a refit may follow."""
    try:
        return reading.load(statement, entry, held)
    except DamagedModel:
        return None


def _move(statement: Statement, held: Shelf, entries: list[Entry], out: str, into: str) -> None:
    home = entries[0].database
    if held.state.readonly and not held.unstored.issuperset(entries):
        raise BadArgument(
            f"'{entries[0].name}' is stored in a read-only database; open it for writing"
        )
    with _writing(statement, home, held) as cursor:
        if held.state.readonly:
            _unstored(statement, held).deleted ^= set(entries)
            return
        for entry in entries:
            row = f"FROM {reading.table(home, out)} WHERE {reading.row_of(entry)}"
            cursor.execute(f"INSERT INTO {reading.table(home, into)} BY NAME {row}; DELETE {row}")


@contextmanager
def _writing(statement: Statement, home: str, held: Shelf) -> Iterator[duckdb.DuckDBPyConnection]:
    """A cursor in a transaction, in which the tables are in today's format."""
    try:
        with statement.cursor() as cursor:  # closing it rolls back
            cursor.begin()
            if not (held.current or held.state.readonly):
                _create_or_migrate(cursor, home)
            yield cursor
            cursor.commit()
    finally:
        statement.session.writes += 1


def _create_or_migrate(cursor: duckdb.DuckDBPyConnection, home: str) -> None:
    """Format 1's rows stay as they are, beside new columns. Its `deleted` held only numbers."""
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
    cursor.execute(f"DELETE FROM {deleted} WHERE format IS NULL")


def _unstored(statement: Statement, held: Shelf) -> Unstored:
    return statement.session.unstored.setdefault(held.state.oid, Unstored())
