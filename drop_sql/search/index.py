"""A table's codes without its rows: it tells which few rows a search has to read."""

import numpy as np
import pyarrow as pa

from ..threads import CORES, parallel, spans
from .bounds import Codes
from .leaves import Leaves
from .nearest import Goal
from .stream import Stream
from .sweep import PENDING, sweep

GROUP = 512  # queries swept together


class Index:
    def __init__(self, parts: list[tuple[np.ndarray, pa.Array, Codes]]) -> None:
        """From batches of positions, ids and codes. Empties the list."""
        positions, ids, codes = zip(*parts)
        parts.clear()
        whole, codes = Codes(*map(np.concatenate, zip(*codes))), ()
        self._leaves = Leaves(whole, boxed=True)
        self._leaves.rows = np.concatenate(positions)[self._leaves.rows]
        self._ids = pa.concat_arrays(ids) if pa.types.is_integer(ids[0].type) else ids[0][:1]
        self._repeats: int | None = None

    @staticmethod
    def bytes_for(rows: int, width: int) -> int:
        return rows * (4 * width + 28)

    @property
    def nbytes(self) -> int:
        return self._leaves.nbytes + self._ids.nbytes

    def shortlist(self, stream: Stream) -> np.ndarray | None:
        """The positions that `stream` must be fed; None if so many that a scan is faster."""
        coder, nearest = stream.space.coder, stream.nearest
        codes, count = stream.coded(coder), self._rows_needed(nearest.goal)
        most = self._leaves.rows.size // 4
        # Queries that are near each other visit the same leaves.
        order = np.argsort(codes.values[:, 0])
        size = min(GROUP, PENDING // (4 * (count or 1)), max(-(-len(order) // CORES), 16))
        found: list[np.ndarray] = [np.empty(0, int)]

        def sweep_group(part: slice) -> bool:
            group, rows = order[part], np.empty(0, int)
            limit = coder.limit(nearest.reach[group])
            for hits in sweep(self._leaves, Codes(*(c[group] for c in codes)), limit, count):
                rows = _distinct(np.concatenate([rows, hits.row]))
                if len(rows) > most:
                    return False
            nearest.reach[group] = np.minimum(nearest.reach[group], coder.reach(limit))
            found.append(rows)
            return True

        if not all(parallel(sweep_group, spans(len(order), size))):
            return None
        rows = _distinct(np.concatenate(found))
        return rows if len(rows) <= most else None

    def _rows_needed(self, goal: Goal) -> int | None:
        if goal.exclude is None or goal.depth is None:
            return goal.depth
        self._repeats = self._repeats or Goal(1, 0).rows_needed(self._ids)
        return goal.depth * (self._repeats or 1)


def _distinct(rows: np.ndarray) -> np.ndarray:
    """np.unique hashes, which is many times slower here."""
    rows.sort()
    return rows[np.append(True, rows[1:] != rows[:-1])] if len(rows) else rows
