"""An index of Parquet files, which holds their rows too, as reading one costs its row group."""

import threading
from dataclasses import dataclass

import numpy as np

from drop_sql.fitting.sample import DRAWS
from drop_sql.search.batches import unchecked
from drop_sql.search.index import Coded
from drop_sql.search.indexing import empty_index
from drop_sql.search.points import Points
from drop_sql.source import Batch
from drop_sql.threads import parallel

from ..runtime import quoting
from ..runtime.job import AnyRead, Job
from ..runtime.session import Statement
from ..sources.databases import file_stamp
from ..sources.members import Members
from .cache import Indexes, Slot
from .held import HeldRows, HeldTable
from .searches import Searches
from .target import Target


@dataclass(frozen=True)
class HeldFiles:
    """The rows of some files."""

    stamp: object
    rows: HeldRows

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return self.rows.nbytes


class ParquetIndex:
    """See `choice.IndexRoute`. Any change to the files has them all read again."""

    may_need_scan = True

    def __init__(self, target: Target, slot: Slot[HeldFiles], stamp: object) -> None:
        self._target, self._slot, self._stamp = target, slot, stamp
        self._all = target.table.scan()
        self._members = Members.by_id(target.table, target.among) if target.among else None
        self.expects_to_serve = slot.is_due(stamp)
        self.stages: list[list[AnyRead]] = []
        if self.expects_to_serve:
            self.stages = [[self._all], *(self._members.stages if self._members else [])]

    @classmethod
    def offered(cls, statement: Statement, target: Target) -> ParquetIndex | HeldTable | None:
        """None unless the source is local Parquet files that have not just been written."""
        source, indexes = target.table, statement.session.state(Indexes)
        path, *rest = source.relation.path
        if rest or not source.labels or not path.lower().endswith(".parquet") or "://" in path:
            return None
        if not (stamp := _stamp(statement, path)):
            return None
        slot = target.slot(indexes, True, source.labels)
        if (held := slot.contents) and held.stamp == stamp:
            slot.served += 1
            return HeldTable(held.rows, target)
        slot.contents = None
        return cls(target, slot, stamp)

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        if not self.expects_to_serve:
            self._slot.note_scan(self._stamp)
            return False
        with self._slot.working() as mine:
            if not (mine and (held := self._read(job))):
                return False
        self._slot.served += 1
        return held.rows.serve(job, searches, self._members)

    def _read(self, job: Job) -> HeldFiles | None:
        """Read, code and keep the rows, unless they are too many or the files change meanwhile."""
        metric, indexes = self._target.metric(), job.statement.session.state(Indexes)
        batches: list[tuple[Points, np.ndarray]] = []
        nbytes, lock = 0, threading.Lock()

        def keep(batch: Batch) -> None:
            nonlocal nbytes
            if nbytes <= job.room:
                batches.append(found := unchecked(metric, batch))
                with lock:
                    nbytes += found[0].x.nbytes + batch.ids.nbytes

        job.read(self._all, keep)
        starts = np.cumsum([0, *(len(points) for points, _ in batches)])
        if nbytes > job.room or not batches:
            return None
        step = -(-starts[-1] // DRAWS[0])
        sample = np.concatenate([points.x[::step] for points, _ in batches])
        index = empty_index(metric, sample, holds_rows=True)
        if index is None or not indexes.make_room(
            self._slot, index.bytes_for(starts[-1]), job.room
        ):
            return None

        def coded(n: int) -> Coded:
            positions, (points, bad) = np.arange(starts[n], starts[n + 1]), batches[n]
            return index.coded(points.x, positions, positions.view(np.uint64), bad)

        rows = Points.joined([Points.bare(points.ids, points.keys) for points, _ in batches])
        held = HeldFiles(
            self._stamp, HeldRows(index.adding(parallel(coded, range(len(batches)))), rows)
        )
        if _stamp(job.statement, self._target.table.relation.path[0]) == self._stamp:
            self._slot.contents = held
        return held


def _stamp(statement: Statement, pattern: str) -> object:
    """A value that differs once a file that `pattern` matches is written, added or removed."""
    names = sorted(name for (name,) in statement.ask(f"FROM glob({quoting.literal(pattern)})"))
    stamps = [file_stamp(name) for name in names]
    return (names, stamps) if names and all(stamps) else None
