"""Bringing a table's index together with the rows that the caller sees, in one of three ways.

Within an epoch, the index only lacks a tail, and may have rows that were deleted. In a new epoch,
the coded rows are found again by their marks. Failing that, all rows are coded.
"""

from dataclasses import dataclass, replace

import numpy as np

from drop_sql.fitting.sample import DRAWS
from drop_sql.search.batches import unchecked
from drop_sql.search.index import Coded, Index
from drop_sql.search.indexing import empty_index
from drop_sql.search.metric import Metric
from drop_sql.source import Batch

from ..runtime.job import Job
from ..sources.source import SqlSource
from .cache import Indexes, Slot
from .epochs import Epoch, Sighting
from .held import HeldRows
from .rowids import (
    NO_ROWS,
    UNCOMMITTED,
    marked,
    mask_of,
    read_marked,
    read_visible,
    resized,
    visible,
)


@dataclass(frozen=True)
class Indexed:
    """A table's index, as of an epoch."""

    index: Index
    epoch: Epoch | None  # None if it ended while the rows were read
    coded: np.ndarray  # for each rowid so far, whether the index has its row
    seen: np.ndarray | None  # and whether the last search saw it, if that one was `settled`
    uncoded: int  # rows that may yet be added before the basis is taken from the table again
    gaps: int = 0  # rowids that a vacuum has left without a stored row; at least so many
    held: HeldRows | None = None  # with the ids and keys that were last read, if it holds its rows
    labels: object = None  # which those were: see `SqlSource.labels`
    held_since: int = 0  # a transaction that began after they were read

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        own = self.held.nbytes if self.held else self.index.bytes_for(len(self.index))
        return own + 2 * len(self.coded)


@dataclass(frozen=True)
class View:
    """The rows that the caller sees, beside an index that is right for them."""

    indexed: Indexed
    seen: np.ndarray  # for each rowid, up to the last committed one that the caller sees
    new: np.ndarray  # those of them that the index lacks
    own: np.ndarray  # the rowids of the caller's uncommitted rows

    @property
    def is_whole(self) -> bool:
        """Whether the caller sees all rows of the index, so that none needs masking."""
        return len(self.indexed.index) + len(self.new) == np.count_nonzero(self.seen)


class Following:
    """For an index of the same epoch."""

    def __init__(self, kept: Indexed, now: Sighting, source: SqlSource) -> None:
        self.kept, size = kept, source.relation.size
        self.extent = now.stored + kept.gaps  # the rowids given out so far
        self.tail = self.extent - len(kept.coded)
        # Holes never close within an epoch, so if their number is as known, so are they.
        known = kept.seen[: self.extent] if now.settled and kept.seen is not None else None
        if known is None or size is None or self.extent - size != np.count_nonzero(~known):
            self.reads = [visible(source.relation.sql, self.extent)]
        else:
            self.reads = []

    @property
    def is_still(self) -> bool:
        """Whether the caller sees just the rows that the last search saw."""
        return self.tail == 0 and not self.reads

    def view(self, job: Job, _metric: Metric) -> View:
        """The rows that are new, and those that are gone."""
        if self.reads:
            seen, own = read_visible(job, self.reads[0], self.extent)
        else:
            assert self.kept.seen is not None
            seen, own = resized(self.kept.seen, self.extent, True), NO_ROWS
        new = np.flatnonzero(seen > resized(self.kept.coded, len(seen), False))
        return View(self.kept, seen, new, own)


class Recognising:
    """For an index of an earlier epoch, since which rows may have moved or changed."""

    def __init__(self, slot: Slot[Indexed], kept: Indexed, now: Sighting, source: SqlSource):
        self._slot, self._kept, self._epoch = slot, kept, now.epoch
        self.reads = [marked(source.rows)]

    def view(self, job: Job, _metric: Metric) -> View | None:
        """None, and the index is dropped, if it knows too few of the rows."""
        rowids, marks = read_marked(job, self.reads[0])
        committed = rowids < UNCOMMITTED
        index, new = self._kept.index.moved_to(rowids[committed], marks[committed])
        if len(new) > self._kept.uncoded or 2 * len(new) > len(rowids):
            self._slot.contents, self._slot.patience = None, 1
            return None
        seen = mask_of(rowids[committed])
        indexed = replace(self._kept, index=index, epoch=self._epoch, coded=seen, gaps=0, held=None)
        return View(indexed, seen, new, rowids[~committed])


class Building:
    """For no index, or one whose basis is of other rows."""

    def __init__(self, slot: Slot[Indexed], now: Sighting, source: SqlSource) -> None:
        self._slot, self._epoch, self._small = slot, now.epoch, source.sizes.small
        self._rows = source.relation.size or now.stored
        self.reads = [source.sample(DRAWS[0], 0), source.marked().scan()]

    def view(self, job: Job, metric: Metric) -> View | None:
        """None if the table has too few series, or the index would not fit in memory."""
        if not (batches := job.batches(self.reads[0])):
            return None
        rows, indexes = self._rows, job.statement.session.state(Indexes)
        sample, self._slot.contents = unchecked(metric, Batch.joined(batches))[0].x, None
        small = rows * sample[0].nbytes <= min(self._small, job.room // 3)
        index = empty_index(metric, sample, holds_rows=small)
        if index is None or not indexes.make_room(self._slot, index.bytes_for(rows), job.room):
            return None
        parts: list[Coded] = []
        job.read(self.reads[1], lambda batch: parts.append(coded(index, metric, batch)))
        parts.sort(key=lambda part: part.positions[0])
        own = np.concatenate([NO_ROWS, *(p.positions[p.positions >= UNCOMMITTED] for p in parts)])
        parts = [part.where(part.positions < UNCOMMITTED) for part in parts]
        seen = mask_of(np.concatenate([NO_ROWS, *(part.positions for part in parts)]))
        indexed = Indexed(index.adding(parts), self._epoch, seen, None, uncoded=2 * rows)
        return View(indexed, seen, NO_ROWS, own)


def coded(index: Index, metric: Metric, batch: Batch) -> Coded:
    """The rows of a marked read, ready to be added to the index."""
    points, bad = unchecked(metric, batch)
    return index.coded(points.x, batch.positions, batch.labels.to_numpy(), bad)
