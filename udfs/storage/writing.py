"""Writing models. Each change is one transaction of its own, and one runs at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import duckdb

from drop_sql import arguments
from drop_sql.catalog.names import Catalog, Entry, covered
from drop_sql.catalog.record import Record, table_of
from drop_sql.errors import BadArgument, DropError, NoModel, shown

from ..runtime.session import HeldUp, Statement
from . import migration, reading
from .reading import Snapshot, Store, table


def save(statement: Statement, records: list[Record]) -> list[Record]:
    """Add each as its name's next version, unless the newest is the same; all of them, or none."""
    store, home = statement.session.state(Store), statement.database
    with store.write_lock:
        held, saved = reading.latest(statement, home), []
        new: dict[Entry, Record] = {}
        for record in records:
            if (newest := reading.newest(statement, held, record.name)) and record.same_as(newest):
                saved.append(newest)
            else:
                saved.append(record := held.catalog.numbered(record))
                new[Entry.of(record, home)] = record

        def insert(held: Snapshot) -> None:
            rows = table_of([*new.values()])
            with _transaction(statement, home, held) as cursor:
                for name, columns in (
                    ("models", rows),
                    ("issued", rows.select(["model", "version", "k"])),
                ):
                    cursor.from_arrow(columns.__arrow_c_stream__()).insert_into(table(home, name))

        def insert_later() -> None:
            with suppress(DropError, duckdb.Error):  # the models then stay as they were reported
                statement.writer(home, patience=None).close()
                with store.write_lock:
                    insert(reading.latest(statement, home))
                    for entry in new:
                        del held.unstored.records[entry]

        if new and not held.database.readonly:
            with suppress(HeldUp):
                insert(held)
                # Spare the next statement reading back what was just stored.
                stamp, catalog = store.stamp(statement, held.database), held.catalog.adding([*new])
                store.snapshots[home] = replace(
                    held, stamp=stamp, catalog=catalog, current=True, records=new
                )
                store.records.update(new)
                return saved
            threading.Thread(target=insert_later).start()
        held.unstored.records.update(new)
        store.writes += bool(new)
    return saved


def delete(statement: Statement, ref: object) -> list[Entry]:
    """Move the versions that `ref` covers to `drop_sql.deleted`, and give them."""

    def meant(catalog: Catalog) -> list[Entry]:
        return covered(catalog.entries, arguments.text("model", ref)) or catalog.resolve(ref)

    with statement.session.state(Store).write_lock:
        held = reading.latest(statement, meant(reading.visible(statement))[0].database)
        return _move(statement, held, meant(held.catalog), "models", "deleted")


def restore(statement: Statement, ref: object) -> list[Entry]:
    """Move the versions that `ref` covers back from `drop_sql.deleted`, and give them."""
    text = arguments.text("model", ref)
    with statement.session.state(Store).write_lock:
        if seen := covered(reading.visible(statement).deleted, text):
            held = reading.latest(statement, seen[0].database)
            if entries := covered(held.catalog.deleted, text):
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
        refs = "SELECT encode(unnest($1::VARCHAR[]))"  # bytes compare alike under any collation
        rows = f"FROM {table(home, out)} WHERE encode(model || '@' || version) IN ({refs})"
        for sql in (f"INSERT INTO {table(home, into)} BY NAME {rows}", f"DELETE {rows}"):
            cursor.execute(sql, [[entry.ref for entry in entries]])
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
