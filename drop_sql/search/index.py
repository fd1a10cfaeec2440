"""The codes of a source's rows, without the rows: they tell which few a search has to measure.

An index never changes. Adding rows gives a new one that shares the old segments, so any number of
threads can search one while another is made.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..threads import parallel
from .bounds import Coder, Codes
from .leaves import Layout, Leaves
from .scan import Scan
from .sizes import Sizes
from .sketch import QueryResiduals, Sketch
from .sweep import Filter, Hits, groups, in_two_steps, sweep, tightened

GONE = -1  # the position of a row that is no longer in the source
RATIO = 8  # each segment has at least this many times the rows of the next, so there are few
ROW_BYTES = 57  # beside the coordinates and the sketch's levels


@dataclass(frozen=True)
class Coded:
    """Rows on their way into a segment."""

    positions: np.ndarray  # in the source
    marks: np.ndarray  # a digest of each series, by which a row is known again after it has moved
    bad: np.ndarray  # whether it has a gap or the wrong length, so that a search must fail on it
    codes: Codes
    sketch: Sketch | None  # codes that keep every coordinate are tight without one

    @classmethod
    def of(
        cls, coder: Coder, x: np.ndarray, positions: np.ndarray, marks: np.ndarray, bad: np.ndarray
    ) -> "Coded":
        """Code the points `x`."""
        codes = coder(x)
        return cls(
            positions, marks, bad, codes, Sketch.of(coder, x, codes) if coder.reduces else None
        )

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        """The rows of all `parts`, one after another."""
        return parts[0]._with([np.concatenate(c) for c in zip(*(p._columns() for p in parts))])

    def where(self, kept: np.ndarray) -> "Coded":
        """The rows that the mask `kept` marks."""
        return self if kept.all() else self._with([column[kept] for column in self._columns()])

    def _columns(self) -> list[np.ndarray]:
        return [self.positions, self.marks, self.bad, *self.codes, *(self.sketch or ())]

    def _with(self, c: list[np.ndarray]) -> "Coded":
        return Coded(
            c[0], c[1], c[2], Codes(c[3], c[4]), Sketch(c[5], c[6]) if self.sketch else None
        )


@dataclass(frozen=True)
class Segment:
    """Rows whose codes are sorted into leaves together."""

    positions: np.ndarray
    marks: np.ndarray
    bad: np.ndarray  # the indices of the bad rows
    leaves: Leaves
    sketch: Sketch | None

    @classmethod
    def of(cls, rows: Coded, sizes: Sizes) -> "Segment":
        """Sort coded rows into leaves."""
        leaves = Leaves(rows.codes, Layout.BOXED if rows.sketch else Layout.PLAIN, sizes)
        return cls(rows.positions, rows.marks, np.flatnonzero(rows.bad), leaves, rows.sketch)

    def coded(self) -> Coded:
        """The rows again, to be merged with others."""
        bad = np.zeros(len(self.positions), bool)
        bad[self.bad] = True
        return Coded(self.positions, self.marks, bad, self.leaves.codes(len(bad)), self.sketch)


@dataclass(frozen=True)
class Shortlist:
    """The pairs of a row and a query that must be measured, in the order of the rows."""

    positions: np.ndarray
    marks: np.ndarray
    queries: np.ndarray

    def pairs(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that have a row at one of `positions`, each with its index into those."""
        first = np.searchsorted(self.positions, positions)
        counts = np.searchsorted(self.positions, positions, "right") - first
        row = np.repeat(np.arange(len(positions)), counts)
        return np.arange(len(row)) + (first + counts - counts.cumsum())[row], row


@dataclass(frozen=True)
class Index:
    """Segments of codes, the largest first. A mask says, by position, which rows a search sees."""

    coder: Coder
    sizes: Sizes
    segments: tuple[Segment, ...] = ()

    def __len__(self) -> int:
        return sum(len(segment.positions) for segment in self.segments)

    @property
    def positions(self) -> np.ndarray:
        """Those of all its rows."""
        return np.concatenate([np.empty(0, int), *(segment.positions for segment in self.segments)])

    def bytes_for(self, rows: int) -> int:
        """The memory that so many rows take."""
        return rows * (4 * self.coder.width + self.coder.reduces * self.coder.d // 2 + ROW_BYTES)

    def adding(self, parts: Sequence[Coded], live: np.ndarray | None = None) -> "Index":
        """With more rows. A merge drops the rows whose positions are not marked in `live`."""
        segments, parts = list(self.segments), list(parts)
        count = sum(len(part.positions) for part in parts)
        littered = live is not None and len(self) + count > 1.25 * np.count_nonzero(live)
        while segments and (littered or len(segments[-1].positions) < RATIO * count):
            parts.insert(0, old := segments.pop().coded())
            count += len(old.positions)
        if parts:
            rows = Coded.joined(parts) if len(parts) > 1 else parts[0]
            rows = rows if live is None else rows.where(_seen(live, rows.positions))
            segments += [Segment.of(rows, self.sizes)] if len(rows.positions) else []
        return replace(self, segments=tuple(segments))

    def moved_to(self, positions: np.ndarray, marks: np.ndarray) -> tuple["Index", np.ndarray]:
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
        moved = (replace(s, positions=p) for s, p in zip(self.segments, np.split(new, cuts)))
        return replace(self, segments=tuple(moved)), np.sort(positions[order[~known]])

    def mark_at(self, position: int) -> int | None:
        """The mark of the row at `position`, if there is one."""
        for segment in reversed(self.segments):
            # Rows are mostly in order, and the last one is what callers ask for.
            for part in (slice(-4_096, None), slice(None)):
                if len(found := np.flatnonzero(segment.positions[part] == position)):
                    return int(segment.marks[part][found[0]])
        return None

    def shortlist(self, scan: Scan, mask: np.ndarray | None) -> Shortlist | None:
        """What `scan` must measure among the rows in `mask`; None if so much that a scan is faster.

        Under `exclude` that holds only if no two rows on the list have one id.
        """
        for segment in self.segments:
            bad = (
                segment.bad
                if mask is None
                else segment.bad[_seen(mask, segment.positions[segment.bad])]
            )
            if len(bad):  # measuring it gives the error, with its id
                return Shortlist(
                    segment.positions[bad[:1]], segment.marks[bad[:1]], np.zeros(1, int)
                )
        codes, count = scan.coded(self.coder), scan.nearest.goal.depth
        # Queries that are near each other visit the same leaves.
        sets = groups(np.argsort(codes.values[:, 0]), count, len(self), self.sizes)
        found = parallel(lambda group: list(self._candidates(scan, codes, group, mask)), sets)
        if any(len(parts) < len(self.segments) for parts in found):
            return None
        positions, marks, queries = map(
            np.concatenate, zip(*(part for parts in found for part in parts))
        )
        order = np.argsort(positions)
        return Shortlist(positions[order], marks[order], queries[order])

    def _candidates(
        self, scan: Scan, codes: Codes, group: np.ndarray, mask: np.ndarray | None
    ) -> Iterator[tuple[Any, ...]]:
        """For each segment, the positions, marks and queries of its pairs; nothing if too many."""
        radius, count, mine = scan.nearest.radius, scan.nearest.goal.depth, codes.take(group)
        limit, most = (
            self.coder.limit(radius[group]),
            max(len(self) // 4, 4 * len(group) * (count or 0)),
        )
        asked = (
            QueryResiduals.of(self.coder, scan.queries[group], mine) if self.coder.reduces else None
        )
        share = 1 if mask is None else len(self) / (int(np.count_nonzero(mask)) or 1)
        starts = np.cumsum([0, *(len(segment.positions) for segment in self.segments)])
        kept = Hits(group[:0], group[:0], limit[:0], limit[:0])  # rows count through all segments
        for segment, start in zip(self.segments, starts):

            def keep(
                hits: Hits, sketch: Sketch | None = segment.sketch, start: int = start
            ) -> None:
                nonlocal kept
                hits = sketch.sharpen(hits, asked) if sketch and asked else hits
                kept = tightened([kept, hits._replace(row=hits.row + start)], limit, count)

            only = (
                Filter() if mask is None else _Masked(segment, mask, 2 * (count or 0) * (share - 1))
            )
            for hits in sweep(segment.leaves, mine, limit, count, only, self.sizes):
                in_two_steps(keep, hits, limit, count)
                if len(kept.row) > most:
                    return
        radius[group] = np.minimum(radius[group], self.coder.radius(limit))
        for segment, start, stop in zip(self.segments, starts, starts[1:]):
            hits = kept.where((start <= kept.row) & (kept.row < stop))
            yield (
                segment.positions[hits.row - start],
                segment.marks[hits.row - start],
                group[hits.query],
            )


class _Masked(Filter):
    """Allows the rows of a segment whose positions are marked in `mask`."""

    def __init__(self, segment: Segment, mask: np.ndarray, refused: float) -> None:
        self._positions, self._mask = segment.positions, mask
        self.most_refused = max(int(refused), 0)  # an estimate is enough

    def allows(self, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        return _seen(self._mask, self._positions[row])


def _seen(mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return mask.take(positions, mode="clip") & (positions > GONE) & (positions < len(mask))
