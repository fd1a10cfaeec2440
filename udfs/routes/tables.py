"""Searching a table through its index, which follows its writes.

A search masks the deleted rows, and reads the new ones along with its shortlist, coding them for
the next.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from drop_sql.arithmetic import is_in
from drop_sql.search.index import Coded, Shortlist
from drop_sql.search.leaves import GONE
from drop_sql.search.points import Points
from drop_sql.series import Series
from drop_sql.source import Batch

from ..runtime.job import AnyRead, Job
from ..runtime.session import Statement
from ..sources import databases
from ..sources.members import Members
from ..sources.source import SqlSource
from . import epochs
from .cache import Indexes, Slot
from .epochs import Sighting
from .held import HeldRows, HeldTable
from .rowids import (
    NO_ROWS,
    keyed,
    mask_of,
    read_keyed,
    read_marks_from,
    union,
)
from .searches import Searches
from .target import Target
from .views import Building, Following, Indexed, Recognising, View, coded

_UNLABELLED = Points.bare(pa.nulls(0))

Suits = Callable[[Searches], bool]  # whether a call's searches may use the index, or earn one


def offered(
    statement: Statement, target: Target, fetched: int
) -> TableIndex | HeldTable | Waiting | None:
    """The route for the state that the index is in; None unless the table's epoch can be told."""
    source, indexes = target.table, statement.session.state(Indexes)
    table, d = source.relation, target.record.model.d
    if not (table.has_rowids and (now := epochs.sight(statement, table))):
        return None
    exact = target.entry not in indexes.inexact
    slot = target.slot(indexes, exact, databases.as_first_seen(statement, table.path[0]).oid)
    kept: Indexed | None = slot.contents
    following = Following(kept, now, source) if kept and kept.epoch == now.epoch else None
    if following and following.tail > following.kept.uncoded:
        kept = following = None
    can_hold = bool(exact and source.labels and now.settled and table.size)
    holds = bool(can_hold and following and following.is_still and following.kept.index.held)
    if holds and kept and (held := _held(statement, kept, source)):
        slot.served += 1
        return HeldTable(held, target)
    numbers = (table.size or now.stored) * d
    may_hold = can_hold and numbers * np.float32().nbytes <= source.sizes.small
    suits = partial(Searches.suit_an_index, exact=exact, may_hold=may_hold)
    if numbers < source.sizes.large and not holds:
        # Reading a few rows of a small table costs as much as reading all. Only holding them pays.
        if not can_hold:
            return None
        if not slot.is_due(state := (now, table.size), source.sizes.rest):
            return Waiting(slot, state, suits)
    elif not (following or slot.is_due(now.epoch)):
        return Waiting(slot, now.epoch, suits)
    way = following or (
        Recognising(slot, kept, now, source) if kept else Building(slot, now, source)
    )
    return TableIndex(target, slot, now, suits, way, fetched, holds)


def _held(statement: Statement, kept: Indexed, source: SqlSource) -> HeldRows | None:
    """The held rows of a table that is still, if nothing has changed since their ids were read.

    An UPDATE in place leaves the table unsettled until the next checkpoint. That may be under way
    and not show yet, but then the last row has moved, or is no longer the last.
    """
    # An older snapshot may have as many rows, and yet other ones. Only a read of its own tells.
    if not kept.held or kept.labels != source.labels or statement.transaction <= kept.held_since:
        return None
    last = len(kept.held.rows) - 1
    is_last = read_marks_from(statement, source, last) == [(last, kept.index.mark_at(last))]
    return kept.held if is_last else None


class Waiting:
    """See `choice.IndexRoute`. It counts the scans in one state, until an index is due."""

    expects_to_serve, may_need_scan = False, True

    def __init__(self, slot: Slot[Indexed], state: object, suits: Suits) -> None:
        self._slot, self._state, self._suits = slot, state, suits
        self.stages: list[list[AnyRead]] = []

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        if self._suits(searches):
            self._slot.note_scan(self._state)
        return False


class TableIndex:
    """See `choice.IndexRoute`. Its reads are those of its `way`, and then a fetch."""

    expects_to_serve = may_need_scan = True

    def __init__(
        self,
        target: Target,
        slot: Slot[Indexed],
        now: Sighting,
        suits: Suits,
        way: Following | Recognising | Building,
        fetched: int,
        holds: bool,
    ) -> None:
        """If it `holds`, it keeps the ids and keys, so that later searches need read nothing."""
        self._target, self._slot, self._now, self._suits = target, slot, now, suits
        self._way, self._holds, self._rows = way, holds, target.table.marked()
        self._following = way if isinstance(way, Following) else None
        by_id = holds or target.excludes or target.without is not None
        self._members = target.among and Members.by_rowid(self._rows, target.among)
        self._keyed = keyed(self._rows, by_id) if by_id or target.rules else None
        tail = max(self._following.tail, 0) if self._following else 0
        self._fetch = self._rows.fetch(fetched + tail)
        reads = *way.reads, self._members and self._members.read, self._keyed, self._fetch
        self.stages: list[list[AnyRead]] = [[read] for read in reads if read]

    def serve(self, job: Job, searches: Searches) -> bool:
        """See `choice.IndexRoute`."""
        if not self._suits(searches):
            return False
        metric = searches.all[0].scan.metric
        if self._following:
            return self._search(job, searches, self._following.view(job, metric))
        with self._slot.working() as mine:
            if not mine or self._rows.series in epochs.generated(
                job.statement, self._rows.relation
            ):
                return False
            view = self._way.view(job, metric)
            return view is not None and self._search(job, searches, view)

    def _search(self, job: Job, searches: Searches, view: View) -> bool:
        """Measure the shortlists and all rows that the index lacks, and keep what was learned."""
        index, members = view.indexed.index, self._read_members(job, searches)
        if not (len(index) and view.seen.any()):
            self._slot.contents = None
            return False
        labels = read_keyed(job, self._keyed, len(view.seen)) if self._keyed else _UNLABELLED
        # Searches that want too many rows to fetch only keep the index up, until it holds them.
        found = _shortlists(searches, view, labels, members) if searches.want_few else None
        serves, shortlists = found is not None, found or []
        listed = union(*(shortlist.positions for shortlist in shortlists))
        # A checkpoint that is under way may not show yet. But a vacuum either moves the last rows,
        # or leaves a new gap in the rowids.
        last_coded = _last_coded(view)
        anchors = np.array([len(view.seen) - 1, last_coded])
        unlisted = union(view.new, view.own) if serves else view.new
        rowids = union(listed, unlisted, anchors[anchors >= 0])
        fetched: list[Batch] = []
        added: list[Coded] = []
        metric = searches.all[0].scan.metric

        def take(batch: Batch) -> None:
            fetched.append(replace(batch, series=Series.of([])))
            if len(rows := _part(batch, view.new)):
                added.append(coded(index, metric, rows))
            if serves and len(rows := _part(batch, unlisted)):
                for number, allowed in members.items() or [(None, unlisted)]:
                    if len(mine := _part(rows, allowed)):
                        searches.feed(mine, number)
            if len(rows := _part(batch, listed)):
                points = self._target.points(metric, rows)
                searches.measure(shortlists, points, rows.positions)

        job.read(self._fetch, take, keys=pa.array(rowids))
        expected = [(s.positions, s.marks) for s in shortlists]
        if last_coded >= 0:
            expected.append((anchors[1:], np.array([index.mark_at(last_coded) or 0], np.uint64)))
        if not (self._has_lasted(job, view) and _are_as_expected(fetched, rowids, expected)):
            self._slot.contents = replace(view.indexed, epoch=None)
            return False
        self._keep(job, view, added, labels)
        self._slot.served += 1
        return serves

    def _has_lasted(self, job: Job, view: View) -> bool:
        """Any rowids that were read after the sighting, but for the marked ones, may have moved."""
        if self._following and len(view.seen) > self._following.extent:
            return False
        if self._following and self.stages == [[self._fetch]] and not len(view.new):
            return True
        return epochs.has_lasted(job.statement, self._rows.relation, self._now.epoch)

    def _keep(self, job: Job, view: View, added: list[Coded], labels: Points) -> None:
        old, seen = view.indexed, view.seen
        if self._holds and not epochs.generated(job.statement, self._rows.relation):
            held = HeldRows(old.index, labels, None if view.is_whole else seen)
            now = job.statement.new_transaction()
            self._store(job, old, replace(old, held=held, labels=self._rows.labels, held_since=now))
        if self._following and not (added or self._following.reads):
            return
        index = old.index.adding(added, seen)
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
            unchanged = not self._following or self._slot.contents is old
            if unchanged and indexes.make_room(self._slot, new.nbytes, job.room):
                self._slot.contents = new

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
        seen = start + np.flatnonzero(view.seen[start:])
        if len(known := np.setdiff1d(seen, view.new, assume_unique=True)):
            return int(known[-1])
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
