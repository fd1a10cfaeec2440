"""An index of Parquet files, which holds their rows too, as reading one costs its row group."""

import threading
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from drop_sql.fitting.sample import DRAWS
from drop_sql.search.batches import unchecked
from drop_sql.search.filters import is_among
from drop_sql.search.index import Coded, Index, Segment
from drop_sql.search.indexing import empty_index
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan
from drop_sql.source import Batch
from drop_sql.threads import parallel, spans

from ..runtime import quoting
from ..runtime.job import Job, Read
from ..runtime.session import Statement
from ..sources.among import Lists
from ..sources.databases import file_stamp
from .cache import Indexes, Slot
from .rowids import union
from .searches import LISTED_BYTES, Searches
from .target import Target


@dataclass(frozen=True)
class HeldFiles:
    """An index that holds the rows of some files, and their ids and keys by position."""

    stamp: object
    index: Index
    rows: Points

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self.index.bytes_for(len(self.rows)) + sum(
            c.nbytes for c in (self.rows.ids, *self.rows.keys)
        )


class ParquetIndex:
    """See `choice.IndexRoute`. Any change to the files has them all read again."""

    def __init__(self, target: Target, slot: Slot[HeldFiles], stamp: object) -> None:
        self._target, self._slot, self._stamp = target, slot, stamp
        if slot.contents and slot.contents.stamp != stamp:
            slot.contents = None
        self._held = held = slot.contents
        self._all = target.source.scan()
        self._members = target.source.members(target.among, rowids=False) if target.among else None
        self.expects_to_serve = bool(held) or slot.is_due(stamp)
        self.may_need_scan = not held or held.index.has_bad_rows
        reads = (None if held else self._all, self._members) if self.expects_to_serve else ()
        self.stages: list[list[Read]] = [[read] for read in reads if read]

    @classmethod
    def offered(cls, statement: Statement, target: Target) -> "ParquetIndex | None":
        """None unless the source is local Parquet files that have not just been written."""
        source, indexes = target.source, statement.session.state(Indexes)
        path, *rest = source.relation.path
        if rest or not path.lower().endswith(".parquet") or "://" in path:
            return None
        if not (stamp := _stamp(statement, path)):
            return None
        return cls(target, indexes.slot(target, True, source.id, source.ids, source.keys), stamp)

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
        masks, most = self._masks(job, searches, held.rows.ids), job.room // LISTED_BYTES
        exact = all(search.scan.metric.exact for search in searches.all)
        found = exact and searches.shortlists(
            held.index, held.rows, lambda s: masks.get(s.among), most
        )
        if found and not any(shortlist.has_bad_row for shortlist in found):
            positions = union(*(shortlist.positions for shortlist in found))
            searches.measure(found, held.rows.take(positions), positions)
            return True
        if held.index.has_bad_rows:  # only a scan can tell what is wrong with one
            return False
        searches.restart()
        for search in searches.all:
            [segment] = held.index.segments
            feed = partial(_feed, search.scan, segment, held.rows, masks.get(search.among))
            parallel(feed, spans(len(held.rows), 2_048))
        return True

    def _masks(self, job: Job, searches: Searches, ids: pa.Array) -> dict[int | None, np.ndarray]:
        """The rows of each search's `among`."""
        if not self._members:
            return {}
        numbers = list({search.among or 0 for search in searches.all})
        found = job.statement.state(Lists).members(job, self._members, numbers)
        return {number: is_among(ids, members) for number, members in zip(numbers, found)}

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
        held = HeldFiles(self._stamp, index.adding(parallel(coded, range(len(batches)))), rows)
        if _stamp(job.statement, self._target.source.relation.path[0]) == self._stamp:
            self._slot.contents = held
        return held


def _feed(scan: Scan, segment: Segment, rows: Points, mask: np.ndarray | None, part: slice) -> None:
    """Scan some slots of the held rows, which are prepared series."""
    x, positions = segment.details[part], segment.positions[part]
    if mask is not None:
        x, positions = x[mask[positions]], positions[mask[positions]]
    scan.feed(replace(rows.take(positions), x=scan.metric.points(x)))


def _stamp(statement: Statement, pattern: str) -> object:
    """A value that differs once a file that `pattern` matches is written, added or removed."""
    names = sorted(name for (name,) in statement.ask(f"FROM glob({quoting.literal(pattern)})"))
    stamps = [file_stamp(name) for name in names]
    return (names, stamps) if names and all(stamps) else None
