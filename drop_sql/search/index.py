"""A table's codes without its rows: it tells which few rows a search has to read."""

import threading

import numpy as np
import pyarrow as pa

from ..rows import is_in
from ..threads import parallel
from .bounds import Codes
from .leaves import Leaves
from .nearest import Goal, most_repeats
from .sketch import Asked, Sketch
from .space import Space
from .stream import Stream
from .sweep import Allowed, Hits, groups, in_two_steps, sweep, tightened


class Builder:
    """Codes a table of `rows` rows, which several threads may add in batches."""

    def __init__(self, space: Space, rows: int) -> None:
        self._coder, self._lock, self._count = space.coder, threading.Lock(), 0
        self._ids: list[pa.Array] = []
        self._columns: list[np.ndarray] = [
            np.empty(rows, np.int64),
            np.empty((rows, space.coder.width + 2), np.float32),
            np.empty(rows, np.float32),
            np.empty((rows, -(-space.d // 2)), np.uint8),
            np.empty((rows, 4), np.float32),
        ]

    def add(self, x: np.ndarray, positions: np.ndarray, ids: pa.Array) -> Codes:
        codes = self._coder(x)
        with self._lock:
            place, self._count = slice(self._count, self._count + len(x)), self._count + len(x)
            if pa.types.is_integer(ids.type):  # only `exclude` needs them
                self._ids.append(ids)
        for column, part in zip(
            self._columns, (positions, *codes, *Sketch.of(self._coder, x, codes))
        ):
            column[place] = part
        return codes

    def finish(self) -> "Index":
        positions, values, slack, *sketch = (column[: self._count] for column in self._columns)
        leaves = Leaves(Codes(values, slack), boxed=True)
        return Index(positions, pa.chunked_array(self._ids, pa.int64()), leaves, Sketch(*sketch))


class Index:
    def __init__(
        self, positions: np.ndarray, ids: pa.ChunkedArray, leaves: Leaves, sketch: Sketch
    ) -> None:
        self._positions, self._ids, self._leaves, self._sketch = positions, ids, leaves, sketch
        self._repeats: int | None = None
        width, d = leaves.tiles.shape[1] - 2, 2 * sketch.nibbles.shape[1]
        self.nbytes = self.bytes_for(len(positions), width, d)

    @staticmethod
    def bytes_for(rows: int, width: int, d: int) -> int:
        return rows * (4 * width + d // 2 + 52)

    def shortlist(self, stream: Stream, among: np.ndarray | None = None) -> np.ndarray | None:
        """The positions that `stream` must be fed; None if so many that a scan is faster.

        `among` holds the only positions that count, in order.
        """
        coder, reach = stream.space.coder, stream.nearest.reach
        codes, count = stream.coded(coder), self._rows_needed(stream.nearest.goal)
        most, allowed = len(self._positions) // 4, None
        if among is not None:
            # About so many rows are refused before `count` are allowed; only speed relies on it.
            refused = 2 * (count or 0) * len(self._positions) // len(among)
            allowed = Allowed(lambda _, row: is_in(self._positions[row], among), refused)

        def for_group(group: np.ndarray) -> np.ndarray | None:
            mine, limit = Codes(*(column[group] for column in codes)), coder.limit(reach[group])
            asked = Asked.of(coder, stream.queries[group], mine)
            kept: list[Hits] = []

            def sharpen(hits: Hits) -> None:
                kept[:] = [tightened([*kept, self._sketch.sharpen(hits, asked)], limit, count)]

            for hits in sweep(self._leaves, mine, limit, count, allowed):
                in_two_steps(sharpen, hits, limit, count)
                if len(kept[0].row) > max(most, 4 * len(group) * (count or 0)):
                    return None
            reach[group] = np.minimum(reach[group], coder.reach(limit))
            return kept[0].row if kept else np.empty(0, int)

        # Queries that are near each other visit the same leaves.
        found = parallel(for_group, groups(np.argsort(codes.values[:, 0]), count))
        if any(rows is None for rows in found):
            return None
        rows = np.sort(np.concatenate([rows for rows in found if rows is not None]))
        rows = rows[np.diff(rows, prepend=-1) > 0]  # np.unique hashes, which is far slower
        return self._positions[rows] if len(rows) <= most else None

    def _rows_needed(self, goal: Goal) -> int | None:
        if goal.exclude is None or goal.depth is None:
            return goal.depth
        self._repeats = self._repeats or most_repeats(self._ids)
        return goal.depth * self._repeats
