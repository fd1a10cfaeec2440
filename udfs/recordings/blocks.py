"""Blocks of samples as they arrive from DuckDB, and then end to end: in memory, or in parts.

Past the job's allowance they go to a temporary table, so that DuckDB's settings for its temporary
files, and their encryption, apply to them.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import duckdb
import numpy as np
import pyarrow as pa

from drop_sql.preparation import filled
from drop_sql.recordings.windows import Samples
from drop_sql.search.filters import id_order
from drop_sql.series import Series, single
from drop_sql.source import Batch

from ..runtime.job import Job
from ..sources.spill import spill


@dataclass
class _Block:
    number: int
    samples: Samples | None  # None once DuckDB holds them
    first: float  # the earliest tick
    size: int
    known: bool  # each channel has a number that is finite


class Blocks:
    """A read's blocks. Each is a row: its recording and keys, its channels, and its ticks."""

    def __init__(self, job: Job, may_spill: bool) -> None:
        self._job, self._may_spill, self._lock = job, may_spill, threading.Lock()
        self._blocks: list[_Block] = []
        self._labels: list[tuple[pa.Array, ...]] = []
        self._cursor: duckdb.DuckDBPyConnection | None = None
        self._waiting = self._sample_bytes = 0
        self.failed = False  # they were too many to hold, or one had a time that is unusable

    def __bool__(self) -> bool:
        return bool(self._blocks)

    @property
    def spilled(self) -> bool:
        """Whether DuckDB holds the samples."""
        return self._cursor is not None

    def add(self, batch: Batch) -> None:
        """Keep a batch of blocks."""
        if self.failed or (flat := batch.labels.flatten()).null_count:
            self.failed = True
            return
        ticks, values = flat.to_numpy(), batch.series.values
        channels = len(values) // len(ticks)
        cuts = np.cumsum(batch.labels.value_lengths().to_numpy())[:-1]
        parts = zip(np.split(values, channels * cuts), np.split(ticks, cuts))
        blocks = [in_order(Samples(own.reshape(channels, -1), times)) for own, times in parts]
        known = [bool(np.isfinite(block.values).any(axis=1).all()) for block in blocks]
        with self._lock:
            for block, flag in zip(blocks, known):
                self._blocks.append(
                    _Block(len(self._blocks), block, block.ticks[0], len(block.ticks), flag)
                )
            self._labels.append((batch.ids, *batch.keys))
            self._sample_bytes = ticks.itemsize + channels * values.itemsize
            self._waiting += len(ticks) * self._sample_bytes
            # Putting them end to end takes as much again.
            if self._waiting > self._job.room // (8 if self.spilled else 2):
                self._spill()

    def sorted(self) -> tuple[np.ndarray, list[pa.Array]]:
        """Put the blocks in order. Gives their first samples and the end, and their labels."""
        if self.spilled:
            self._spill()
        columns = [pa.concat_arrays(column) for column in zip(*self._labels)]
        order = np.lexsort(
            (np.array([block.first for block in self._blocks]), id_order(columns[0]))
        )
        self._blocks = [self._blocks[number] for number in order]
        self._starts = np.cumsum([0, *(block.size for block in self._blocks)])
        return self._starts, [column.take(order) for column in columns]

    def whole(self) -> Samples:
        """All samples of blocks that are `sorted` and have not `spilled`."""
        samples = _joined([block.samples for block in self._blocks if block.samples])
        self._blocks = []
        return samples

    def parts(
        self, length: int, runs: np.ndarray | None
    ) -> tuple[np.ndarray, Callable[[int], Samples]]:
        """The `cuts` and the `part` of `Windows`. Gaps are filled within `runs`, if given."""
        starts, end, lock = self._starts, self._starts[-1], threading.Lock()
        cuts = np.append(
            np.arange(0, end, max(self._job.room // (8 * self._sample_bytes), length)), end
        )

        @lru_cache(2)  # a join's queries and its rows
        def load(number: int) -> Samples:
            start, stop = cuts[number], min(cuts[number + 1] + length - 1, end)
            first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
            if runs is not None:  # a gap is filled from the numbers on either side of it
                known = np.flatnonzero([block.known for block in self._blocks])
                first = known[known < first].max(initial=0)
                last = known[known > last].min(initial=len(starts) - 2)
            samples = _joined([self._loaded(block) for block in self._blocks[first : last + 1]])
            samples = samples if runs is None else without_gaps(samples, runs - starts[first])
            kept = slice(start - starts[first], stop - starts[first])
            return Samples(np.ascontiguousarray(samples.values[:, kept]), samples.ticks[kept])

        def part(number: int) -> Samples:
            with lock:
                return load(int(number))

        return cuts, part

    def _spill(self) -> None:
        waiting, self._waiting = [(b, b.samples) for b in self._blocks if b.samples], 0
        if not self._may_spill:
            self.failed, self._blocks = True, []
        elif waiting:
            self._cursor = self._cursor or self._job.statement.cursor()
            table = {
                "number": [block.number for block, _ in waiting],
                "samples": [samples.values.ravel() for _, samples in waiting],
                "ticks": [samples.ticks for _, samples in waiting],
            }
            spill(self._cursor, "blocks", pa.table(table))
            for block, _ in waiting:
                block.samples = None

    def _loaded(self, block: _Block) -> Samples:
        assert self._cursor
        row = self._cursor.sql(f"FROM blocks WHERE number = {block.number}").to_arrow_table()
        values, ticks = Series.of(row["samples"]).values, single(row["ticks"]).flatten().to_numpy()
        return Samples(values.reshape(-1, block.size), ticks)


def in_order(samples: Samples) -> Samples:
    """Sorted by time; the same object if they are so already."""
    if (samples.ticks[1:] >= samples.ticks[:-1]).all():
        return samples
    order = np.argsort(samples.ticks, kind="stable")
    return Samples(samples.values[:, order], samples.ticks[order])


def without_gaps(samples: Samples, runs: np.ndarray) -> Samples:
    """With the gaps of each run filled. `runs` has the first sample of each."""
    gaps = np.flatnonzero(~np.isfinite(samples.values).all(axis=0))
    if not len(gaps):
        return samples
    values, runs = samples.values.astype(np.float64), runs.clip(0, len(samples.ticks))
    for run in np.unique(np.searchsorted(runs, gaps, "right")):
        part = slice(runs[run - 1], runs[run])
        values[:, part] = filled(values[:, part])
    return Samples(values, samples.ticks)


def _joined(parts: list[Samples]) -> Samples:
    values, ticks = zip(*parts)
    return Samples(np.concatenate(values, axis=1), np.concatenate(ticks))
