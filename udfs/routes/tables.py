"""An index that follows a table through its writes.

Within an epoch, a search masks the deleted rows, and reads the new ones along with its shortlist,
coding them for the next. In a new epoch, it first finds the coded rows again by their marks.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from drop_sql.arithmetic import is_in
from drop_sql.fitting.sample import DRAWS
from drop_sql.search.batches import unchecked
from drop_sql.search.index import Coded, Index, Shortlist
from drop_sql.search.indexing import empty_index
from drop_sql.search.leaves import GONE
from drop_sql.search.points import Points
from drop_sql.series import Series
from drop_sql.source import Batch

from ..runtime.job import AnyRead, Job
from ..runtime.session import Statement
from ..sources import databases
from ..sources.members import Members
from . import epochs
from .cache import Indexes, Slot
from .epochs import Epoch, Sighting
from .held import HeldRows, HeldTable
from .rowids import (
    NO_ROWS,
    UNCOMMITTED,
    keyed,
    marked,
    mask_of,
    read_keyed,
    read_marked,
    read_marks_from,
    read_visible,
    resized,
    union,
    visible,
)
from .searches import Searches
from .target import Target

_UNLABELLED = Points.bare(pa.nulls(0))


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


class TableIndex:
    """See `choice.IndexRoute`. The plan has only the reads that the index's state calls for."""

    may_need_scan = True

    def __init__(
        self, target: Target, slot: Slot[Indexed], now: Sighting, exact: bool, fetched: int
    ):
        self._target, self._slot, self._now, self._exact = target, slot, now, exact
        self._rows, self._kept = target.table.marked(), slot.contents
        kept, size, table = self._kept, target.table.relation.size, target.table.relation.sql
        self._census = self._sample = self._all = None
        self._holds = False  # the ids and keys are worth keeping, as nothing has changed
        self._extent = now.stored + (kept.gaps if kept else 0)  # the rowids given out so far
        tail = self._extent - len(kept.coded) if kept and kept.epoch == now.epoch else None
        self._current = kept is not None and tail is not None and tail <= kept.uncoded
        self.expects_to_serve = self._current or slot.is_due(now.epoch)
        if not self.expects_to_serve:
            self.stages: list[list[AnyRead]] = []
            return
        if kept and self._current:
            # Holes never close within an epoch, so if their number is as known, so are they.
            known = kept.seen[: self._extent] if now.settled and kept.seen is not None else None
            if known is None or size is None or self._extent - size != np.count_nonzero(~known):
                self._census = visible(table, self._extent)
        elif kept and tail is None:
            self._census = marked(self._rows.rows)
        else:
            self._sample, self._all = target.table.sample(DRAWS[0], 0), self._rows.scan()
        if kept and kept.index.held and exact and self._current and self._rows.labels:
            self._holds = tail == 0 and not self._census
        by_id = self._holds or target.excludes or target.without is not None
        self._members = target.among and Members.by_rowid(self._rows, target.among)
        self._keyed = keyed(self._rows, by_id) if by_id or target.rules else None
        self._fetch = self._rows.fetch(fetched + max(tail or 0, 0))
        members = self._members and self._members.read
        reads = self._census, self._sample, self._all, members, self._keyed, self._fetch
        self.stages = [[read] for read in reads if read]

    @classmethod
    def offered(
        cls, statement: Statement, target: Target, fetched: int
    ) -> "TableIndex | HeldTable | None":
        """None unless the source is a table whose epoch can be told."""
        table, indexes = target.table.relation, statement.session.state(Indexes)
        if not (table.has_rowids and (now := epochs.sight(statement, table))):
            return None
        if now.stored * target.record.model.d < target.table.sizes.large:
            return None
        exact = target.entry not in indexes.inexact
        oid = databases.as_first_seen(statement, table.path[0]).oid
        route = cls(target, target.slot(indexes, exact, oid), now, exact, fetched)
        return route._without_reads(statement) or route

    def _without_reads(self, statement: Statement) -> HeldTable | None:
        """The held rows, if nothing at all has changed since their ids and keys were read.

        An UPDATE in place leaves the table unsettled until the next checkpoint. That may be under
        way and not show yet, but then the last row has moved, or is no longer the last.
        """
        kept = self._kept
        if not (self._holds and kept and kept.held and kept.labels == self._rows.labels):
            return None
        # An older snapshot may have as many rows, and yet other ones. Only a read of its own tells.
        if statement.transaction <= kept.held_since:
            return None
        last = len(kept.held.rows) - 1
        if read_marks_from(statement, self._rows, last) != [(last, kept.index.mark_at(last))]:
            return None
        self._slot.served += 1
        return HeldTable(kept.held, self._target)

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        if not searches.suit_an_index(self._exact):
            return False
        if not self.expects_to_serve:
            self._slot.note_scan(self._now.epoch)
            return False
        if self._current:
            return self._search(job, searches, self._followed(job))
        with self._slot.working() as mine:
            source = self._target.table
            if not mine or source.series in epochs.generated(job.statement, source.relation):
                return False
            view = self._recognised(job) if self._census else self._built(job)
            return view is not None and self._search(job, searches, view)

    def _followed(self, job: Job) -> View:
        """The same epoch: the index only lacks a tail, and may have rows that were deleted."""
        assert self._kept
        if self._census:
            seen, own = read_visible(job, self._census, self._extent)
        else:
            assert self._kept.seen is not None
            seen, own = resized(self._kept.seen, self._extent, True), NO_ROWS
        new = np.flatnonzero(seen > resized(self._kept.coded, len(seen), False))
        return View(self._kept, seen, new, own)

    def _recognised(self, job: Job) -> View | None:
        """A new epoch: rows may have moved or changed, so find each by its mark."""
        assert self._kept and self._census
        rowids, marks = read_marked(job, self._census)
        committed = rowids < UNCOMMITTED
        index, new = self._kept.index.moved_to(rowids[committed], marks[committed])
        if len(new) > self._kept.uncoded or 2 * len(new) > len(rowids):
            self._slot.contents, self._slot.patience = None, 1
            return None
        seen = mask_of(rowids[committed])
        indexed = replace(
            self._kept, index=index, epoch=self._now.epoch, coded=seen, gaps=0, held=None
        )
        return View(indexed, seen, new, rowids[~committed])

    def _built(self, job: Job) -> View | None:
        """No index, or one whose basis is of other rows: code them all."""
        assert self._sample and self._all
        batches: list[Batch] = []
        job.read(self._sample, batches.append)
        if not batches:
            return None
        metric, indexes = self._target.metric(self._exact), job.statement.session.state(Indexes)
        sample, self._slot.contents = unchecked(metric, Batch.joined(batches))[0].x, None
        rows = self._target.table.relation.size or self._now.stored
        small = rows * sample[0].nbytes <= min(self._target.table.sizes.small, job.room // 3)
        index = empty_index(metric, sample, holds_rows=small)
        if index is None or not indexes.make_room(self._slot, index.bytes_for(rows), job.room):
            return None
        parts: list[Coded] = []
        job.read(self._all, lambda batch: parts.append(self._coded(index, batch)))
        parts.sort(key=lambda part: part.positions[0])
        own = np.concatenate([NO_ROWS, *(p.positions[p.positions >= UNCOMMITTED] for p in parts)])
        parts = [part.where(part.positions < UNCOMMITTED) for part in parts]
        seen = mask_of(np.concatenate([NO_ROWS, *(part.positions for part in parts)]))
        indexed = Indexed(index.adding(parts), self._now.epoch, seen, None, uncoded=2 * rows)
        return View(indexed, seen, NO_ROWS, own)

    def _search(self, job: Job, searches: Searches, view: View) -> bool:
        """Measure the shortlists and all rows that the index lacks, and keep what was learned."""
        index, members = view.indexed.index, self._read_members(job, searches)
        if not (len(index) and view.seen.any()):
            self._slot.contents = None
            return False
        labels = read_keyed(job, self._keyed, len(view.seen)) if self._keyed else _UNLABELLED
        found = _shortlists(searches, view, labels, members)
        serves, shortlists = found is not None, found or []
        listed = union(*(shortlist.positions for shortlist in shortlists))
        # A checkpoint that is under way may not show yet. But a vacuum either moves the last rows,
        # or leaves a new gap in the rowids.
        last_coded = _last_coded(view)
        anchors = np.array([len(view.seen) - 1, last_coded])
        unlisted = union(view.new, view.own) if serves else view.new
        rowids = union(listed, unlisted, anchors[anchors >= 0])
        fetched: list[Batch] = []
        coded: list[Coded] = []

        def take(batch: Batch) -> None:
            fetched.append(replace(batch, series=Series.of([])))
            if len(rows := _part(batch, view.new)):
                coded.append(self._coded(index, rows))
            if serves and len(rows := _part(batch, unlisted)):
                for number, allowed in members.items() or [(None, unlisted)]:
                    if len(mine := _part(rows, allowed)):
                        searches.feed(mine, number)
            if len(rows := _part(batch, listed)):
                points = self._target.points(searches.all[0].scan.metric, rows)
                searches.measure(shortlists, points, rows.positions)

        job.read(self._fetch, take, keys=pa.array(rowids))
        expected = [(s.positions, s.marks) for s in shortlists]
        if last_coded >= 0:
            expected.append((anchors[1:], np.array([index.mark_at(last_coded) or 0], np.uint64)))
        # What was read of the table's rowids after the sighting may be from after a vacuum.
        unread = self._current and not (
            self._census or self._members or self._keyed or len(view.new)
        )
        lasted = unread or epochs.has_lasted(job.statement, self._rows.relation, self._now.epoch)
        lasted &= not self._current or len(view.seen) <= self._extent
        if not (lasted and _are_as_expected(fetched, rowids, expected)):
            self._slot.contents = replace(view.indexed, epoch=None)
            return False
        self._keep(job, view, coded, labels)
        self._slot.served += 1
        return serves

    def _keep(self, job: Job, view: View, coded: list[Coded], labels: Points) -> None:
        old, seen = view.indexed, view.seen
        if self._holds and not epochs.generated(job.statement, self._rows.relation):
            held = HeldRows(old.index, labels, None if view.is_whole else seen)
            now = job.statement.new_transaction()
            self._store(job, old, replace(old, held=held, labels=self._rows.labels, held_since=now))
        if self._current and not (coded or self._census):
            return
        index = old.index.adding(coded, seen)
        if len(index) == len(old.index) + len(view.new):
            has = np.pad(old.coded, (0, max(len(seen) - len(old.coded), 0)))
            has[view.new] = True
        else:  # a merge has dropped deleted rows
            positions = index.positions
            has = mask_of(positions[positions != GONE])
        gaps = max(old.gaps, len(seen) - self._now.stored)
        known = seen if self._now.settled else None
        self._store(
            job, old, Indexed(index, old.epoch, has, known, old.uncoded - len(view.new), gaps)
        )

    def _store(self, job: Job, old: Indexed, new: Indexed) -> None:
        indexes = job.statement.session.state(Indexes)
        with indexes.lock:  # another search may have brought it further meanwhile
            unchanged = not self._current or self._slot.contents is old
            if unchanged and indexes.make_room(self._slot, new.nbytes, job.room):
                self._slot.contents = new

    def _coded(self, index: Index, batch: Batch) -> Coded:
        points, bad = unchecked(self._target.metric(self._exact), batch)
        return index.coded(points.x, batch.positions, batch.labels.to_numpy(), bad)

    def _read_members(self, job: Job, searches: Searches) -> dict[int | None, np.ndarray]:
        """The sorted rowids of each search's `among`."""
        if not self._members:
            return {}
        numbers = searches.lists
        found = self._members.of(job, numbers)
        return {number: np.sort(rowids.to_numpy()) for number, rowids in zip(numbers, found)}


def _shortlists(
    searches: Searches, view: View, labels: Points, members: dict[int | None, np.ndarray]
) -> list[Shortlist] | None:
    """None if the searches must scan after all."""
    masks = {number: mask_of(rowids[rowids < len(view.seen)]) for number, rowids in members.items()}
    seen = None if view.is_whole else view.seen
    return searches.shortlists(view.indexed.index, labels, lambda s: masks.get(s.among, seen))


def _last_coded(view: View) -> int:
    """The last rowid that the caller sees and the index has; -1 if there is none."""
    for start in (max(len(view.seen) - len(view.new) - 64, 0), 0):
        coded = np.setdiff1d(
            start + np.flatnonzero(view.seen[start:]), view.new, assume_unique=True
        )
        if len(coded):
            return int(coded[-1])
    return -1


def _part(batch: Batch, rowids: np.ndarray) -> Batch:
    """The rows of a batch that have one of these sorted rowids."""
    kept = is_in(batch.positions, rowids) if len(rowids) else np.zeros(len(batch), bool)
    return batch if kept.all() else batch.take(np.flatnonzero(kept))


def _are_as_expected(
    fetched: list[Batch], rowids: np.ndarray, expected: list[tuple[np.ndarray, np.ndarray]]
) -> bool:
    """Whether all `rowids` were there, and the rows at each array of positions had its marks."""
    positions = np.concatenate([NO_ROWS, *(batch.positions for batch in fetched)])
    if len(positions) != len(rowids):
        return False
    marks = np.concatenate([batch.labels.to_numpy() for batch in fetched])[np.argsort(positions)]
    return all((marks[np.searchsorted(rowids, at)] == wanted).all() for at, wanted in expected)
