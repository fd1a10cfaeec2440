"""What we keep for one open DuckDB instance, and for the statement that a connection is running."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, cast

import duckdb

from drop_sql.errors import DropError

from . import quoting

# FORCE CHECKPOINT holds up every other kind of transaction, while it may be waiting for our caller.
BEGIN_READING = "BEGIN TRANSACTION READ ONLY"
PATIENCE = 2.0  # seconds to wait for a transaction to begin
IDLE_STATEMENTS = 256  # kept for cursors, whose closing we cannot see


class HeldUp(DropError):
    """FORCE CHECKPOINT lets no writer begin, and it may be waiting for our caller to commit."""


class Scope:
    """Holds one object of each class that asks, so that the packages above own their state."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._states: dict[type, object] = {}

    def state[State](self, kind: type[State]) -> State:
        """This scope's `kind()`, made on first use."""
        if kind not in self._states:
            self._states.setdefault(kind, kind())
        return cast(State, self._states[kind])

    def set(self, state: object) -> None:
        """Use `state` as the object of its class."""
        self._states[type(state)] = state


class Session(Scope):
    """Shared by all connections to one DuckDB instance, as its UDFs are."""

    def __init__(self, home: str) -> None:
        super().__init__()
        self.home = home  # the database that the instance was opened on
        self.links: dict[str, duckdb.DuckDBPyConnection] = {}  # a cursor of each registered one
        self.linked = threading.RLock()  # a link runs one query at a time
        self._statements: dict[str, Statement] = {}  # by connection, the most recent last

    @contextmanager
    def reading(self, link: duckdb.DuckDBPyConnection) -> Iterator[duckdb.DuckDBPyConnection]:
        """One of the links, in a transaction that is rolled back."""
        with self.linked:
            link.execute(BEGIN_READING)
            try:
                yield link
            finally:
                link.rollback()

    def statement(self, caller: str) -> Statement:
        """The statement that the macro `_drop_caller()` names. It ends its connection's last."""
        connection = caller.partition(" ")[0]
        with self.lock:
            found = self._statements.pop(connection, None)
            if found is None or found.caller != caller:
                if found:
                    found.end()
                found = Statement(self, caller)
                for old in list(self._statements.values())[:-IDLE_STATEMENTS]:
                    if not old.running:
                        del self._statements[old.connection]
            self._statements[connection] = found
        return found

    def forget(self, connection: str) -> None:
        """A registered connection has closed. With the last one goes all state."""
        self.links.pop(connection, None)
        for ended in [connection] if self.links else list(self._statements):
            if statement := self._statements.pop(ended, None):
                statement.end()
        if not self.links:
            self._states.clear()


class Statement(Scope):
    """One run of one SQL statement, from its binding to its last row."""

    def __init__(self, session: Session, caller: str) -> None:
        super().__init__()
        self.session, self.caller = session, caller
        self.connection, _, transaction, self.database = caller.split(" ", 3)
        self.transaction = int(transaction)  # later ones, on any connection, have higher numbers
        self.failure: str | None = None  # the message that `_drop_checked` is to raise
        self.interrupted = False  # by Ctrl-C
        self.running: set[Callable[[], None]] = set()  # how to cancel each unfinished job

    @property
    def link(self) -> duckdb.DuckDBPyConnection:
        """Our own cursor of the calling connection or, for a cursor's call, of any other."""
        links = dict(self.session.links)
        if link := links.get(self.connection) or next(iter(links.values()), None):
            return link
        raise DropError("the registering connection is closed; call drop_sql.register(con)")

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A new cursor for reading. It misses what only the caller sees."""
        cursor = self.link.cursor()
        cursor.execute(BEGIN_READING)
        return cursor

    def writer(self, database: str, patience: float | None = PATIENCE) -> duckdb.DuckDBPyConnection:
        """A new cursor, in a transaction that may write to `database`. Raises `HeldUp`."""
        cursor, pool = self.link.cursor(), ThreadPoolExecutor(1)
        # A transaction begins in a database only when it first uses that.
        beginning = pool.submit(cursor.execute, f"BEGIN; USE {quoting.name(database, 'main')}")
        pool.shutdown(wait=False)
        try:
            return beginning.result(patience)
        except TimeoutError:
            beginning.add_done_callback(lambda _: cursor.close())
            raise HeldUp("a FORCE CHECKPOINT is waiting; commit, and then try again") from None

    def ask(self, sql: str) -> list[Any]:
        """The rows of a small query, run on a link."""
        with self.session.reading(self.link) as link:
            return link.execute(sql).fetchall()

    def new_transaction(self) -> int:
        """The number of one that begins now: any with a higher number sees all commits so far."""
        return int(self.ask("SELECT current_transaction_id()")[0][0])

    def end(self) -> None:
        """Cancel its jobs and free its state."""
        for cancel in list(self.running):
            cancel()
        self._states.clear()
