"""All of a source's points, for the work that needs them more than once.

Past the job's allowance they go to temporary tables, so that DuckDB's settings for its temporary
files, and its encryption, apply to them.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from drop_sql.arithmetic import usable
from drop_sql.search.points import Points
from drop_sql.series import Series, single
from drop_sql.source import Batch

from ..runtime.job import AnyRead, Job
from ..runtime.session import BEGIN_READING


def spill(cursor: duckdb.DuckDBPyConnection, table: str, rows: pa.Table) -> None:
    """Add rows to a temporary table of a reading cursor, which is made if need be."""
    cursor.register("new", rows)
    cursor.execute(f"CREATE TEMP TABLE IF NOT EXISTS {table} AS FROM new LIMIT 0")
    cursor.execute(f"INSERT INTO {table} FROM new").unregister("new")
    cursor.commit().execute(BEGIN_READING)


class Held(Sequence[Points]):
    """Points in parts: one, in the source's order, if they fit in memory. Close it after use."""

    def __init__(self, job: Job, read: AnyRead, points: Callable[[Batch], Points], **details: Any):
        """Make the read, and keep the `points` of each batch."""
        self._job, self._lock = job, threading.Lock()
        self._waiting: list[tuple[int, Points]] = []  # each with its first position
        self._bytes = self.rows = 0
        self._cursor: duckdb.DuckDBPyConnection | None = None
        self._spilled: list[Points] = []  # see `outlines`
        self._failure: duckdb.Error | None = None
        job.read(read, lambda batch: self._add(batch, points(batch)), **details)
        if self._spilled:
            self._spill()
        self._waiting.sort(key=lambda waiting: waiting[0])
        self._whole = [self._joined(len(self._waiting))] if self._waiting else []

    def __len__(self) -> int:
        return len(self._spilled or self._whole)

    def __getitem__(self, part: Any) -> Any:
        if self._cursor is None:
            return self._whole[part]
        outline = self._spilled[part]
        rows = self._cursor.sql(f"FROM part_{range(len(self))[part]}").to_arrow_table()
        x = Series.of(rows["x"]).values.reshape(len(outline), -1)
        order = single(rows["n"]).to_numpy()  # which preserve_insertion_order may not have kept
        return replace(outline, x=x if (np.diff(order) > 0).all() else x[np.argsort(order)])

    @property
    def outlines(self) -> list[Points]:
        """Each part, with enough of each series to tell whether it is NULL."""
        return self._spilled or self._whole

    def close(self) -> None:
        """Drop the temporary tables."""
        if self._cursor:
            self._cursor.close()

    def _add(self, batch: Batch, points: Points) -> None:
        with self._lock:
            if self._failure:  # another thread would only hear that the transaction is aborted
                raise self._failure
            self._waiting.append((batch.positions[0], points))
            self._bytes, self.rows = self._bytes + points.x.nbytes, self.rows + len(points)
            # Joining the batches takes as much again, and a search holds a few parts at once.
            if self._bytes > self._job.room // (4 if self._spilled else 2):
                try:
                    self._spill()
                except duckdb.Error as error:
                    self._failure = error
                    raise

    def _spill(self) -> None:
        self._cursor = self._cursor or self._job.statement.cursor()
        while self._waiting:
            sizes = np.cumsum([points.x.nbytes for _, points in self._waiting])
            part = self._joined(max(int(np.searchsorted(sizes, self._job.room // 4)), 1))
            x = pa.FixedSizeListArray.from_arrays(part.x.ravel(), part.x.shape[1])
            rows = pa.table({"n": np.arange(len(x)), "x": x})
            spill(self._cursor, f"part_{len(self._spilled)}", rows)
            self._spilled.append(replace(part, x=np.where(usable(part.x), 0, np.nan)[:, None]))
        self._bytes = 0

    def _joined(self, count: int) -> Points:
        """Take the first `count` waiting batches, as one part."""
        batches, self._waiting = [p for _, p in self._waiting[:count]], self._waiting[count:]
        return Points.joined(batches)
