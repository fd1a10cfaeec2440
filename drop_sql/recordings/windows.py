"""The sliding windows of some recordings. A window's series is made only when it is asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..series import Series

RECORDING = 2**42  # ids from one recording's first window to the next's: more than any `exclude`
RECORDINGS = 2**21  # whose ids 64 bits can hold


class Samples(NamedTuple):
    """Consecutive samples."""

    values: np.ndarray  # [channel, sample]
    ticks: np.ndarray  # their times


@dataclass(frozen=True, eq=False)
class Windows:
    """All samples lie end to end, in unbroken runs. Windows are numbered from 0 in that order.

    The samples come in parts. Each goes on into the next for as long as its windows do.
    """

    length: int
    step: int
    channels: int | None  # None: a window is a flat list
    bounds: np.ndarray  # the first sample of each run, and the end of the last
    recordings: np.ndarray  # for each run, the number of its recording; they rise
    cuts: np.ndarray  # the first sample of each part, and the end of the last
    part: Callable[[int], Samples]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def starts(self, windows: np.ndarray) -> np.ndarray:
        """The first sample of each of these windows."""
        run = self._run_of(windows)
        return self.bounds[run] + (windows - self._firsts[run]) * self.step

    def first_from(self, samples: np.ndarray) -> np.ndarray:
        """For each sample, the first window that starts at it or later."""
        run = (np.searchsorted(self.bounds, samples, "right") - 1).clip(0, len(self.recordings) - 1)
        within = self._firsts[run] - (self.bounds[run] - samples) // self.step
        return within.clip(self._firsts[run], self._firsts[run + 1])

    def recording_of(self, windows: np.ndarray) -> np.ndarray:
        """The number of each window's recording."""
        return self.recordings[self._run_of(windows)]

    def of_recordings(self, recordings: range) -> range:
        """The windows of these recordings."""
        runs = np.searchsorted(self.recordings, [recordings.start, recordings.stop])
        return range(*self._firsts[runs].tolist())

    def ids(self, windows: np.ndarray) -> np.ndarray:
        """Numbers that count steps, as `drop_windows`' ids do, so that `exclude` can use them."""
        run = self._run_of(windows)
        return self._first_ids[run] + windows - self._firsts[run]

    def with_ids(self, ids: np.ndarray) -> np.ndarray:
        """The inverse of `ids`."""
        run = np.searchsorted(self._first_ids, ids, "right") - 1
        return self._firsts[run] + ids - self._first_ids[run]

    def times(self, windows: np.ndarray) -> np.ndarray:
        """The ticks of each window's first sample, and of its last."""
        ends = np.array([0, self.length - 1])
        return self._gathered(windows, lambda part, at: part.ticks[at[:, None] + ends]).T

    def starting_at(self, recordings: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """The window that starts at each time, in the recording beside it; -1 if none does."""
        samples, order = np.full(len(ticks), -1), np.argsort(recordings, kind="stable")
        for number, (first, end) in enumerate(zip(self.cuts, self.cuts[1:])):
            for some in np.split(order, np.flatnonzero(np.diff(recordings[order])) + 1):
                runs = np.searchsorted(self.recordings, recordings[some[0]] + np.arange(2))
                start, stop = self.bounds[runs].clip(first, end)
                if len(own := self.part(number).ticks[start - first : stop - first]):
                    at = np.searchsorted(own, ticks[some]).clip(max=len(own) - 1)
                    samples[some] = np.where(own[at] == ticks[some], start + at, samples[some])
        windows = self.first_from(samples).clip(max=len(self) - 1)
        return np.where(self.starts(windows) == samples, windows, -1)

    def series(self, windows: np.ndarray) -> Series:
        """The samples of these windows."""

        def cut(part: Samples, at: np.ndarray) -> np.ndarray:
            return sliding_window_view(part.values, self.length, axis=1).transpose(1, 0, 2)[at]

        x = (
            self._gathered(windows, cut)
            if len(windows)
            else np.empty((0, self.channels or 1, self.length))
        )
        return Series.of(x if self.channels else x[:, 0])

    def in_parts(self) -> Iterator[tuple[int, range]]:
        """Each part that has windows, and those that start in it."""
        firsts = self.first_from(self.cuts) if len(self) else self.cuts[:0]
        for number, (first, end) in enumerate(zip(firsts, firsts[1:])):
            if first < end:
                yield number, range(first, end)

    def spans(self, number: int, windows: range, whole: bool) -> np.ndarray:
        """A part's windows that have a gap or, if `whole`, none, as rows of a first and an end.

        The windows of a span are in one run.
        """
        gaps = self.cuts[number] + np.flatnonzero(
            ~np.isfinite(self.part(number).values).all(axis=0)
        )
        first, end = self.first_from(gaps - self.length + 1), self.first_from(gaps + 1)
        edges = np.concatenate([self._firsts, first, end]).clip(windows.start, windows.stop)
        edges = np.unique(np.append(edges, [windows.start, windows.stop]))
        touched = np.searchsorted(first, edges[:-1], "right") > np.searchsorted(
            end, edges[:-1], "right"
        )
        return np.column_stack([edges[:-1], edges[1:]])[touched != whole]

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The first window of each run, and the number of them all."""
        counts = (np.diff(self.bounds) - self.length) // self.step + 1
        return np.append(0, np.cumsum(counts.clip(0)))

    @cached_property
    def _first_ids(self) -> np.ndarray:
        """A run's ids go on from the steps before it, and one more for each gap."""
        opening = np.searchsorted(self.recordings, self.recordings)
        steps = (self.bounds[:-1] - self.bounds[opening]) // self.step
        return self.recordings * RECORDING + steps + np.arange(len(opening)) - opening

    def _run_of(self, windows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._firsts, windows, "right") - 1

    def _gathered(
        self, windows: np.ndarray, take: Callable[[Samples, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """What `take` makes of each window's part, and of its first sample in that."""
        starts = self.starts(windows)
        if len(self.cuts) == 2 or not len(starts):
            return take(self.part(0), starts)
        parts = np.searchsorted(self.cuts, starts, "right") - 1
        found = [take(self.part(n), starts[parts == n] - self.cuts[n]) for n in np.unique(parts)]
        return np.concatenate(found)[np.argsort(np.argsort(parts, kind="stable"))]


def listed(spans: np.ndarray) -> np.ndarray:
    """All the windows of some `Windows.spans`."""
    counts = spans[:, 1] - spans[:, 0]
    return np.arange(counts.sum()) + np.repeat(spans[:, 1] - np.cumsum(counts), counts)
