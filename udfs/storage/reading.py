"""Reading models: which versions a database holds."""

from dataclasses import dataclass, field, replace

import duckdb

from drop_sql.catalog.names import Catalog, Entry, folded, in_order
from drop_sql.catalog.record import Record, require_format
from drop_sql.errors import DamagedModel, NoModel

from ..runtime import quoting
from ..runtime.session import Session, Statement
from ..sources import freshness

# A row for each version in each table, in format 2 and in format 1, whose `deleted` held numbers.
_LISTINGS = (
    """SELECT 'models', format, model, version, k, d, resample, channels FROM {0}.models
    UNION ALL SELECT 'deleted', 1, model, version, k, d, resample, channels FROM {0}.deleted
    UNION ALL SELECT 'issued', 1, model, version, k, NULL, NULL, NULL FROM {0}.issued""",
    """SELECT 'models', format, model, version, k, d, resample FROM {0}.models
    UNION ALL SELECT 'issued', 1, model, version, NULL, NULL, NULL FROM {0}.deleted""",
)


@dataclass
class Unstored:
    """What was fitted on a read-only database."""

    records: dict[Entry, Record] = field(default_factory=dict)
    deleted: set[Entry] = field(default_factory=set)


@dataclass
class Shelf:
    """One database's models at one moment."""

    state: freshness.Database
    stamp: tuple[object, ...] | None
    catalog: Catalog
    current: bool  # its tables exist, and in today's format
    records: dict[Entry, Record]  # those read so far
    unstored: set[Entry]


def table(name: str, which: str = "models") -> str:
    return quoting.name(name, "drop_sql", which)


def row_of(entry: Entry) -> str:
    """SQL that picks a version's row. Bytes compare alike under any default collation."""
    return f"encode(model) = encode({quoting.literal(entry.name)}) AND version = {entry.version}"


def read_shelf(statement: Statement, name: str) -> Shelf:
    """The models of database `name` now: read again unless nothing was committed since."""
    session, state = statement.session, freshness.as_first_seen(statement, name)
    stamp, kept = _stamp(session, state), session.shelves.get(name)
    if kept and stamp and kept.stamp == stamp:
        return kept
    unstored, (found, current) = session.unstored.get(state.oid, Unstored()), _list(statement, name)
    entries = in_order([*found["models"], *unstored.records.keys() - unstored.deleted])
    deleted = in_order([*found["deleted"], *unstored.deleted])
    issued = {(folded(e.name), e.version): e for e in (*found["issued"], *deleted, *entries)}
    catalog = Catalog(entries, deleted, in_order(issued.values()))
    shelf = Shelf(state, stamp, catalog, current, dict(unstored.records), set(unstored.records))
    session.shelves[name] = shelf
    return shelf


def added(statement: Statement, before: Shelf, record: Record) -> None:
    """Spare the next statement reading back the model that was just stored."""
    session, entry = statement.session, Entry.of(record, statement.database)
    session.shelves[entry.database] = replace(
        before,
        stamp=_stamp(session, before.state),
        catalog=before.catalog.adding(entry),
        current=True,
        records={entry: record},
    )
    session.records[entry] = record


def _stamp(session: Session, state: freshness.Database) -> tuple[object, ...] | None:
    """Our own commits are counted too: one is in the log a moment before it can be seen."""
    writes = session.writes
    return (*files, writes) if (files := state.stamp()) else None


def shelf(statement: Statement, name: str) -> Shelf:
    """As `read_shelf`, but the same throughout the statement."""
    with statement.lock:
        if ("shelf", name) not in statement.memo:
            statement.memo["shelf", name] = read_shelf(statement, name)
        return statement.memo["shelf", name]


def visible(statement: Statement) -> Catalog:
    """The default database's models and, after a USE, those of the first that they don't hide."""
    own = shelf(statement, statement.database).catalog
    if statement.database == statement.session.home:
        return own
    hidden = {folded(entry.name) for entry in (*own.entries, *own.deleted)}
    home = shelf(statement, statement.session.home).catalog

    def both(mine: list[Entry], others: list[Entry]) -> list[Entry]:
        return mine + [entry for entry in others if folded(entry.name) not in hidden]

    return Catalog(
        both(own.entries, home.entries),
        both(own.deleted, home.deleted),
        both(own.issued, home.issued),
    )


def load(statement: Statement, entry: Entry, held: Shelf | None = None) -> Record:
    records = (held or shelf(statement, entry.database)).records
    if entry not in records:
        with statement.cursor() as cursor:
            rows = cursor.sql(
                f"FROM {table(entry.database)} WHERE {row_of(entry)}"
            ).to_arrow_table()
        if not len(rows):
            raise NoModel(f"'{entry.ref}' was deleted during this statement; run it again")
        record = Record.from_arrow(rows, f"model '{entry.ref}'")
        # Statements share one copy of a model, and an index knows its model by that copy.
        known = statement.session.records.get(entry)
        if known is None or not (known.same_as(record) and known.origin == record.origin):
            known = statement.session.records[entry] = record
        records[entry] = known
    return records[entry]


def find(statement: Statement, ref: object) -> tuple[Entry, Record]:
    """The version that `ref` means: 'ecg@1', or the newest 'ecg'."""
    entry = visible(statement).meant(ref)[-1]
    return entry, load(statement, entry)


def _list(statement: Statement, name: str) -> tuple[dict[str, list[Entry]], bool]:
    """The entries of each of the three tables, and whether those are in today's format."""
    damaged = DamagedModel(
        "drop_sql.models was edited, or has a newer format; restore it or upgrade drop-sql"
    )
    found: dict[str, list[Entry]] = {"models": [], "deleted": [], "issued": []}
    for listing in _LISTINGS:
        try:
            rows = statement.ask(listing.format(quoting.name(name, "drop_sql")))
            break
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            lacks_column = isinstance(error, duckdb.BinderException)
    else:
        if lacks_column and freshness.look(statement, name).oid:  # else it was detached
            raise damaged
        return found, False
    for which, format, model, version, *rest in rows:
        require_format(format, f"model '{model}@{version}'")
        if not (isinstance(model, str) and isinstance(version, int)):
            raise damaged
        found[which].append(Entry(name, model, version, *rest))
    if len({(folded(e.name), e.version) for e in found["models"]}) < len(found["models"]):
        raise damaged
    return found, listing is _LISTINGS[0]
