"""All of a recording's windows, for the work that needs them more than once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.arithmetic import is_in, usable
from drop_sql.recordings.windows import listed
from drop_sql.search.metric import Metric
from drop_sql.search.points import Lazy, Points
from drop_sql.source import Batch
from drop_sql.threads import parallel

from ..runtime.job import Job
from .windows import WindowRead

WINDOW_BYTES = 400  # that a join holds for each window, beside two bytes for each of its numbers


class LazyWindows(Sequence[Points]):
    """As `Held`. Only the windows that have a series are in it, and those are made as needed."""

    def __init__(
        self,
        job: Job,
        read: WindowRead,
        metric: Metric,
        points: Callable[[Batch], Points],
        keys: pa.Array,
    ) -> None:
        self._job, self._source, self._metric = job, read.source, metric
        chosen = (
            None
            if read.chosen is None
            else next(iter(read.chosen(job, keys).values()), np.empty(0, int))
        )
        windows = read.source.windows(job)
        most = max(job.room // (2 * (WINDOW_BYTES + 2 * metric.d)), 1)
        directed = metric.name == "cosine" or metric.model.preparation.normalize == "unit"
        self._parts: list[np.ndarray] = []

        def present(some: np.ndarray) -> np.ndarray:
            return some[usable(points(read.source.batch(job, some)).x)]

        for number, part in windows.in_parts():
            whole, gappy = (listed(windows.spans(number, part, flag)) for flag in (True, False))
            if chosen is not None:
                whole, gappy = (
                    some[is_in(some, chosen)] if len(chosen) else chosen for some in (whole, gappy)
                )
            if metric.preparation.missing == "error":  # `points` raises, if the gap counts
                parallel(present, read.source.pieces(gappy))
            if directed and len(whole):
                whole = np.concatenate(parallel(present, read.source.pieces(whole)))
            self._parts += np.array_split(whole, -(-len(whole) // most)) if len(whole) else []
        self.rows = sum(map(len, self._parts))

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, part: Any) -> Any:
        windows = self._parts[part]
        return Points(
            Lazy(self._made, windows, self._metric.d), *self._source.labels(self._job, windows)
        )

    @property
    def outlines(self) -> Sequence[Points]:
        """See `Held.outlines`."""
        return self

    def close(self) -> None:
        """It holds nothing that must be closed."""

    def _made(self, windows: np.ndarray) -> np.ndarray:
        series = self._source.windows(self._job).series(windows)
        return self._metric.points(self._metric.preparation.unchecked(series))
