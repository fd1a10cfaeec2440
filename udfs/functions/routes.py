"""Which rows a search reads: all of them, those of `among`, or an index's shortlist."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from drop_sql.arithmetic import is_in
from drop_sql.search.index import Builder, Index, Shortlist
from drop_sql.search.scan import Scan
from drop_sql.source import Batch

from ..runtime.binding import Call
from ..runtime.job import Job, Read
from ..sources import freshness
from ..sources.among import Lists
from ..sources.indexes import Indexes, Slot
from .target import Target


@dataclass(frozen=True)
class Search:
    """Queries that share their options, and the number of their `among`, if any."""

    scan: Scan
    among: int | None


class Routes:
    """The reads that can serve a call's searches, and the choice between them."""

    def __init__(self, call: Call, target: Target, fetched: int) -> None:
        """An index may ask for about `fetched` rows."""
        self._target, source, relation = target, target.source, target.source.relation
        size, statement = relation.size, call.statement
        large = size is None or size * target.record.model.d >= source.sizes.large
        self._indexable = large and relation.has_rowids
        self._indexable &= bool(
            self._indexable and freshness.as_first_seen(statement, relation.path[0]).path
        )
        indexed = self._indexable and statement.session.state(Indexes).seem_to_have(
            statement, target.entry, relation.path
        )
        self.members = self._few = self._build = self._fetch = None
        if target.among:
            self.all = source.among(target.among)
            self._few = source.among(target.among, source.sizes.few_members) if large else None
        else:
            self.all = (
                source.scan(seldom=True)
                if indexed
                else source.scan_near()
                if large
                else source.scan()
            )
        if self._indexable:
            self.members = source.members(target.among, rowids=True) if target.among else None
            self._build = None if indexed else source.scan(seldom=True)
            self._fetch = source.fetch(fetched)
        stages: list[list[Read | None]] = [
            [self.members],
            [self._build],
            [self.all, self._few, self._fetch],
        ]
        self.stages = [reads for stage in stages if (reads := [read for read in stage if read])]
        self.options = {"among": "_among", "table": self._signals() if self._indexable else "NULL"}

    def keys(self, job: Job, *numbers: int | None) -> pa.Array | None:
        """The keys with which `all` reads these lists' rows."""
        lists = job.statement.state(Lists)
        return self._target.among and lists.keys(n for n in numbers if n is not None)

    def scan(self, job: Job, searches: list[Search]) -> None:
        """Feed the searches all their rows."""
        by_list = _by_list(searches)

        def sink(batch: Batch) -> None:
            for number, rows in _split(batch) if self._target.among else [(None, batch)]:
                for scan in by_list[number]:
                    scan.feed(self._target.points(scan.metric, rows), rows.ids)

        scan = searches[0].scan
        if (keys := self.keys(job, *by_list)) is not None:
            few = len(keys) <= self._target.source.sizes.many_rows
            job.read((few and self._few) or self.all, sink, keys=keys)
        elif len(searches) == len(scan.queries) == 1 and scan.metric.exact:
            job.read(self.all, sink, keys=pa.array(scan.queries[0]), radius=scan.float32_radius)
        else:
            job.read(self.all, sink)

    def by_index(self, job: Job, searches: list[Search]) -> bool:
        """Feed the searches only the rows that an index cannot rule out; False if none serves."""
        target, table, metric = self._target, job.options[0]["table"], searches[0].scan.metric
        if not (self._fetch and self._rowids_stay(job, table)):
            return False
        rows, sizes, keys = table["rows"], target.source.sizes, self.keys(job, *_by_list(searches))
        if (
            rows * metric.model.d < sizes.large
            or (keys is not None and len(keys) <= sizes.few_members * len(searches))
            or sum(search.scan.wants for search in searches) > 2 * rows  # hardly a row left unread
            or any(search.scan.metric.exact != metric.exact for search in searches)
        ):
            return False
        slot = Slot(job, target.entry, metric, target.source, rows)
        index = slot.index()
        builds = not index and self._build and slot.worth_filling(searches[0].scan.busy)
        if not (index or builds):
            return False
        members = self._members(job, keys)
        if not index:
            slot.fill(index := self._built(job, searches[0].scan, rows))
        lists = [index.shortlist(search.scan, members.get(search.among)) for search in searches]
        shortlists = [shortlist for shortlist in lists if shortlist]
        if len(shortlists) < len(lists):
            return False
        return self._measure(job, searches, shortlists)

    def _measure(self, job: Job, searches: list[Search], shortlists: list[Shortlist]) -> bool:
        rowids = shortlists[0].rows
        if len(shortlists) > 1:
            rowids = np.unique(np.concatenate([shortlist.rows for shortlist in shortlists]))
        many = len(rowids) > self._target.source.sizes.many_rows
        if many and self._target.among:
            return False

        def sink(batch: Batch) -> None:
            if many and not len(
                batch := batch.take(np.flatnonzero(is_in(batch.positions, rowids)))
            ):
                return
            x = self._target.points(searches[0].scan.metric, batch)
            for search, shortlist in zip(searches, shortlists):
                search.scan.measure(x, batch.ids, *shortlist.pairs(batch.positions))

        assert self._fetch
        job.read(self.all if many else self._fetch, sink, keys=None if many else pa.array(rowids))
        job.statement.session.state(Indexes).served += 1
        return True

    def _members(self, job: Job, keys: pa.Array | None) -> dict[int | None, np.ndarray]:
        """The sorted rowids of each list."""
        if not self.members:
            return {}
        parts: dict[int, list[np.ndarray]] = defaultdict(list)

        def sink(batch: Batch) -> None:
            for number, rowids in zip(batch.positions, batch.ids):
                parts[number].append(rowids.values.to_numpy())

        job.read(self.members, sink, keys=keys)
        numbers = range(len(job.statement.state(Lists).ids))
        return {n: np.sort(np.concatenate(parts[n] or [np.full(1, -1)])) for n in numbers}

    def _built(self, job: Job, scan: Scan, rows: int) -> Index:
        metric = scan.metric
        builder, preparation = Builder(metric, rows), metric.model.preparation

        def sink(batch: Batch) -> None:
            # A bad row is an error only for the searches whose filters it passes.
            prepared = preparation.unchecked(batch.series)
            bad = preparation.refused(batch.series, prepared)
            builder.add(metric.points(prepared), batch.positions, batch.ids, bad)

        assert self._build
        job.read(self._build, sink)
        return builder.finish()

    def _rowids_stay(self, job: Job, table: dict[str, int]) -> bool:
        """Another connection's checkpoint may close the gaps of deleted rows between two reads."""
        home = freshness.as_first_seen(job.statement, self._target.source.relation.path[0])
        return home.readonly or table["last"] == table["rows"] - 1

    def _signals(self) -> str:
        size, table = self._target.source.relation.size, self._target.source.relation.sql
        if size is None:
            return f"(SELECT {{'rows': count(*), 'last': max(rowid)}} FROM {table})"
        last = f"SELECT max(rowid) FROM {table} WHERE rowid >= {size} - 1"  # skips row groups
        return f"{{'rows': {size}, 'last': ({last})}}"


def _by_list(searches: list[Search]) -> dict[int | None, list[Scan]]:
    found = defaultdict(list)
    for search in searches:
        found[search.among].append(search.scan)
    return found


def _split(batch: Batch) -> Iterator[tuple[int, Batch]]:
    """The rows of an `among` read, list by list."""
    labels = batch.labels.to_numpy()
    if (labels == labels[0]).all():
        yield labels[0], batch
        return
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield labels[rows[0]], batch.take(rows)
