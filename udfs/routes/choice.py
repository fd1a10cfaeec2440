"""Which route a call takes: an index where one can serve, and a scan behind it."""

import math
from typing import Protocol

import pyarrow as pa

from drop_sql.search import kernels

from ..runtime.binding import Call
from ..runtime.job import AnyRead, Job
from . import tables
from .cache import Indexes
from .held import HeldTable
from .matching import Matching
from .parquet import ParquetIndex
from .searches import Searches
from .target import Target
from .windows import WindowSource


class IndexRoute(Protocol):
    """An index of one kind of source, as one call may use it. It is made at bind time."""

    stages: list[list[AnyRead]]
    expects_to_serve: bool
    may_need_scan: bool  # even a scan that is not wanted decodes a row group of a Parquet file

    def serve(self, job: Job, searches: Searches) -> bool:
        """Feed the searches all rows that can be results; False if they need a scan after all."""


class Routes:
    """The reads that can serve a call's searches."""

    def __init__(self, call: Call, target: Target, fetched: int, reads_all: bool = False) -> None:
        """An index may ask for about `fetched` rows. With `reads_all`, the job may read `all`."""
        self._target, source = target, target.source
        self._index: IndexRoute | None = None
        self._few: AnyRead | None = None
        if isinstance(source, WindowSource):
            self._index = Matching(source)
            self.all: AnyRead = source.among(target.among) if target.among else source.scan()
            self.stages: list[list[AnyRead]] = [[self.all]]
            return
        relation, sizes = source.relation, source.sizes
        numbers = math.inf if relation.size is None else relation.size * target.record.model.d
        self._large = large = numbers >= sizes.large
        if numbers >= sizes.tiny and not relation.subquery:
            index = tables.offered(call.statement, target, fetched)
            self._index = index or ParquetIndex.offered(call.statement, target)
        if target.among:
            self.all = source.among(target.among)
            self._few = source.among(target.among, source.sizes.few_members) if large else None
        elif self._index and self._index.expects_to_serve:
            self.all = source.scan(seldom=True)
        else:
            self.all = (
                source.scan_near() if large and target.metric_name == "euclidean" else source.scan()
            )
        last: list[AnyRead] = [self.all, self._few] if self._few else [self.all]
        self.stages = list(self._index.stages) if self._index else []
        if reads_all or not self._index or self._index.may_need_scan:
            self.stages.append(last)

    @property
    def are_short(self) -> bool:
        """Whether one query takes well under a second, with no read but a scan of a small table."""
        target, source = self._target, self._target.source
        if isinstance(source, WindowSource) or target.excludes or not kernels.are_loaded():
            return False
        if isinstance(self._index, HeldTable):
            return not self.stages and self._index.is_small
        # Series that are resampled may be far longer than the model's.
        is_small = not (self._large or target.record.model.preparation.resample)
        is_scan = self.stages == [[self.all]] and not target.among
        return source.relation.has_rowids and is_small and is_scan

    def by_index(self, job: Job, searches: Searches) -> bool:
        """Feed the searches only the rows that an index cannot rule out; False if none serves."""
        kernels.load()  # here, and not on a thread of DuckDB's, which would be deaf to interrupts
        if not (searches.all and self._index):
            return not searches.all
        indexes, entry = job.statement.session.state(Indexes), self._target.entry
        # A plan is made before `exact` is known, so the next one assumes that it stays the same.
        if searches.all[0].scan.metric.exact:
            indexes.inexact.discard(entry)
        else:
            indexes.inexact.add(entry)
        if served := self._index.serve(job, searches):
            indexes.served += 1
        else:
            searches.restart()
        return served

    def scan(self, job: Job, searches: Searches) -> None:
        """Feed the searches all their rows."""
        scan = searches.all[0].scan
        if searches.keys is not None:
            few = len(searches.keys) <= self._target.source.sizes.many_rows
            job.read((few and self._few) or self.all, searches.feed_labelled, keys=searches.keys)
        elif len(searches.all) == len(scan.x) == 1 and scan.metric.exact:
            query = pa.array(scan.x[0])
            job.read(self.all, searches.feed, keys=query, radius=scan.float32_radius)
        else:
            job.read(self.all, searches.feed)
