"""All of a source's points at once, for the work that needs them: on disk if they are many."""

import tempfile
import threading
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from drop_sql.source import Batch


class Held(NamedTuple):
    x: np.ndarray  # in no order
    ids: pa.Array
    positions: np.ndarray


class Holder:
    """A sink that keeps `points(batch)`, which has `d` columns."""

    def __init__(self, points: Callable[[Batch], np.ndarray], d: int, room: int) -> None:
        self._points, self._d, self._room = points, d, room
        self._parts: list[Held] = []
        self._spill: IO[bytes] | None = None
        self._bytes = self._spilled = 0
        self._lock = threading.Lock()

    def __call__(self, batch: Batch) -> None:
        x = self._points(batch)
        with self._lock:
            self._parts.append(Held(x, batch.ids, batch.positions))
            self._bytes += x.nbytes
            if self._bytes > self._room // 2:  # joining the parts needs as much again
                self._write()

    def held(self) -> Held:
        parts, self._parts = self._parts, []
        if not parts:
            return Held(np.empty((0, self._d)), pa.array([], pa.int64()), np.empty(0, int))
        if self._spill is None:
            parts.sort(key=lambda part: part.positions[0])
        points, ids, positions = zip(*parts)
        if self._spill is None:
            x = np.concatenate(points)
        else:
            with self._spill as file:
                file.flush()
                x = np.asarray(np.memmap(file, np.float64, "r")).reshape(-1, self._d)
        return Held(x, pa.concat_arrays(ids), np.concatenate(positions))

    def _write(self) -> None:
        """To a file with no name, so that nothing is left if the process dies."""
        self._spill = self._spill or tempfile.TemporaryFile()  # noqa: SIM115
        for number in range(self._spilled, len(self._parts)):
            self._spill.write(np.ascontiguousarray(self._parts[number].x, np.float64).data)
            self._parts[number] = self._parts[number]._replace(x=np.empty(0))
        self._spilled = len(self._parts)
