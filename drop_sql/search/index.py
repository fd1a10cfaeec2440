"""The codes of a source's rows: they tell which few a search has to read.

An index never changes. Adding rows gives a new one that shares the old segments, so any number of
threads can search one while another is made.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..threads import parallel
from . import sketch
from .codes import Coder
from .filters import first_allowed
from .kernels.records import Hits, Sieve
from .leaves import GONE, Leaves
from .scan import Scan
from .sizes import Sizes
from .sweep import Sweep, groups

RATIO = 8  # each segment has at least this many times the rows of the next, so there are few
ROW_BYTES = 16  # for a row's position and its mark


class Coded(NamedTuple):
    """Rows on their way into a segment."""

    positions: np.ndarray  # in the source
    marks: np.ndarray  # a digest of each series, by which a row is known again after it has moved
    bad: np.ndarray  # whether it has a gap or the wrong length, so that a search must fail on it
    codes: np.ndarray
    details: np.ndarray  # the points, their sketches, or nothing: see `Index.details`

    def where(self, kept: np.ndarray) -> Coded:
        """The rows that the mask `kept` marks."""
        return self if kept.all() else Coded(*(column[kept] for column in self))


@dataclass(frozen=True)
class Segment:
    """Rows whose codes are sorted into leaves together. Its arrays go by their slots."""

    leaves: Leaves
    marks: np.ndarray
    bad: np.ndarray  # the slots of the bad rows
    details: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Coded], boxed: bool, sizes: Sizes) -> Segment:
        """Sort coded rows into leaves."""
        positions, marks, bad, codes = (np.concatenate(c) for c in list(zip(*parts))[:4])
        leaves = Leaves.of(codes, None if boxed else np.arange(len(codes)), sizes)
        order, slots = leaves.positions, np.empty(len(codes), int)
        slots[order] = np.arange(len(order))
        type = np.result_type(*{part.details.dtype for part in parts})
        details = np.empty((len(codes), parts[0].details.shape[1]), type)
        placed = np.split(slots, np.cumsum([len(part.codes) for part in parts[:-1]], dtype=int))
        parallel(lambda n: details.__setitem__(placed[n], parts[n].details), range(len(parts)))
        return cls(leaves, marks[order], np.flatnonzero(bad[order]), details).at(positions[order])

    @property
    def positions(self) -> np.ndarray:
        """Those of its rows in the source."""
        return self.leaves.positions

    @cached_property
    def last_slots(self) -> np.ndarray:
        """Those of the rows with the highest positions."""
        return np.flatnonzero(self.positions > self.positions.max() - 4_096)

    def slots_of(self, live: np.ndarray | None) -> np.ndarray:
        """Those of the rows whose positions are marked in `live`; with None, of all."""
        return (
            np.arange(len(self.marks))
            if live is None
            else np.flatnonzero(_seen(live, self.positions))
        )

    def at(self, positions: np.ndarray) -> Segment:
        """The same rows at other positions."""
        return replace(self, leaves=replace(self.leaves, positions=positions))

    def coded(self) -> Coded:
        """The rows again, to be merged with others."""
        bad = np.zeros(len(self.marks), bool)
        bad[self.bad] = True
        return Coded(self.positions, self.marks, bad, self.leaves.codes(), self.details)


class Shortlist(NamedTuple):
    """The pairs of a row and a query that may be results, in the order of the rows."""

    positions: np.ndarray
    marks: np.ndarray
    queries: np.ndarray
    low: np.ndarray  # a lower bound on each distance, or NaN for a bad row; exact if rows are held

    @property
    def has_bad_row(self) -> bool:
        """Whether the search must fail. Then that row is the only one."""
        return bool(np.isnan(self.low[:1]).any())

    def pairs(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that have a row at one of `positions`, each with its index into those."""
        first = np.searchsorted(self.positions, positions)
        counts = np.searchsorted(self.positions, positions, "right") - first
        row = np.repeat(np.arange(len(positions)), counts)
        return np.arange(len(row)) + (first + counts - counts.cumsum())[row], row


@dataclass(frozen=True)
class Index:
    """Segments of codes, the largest first."""

    coder: Coder
    sizes: Sizes
    held: np.dtype | None = None  # the type of the points, if it holds them
    segments: tuple[Segment, ...] = ()

    def __len__(self) -> int:
        return sum(len(segment.positions) for segment in self.segments)

    @property
    def positions(self) -> np.ndarray:
        """Those of all its rows."""
        return np.concatenate([np.empty(0, int), *(segment.positions for segment in self.segments)])

    @property
    def has_bad_rows(self) -> bool:
        """Whether a search may have to fail."""
        return any(len(segment.bad) for segment in self.segments)

    @property
    def sketches(self) -> bool:
        """Whether it keeps sketches. Codes that keep every coordinate are tight without."""
        return self.held is None and self.coder.reduces

    def bytes_for(self, rows: int) -> int:
        """The memory that so many rows take."""
        details = 4 * sketch.words(self.coder.d) * self.sketches
        details += 0 if self.held is None else self.held.itemsize * self.coder.d
        return rows * (ROW_BYTES + 4 * self.coder.words + details)

    def coded(
        self, x: np.ndarray, positions: np.ndarray, marks: np.ndarray, bad: np.ndarray
    ) -> Coded:
        """Points, ready to be added."""
        if self.sketches:
            return Coded(positions, marks, bad, *sketch.sketched(self.coder, x))
        details = np.empty((len(x), 0), np.float32) if self.held is None else x
        return Coded(positions, marks, bad, self.coder(x), details)

    def adding(self, parts: Sequence[Coded], live: np.ndarray | None = None) -> Index:
        """With more rows. A merge drops the rows whose positions are not marked in `live`."""
        segments, parts = list(self.segments), list(parts)
        count = sum(len(part.positions) for part in parts)
        littered = live is not None and len(self) + count > 1.25 * np.count_nonzero(live)
        while segments and (littered or len(segments[-1].positions) < RATIO * count):
            parts.insert(0, old := segments.pop().coded())
            count += len(old.positions)
        if live is not None:
            parts = [part.where(_seen(live, part.positions)) for part in parts]
        if any(len(part.positions) for part in parts):
            segments.append(Segment.of(parts, self.coder.boxes, self.sizes))
        return replace(self, segments=tuple(segments))

    def moved_to(self, positions: np.ndarray, marks: np.ndarray) -> tuple[Index, np.ndarray]:
        """The index of a source that now has these rows, and the positions of any it lacks."""
        old = np.concatenate([segment.marks for segment in self.segments])
        old_order, order = np.argsort(old), np.argsort(marks)
        old, marks = old[old_order], marks[order]
        # Equal series have equal codes, so the nth row with a mark takes the nth old one with it.
        at = np.searchsorted(old, marks) + np.arange(len(marks)) - np.searchsorted(marks, marks)
        known = (at < len(old)) & (old[at.clip(max=len(old) - 1)] == marks)
        new = np.full(len(old), GONE)
        new[old_order[at[known]]] = positions[order[known]]
        cuts = np.cumsum([len(segment.positions) for segment in self.segments])
        moved = (s.at(p) for s, p in zip(self.segments, np.split(new, cuts)))
        return replace(self, segments=tuple(moved)), np.sort(positions[order[~known]])

    def mark_at(self, position: int) -> int | None:
        """The mark of the row at `position`, if there is one. It is quickest for the last rows."""
        for last in (True, False):
            for segment in reversed(self.segments):
                slots = segment.last_slots if last else slice(None)
                if len(found := np.flatnonzero(segment.positions[slots] == position)):
                    return int(segment.marks[slots][found[0]])
        return None

    def shortlist(self, scan: Scan, sieve: Sieve, most: int) -> Shortlist | None:
        """What `scan` needs of the rows that pass the sieve; None if that is over `most` pairs."""
        for segment in self.segments:
            if bad := first_allowed(sieve, segment.positions[segment.bad]):
                query, position = bad  # reading it gives the error, with its id
                found = position, self.mark_at(position), query, np.nan
                return Shortlist(*(np.array([v], t) for v, t in zip(found, "qQqd")))
        sets = groups(np.arange(len(scan.x)), scan.goal.count, len(self), self.sizes)
        share = most // len(sets)
        lists = parallel(
            lambda group: self._listed(scan, group, sieve.of_queries(group), share), sets
        )
        if not all(lists):
            return None
        columns = [np.concatenate(c) for c in zip(*(part for parts in lists for part in parts))]
        order = np.argsort(columns[0])
        return Shortlist(*(column[order] for column in columns))

    def _listed(self, scan: Scan, group: np.ndarray, sieve: Sieve, most: int) -> list[Shortlist]:
        """The pairs of some queries, in parts; none if they are too many."""
        x, radius = scan.x[group], scan.nearest.radius
        sweep = Sweep(
            self.coder, self.coder.queries(x), radius[group], scan.goal.count, sieve, self.sizes
        )
        sketched = sketch.SketchQueries.of(self.coder, x) if self.sketches else None
        kept = [(self.segments[0], Hits(group[:0], group[:0], radius[:0], radius[:0]))]
        added = 0
        for segment in self.segments:
            for hits in sweep.over(segment.leaves):
                if sketched:
                    hits = sweep.sharpened_by(segment.details, segment.leaves, sketched, hits)
                elif self.held is not None:
                    positions = segment.positions[hits.slot]
                    hits = sweep.measured_by(segment.details, hits.slot, positions, x, hits)
                kept.append((segment, hits))
                if (added := added + len(hits.slot)) > most:
                    kept, added = [(segment, sweep.within(hits)) for segment, hits in kept], 0
                    if sum(len(hits.slot) for _, hits in kept) > most:
                        return []
        radius[group] = sweep.radius
        left = ((segment, sweep.within(hits)) for segment, hits in kept)
        return [
            Shortlist(s.positions[h.slot], s.marks[h.slot], group[h.query], h.low) for s, h in left
        ]


def _seen(mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return mask.take(positions, mode="clip") & (positions > GONE) & (positions < len(mask))
