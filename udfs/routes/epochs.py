"""Epochs: spans of time in which no rowid of a database can come to stand for another series.

DuckDB updates a LIST or an ARRAY by a delete and an insert. So only DDL, or a checkpoint that
vacuums deleted rows, changes the series at a rowid. Within an epoch, new rows are a tail of rowids
and deleted ones are holes. docs/design.md gives the argument.
"""

import threading
from dataclasses import dataclass, field

import duckdb

from ..runtime import quoting
from ..runtime.session import HeldUp, Statement
from ..sources import databases
from ..sources.databases import Database
from ..sources.relations import Relation

# Prepared on each link, as planning is most of its cost.
PREPARE = """PREPARE signals AS
    SELECT database_oid, schema_name, table_name, estimated_size FROM duckdb_tables()
    UNION ALL SELECT NULL, NULL, NULL, memory_usage_bytes + temporary_storage_bytes
    FROM duckdb_memory() WHERE tag = 'TRANSACTION'"""

_binder = threading.local()


@dataclass(frozen=True)
class Epoch:
    """Equal for two statements only if nothing can have moved a row between them."""

    catalog: int  # counts changes to the database's catalog
    checkpoint: object  # the stamp of its file or, in memory, a count of vacuums


@dataclass(frozen=True)
class Sighting:
    """A table as of one statement."""

    epoch: Epoch
    stored: int  # its rows, with those that are deleted or that the caller does not see yet
    settled: bool  # nothing was updated in place, and no delete is uncommitted


@dataclass
class _Watch:
    """The signals of one database."""

    link: duckdb.DuckDBPyConnection | None = None  # that has its prepared statement
    catalog: int = 0
    since: int = 0  # a transaction that began after the catalog's last change
    vacuums: int = 0
    armed: bool = False  # `drop_sql.checkpoints` has a deleted row
    arming: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class _Quiet:
    """A span of time in which no connection ran DDL, not even to roll it back."""

    last_oid: int = 0
    step: int = 2**62  # the oids that one sequence takes
    since: int = 0  # a transaction that began within it


class _Watches(dict[int, _Watch]):
    """By the database's oid."""


def rebound() -> int:
    """The UDF `_drop_rebound`. Being pure, it runs only when its statement is bound."""
    _binder.rebound = True
    return 0


def sight(statement: Statement, table: Relation) -> Sighting | None:
    """The table's epoch; None if the caller may see other series at its rowids than the epoch has.

    Call it once the statement has bound the table, and so has its snapshot.
    """
    database = databases.as_first_seen(statement, table.path[0])
    # A transaction goes on reading a database that was replaced since it began.
    if (
        not database.native
        or table.path[0] == "temp"
        or database.first_seen >= statement.transaction
    ):
        return None
    watch = statement.session.state(_Watches).setdefault(database.oid, _Watch())
    with statement.session.linked:
        link = next(iter(statement.session.links.values()))
        before, vacuums = watch.catalog, watch.armed and watch.vacuums
        try:
            with statement.session.reading(link):
                catalog = _catalog(link, watch, database, table)
                undo, stored, canary = _signals(link, database, table)
        except duckdb.CatalogException, duckdb.BinderException:  # only the caller sees the table
            watch.link = None
            return None
        if catalog != before:
            watch.since = statement.new_transaction()
        # Undo buffers hold each ALTER that is uncommitted, or hidden from an old snapshot. They
        # also hold much that is harmless, so if there are any, ask when DDL last ran.
        since = max(watch.since, _since(statement, link)) if undo else 0
    checkpoint = databases.file_stamp(database.path) if database.path else canary and vacuums
    if not (database.path or checkpoint):
        _arm(statement, watch, database)
    if not (statement.transaction > since and checkpoint and len(stored) == 1):
        return None
    return Sighting(Epoch(catalog, checkpoint), stored[0], settled=not undo)


def has_lasted(statement: Statement, table: Relation, epoch: Epoch) -> bool:
    """Whether no checkpoint has come since `epoch` was sighted. A snapshot hides any later DDL."""
    database = databases.as_first_seen(statement, table.path[0])
    if database.path:
        return databases.file_stamp(database.path) == epoch.checkpoint
    watch = statement.session.state(_Watches)[database.oid]
    with statement.session.reading(statement.link) as link:
        *_, canary = _signals(link, database, table)
    return bool(canary) and watch.armed and watch.vacuums == epoch.checkpoint


def generated(statement: Statement, table: Relation) -> list[str]:
    """The columns that are computed on reading, and so can change with no write."""
    database = databases.as_first_seen(statement, table.path[0])
    found = statement.ask(
        f"""SELECT schema_name, table_name, column_name FROM duckdb_columns()
        WHERE database_oid = {database.oid} AND is_generated"""
    )
    return [column for *path, column in found if tuple(path) == table.path[-2:]]


def _catalog(
    link: duckdb.DuckDBPyConnection, watch: _Watch, database: Database, table: Relation
) -> int:
    """A prepared statement binds again exactly when its database's catalog has changed."""
    name, _binder.rebound = f"catalog_{database.oid}", watch.link is not link
    if not _binder.rebound:
        link.execute(f"EXECUTE {name}").fetchall()
    if _binder.rebound:
        probe = f"SELECT _drop_rebound() FROM (DESCRIBE {table.sql}) LIMIT 1"
        link.execute(f"PREPARE {name} AS {probe}")
        watch.link, watch.catalog = link, watch.catalog + 1
    return watch.catalog


def _since(statement: Statement, link: duckdb.DuckDBPyConnection) -> int:
    """A transaction that began after the last DDL, which shows in the oid that a new entry gets."""
    with statement.session.reading(link):
        [(first, second)] = link.execute(
            """CREATE TEMP SEQUENCE first; CREATE TEMP SEQUENCE second;
            SELECT min(sequence_oid), max(sequence_oid) FROM duckdb_sequences() WHERE temporary"""
        ).fetchall()
    quiet = statement.session.state(_Quiet)
    quiet.step = min(quiet.step, second - first)
    if second != quiet.last_oid + 2 * quiet.step:
        quiet.since = statement.new_transaction()
    quiet.last_oid = second
    return quiet.since


def _signals(
    link: duckdb.DuckDBPyConnection, database: Database, table: Relation
) -> tuple[int, list[int], int | None]:
    """The bytes in undo buffers, and the stored rows of each table so named, and of our own."""
    rows = link.execute("EXECUTE signals").fetchall()
    sizes = [((schema, name), size) for oid, schema, name, size in rows if oid == database.oid]
    undo = next(size for oid, _, _, size in rows if oid is None)
    stored = [size for path, size in sizes if path == table.path[-2:]]
    return undo, stored, dict(sizes).get(("drop_sql", "checkpoints"))


def _arm(statement: Statement, watch: _Watch, database: Database) -> None:
    """A database in memory has no file to show a checkpoint, so leave a row of ours to vacuum."""
    if not watch.arming.acquire(blocking=False):
        return
    try:
        watch.armed = False
        with statement.writer(database.name) as cursor:
            schema = quoting.name(database.name, "drop_sql")
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            cursor.execute(f"CREATE TABLE IF NOT EXISTS {schema}.checkpoints (unseen BOOLEAN)")
            cursor.execute(f"INSERT INTO {schema}.checkpoints VALUES (true); COMMIT")
            cursor.execute(f"DELETE FROM {schema}.checkpoints")
        watch.vacuums += 1
        watch.armed = True
    except duckdb.Error, HeldUp:
        pass  # such as a conflict with another writer; until the next try, searches scan
    finally:
        watch.arming.release()
