"""Indexes of large tables, kept for as long as the table is proven unchanged."""

from dataclasses import dataclass

from drop_sql.catalog.names import Entry
from drop_sql.search.index import Index, bytes_for
from drop_sql.search.metric import Metric

from ..runtime.session import Session, Statement
from . import freshness
from .reads import Reader

LARGE = 2**21  # numbers in a table; a smaller one is scanned as fast as an index is consulted
SHARE = 4  # all indexes together take at most memory_limit / SHARE
FIRST_UNCOMMITTED_ROWID = 36_028_797_018_960_000  # DuckDB's MAX_ROW_ID


def room(statement: Statement) -> int:
    """The bytes that the indexes, or one search, may use beside DuckDB."""
    return freshness.memory_limit(statement) // SHARE


@dataclass
class _Kept:
    stamp: tuple[object, ...]
    index: Index | None  # None: a search has seen this state, and left no index
    reused: bool = False


class Slot:
    """The cache's place for one model on one table, as one running statement sees that table.

    Two statements see the same rows if the files are unchanged (nothing was committed), the
    database is quiet (no update, delete or ALTER is pending, or hidden from an old snapshot), and
    the count and the last rowid agree (the same goes for inserts and committed deletes).
    """

    def __init__(
        self,
        statement: Statement,
        entry: Entry,
        space: Metric,
        reader: Reader,
        rows: int,
        last: int,
    ) -> None:
        self._statement, self._kept = statement, statement.session.indexes
        self._database = reader.relation.path[0]
        self._key = entry, reader.relation.path, space.exact, reader.series, reader.id
        # The model itself, because a database that is attached anew may reuse a model's name.
        self._seen = rows, last, space.model
        self._reader = reader
        self._bytes = bytes_for(rows, space.coder)
        self._stamp = self._stamp_by(freshness.as_first_seen(statement, self._database))
        self._restless = False  # the table changed before its last state was searched again

    @staticmethod
    def suits(space: Metric, rows: int, last: int | None) -> bool:
        committed = last is not None and last < FIRST_UNCOMMITTED_ROWID
        return committed and rows * space.model.d >= LARGE

    def index(self) -> Index | None:
        with self._statement.session.cache_lock:
            kept = self._kept.pop(self._key, None)
            if kept and self._stamp in (None, kept.stamp):
                self._kept[self._key] = kept  # now the most recently used
        if kept and kept.stamp == self._stamp:
            kept.reused = True
            return kept.index
        self._restless = bool(kept and not kept.reused)
        return None

    def worth_filling(self, busy: bool) -> bool:
        """Building costs a few scans, so wait for a second search of the same rows.

        A `busy` search, whose scan is as dear, builds at once, unless the last build was in vain.
        """
        if self._stamp is None or freshness.has_generated(self._statement, self._reader):
            return False
        with self._statement.session.cache_lock:
            seen = self._key in self._kept
            self._kept[self._key] = _Kept(self._stamp, None)
        return (seen or (busy and not self._restless)) and self._make_room()

    def fill(self, index: Index) -> None:
        # Quiet now, after the first look at the files: so our snapshot was no older than they.
        now = self._stamp_by(freshness.look(self._statement, self._database))
        with self._statement.session.cache_lock:
            if now and now == self._stamp and self._make_room():
                self._kept[self._key] = _Kept(now, index)

    def _stamp_by(self, found: freshness.Database) -> tuple[object, ...] | None:
        # A transaction goes on reading a database that was replaced since it began.
        stamp = found.quiet and found.first_seen < self._statement.transaction and found.stamp()
        return (*stamp, *self._seen) if stamp else None

    def _make_room(self) -> bool:
        """Drop the least recently used indexes until this one fits; False if it never would."""
        limit = room(self._statement)
        needed = self._bytes if self._bytes <= limit else 0
        with self._statement.session.cache_lock:
            sizes = {key: kept.index.nbytes for key, kept in self._kept.items() if kept.index}
            while sum(sizes.values()) + needed > limit:
                oldest = next(iter(sizes))
                del sizes[oldest], self._kept[oldest]
        return needed > 0


def seems_indexed(statement: Statement, entry: Entry, path: tuple[str, ...]) -> bool:
    stamp = freshness.as_first_seen(statement, path[0]).stamp() or ()
    kept = list(statement.session.indexes.items())
    return any(
        key[:2] == (entry, path) and slot.index and stamp and slot.stamp[: len(stamp)] == stamp
        for key, slot in kept
    )


def forget(session: Session, entries: list[Entry]) -> None:
    with session.cache_lock:
        for key in [key for key in session.indexes if key[0] in entries]:
            del session.indexes[key]
