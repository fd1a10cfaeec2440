"""A relation as the `Source` that a fit samples."""

from collections.abc import Callable
from dataclasses import dataclass

from drop_sql import limits
from drop_sql.fitting.sample import DRAWS
from drop_sql.source import Batch

from ..runtime.job import Job
from .source import SqlSource


class Sampling:
    """Every read that a fit may want: each size of sample in turn, and then all rows."""

    def __init__(self, source: SqlSource, seed: int, maps: bool = False) -> None:
        """A fit that `maps` the rows does so after its first sample that has a series in it."""
        most = source.relation.size
        sizes = [size for size in DRAWS if most is None or most > size]
        self.samples = {size: source.sample(size, seed) for size in sizes}
        self.passes = {size: source.scan(seldom=True) for size in sizes if maps}
        self.all = source.scan(seldom=bool(sizes))
        reads = [read for n in sizes for read in (self.samples[n], self.passes.get(n)) if read]
        self.stages = [[read] for read in (*reads, self.all)]
        self.options = {"rows": source.count}

    def source(self, job: Job) -> Sampled:
        """The source, for the job of a plan that has these `stages` and `options`."""
        return Sampled(self, job, job.given["rows"])


@dataclass
class Sampled:
    """See `drop_sql.source.Source`."""

    _reads: Sampling
    _job: Job
    rows: int
    _last_size: int = 0

    def sample(self, size: int) -> Batch:
        """A uniform sample of `size` rows or a few more; all if there are no more."""
        batches: list[Batch] = []
        numbers = 0

        def keep(batch: Batch) -> None:
            nonlocal numbers
            batches.append(batch)
            limits.require_sample(numbers := numbers + len(batch.series.values))
            if size > DRAWS[-1]:  # only the methods that are fitted on all rows ask for so many
                held, remedy = numbers * batch.series.values.itemsize, "raise memory_limit"
                limits.require("the bytes of all rows", held, self._job.memory_limit, remedy)

        self._job.read(self._reads.all if size >= self.rows else self._reads.samples[size], keep)
        self._last_size = size
        return Batch.joined(batches)

    def map[Result](self, function: Callable[[Batch], Result]) -> list[Result]:
        """`function` of every batch of the rows, in their order."""
        parts: dict[int, Result] = {}

        def keep(batch: Batch) -> None:
            parts[batch.positions[0]] = function(batch)

        self._job.read(self._reads.passes[self._last_size], keep)
        return [parts[position] for position in sorted(parts)]
