"""The attached databases, and what their files tell about commits."""

import os
import time
from dataclasses import dataclass

from ..runtime.session import Statement

# A file's time moves in ticks, so a second write within the tick would leave it as it is.
FINE_TICK, COARSE_TICK = 0.02, 2.0
# Prepared on each link, as it is asked in every statement and planning is most of its cost.
PREPARE = """PREPARE look AS
    SELECT database_name, type, database_oid, readonly, path FROM duckdb_databases()"""

FileStamp = tuple[int, ...]


@dataclass(frozen=True)
class Database:
    """An attached database."""

    name: str
    oid: int  # 0 if there is none of that name
    native: bool  # it is DuckDB's own, and not an extension's
    readonly: bool
    path: str | None  # None in memory
    first_seen: int  # a transaction that began after it was attached


class _FirstSeen(dict[int, int]):
    """A session's `Database.first_seen`, by oid."""


class _Seen(dict[str, Database]):
    """A statement's databases, by name."""


def look(statement: Statement, name: str) -> Database:
    """The database of this name, now."""
    first_seen = statement.session.state(_FirstSeen)
    with statement.session.linked:
        found = {row[0]: row[1:] for row in statement.link.execute("EXECUTE look").fetchall()}
    type, oid, readonly, path = found.get(name, (None, 0, False, None))
    if oid not in first_seen:
        first_seen[oid] = statement.new_transaction()
    return Database(name, oid, type == "duckdb", readonly, path or None, first_seen[oid])


def as_first_seen(statement: Statement, name: str) -> Database:
    """`look`, once in a statement."""
    if name not in (seen := statement.state(_Seen)):
        seen[name] = look(statement, name)
    return seen[name]


def commit_stamp(statement: Statement, database: Database) -> tuple[object, ...] | None:
    """A value that differs after any commit; None where the files do not tell.

    A commit grows a log, and a log shrinks only after a checkpoint has written the file. DuckDB
    names the log otherwise if the path holds a '?', and RECOVERY_MODE no_wal_writes has none.
    """
    if not (database.native and (path := database.path)) or "?" in path:
        return None
    logs = [_stat(path + suffix) for suffix in (".wal", ".wal.checkpoint")]
    if not (logs[0] or database.readonly):
        sizes = dict(statement.ask("SELECT database_name, wal_size FROM pragma_database_size()"))
        if sizes.get(database.name) != "0 bytes":
            return None
    return (database.oid, main, *logs) if (main := file_stamp(path)) else None


def file_stamp(path: str) -> FileStamp | None:
    """A value that differs after any write to a file; None if it is gone, or was just written.

    The file is never opened: closing a database's would drop DuckDB's lock.
    """
    if (found := _stat(path)) is None:
        return None
    tick = FINE_TICK if found[0] % 10**7 else COARSE_TICK
    return found if time.time() - found[0] / 1e9 > tick else None


def _stat(path: str) -> FileStamp | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    # A copy can keep its source's modification time, but not its time of change.
    changed = found.st_mtime_ns if os.name == "nt" else found.st_ctime_ns
    return changed, found.st_mtime_ns, found.st_size, found.st_ino
