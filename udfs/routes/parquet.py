"""An index of Parquet files, which holds their rows too, as reading one costs its row group."""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from drop_sql.fitting.sample import DRAWS
from drop_sql.search.index import Coded, Index
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan
from drop_sql.source import Batch
from drop_sql.threads import parallel

from ..runtime import quoting
from ..runtime.job import Job, Read
from ..runtime.session import Statement
from ..sources.databases import file_stamp
from .cache import Indexes, Slot, empty_index
from .searches import Searches
from .target import Target


@dataclass(frozen=True)
class HeldFiles:
    """The rows of some files, in batches, and their index. Positions count through the batches."""

    stamp: object
    index: Index
    batches: list[Points]
    starts: np.ndarray
    nbytes: int

    def rows(self, positions: np.ndarray) -> Points:
        """The rows at these sorted positions, of which there must be some."""
        cuts = np.searchsorted(positions, self.starts)
        parts = [
            (self.batches[n], positions[cuts[n] : cuts[n + 1]] - self.starts[n])
            for n in np.flatnonzero(np.diff(cuts))
        ]
        ids = pa.concat_arrays([batch.ids.take(rows) for batch, rows in parts])
        return Points(np.concatenate([batch.x[rows] for batch, rows in parts]), ids)


class ParquetIndex:
    """See `choice.IndexRoute`. Any change to the files has them all read again."""

    def __init__(self, target: Target, slot: Slot[HeldFiles], stamp: object) -> None:
        self._target, self._slot, self._stamp = target, slot, stamp
        if slot.contents and slot.contents.stamp != stamp:
            slot.contents = None
        self._held, self._all = slot.contents, target.source.scan()
        self.expects_to_serve = bool(self._held) or slot.is_due(stamp)
        self.may_need_scan = not self._held
        self.stages: list[list[Read]] = [[self._all]] * (self.expects_to_serve and not self._held)

    @classmethod
    def offered(cls, statement: Statement, target: Target) -> "ParquetIndex | None":
        """None unless the source is local Parquet files that have not just been written."""
        source, indexes = target.source, statement.session.state(Indexes)
        path, *rest = source.relation.path
        if rest or target.among or not path.lower().endswith(".parquet") or "://" in path:
            return None
        if not (stamp := _stamp(statement, path)):
            return None
        return cls(target, indexes.slot(target, True, source.id, source.ids), stamp)

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        if not self.expects_to_serve:
            self._slot.note_scan(self._stamp)
            return False
        if not (held := self._held):
            with self._slot.working() as mine:
                if not (mine and (held := self._read(job))):
                    return False
        self._slot.served += 1
        if not (searches.suit_an_index(True, len(held.index)) and self._search(held, searches)):
            searches.restart()
            for search in searches.all:
                parallel(partial(_feed, search.scan), held.batches)
        return True

    def _search(self, held: HeldFiles, searches: Searches) -> bool:
        """Measure the shortlists; False if they will not do."""
        if not (found := searches.shortlists(held.index)):
            return False
        shortlists, positions = found
        if len(positions):
            rows = held.rows(positions)
            if searches.have_repeats([rows.ids]):
                return False
            searches.measure(shortlists, rows.x, rows.ids, positions)
        return True

    def _read(self, job: Job) -> HeldFiles | None:
        """Read, code and keep the rows, unless they are too many or the files change meanwhile."""
        metric, indexes = self._target.metric(), job.statement.session.state(Indexes)
        batches: list[Points] = []
        nbytes, lock = 0, threading.Lock()

        def keep(batch: Batch) -> None:
            nonlocal nbytes
            with lock:
                fits = nbytes <= job.room
            if fits:
                points = Points(self._target.points(metric, batch), batch.ids)
                with lock:
                    nbytes += points.x.nbytes + points.ids.nbytes
                    batches.append(points)

        job.read(self._all, keep)
        starts = np.cumsum([0, *(len(batch.x) for batch in batches)])
        if nbytes > job.room or not batches:
            return None
        step = -(-starts[-1] // DRAWS[0])
        index = empty_index(metric, np.concatenate([batch.x[::step] for batch in batches]))
        if index is None:
            return None

        def coded(n: int) -> Coded:
            positions = np.arange(starts[n], starts[n + 1])
            return Coded.of(index.coder, batches[n].x, positions, positions, positions < 0)

        nbytes += index.bytes_for(starts[-1])
        if not indexes.make_room(self._slot, nbytes, job.room):
            return None
        parts = parallel(coded, range(len(batches)))
        held = HeldFiles(self._stamp, index.adding(parts), batches, starts, nbytes)
        if _stamp(job.statement, self._target.source.relation.path[0]) == self._stamp:
            self._slot.contents = held
        return held


def _feed(scan: Scan, prepared: Points) -> None:
    scan.feed(scan.metric.points(prepared.x), prepared.ids)


def _stamp(statement: Statement, pattern: str) -> object:
    """A value that differs once a file that `pattern` matches is written, added or removed."""
    names = sorted(name for (name,) in statement.ask(f"FROM glob({quoting.literal(pattern)})"))
    stamps = [file_stamp(name) for name in names]
    return (names, stamps) if names and all(stamps) else None
