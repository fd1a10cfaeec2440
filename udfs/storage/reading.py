"""Reading models: which versions a database holds, and their rows."""

import threading
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import duckdb
import pyarrow as pa

from drop_sql.catalog.names import Catalog, Entry, folded, in_order
from drop_sql.catalog.record import Record, require_format
from drop_sql.errors import DamagedModel, NoModel

from ..runtime import quoting
from ..runtime.session import Statement
from ..sources import databases

ONE_BY_ONE = 16  # models that a statement reads singly
ADVICE = {
    "advice": "fit one with CALL drop_fit(…) or con.execute, as con.sql('SELECT …') is lazy",
    "restore": "bring it back with CALL drop_restore({})",
}
# A row for each version in each table, in format 2 and in format 1, whose `deleted` held numbers.
_LISTINGS = (
    """SELECT 'models', hash({1}, step, every, max_gap, time_column, group_column),
    format, model, version, k, d, resample, channels, group_value
    FROM {0}.models
    UNION ALL SELECT 'deleted', 0, 1, model, version, k, d, resample, channels, group_value
    FROM {0}.deleted
    UNION ALL SELECT 'issued', 0, 1, model, version, k, NULL, NULL, NULL, NULL FROM {0}.issued""",
    """SELECT 'models', {1}, format, model, version, k, d, resample FROM {0}.models
    UNION ALL SELECT 'issued', 0, 1, model, version, NULL, NULL, NULL FROM {0}.deleted""",
)
# Tells of an edit by hand without reading the arrays, as an UPDATE of one gives a new rowid.
_MARK = """hash(rowid, checksum, source_name, series_column, id_column, method, target, confidence,
    tlb_low, tlb_high, spread, normalize, missing)"""


@dataclass
class Unstored:
    """What was fitted on a read-only database, or is waiting for a forced checkpoint."""

    records: dict[Entry, Record] = field(default_factory=dict)
    deleted: set[Entry] = field(default_factory=set)


@dataclass
class Snapshot:
    """One database's models at one moment."""

    database: databases.Database
    stamp: tuple[object, ...] | None  # while this stays the same, so do the models
    catalog: Catalog
    current: bool  # the tables exist, and in today's format
    records: dict[Entry, Record]  # those read so far
    unstored: Unstored
    marks: dict[Entry, int]  # see `_MARK`


@dataclass
class Store:
    """What a session knows of its databases' models."""

    snapshots: dict[str, Snapshot] = field(default_factory=dict)  # the latest of each database
    unstored: dict[int, Unstored] = field(default_factory=dict)  # by the database's oid
    # Statements share one copy of a model, with all that it has cached.
    records: WeakValueDictionary[Entry, Record] = field(default_factory=WeakValueDictionary)
    writes: int = 0
    write_lock: threading.RLock = field(default_factory=threading.RLock)

    def stamp(
        self, statement: Statement, database: databases.Database
    ) -> tuple[object, ...] | None:
        """Our own commits are counted too: one is in the log a moment before it can be seen."""
        writes = self.writes
        return (*files, writes) if (files := databases.commit_stamp(statement, database)) else None


class _Seen(dict[str, Snapshot]):
    """The snapshots that a statement goes by."""


@dataclass
class _Read:
    """The stored rows that a statement has read, and not yet used."""

    count: int = 0
    rows: dict[tuple[object, ...], tuple[pa.Table, int]] = field(default_factory=dict)


def table(database: str, name: str = "models") -> str:
    """The full name of one of our tables."""
    return quoting.name(database, "drop_sql", name)


def row_of(entry: Entry) -> str:
    """SQL that picks a version's row. Bytes compare alike under any default collation."""
    return f"encode(model) = encode({quoting.literal(entry.name)}) AND version = {entry.version}"


def latest(statement: Statement, name: str) -> Snapshot:
    """The models of database `name` now: read again unless nothing was committed since."""
    store, database = statement.session.state(Store), databases.as_first_seen(statement, name)
    stamp, kept = store.stamp(statement, database), store.snapshots.get(name)
    if kept and stamp and kept.stamp == stamp:
        return kept
    unstored = store.unstored.setdefault(database.oid, Unstored())
    (found, marks, current), records = _list(statement, name), dict(unstored.records)
    if kept and kept.database.oid == database.oid:
        known = list(kept.records.items())
        records |= {
            e: record for e, record in known if e in marks and marks[e] == kept.marks.get(e)
        }
    entries = in_order({*found["models"], *unstored.records} - unstored.deleted)
    deleted = in_order([*found["deleted"], *unstored.deleted])
    issued = {(e.name, e.version): e for e in (*found["issued"], *deleted, *entries)}
    catalog = Catalog(entries, deleted, in_order(issued.values()), **ADVICE)
    fresh = Snapshot(database, stamp, catalog, current, records, unstored, marks)
    store.snapshots[name] = fresh
    return fresh


def snapshot(statement: Statement, name: str) -> Snapshot:
    """As `latest`, but the same throughout the statement."""
    with statement.lock:
        if name not in (seen := statement.state(_Seen)):
            seen[name] = latest(statement, name)
        return seen[name]


def visible(statement: Statement) -> Catalog:
    """The default database's models and, after a USE, those of the first that they don't hide."""
    own = snapshot(statement, statement.database).catalog
    if statement.database == statement.session.home:
        return own
    hidden = {folded(entry.name) for entry in (*own.entries, *own.deleted)}
    home = snapshot(statement, statement.session.home).catalog
    pairs = (own.entries, home.entries), (own.deleted, home.deleted), (own.issued, home.issued)
    entries, deleted, issued = (
        mine + [entry for entry in others if folded(entry.name) not in hidden]
        for mine, others in pairs
    )
    return Catalog(entries, deleted, issued, **ADVICE)


def load(statement: Statement, entry: Entry, held: Snapshot | None = None) -> Record:
    """A version's whole row, as of the statement's snapshot or of the one that is `held`."""
    records = (held or snapshot(statement, entry.database)).records
    if entry not in records:
        if not len(rows := _row(statement, entry)):
            raise NoModel(f"'{entry.ref}' was deleted during this statement; run it again")
        record = Record.from_arrow(rows, f"model '{entry.ref}'")
        shared = statement.session.state(Store).records
        known = shared.get(entry)
        if known is None or not (known.same_as(record) and known.origin == record.origin):
            known = shared[entry] = record
        records[entry] = known
    return records[entry]


def _row(statement: Statement, entry: Entry) -> pa.Table:
    """Each query goes through the whole table, so a statement that wants many rows reads all."""
    read = statement.state(_Read)
    with statement.lock:
        read.count += 1
        if (entry.database, entry.name, entry.version) not in read.rows:
            where = row_of(entry) if read.count <= ONE_BY_ONE else "true"
            with statement.cursor() as cursor:
                rows = cursor.sql(f"FROM {table(entry.database)} WHERE {where}").to_arrow_table()
            keys = zip(rows["model"].to_pylist(), rows["version"].to_pylist())
            read.rows |= {(entry.database, *key): (rows, at) for at, key in enumerate(keys)}
        rows, at = read.rows.pop((entry.database, entry.name, entry.version), (pa.table({}), 0))
    return rows.slice(at, 1)


def find(statement: Statement, ref: object) -> tuple[Entry, Record]:
    """The version that `ref` means: 'ecg@1', or the newest 'ecg'."""
    entry = visible(statement).resolve(ref)[-1]
    return entry, load(statement, entry)


def newest(statement: Statement, held: Snapshot, name: str) -> Record | None:
    """The last version of this name. None also for a damaged one, which a refit may follow."""
    try:
        return next((load(statement, e, held) for e in held.catalog.versions(name)[::-1]), None)
    except DamagedModel:
        return None


def is_stored(statement: Statement, entry: Entry) -> bool:
    """Whether a version will outlast the session."""
    return entry not in snapshot(statement, entry.database).unstored.records


def _list(statement: Statement, name: str) -> tuple[dict[str, list[Entry]], dict[Entry, int], bool]:
    """The entries of each table, the models' marks, and whether the format is today's."""
    marks: dict[Entry, int] = {}
    damaged = DamagedModel(
        "drop_sql.models was edited, or has a newer format; restore it or upgrade drop-sql"
    )
    found: dict[str, list[Entry]] = {"models": [], "deleted": [], "issued": []}
    for listing in _LISTINGS:
        try:
            rows = statement.ask(listing.format(quoting.name(name, "drop_sql"), _MARK))
            break
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            lacks_column = isinstance(error, duckdb.BinderException)
    else:
        if lacks_column and databases.look(statement, name).oid:  # else it was detached
            raise damaged
        return found, {}, False
    for which, mark, format, model, version, *rest in rows:
        require_format(format, f"model '{model}@{version}'")
        if not (isinstance(model, str) and isinstance(version, int)):
            raise damaged
        found[which].append(entry := Entry(name, model, version, *rest))
        if which == "models":
            marks[entry] = mark
    if len({(e.key, e.version) for e in found["models"]}) < len(found["models"]):
        raise damaged
    return found, marks, listing is _LISTINGS[0]
