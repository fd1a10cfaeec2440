"""Writing models. Each change is one transaction of its own, and one runs at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import duckdb

from drop_sql import arguments
from drop_sql.catalog.names import Entry, matching
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument, DropError, NoModel, shown

from ..runtime import quoting
from ..runtime.session import HeldUp, Statement
from . import migration, reading
from .reading import Snapshot, Store, table


def save(statement: Statement, record: Record) -> Record:
    """Add `record` as its name's next version, unless the newest is the same; give that one."""
    store, home = statement.session.state(Store), statement.database
    with store.write_lock:
        held = reading.latest(statement, home)
        if (newest := reading.newest(statement, held, record.name)) and record.same_as(newest):
            return newest
        record = held.catalog.numbered(record)
        entry = Entry.of(record, home)

        def insert(held: Snapshot) -> None:
            with _transaction(statement, home, held) as cursor:
                cursor.from_arrow(record.to_arrow().__arrow_c_stream__()).insert_into(table(home))
                issued = f"{quoting.literal(entry.name)}, {entry.version}, {entry.k}"
                cursor.execute(f"INSERT INTO {table(home, 'issued')} VALUES ({issued})")

        def insert_later() -> None:
            with suppress(DropError, duckdb.Error):  # the model then stays as it was reported
                statement.writer(home, patience=None).close()
                with store.write_lock:
                    insert(reading.latest(statement, home))
                    del held.unstored.records[entry]

        if not held.database.readonly:
            with suppress(HeldUp):
                insert(held)
                # Spare the next statement reading back what was just stored.
                stamp, catalog = store.stamp(statement, held.database), held.catalog.adding(entry)
                store.snapshots[home] = replace(
                    held, stamp=stamp, catalog=catalog, current=True, records={entry: record}
                )
                store.records[entry] = record
                return record
            threading.Thread(target=insert_later).start()
        held.unstored.records[entry] = record
        store.writes += 1
    return record


def delete(statement: Statement, ref: object) -> list[Entry]:
    """Move the versions that `ref` means to `drop_sql.deleted`, and give them."""
    with statement.session.state(Store).write_lock:
        held = reading.latest(statement, reading.visible(statement).resolve(ref)[0].database)
        return _move(statement, held, held.catalog.resolve(ref), "models", "deleted")


def restore(statement: Statement, ref: object) -> list[Entry]:
    """Move the versions that `ref` means back from `drop_sql.deleted`, and give them."""
    text = arguments.text("model", ref)
    with statement.session.state(Store).write_lock:
        if seen := matching(reading.visible(statement).deleted, text):
            held = reading.latest(statement, seen[0].database)
            if entries := matching(held.catalog.deleted, text):
                return _move(statement, held, entries, "deleted", "models")
    raise NoModel(f"'{shown(text)}' is not in drop_sql.deleted, so there is nothing to restore")


def _move(
    statement: Statement, held: Snapshot, entries: list[Entry], out: str, into: str
) -> list[Entry]:
    home, name = entries[0].database, entries[0].name
    if held.unstored.records.keys() >= set(entries) and held.database.readonly:
        held.unstored.deleted ^= set(entries)
        statement.session.state(Store).writes += 1
        return entries
    if held.database.readonly:
        raise BadArgument(f"'{name}' is stored in a read-only database; open it for writing")
    with _transaction(statement, home, held) as cursor:
        for entry in entries:
            row = f"FROM {table(home, out)} WHERE {reading.row_of(entry)}"
            cursor.execute(f"INSERT INTO {table(home, into)} BY NAME {row}; DELETE {row}")
    return entries


@contextmanager
def _transaction(
    statement: Statement, home: str, held: Snapshot
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A cursor in a transaction, in which the tables are in today's format."""
    try:
        with statement.writer(home) as cursor:  # closing it rolls back
            if not held.current:
                migration.create_or_migrate(cursor, home)
            yield cursor
            cursor.commit()
    finally:
        statement.session.state(Store).writes += 1
