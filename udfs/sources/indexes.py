"""Indexes of large tables, kept for as long as the table is proven unchanged."""

import threading
from dataclasses import dataclass, field

from drop_sql.catalog.names import Entry
from drop_sql.search.index import Index, bytes_for
from drop_sql.search.metric import Metric

from ..runtime.job import Job
from ..runtime.session import Statement
from . import freshness
from .source import SqlSource


@dataclass(frozen=True)
class _Key:
    entry: Entry
    path: tuple[str, ...]
    exact: bool
    series: str
    id: str | None


@dataclass
class _Kept:
    stamp: tuple[object, ...]
    index: Index | None  # None: a search has seen this state, and left no index
    reused: bool = False


@dataclass
class Indexes:
    """A session's indexes, the most recently used last."""

    kept: dict[_Key, _Kept] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)
    served: int = 0  # searches that an index has answered

    def seem_to_have(self, statement: Statement, entry: Entry, path: tuple[str, ...]) -> bool:
        """A guess at bind time, which may make a plan cheaper and must leave it right."""
        stamp = freshness.as_first_seen(statement, path[0]).stamp() or ()
        return bool(stamp) and any(
            (key.entry, key.path) == (entry, path)
            and kept.index
            and kept.stamp[: len(stamp)] == stamp
            for key, kept in list(self.kept.items())
        )

    def forget(self, entries: list[Entry]) -> None:
        """Free the indexes of these models."""
        with self.lock:
            self.kept = {key: kept for key, kept in self.kept.items() if key.entry not in entries}


class Slot:
    """The place for one model's index of one table, as one job sees that table.

    Two jobs see the same rows if the files are unchanged (nothing was committed), the database is
    quiet (no update, delete or ALTER is pending, or hidden from an old snapshot), and the count
    agrees (the same goes for inserts and committed deletes).
    """

    def __init__(self, job: Job, entry: Entry, metric: Metric, source: SqlSource, rows: int):
        self._job, self._source, self._all = job, source, job.statement.session.state(Indexes)
        self._key = _Key(entry, source.relation.path, metric.exact, source.series, source.id)
        # The model itself, because a database that is attached anew may reuse a model's name.
        self._seen, self._bytes = (rows, metric.model), bytes_for(rows, metric.coder)
        self._stamp = self._stamp_by(freshness.as_first_seen(job.statement, self._key.path[0]))
        self._restless = False  # the table changed before its last state was searched again

    def index(self) -> Index | None:
        """The index, if there is one of these very rows."""
        with self._all.lock:
            kept = self._all.kept.pop(self._key, None)
            if kept and self._stamp in (None, kept.stamp):
                self._all.kept[self._key] = kept
        if kept and kept.stamp == self._stamp:
            kept.reused = True
            return kept.index
        self._restless = bool(kept and not kept.reused)
        return None

    def worth_filling(self, busy: bool) -> bool:
        """Building costs a few scans, so wait for a second search of the same rows.

        A `busy` search, whose scan is as dear, builds at once, unless the last build was in vain.
        """
        if self._stamp is None or freshness.has_generated(self._job.statement, self._source):
            return False
        with self._all.lock:
            seen = self._key in self._all.kept
            self._all.kept[self._key] = _Kept(self._stamp, None)
        return (seen or (busy and not self._restless)) and self._make_room()

    def fill(self, index: Index) -> None:
        """Keep a new index, unless the rows that it was built from may be older than its stamp."""
        now = self._stamp_by(freshness.look(self._job.statement, self._key.path[0]))
        with self._all.lock:
            if now and now == self._stamp and self._make_room():
                self._all.kept[self._key] = _Kept(now, index)

    def _stamp_by(self, found: freshness.Database) -> tuple[object, ...] | None:
        # A transaction goes on reading a database that was replaced since it began.
        stamp = found.quiet and found.first_seen < self._job.statement.transaction and found.stamp()
        return (*stamp, *self._seen) if stamp else None

    def _make_room(self) -> bool:
        """Drop the least recently used indexes until this one fits; False if it never would."""
        needed = self._bytes if self._bytes <= self._job.room else 0
        with self._all.lock:
            sizes = {key: kept.index.nbytes for key, kept in self._all.kept.items() if kept.index}
            while sum(sizes.values()) + needed > self._job.room:
                oldest = next(iter(sizes))
                del sizes[oldest], self._all.kept[oldest]
        return needed > 0
