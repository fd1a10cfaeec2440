"""An attached database, with a proof, where there is one, that it is unchanged."""

import os
import time
from typing import NamedTuple

from .session import Statement

# A file's time moves in ticks, so a second write within the tick would leave it as it is.
FINE_TICK, COARSE_TICK = 0.02, 2.0
# Run on each link, as it is asked in every statement and planning is nine tenths of its cost.
# Updates, deletes and ALTERs stay in undo buffers while any transaction may need them.
PREPARE = """PREPARE look AS
    SELECT NULL, NULL, memory_usage_bytes + temporary_storage_bytes, NULL, NULL
    FROM duckdb_memory() WHERE tag = 'TRANSACTION'
    UNION ALL SELECT database_name, type, database_oid, readonly, path FROM duckdb_databases()"""


class Database(NamedTuple):
    oid: int  # 0 if there is none of that name
    readonly: bool
    path: str | None  # None where its files would not tell of a commit
    log_size: str  # counts the commits of a database that was attached to write no log
    quiet: bool  # no open transaction has, or looks past, an update, a delete or an ALTER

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
        return (self.oid, self.log_size, main, *logs) if settled else None


def look(statement: Statement, name: str) -> Database:
    with statement.session.link_lock:
        found = {row[0]: row[1:] for row in statement.link.execute("EXECUTE look").fetchall()}
    type, oid, readonly, path = found.get(name, (None, 0, False, None))
    log_size = ""
    if type == "duckdb" and path and not readonly and oid != statement.session.home_oid:
        # ATTACH … (RECOVERY_MODE no_wal_writes) shows only here, in text too coarse past 1 MiB.
        sizes = dict(statement.ask("SELECT database_name, wal_size FROM pragma_database_size()"))
        log_size = sizes[name]
        path = path if log_size.endswith(("bytes", "KiB")) else None
    quiet = found[None][1] == 0
    return Database(oid, readonly, path if type == "duckdb" else None, log_size, quiet)


def as_first_seen(statement: Statement, name: str) -> Database:
    """`look`, once in a statement."""
    if ("database", name) not in statement.memo:
        statement.memo["database", name] = look(statement, name)
    return statement.memo["database", name]


def memory_limit(statement: Statement) -> int:
    [(limit,)] = statement.ask("SELECT try(parse_formatted_bytes(current_setting('memory_limit')))")
    return limit or 2**62


def _stat(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
