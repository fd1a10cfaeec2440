"""What we keep for one open database, and for the statement that each connection is running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import duckdb

from drop_sql.errors import DropError

from .interrupts import Watch

IDLE_STATEMENTS = 256  # kept for cursors, whose closing we cannot see


class Session:
    """Shared by all connections to one DuckDB instance, as its UDFs are."""

    def __init__(self, home: str) -> None:
        self.home = home  # the database that the instance was opened on
        self.links: dict[str, duckdb.DuckDBPyConnection] = {}  # by registered connection's id
        self.write_lock, self.cache_lock = threading.RLock(), threading.RLock()
        self.link_lock = threading.Lock()  # for running a statement on a link itself
        self.writes = 0
        self.shelves: dict[str, Any] = {}  # by database: see `store`
        self.unstored: dict[int, Any] = {}  # by read-only database: see `store`
        self.indexes: dict[Any, Any] = {}  # see `cache`
        self.records: WeakValueDictionary[Any, Any] = WeakValueDictionary()  # see `shelf.load`
        self.first_seen: dict[int, int] = {}  # by database oid: see `database`
        self._statements: dict[str, Statement] = {}
        self._lock = threading.RLock()

    def statement(self, caller: str) -> "Statement":
        """The state of the statement that `_drop_caller()` names. It ends its forerunner's."""
        connection, _, _, database = caller.split(" ", 3)
        with self._lock:
            found = self._statements.pop(connection, None)
            if found is None or found.caller != caller:
                if found:
                    found.end()
                found = Statement(self, caller, connection, database)
                for old in list(self._statements.values())[:-IDLE_STATEMENTS]:
                    if not any(job.running for job in old.jobs):
                        self._statements.pop(old.connection, None)
            self._statements[connection] = found
        return found

    def forget(self, connection: str) -> None:
        """A registered connection has closed; with the last one go the caches."""
        self.links.pop(connection, None)
        for ended in [connection] if self.links else list(self._statements):
            if statement := self._statements.pop(ended, None):
                statement.end()
        if not self.links:
            for cache in (self.shelves, self.unstored, self.indexes):
                cache.clear()


@dataclass
class Statement:
    session: Session
    caller: str
    connection: str
    database: str  # the caller's default
    failure: str | None = None  # see `_drop_checked`
    jobs: list[Any] = field(default_factory=list)  # see `jobs`
    memo: dict[Any, Any] = field(default_factory=dict)  # what must not change within a statement
    lock: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self) -> None:
        self.watch = Watch(self.jobs)

    @property
    def transaction(self) -> int:
        """The caller's transaction. Later ones, on any connection, have higher numbers."""
        return int(self.caller.split(" ")[2])

    @property
    def link(self) -> duckdb.DuckDBPyConnection:
        """Our own cursor of the calling connection or, for a cursor's call, of any other."""
        links = dict(self.session.links)
        if link := links.get(self.connection) or next(iter(links.values()), None):
            return link
        raise DropError("the registering connection is closed; call drop_sql.register(con)")

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """For model tables only: it commits on its own and misses what the caller alone sees."""
        with self.link.cursor() as cursor:
            yield cursor

    def ask(self, sql: str) -> list[Any]:
        """The rows of a small query of our own."""
        with self.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def end(self) -> None:
        for job in self.jobs:
            job.abandon()
        self.jobs.clear()
        self.memo.clear()
