"""Sources as a fit samples them: a table, a recording, or each group of either."""

from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np

from drop_sql import limits
from drop_sql.source import ArraySource, Batch, Source
from drop_sql.threads import parallel

from ..runtime.job import AnyRead, Job
from ..sources.sampling import Sampling
from ..sources.source import SqlSource
from .windows import WindowSource

Group = tuple[str | None, Source]  # None stands for all rows


class Samples:
    """The reads that a fit of a source needs, and the `Source`s that they give its job."""

    def __init__(self, rows: SqlSource | WindowSource, seed: int, maps: bool = False) -> None:
        """See `Sampling` for `maps`."""
        self._rows, self._seed = rows, seed
        self._sampling = None
        if isinstance(rows, SqlSource) and not rows.grouped:
            self._sampling = Sampling(rows, seed, maps)
        self._all = rows.scan()
        self.stages: list[list[AnyRead]] = (
            [[*s] for s in self._sampling.stages] if self._sampling else [[self._all]]
        )
        self.options = self._sampling.options if self._sampling else {"rows": "NULL"}

    def source(self, job: Job) -> Source:
        """All rows, of a source that is not grouped."""
        if self._sampling:
            return self._sampling.source(job)
        assert isinstance(self._rows, WindowSource)
        return WindowSample(job, self._rows, range(len(self._rows.loaded(job).pers)), self._seed)

    def groups(self, job: Job) -> list[Group]:
        """Each group but that of NULL, in the order of their values as text."""
        if not self._rows.grouped:
            return [(None, self.source(job))]
        if isinstance(self._rows, SqlSource):
            return [*sorted(self._held_groups(job), key=itemgetter(0))]
        found: dict[str, list[int]] = {}
        for number, value in enumerate(self._rows.loaded(job).groups.to_pylist()):
            if value is not None:
                found.setdefault(value, []).append(number)
        return [
            (value, WindowSample(job, self._rows, range(own[0], own[-1] + 1), self._seed))
            for value, own in sorted(found.items())
        ]

    def _held_groups(self, job: Job) -> Iterator[tuple[str, Source]]:
        batches: list[Batch] = []
        held = 0

        def keep(batch: Batch) -> None:
            nonlocal held
            held += batch.series.values.nbytes
            remedy = "fit some of the groups at a time, or raise memory_limit"
            limits.require("the bytes of all groups' rows", held, job.memory_limit // 2, remedy)
            batches.append(batch)

        job.read(self._all, keep)
        if not batches:
            return
        rows = Batch.joined(batches)
        batches.clear()
        coded = rows.labels.dictionary_encode()
        numbers = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
        members = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers)))
        for value, own in zip(coded.dictionary.to_pylist(), members):
            yield value, ArraySource(rows.series, self._seed, rows.ids, own)


class WindowSample:
    """See `Source`. Its rows are the windows of some `recordings`."""

    def __init__(self, job: Job, source: WindowSource, recordings: range, seed: int) -> None:
        self._job, self._source, self.recordings = job, source, recordings
        self.windows, self._rng = source.windows(job), np.random.default_rng([seed, 1])
        self._own = self.windows.of_recordings(recordings)
        self.rows = len(self._own)

    def sample(self, size: int) -> Batch:
        """See `Source`."""
        size, source = min(size, self.rows), self._source
        limits.require_sample(size * source.length * len(source.recording.values))
        chosen = np.sort(self._rng.choice(self.rows, size, replace=False))
        return source.batch(self._job, self._own.start + chosen)

    def map[Result](self, function: Callable[[Batch], Result]) -> list[Result]:
        """See `Source`."""
        pieces = self._source.pieces(self._own)
        return parallel(
            lambda some: function(self._source.batch(self._job, np.asarray(some))), pieces
        )
