"""The state of an attached database, with a proof, where there is one, that it is unchanged."""

import os
import time
from typing import NamedTuple

from . import quoting
from .session import Statement

# A file's time moves in ticks, so a second write within the tick would leave it as it is.
FINE_TICK, COARSE_TICK = 0.02, 2.0


class State(NamedTuple):
    oid: int
    readonly: bool
    files: tuple[object, ...] | None  # differs after any commit; None where nothing tells
    quiet: bool  # no open transaction has, or looks past, an update, a delete or an ALTER
    memory_limit: int


def state(statement: Statement, database: str) -> State:
    with statement.cursor() as cursor:
        # Such changes live in undo buffers for as long as any transaction may need them.
        [(oid, readonly, path, undo, limit)] = cursor.execute(
            f"""SELECT database_oid, readonly,
                   CASE WHEN type = 'duckdb' AND options::TEXT NOT ILIKE '%no_wal%' THEN path END,
                   memory_usage_bytes + temporary_storage_bytes,
                   try(parse_formatted_bytes(current_setting('memory_limit')))
            FROM duckdb_databases(), duckdb_memory()
            WHERE database_name = {quoting.literal(database)} AND tag = 'TRANSACTION'"""
        ).fetchall() or [(0, False, None, 1, None)]
    return State(oid, readonly, _files(path) if path else None, undo == 0, limit or 2**62)


def _files(path: str) -> tuple[object, ...] | None:
    """A commit grows a log, and a log shrinks only after a checkpoint has written the file.

    The files are never opened: closing one would drop DuckDB's lock.
    """
    logs = [_stat(path + suffix) for suffix in (".wal", ".wal.checkpoint")]
    if (main := _stat(path)) is None:
        return None
    tick = FINE_TICK if main[0] % 10**7 else COARSE_TICK
    return (path, main, *logs) if time.time() - main[0] / 1e9 > tick else None


def _stat(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
