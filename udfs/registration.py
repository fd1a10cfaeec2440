"""Giving a connection the UDFs and the macros."""

import re
import threading
import weakref
import zlib
from contextlib import suppress
from importlib import resources
from typing import Any

import duckdb

from drop_sql.errors import DropError

from .functions import (
    apply,
    compare,
    dbscan,
    fit,
    inputs,
    join,
    maps,
    models,
    patterns,
    plots,
    search,
    transfer,
)
from .routes import epochs
from .runtime import binding, direct, driver, quoting, udf
from .runtime.session import Session
from .sources import among, databases, source

# Each has UDFS, or PLANNERS by the public function's name, or both.
MODULES = (
    udf,
    driver,
    direct,
    source,
    among,
    fit,
    compare,
    apply,
    models,
    transfer,
    search,
    join,
    patterns,
    dbscan,
    maps,
    plots,
    inputs,
)

_lock = threading.Lock()
_sessions: list[Session] = []
# DuckDB drops a UDF's callable when the registering connection closes, though others can still
# call it, and then crashes. These are kept for good; a closed database's session is empty.
_callables: list[Any] = []


def register(con: duckdb.DuckDBPyConnection, persist: bool = False) -> Session:
    """See `drop_sql.register`. Gives the session of the connection's DuckDB instance."""
    who = "SELECT current_connection_id()::VARCHAR, current_transaction_id()"
    [(connection, _)] = first = con.execute(who).fetchall()
    in_transaction = con.execute(who).fetchall() == first
    with _lock, con.cursor() as cursor:
        # An open transaction would not see UDFs that a cursor made.
        session = _found(owner := con if in_transaction else cursor) or _opened(owner)
        if connection not in session.links:
            _link(session, con, connection)
        if persist:
            _persist(cursor)
        elif _stored_are_old(cursor):
            with suppress(duckdb.Error):  # such as a conflict; the next connection tries again
                _persist(cursor)
    con.execute(_macros().replace("OR REPLACE MACRO", "OR REPLACE TEMP MACRO")).fetchall()
    return session


def _found(cursor: duckdb.DuckDBPyConnection) -> Session | None:
    """The database's session, if any."""
    asked = "SELECT _drop_session()"
    return _sessions[cursor.execute(asked).fetchall()[0][0]] if _binds(cursor, asked) else None


def _opened(cursor: duckdb.DuckDBPyConnection) -> Session:
    """A new session for the database, with its UDFs."""
    [home] = cursor.execute(
        """SELECT database_name FROM duckdb_databases()
        WHERE NOT internal ORDER BY database_oid ASC LIMIT 1"""
    ).fetchall()
    session = Session(*home)
    number = len(_sessions)
    _sessions.append(session)
    planners = {n: p for module in MODULES for n, p in getattr(module, "PLANNERS", {}).items()}
    udfs = [each for module in MODULES for each in getattr(module, "UDFS", [])]
    for each in (*binding.udfs(planners), *udfs):
        _create(cursor, each.name, each.bound(session), each.returns, each.arrow, each.pure)
    _create(cursor, "_drop_allowed", apply.allowed, "VARCHAR", pure=True)
    _create(cursor, "_drop_note", binding.note, "VARCHAR", pure=True)
    _create(cursor, "_drop_rebound", epochs.rebound, "INTEGER", pure=True)
    _create(cursor, "_drop_session", lambda: number, "INTEGER")
    return session


def _create(
    cursor: Any, name: str, call: Any, returns: str, arrow: bool = False, pure: bool = False
) -> None:
    _callables.append(call)
    cursor.create_function(
        name,
        call,
        None,
        cursor.sqltype(returns),
        type="arrow" if arrow else "native",
        null_handling="special",
        side_effects=not pure,
    )


def _link(session: Session, con: duckdb.DuckDBPyConnection, connection: str) -> None:
    """Keep a cursor of `con` for exactly as long as `con` is open, so the file is released.

    Closing a connection closes its cursors, and closing a cursor drops the callables of its UDFs.
    So a UDF that is rolled back at once, and never called, tells us of the close.
    """

    def sentinel() -> int:
        return 0

    link = con.cursor()
    link.begin()
    link.create_function("_drop_sentinel", sentinel, [], link.sqltype("INTEGER"))
    link.rollback()
    link.execute(f"{databases.PREPARE}; {epochs.PREPARE}").fetchall()
    session.links[connection] = link
    for watched in (con, sentinel):
        weakref.finalize(watched, session.forget, connection).atexit = False


def _persist(cursor: duckdb.DuckDBPyConnection) -> None:
    [(readonly, stored)] = cursor.execute(
        """SELECT readonly, EXISTS (FROM duckdb_functions() WHERE function_name = 'drop_fit')
        FROM duckdb_databases() WHERE database_name = current_database()"""
    ).fetchall()
    if readonly and not stored:
        raise DropError("register: the database is read-only; persist once while it is writable")
    if not readonly:
        release = f"CREATE OR REPLACE MACRO _drop_release() AS {_release()};"
        cursor.execute(f"BEGIN; {_drop_stored(cursor)} {_macros()} {release} COMMIT").fetchall()


def _stored_are_old(cursor: duckdb.DuckDBPyConnection) -> bool:
    """Whether another release has stored its macros, which would call our UDFs wrongly."""
    if not _binds(cursor, "SELECT _drop_caller()"):
        return False
    asked = "SELECT _drop_release()"
    return not (_binds(cursor, asked) and cursor.execute(asked).fetchall() == [(_release(),)])


def _binds(cursor: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Calling a missing function would abort an open transaction."""
    plan = cursor.execute(f"SELECT json_serialize_plan({quoting.literal(sql)})").fetchall()[0][0]
    return not plan.startswith('{"error":true')


def _drop_stored(cursor: duckdb.DuckDBPyConnection) -> str:
    """SQL that removes the macros which an earlier release stored, as some may be gone since."""
    stored = cursor.execute(
        """SELECT DISTINCT function_name, function_type = 'table_macro' FROM duckdb_functions()
        WHERE database_name = current_database() AND schema_name = current_schema()
            AND contains(macro_definition, '_drop_')"""
    ).fetchall()
    ours = set(re.findall(r"REPLACE MACRO (\w+)", _macros()))
    return "".join(
        f"DROP MACRO {'TABLE' * table} {name};" for name, table in stored if name in ours
    )


def recover(path: str, config: dict[str, Any]) -> None:
    """Replay a database's log beside stand-ins for the row functions, and checkpoint it.

    To replay an ALTER, DuckDB binds the table's CHECKs and generated columns, which may call them.
    """

    def refuse(*_: object) -> None:
        raise DropError("the log calls a drop_ function on rows, and cannot be replayed")

    with duckdb.connect(config=config) as con:
        for name, returns in apply.RETURNS.items():
            _create(con, name, refuse, returns)
        register(con, persist=False)  # for macros that are stored in the database
        con.execute(f"ATTACH {quoting.literal(path)} AS recovered; CHECKPOINT recovered")


def _release() -> int:
    return zlib.crc32(_macros().encode())


def _macros() -> str:
    files = sorted(resources.files("drop_sql.sql").iterdir(), key=lambda file: file.name)
    wanted = [file for file in files if file.name.endswith(".sql")]
    return "\n".join(file.read_text(encoding="utf-8") for file in wanted)
