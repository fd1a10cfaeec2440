"""Writing models. Each change is one transaction of its own, and one runs at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources

import duckdb

from drop_sql import names, versions
from drop_sql.errors import BadArgument, DamagedModel
from drop_sql.names import Entry, meant
from drop_sql.record import Record

from . import cache, quoting, shelf
from .session import Statement
from .shelf import Shelf, Unstored


def save(statement: Statement, record: Record) -> tuple[Record, bool]:
    """Add `record` as its name's next version, unless the newest is the same.

    Gives the version that now stands for it, and whether that will outlast the session.
    """
    with statement.session.write_lock:
        held = shelf.read_shelf(statement, statement.database)
        earlier = names.versions(held.entries, record.name)
        if earlier and (newest := intact(statement, earlier[-1], held)) and record.same_as(newest):
            return newest, earlier[-1] not in held.unstored
        record = versions.following(record, held.entries, _deleted(statement, held))
        with _writing(statement) as cursor:
            if held.state.readonly:
                _unstored(statement, held).records.append(record)
                return record, False
            if not held.entries:
                cursor.execute(f"BEGIN; {_tables_sql(statement.database)}")
            rows = cursor.from_arrow(record.to_arrow().__arrow_c_stream__())
            rows.insert_into(shelf.table(statement.database))
            if not held.entries:
                cursor.commit()
        shelf.added(statement, held, record)
    return record, True


def delete(statement: Statement, ref: object) -> int:
    """Remove the versions that `ref` means, and count them."""
    with statement.session.write_lock:
        home = meant(shelf.visible(statement), ref)[0].database
        held = shelf.read_shelf(statement, home)
        doomed = meant(held.entries, ref)
        if held.state.readonly and not held.unstored.issuperset(doomed):
            raise BadArgument(f"'{ref}' is stored in a read-only database; open it for writing")
        with _writing(statement) as cursor:
            cursor.begin()
            for entry in doomed:
                key = entry.name, entry.version
                if held.state.readonly:
                    _unstored(statement, held).records.remove(held.records[entry])
                    _unstored(statement, held).deleted.append(key)
                else:
                    where = "WHERE model = ? AND version = ?"
                    cursor.execute(f"DELETE FROM {shelf.table(home)} {where}", key)
                    cursor.execute(f"INSERT INTO {shelf.table(home, 'deleted')} VALUES (?, ?)", key)
            cursor.commit()
        cache.forget(statement.session, doomed)
    return len(doomed)


def intact(statement: Statement, entry: Entry, held: Shelf | None = None) -> Record | None:
    """None for a damaged version, which a refit may follow."""
    try:
        return shelf.load(statement, entry, held)
    except DamagedModel:
        return None


@contextmanager
def _writing(statement: Statement) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with statement.cursor() as cursor:  # closing it rolls back
            yield cursor
    finally:
        statement.session.writes += 1


def _deleted(statement: Statement, held: Shelf) -> list[tuple[str, int]]:
    numbers = list(_unstored(statement, held).deleted)
    try:
        return numbers + statement.ask(f"FROM {shelf.table(statement.database, 'deleted')}")
    except duckdb.CatalogException:
        return numbers


def _unstored(statement: Statement, held: Shelf) -> Unstored:
    return statement.session.unstored.setdefault(held.state.oid, Unstored())


def _tables_sql(database: str) -> str:
    """Qualified, since the database may itself be called drop_sql."""
    text = resources.files("drop_sql.sql").joinpath("tables.sql").read_text(encoding="utf-8")
    return text.replace("EXISTS drop_sql", f"EXISTS {quoting.name(database, 'drop_sql')}")
