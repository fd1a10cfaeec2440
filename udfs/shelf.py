"""Reading models: which versions a database holds."""

from dataclasses import dataclass, field, replace

import duckdb

from drop_sql.errors import DamagedModel, NoModel
from drop_sql.names import Entry, folded, meant
from drop_sql.record import Record, require_format

from . import database, quoting
from .session import Session, Statement


@dataclass
class Unstored:
    """What was fitted on a read-only database."""

    records: list[Record] = field(default_factory=list)
    deleted: list[tuple[str, int]] = field(default_factory=list)


@dataclass
class Shelf:
    """One database's models at one moment, oldest version first."""

    state: database.Database
    stamp: tuple[object, ...] | None
    entries: list[Entry]
    records: dict[Entry, Record]  # those read so far
    unstored: set[Entry]


def table(name: str, which: str = "models") -> str:
    return quoting.name(name, "drop_sql", which)


def read_shelf(statement: Statement, name: str) -> Shelf:
    """The models of database `name` now: read again unless nothing was committed since."""
    session, state = statement.session, database.as_first_seen(statement, name)
    stamp, kept = _stamp(session, state), session.shelves.get(name)
    if kept and stamp and kept.stamp == stamp:
        return kept
    unstored = session.unstored.get(state.oid, Unstored())
    records = {Entry.of(record, name): record for record in unstored.records}
    entries = sorted([*_entries(statement, name), *records], key=_order)
    shelf = Shelf(state, stamp, entries, records, set(records))
    session.shelves[name] = shelf
    return shelf


def added(statement: Statement, before: Shelf, record: Record) -> None:
    """Spare the next statement reading back the model that was just stored."""
    session, entry = statement.session, Entry.of(record, statement.database)
    session.shelves[entry.database] = replace(
        before,
        stamp=_stamp(session, before.state),
        entries=sorted([*before.entries, entry], key=_order),
        records={entry: record},
    )


def _stamp(session: Session, state: database.Database) -> tuple[object, ...] | None:
    """Our own commits are counted too: one is in the log a moment before it can be seen."""
    writes = session.writes
    return (*files, writes) if (files := state.stamp()) else None


def _order(entry: Entry) -> tuple[str, int]:
    return entry.name, entry.version


def shelf(statement: Statement, name: str) -> Shelf:
    """As `read_shelf`, but the same throughout the statement."""
    with statement.lock:
        if ("shelf", name) not in statement.memo:
            statement.memo["shelf", name] = read_shelf(statement, name)
        return statement.memo["shelf", name]


def visible(statement: Statement) -> list[Entry]:
    """The default database's models and, after a USE, those of the first that they don't hide."""
    entries = shelf(statement, statement.database).entries
    if statement.database == statement.session.home:
        return entries
    hidden = {folded(entry.name) for entry in entries}
    others = shelf(statement, statement.session.home).entries
    return entries + [entry for entry in others if folded(entry.name) not in hidden]


def load(statement: Statement, entry: Entry, held: Shelf | None = None) -> Record:
    records = (held or shelf(statement, entry.database)).records
    if entry not in records:
        with statement.cursor() as cursor:
            rows = cursor.sql(
                f"FROM {table(entry.database)} "
                f"WHERE model = {quoting.literal(entry.name)} AND version = {entry.version}"
            ).to_arrow_table()
        if not len(rows):
            raise NoModel(f"'{entry.ref}' was deleted during this statement; run it again")
        records[entry] = Record.from_arrow(rows, f"model '{entry.ref}'")
    return records[entry]


def find(statement: Statement, ref: object) -> tuple[Entry, Record]:
    """The version that `ref` means: 'ecg@1', or the newest 'ecg'."""
    entry = meant(visible(statement), ref)[-1]
    return entry, load(statement, entry)


def _entries(statement: Statement, name: str) -> list[Entry]:
    damaged = DamagedModel(
        "drop_sql.models was edited, or has a newer format; restore it or upgrade drop-sql"
    )
    try:
        rows = statement.ask(f"SELECT format, model, version, d, k, resample FROM {table(name)}")
    except duckdb.CatalogException:
        return []
    except duckdb.BinderException:
        if not database.look(statement, name).oid:
            return []  # detached
        raise damaged from None
    for format, model, version, *_ in rows:
        require_format(format, f"model '{model}@{version}'")
        if not (isinstance(model, str) and isinstance(version, int)):
            raise damaged
    if len({(folded(row[1]), row[2]) for row in rows}) < len(rows):
        raise damaged
    return [Entry(name, *row[1:]) for row in rows]
