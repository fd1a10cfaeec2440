"""A table's codes without its rows: it tells which few rows a search has to read."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arithmetic import is_in
from ..threads import parallel
from .bounds import Coder, Codes
from .leaves import Layout, Leaves
from .metric import Metric
from .scan import Scan
from .sketch import QueryResiduals, Sketch
from .sweep import Filter, Hits, groups, in_two_steps, sweep, tightened
from .topk import Goal, most_repeats


class Builder:
    """Codes a table of `rows` rows, which several threads may add in batches."""

    def __init__(self, metric: Metric, rows: int) -> None:
        self._coder, self._lock, self._count = metric.coder, threading.Lock(), 0
        self._sizes = metric.sizes
        self._ids: list[pa.Array] = []
        self._bad = [np.empty(0, np.int64)]
        self._columns: list[np.ndarray] = [
            np.empty(rows, np.int64),
            np.empty((rows, metric.coder.width + 2), np.float32),
            np.empty(rows, np.float32),
        ]
        if metric.coder.reduces:
            self._columns += Sketch.empty(rows, metric.d)

    def add(self, x: np.ndarray, positions: np.ndarray, ids: pa.Array, bad: np.ndarray) -> Codes:
        """Add the points `x` and give their codes. `bad` marks rows that a search must fail on."""
        codes = self._coder(x)
        with self._lock:
            place, self._count = slice(self._count, self._count + len(x)), self._count + len(x)
            self._bad.append(positions[bad])
            if pa.types.is_integer(ids.type):  # only `exclude` needs them
                self._ids.append(ids)
        sketch = Sketch.of(self._coder, x, codes) if self._coder.reduces else ()
        for column, part in zip(self._columns, (positions, *codes, *sketch)):
            column[place] = part
        return codes

    def finish(self) -> "Index":
        """The index of all the rows that were added."""
        positions, values, slack, *sketch = (column[: self._count] for column in self._columns)
        layout = Layout.BOXED if self._coder.reduces else Layout.PLAIN
        leaves = Leaves(Codes(values, slack), layout, self._sizes)
        ids, size = pa.chunked_array(self._ids, pa.int64()), bytes_for(self._count, self._coder)
        bad = np.sort(np.concatenate(self._bad))
        return Index(positions, ids, bad, leaves, Sketch(*sketch) if sketch else None, size)


def bytes_for(rows: int, coder: Coder) -> int:
    """The memory that an index of so many rows takes."""
    return rows * (4 * coder.width + coder.reduces * coder.d // 2 + 52)


class Shortlist(NamedTuple):
    """The pairs of a row and a query that must be measured, in the order of the rows."""

    positions: np.ndarray
    queries: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The positions to read, each once."""
        # They are sorted already, so this is far faster than np.unique.
        return self.positions[np.diff(self.positions, prepend=-1) > 0]

    def pairs(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries that want the rows at `positions`, each with its index into those."""
        first = np.searchsorted(self.positions, positions)
        counts = np.searchsorted(self.positions, positions, "right") - first
        row = np.repeat(np.arange(len(positions)), counts)
        return self.queries[np.arange(len(row)) + (first + counts - counts.cumsum())[row]], row


class _Among(Filter):
    """Allows the rows whose `positions` are among the sorted `members`."""

    def __init__(self, positions: np.ndarray, members: np.ndarray, count: int) -> None:
        self._positions, self._members = positions, members
        self.most_refused = 2 * count * len(positions) // len(members)  # an estimate is enough

    def allows(self, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        return is_in(self._positions[row], self._members)


@dataclass(eq=False)
class Index:
    """The codes of a table's rows in leaves, with each row's position in the table.

    Codes in a basis come with a sketch. Those that keep every coordinate are tight without one.
    """

    _positions: np.ndarray
    _ids: pa.ChunkedArray
    _bad: np.ndarray  # the positions of rows with a gap or of the wrong length
    _leaves: Leaves
    _sketch: Sketch | None
    nbytes: int
    _repeats: int | None = None

    def shortlist(self, scan: Scan, among: np.ndarray | None = None) -> Shortlist | None:
        """What `scan` must measure; None if so much that a scan is faster.

        `among` holds the only positions that count, in order.
        """
        if len(bad := self._bad if among is None else self._bad[is_in(self._bad, among)]):
            return Shortlist(bad[:1], np.zeros(1, int))  # reading it gives the error, with its id
        coder, radius = scan.metric.coder, scan.nearest.radius
        codes, count = scan.coded(coder), self._rows_needed(scan.nearest.goal)
        most, sizes = len(self._positions) // 4, scan.metric.sizes
        only = Filter() if among is None else _Among(self._positions, among, count or 0)

        def for_group(group: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
            mine, limit = codes.take(group), coder.limit(radius[group])
            asked = self._sketch and QueryResiduals.of(coder, scan.queries[group], mine)
            kept: list[Hits] = []

            def sharpen(hits: Hits) -> None:
                if self._sketch and asked:
                    hits = self._sketch.sharpen(hits, asked)
                kept[:] = [tightened([*kept, hits], limit, count)]

            for hits in sweep(self._leaves, mine, limit, count, only, sizes):
                in_two_steps(sharpen, hits, limit, count)
                if len(kept[0].row) > max(most, 4 * len(group) * (count or 0)):
                    return None
            radius[group] = np.minimum(radius[group], coder.radius(limit))
            return (kept[0].row, group[kept[0].query]) if kept else (group[:0], group[:0])

        # Queries that are near each other visit the same leaves.
        sets = groups(np.argsort(codes.values[:, 0]), count, len(self._positions), sizes)
        if None in (found := parallel(for_group, sets)):
            return None
        rows, queries = map(np.concatenate, zip(*found))
        order = np.argsort(positions := self._positions[rows])
        return Shortlist(positions[order], queries[order])

    def _rows_needed(self, goal: Goal) -> int | None:
        if goal.exclude is None or goal.depth is None:
            return goal.depth
        self._repeats = self._repeats or most_repeats(self._ids)
        return goal.depth * self._repeats
