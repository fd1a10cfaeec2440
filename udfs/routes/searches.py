"""The searches of one call, which every route feeds in the same ways."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from drop_sql.search.filters import sieve_of
from drop_sql.search.index import Index, Shortlist
from drop_sql.search.points import Points
from drop_sql.search.scan import Scan
from drop_sql.source import Batch

from ..runtime.job import Job
from ..sources.among import Lists
from .target import Target


@dataclass(frozen=True)
class Search:
    """Queries that share their options, and the number of their `among`, if any."""

    scan: Scan
    among: int | None


class Searches:
    """Those of a call's searches that have a query, and so need rows."""

    def __init__(self, job: Job, target: Target, searches: list[Search]) -> None:
        self.all, self._target = [search for search in searches if len(search.scan.x)], target
        self._by_list: dict[int | None, list[Scan]] = defaultdict(list)
        for search in self.all:
            self._by_list[search.among].append(search.scan)
        numbers = [number for number in self._by_list if number is not None]
        self.keys = job.statement.state(Lists).keys(numbers) if numbers else None

    @property
    def lists(self) -> list[int]:
        """The number of each distinct `among`, for a call that has one."""
        return list({search.among or 0 for search in self.all})

    @property
    def want_few(self) -> bool:
        """Whether fetching their results by rowid costs less than a scan."""
        return sum(search.scan.wants for search in self.all) <= self._target.source.sizes.many_rows

    def suit_an_index(self, exact: bool, may_hold: bool) -> bool:
        """Whether an index can serve them. One that comes to hold the rows need fetch none."""
        few = self._target.source.sizes.few_members * len(self._by_list)
        return (
            all(search.scan.metric.exact == exact for search in self.all)
            and (may_hold or self.want_few)
            and (self.keys is None or len(self.keys) > few)
        )

    def feed(self, batch: Batch, among: int | None = None) -> None:
        """Search all rows of a batch, for the queries that have this list."""
        for scan in self._by_list[among]:
            scan.feed(self._target.points(scan.metric, batch, readers=[(scan.goal, scan.queries)]))

    def feed_labelled(self, batch: Batch) -> None:
        """The same for rows that are labelled with their lists."""
        for number, rows in _split(batch):
            self.feed(rows, number)

    def shortlists(
        self,
        index: Index,
        rows: Points,
        mask: Callable[[Search], np.ndarray | None],
        most: int | None = None,
    ) -> list[Shortlist] | None:
        """Each search's shortlist; None if one would be over `most` pairs, or too long to fetch.

        By position, `rows` has the ids and keys that filters need, and `mask` the rows that count.
        """
        found, most = [], most or 2 * self._target.source.sizes.many_rows
        for search in self.all:
            sieve = sieve_of(search.scan.goal, search.scan.queries, rows, mask(search))
            if not (shortlist := index.shortlist(search.scan, sieve, most)):
                return None
            found.append(shortlist)
        return found

    def measure(self, shortlists: list[Shortlist], rows: Points, positions: np.ndarray) -> None:
        """Settle the pairs on the searches' shortlists that have these rows.

        If the rows come without their series, the index has measured them already.
        """
        for search, shortlist in zip(self.all, shortlists):
            pairs, row = shortlist.pairs(positions)
            if rows.x.shape[1]:
                search.scan.measure(rows, shortlist.queries[pairs], row)
            else:
                search.scan.nearest.add(shortlist.queries[pairs], row, shortlist.low[pairs], rows)

    def restart(self) -> None:
        """Forget all rows so far."""
        for search in self.all:
            search.scan.restart()


def _split(batch: Batch) -> Iterator[tuple[int, Batch]]:
    labels = batch.labels.to_numpy()
    if (labels == labels[0]).all():
        yield labels[0], batch
        return
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield labels[rows[0]], batch.take(rows)
