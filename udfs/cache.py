"""Indexes of large tables, kept for as long as the table is proven unchanged."""

from dataclasses import dataclass

from drop_sql.search.index import Index
from drop_sql.search.space import Space

from . import database
from .reading import Reader
from .session import Session, Statement
from .shelf import Entry

LARGE = 2**22  # numbers in a table; a smaller one is scanned as fast as an index is consulted
SHARE = 4  # all indexes together take at most memory_limit / SHARE
FIRST_UNCOMMITTED_ROWID = 2**55 - 4_096


@dataclass
class _Kept:
    stamp: tuple[object, ...]
    index: Index | None  # None: a search has seen this state, and left no index


class Slot:
    """The cache's place for one model on one table, as one running statement sees that table.

    Two statements see the same rows if the files are unchanged (nothing was committed), the
    database is quiet (no update, delete or ALTER is pending, or hidden from an old snapshot), and
    the count and the last rowid agree (the same goes for inserts and committed deletes).
    """

    def __init__(
        self, statement: Statement, entry: Entry, space: Space, reader: Reader, rows: int, last: int
    ) -> None:
        self._statement, self._kept = statement, statement.session.indexes
        self._database, self._rows = reader.relation.path[0], (rows, last)
        self._key = entry, space.exact, reader.relation.path, reader.series, reader.id
        self._basis = (
            space.model.weights.tobytes()
        )  # a reattached database may reuse a model's name
        self._stamp, self._room = self._look()
        self._bytes = Index.bytes_for(rows, space.coder.width)

    @staticmethod
    def suits(space: Space, rows: int, last: int | None) -> bool:
        committed = last is not None and last < FIRST_UNCOMMITTED_ROWID
        return committed and space.coder.reduces and rows * space.model.d >= LARGE

    @property
    def index(self) -> Index | None:
        with self._statement.session.write_lock:
            kept = self._kept.pop(self._key, None)
            if kept and self._stamp in (None, kept.stamp):
                self._kept[self._key] = kept  # now the most recently used
            self._make_room(0)
        return kept.index if kept and kept.stamp == self._stamp else None

    def worth_filling(self, many_queries: bool) -> bool:
        """A single query builds an index only if the table has stood still since the last."""
        if self._stamp is None or self._bytes > self._room:
            return False
        with self._statement.session.write_lock:
            seen = self._key in self._kept
            self._kept[self._key] = _Kept(self._stamp, None)
            if many_queries or seen:
                self._make_room(self._bytes)
        return many_queries or seen

    def fill(self, index: Index) -> None:
        # Quiet now, after the first look at the files: so our snapshot was no older than they.
        if self._stamp and self._look()[0] == self._stamp:
            with self._statement.session.write_lock:
                self._make_room(index.nbytes)
                self._kept[self._key] = _Kept(self._stamp, index)

    def _look(self) -> tuple[tuple[object, ...] | None, int]:
        state = database.state(self._statement, self._database)
        stamp = (state.oid, state.files, *self._rows, self._basis)
        return stamp if state.files and state.quiet else None, state.memory_limit // SHARE

    def _make_room(self, size: int) -> None:
        sizes = {key: kept.index.nbytes for key, kept in self._kept.items() if kept.index}
        while sizes and sum(sizes.values()) + size > self._room:
            oldest = next(iter(sizes))
            del sizes[oldest], self._kept[oldest]


def forget(session: Session, entries: list[Entry]) -> None:
    with session.write_lock:
        for key in [key for key in session.indexes if key[0] in entries]:
            del session.indexes[key]
