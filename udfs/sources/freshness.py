"""An attached database, with a proof, where there is one, that it is unchanged."""

import os
import threading
import time
from dataclasses import dataclass, field

from ..runtime import quoting
from ..runtime.session import Statement
from .source import SqlSource

# A file's time moves in ticks, so a second write within the tick would leave it as it is.
FINE_TICK, COARSE_TICK = 0.02, 2.0
# Prepared on each link, as it is asked in every statement and planning is nine tenths of its cost.
# Updates, deletes and ALTERs stay in undo buffers while any transaction may need them.
PREPARE = """PREPARE look AS
    SELECT NULL, NULL, memory_usage_bytes + temporary_storage_bytes, NULL, NULL
    FROM duckdb_memory() WHERE tag = 'TRANSACTION'
    UNION ALL SELECT database_name, type, database_oid, readonly, path FROM duckdb_databases()"""


@dataclass(frozen=True)
class Database:
    """An attached database at one moment."""

    oid: int  # 0 if there is none of that name
    readonly: bool
    path: str | None  # None where its files would not tell of a commit
    quiet: bool  # no open transaction has, or looks past, an update, a delete or an ALTER
    first_seen: int  # a transaction that began after it was attached

    def stamp(self) -> tuple[object, ...] | None:
        """Differs after any commit; None where nothing tells.

        A commit grows a log, and a log shrinks only after a checkpoint has written the file.
        The files are never opened: closing one would drop DuckDB's lock.
        """
        if self.path is None:
            return None
        logs = [_stat(self.path + suffix) for suffix in (".wal", ".wal.checkpoint")]
        if (main := _stat(self.path)) is None:
            return None
        settled = time.time() - main[0] / 1e9 > (FINE_TICK if main[0] % 10**7 else COARSE_TICK)
        return (self.oid, main, *logs) if settled else None


@dataclass
class _Known:
    """A session's databases."""

    first_seen: dict[int, int] = field(default_factory=dict)  # by oid
    lock: threading.Lock = field(default_factory=threading.Lock)  # a link runs one query at a time


class _Seen(dict[str, Database]):
    """A statement's databases, by name."""


def look(statement: Statement, name: str) -> Database:
    """The database of this name, now."""
    known = statement.session.state(_Known)
    with known.lock:
        found = {row[0]: row[1:] for row in statement.link.execute("EXECUTE look").fetchall()}
    type, oid, readonly, path = found.get(name, (None, 0, False, None))
    if type != "duckdb" or (path and not readonly and not _logs_commits(statement, name, path)):
        path = None
    if oid not in (first_seen := known.first_seen):
        first_seen[oid] = statement.ask("SELECT current_transaction_id()")[0][0]
    return Database(oid, readonly, path, found[None][1] == 0, first_seen[oid])


def _logs_commits(statement: Statement, name: str, path: str) -> bool:
    """Whether the log beside the file has all that was committed since the last checkpoint.

    It has not under RECOVERY_MODE no_wal_writes, nor if the path holds a '?', which makes DuckDB
    name the log otherwise.
    """
    if "?" in path:
        return False
    if (log := _stat(path + ".wal")) and log[1]:
        return True
    sizes = dict(statement.ask("SELECT database_name, wal_size FROM pragma_database_size()"))
    return sizes.get(name) == "0 bytes"


def has_generated(statement: Statement, source: SqlSource) -> bool:
    """Whether the series or the id is computed on reading, and so can change with no write."""
    home, *_, schema, name = map(quoting.literal, source.relation.path)
    found = statement.ask(
        f"""SELECT column_name FROM duckdb_columns() WHERE is_generated
        AND database_name = {home} AND schema_name = {schema} AND table_name = {name}"""
    )
    return bool({(source.series,), (source.id,)}.intersection(found))


def as_first_seen(statement: Statement, name: str) -> Database:
    """`look`, once in a statement."""
    if name not in (seen := statement.state(_Seen)):
        seen[name] = look(statement, name)
    return seen[name]


def _stat(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
