"""Searching an index that holds its rows, and whose ids and keys are known: no row is read."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from drop_sql.search.filters import is_among
from drop_sql.search.index import Index, Segment
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan
from drop_sql.threads import parallel, spans

from ..runtime.job import Job
from ..sources.members import Members
from .rowids import union
from .searches import Searches
from .target import Target

LISTED_BYTES = 256  # that a pair on a shortlist takes, with its copies
FEW = 8  # an `among` with fewer than one row in so many is faster to scan


@dataclass(frozen=True)
class HeldRows:
    """The index's points must be the prepared series."""

    index: Index
    rows: Points  # their ids and keys, by position
    live: np.ndarray | None = None  # the positions that count, if not all of the index's do

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        labels = sum(column.nbytes for column in (self.rows.ids, *self.rows.keys))
        return self.index.bytes_for(len(self.index)) + labels

    def serve(self, job: Job, searches: Searches, members: Members | None) -> bool:
        """Feed the searches their rows; False if only a scan can tell what is wrong with one."""
        masks: dict[int | None, np.ndarray | None] = {None: self.live}
        if members:
            numbers = searches.lists
            for number, ids in zip(numbers, members.of(job, numbers)):
                among = is_among(self.rows.ids, ids)
                masks[number] = among if self.live is None else among & self.live
        few = all(
            m is not None and FEW * m.sum() < len(m) for n, m in masks.items() if n is not None
        )
        found = None
        if all(search.scan.metric.exact for search in searches.all) and not (members and few):
            most = job.room // LISTED_BYTES
            found = searches.shortlists(self.index, self.rows, lambda s: masks[s.among], most)
        if found and not any(shortlist.has_bad_row for shortlist in found):
            positions = union(*(shortlist.positions for shortlist in found))
            searches.measure(found, self.rows.take(positions), positions)
            return True
        if self.index.has_bad_rows:
            return False
        searches.restart()
        for search in searches.all:
            for segment in self.index.segments:
                slots = segment.slots_of(masks[search.among])
                parts = [slots[part] for part in spans(len(slots), 2_048)]
                parallel(partial(self._feed, search.scan, segment), parts)
        return True

    def _feed(self, scan: Scan, segment: Segment, slots: np.ndarray) -> None:
        x = scan.metric.points(segment.details[slots])
        scan.feed(replace(self.rows.take(segment.positions[slots]), x=x))


class HeldTable:
    """See `choice.IndexRoute`. It is for a table, or files, in which nothing has changed."""

    expects_to_serve = True

    def __init__(self, rows: HeldRows, target: Target) -> None:
        self._rows = rows
        self._members = Members.by_id(target.table, target.among) if target.among else None
        self.stages = self._members.stages if self._members else []
        self.is_small = len(rows.rows) <= 2**20 and rows.nbytes <= 2**30
        self.may_need_scan = rows.index.has_bad_rows

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        return self._rows.serve(job, searches, self._members)
