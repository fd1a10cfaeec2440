"""The searches of one call, which every route feeds in the same ways."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from drop_sql.search.index import Index, Shortlist
from drop_sql.search.scan import Scan
from drop_sql.source import Batch

from ..runtime.job import Job
from ..sources.among import Lists
from .rowids import union
from .target import Target


@dataclass(frozen=True)
class Search:
    """Queries that share their options, and the number of their `among`, if any."""

    scan: Scan
    among: int | None


class Searches:
    """Those of a call's searches that have a query, and so need rows."""

    def __init__(self, job: Job, target: Target, searches: list[Search]) -> None:
        self.all, self._target = [search for search in searches if len(search.scan.queries)], target
        self._by_list: dict[int | None, list[Scan]] = defaultdict(list)
        for search in self.all:
            self._by_list[search.among].append(search.scan)
        numbers = [number for number in self._by_list if number is not None]
        self.keys = job.statement.state(Lists).keys(numbers) if numbers else None

    def suit_an_index(self, exact: bool, rows: int) -> bool:
        """Whether an index of so many rows can serve them, and would leave most rows unread."""
        few = self._target.source.sizes.few_members * len(self._by_list)
        return (
            all(search.scan.metric.exact == exact for search in self.all)
            and sum(search.scan.wants for search in self.all) <= 2 * rows
            and (self.keys is None or len(self.keys) > few)
        )

    def feed(self, batch: Batch, among: int | None = None) -> None:
        """Search all rows of a batch, for the queries that have this list."""
        for scan in self._by_list[among]:
            scan.feed(self._target.points(scan.metric, batch), batch.ids)

    def feed_labelled(self, batch: Batch) -> None:
        """The same for rows that are labelled with their lists."""
        for number, rows in _split(batch):
            self.feed(rows, number)

    def shortlists(
        self, index: Index, mask: Callable[[Search], np.ndarray | None] = lambda _: None
    ) -> tuple[list[Shortlist], np.ndarray] | None:
        """Each search's shortlist, and the positions on any; None if a scan is faster."""
        lists = [index.shortlist(search.scan, mask(search)) for search in self.all]
        found = [shortlist for shortlist in lists if shortlist]
        positions = union(*(shortlist.positions for shortlist in found))
        few = len(found) == len(lists) and len(positions) <= self._target.source.sizes.many_rows
        return (found, positions) if few else None

    def measure(
        self, shortlists: list[Shortlist], x: np.ndarray, ids: pa.Array, positions: np.ndarray
    ) -> None:
        """Measure the pairs on the searches' shortlists that have these rows."""
        for search, shortlist in zip(self.all, shortlists):
            pairs, rows = shortlist.pairs(positions)
            search.scan.measure(x, ids, shortlist.queries[pairs], rows)

    def have_repeats(self, ids: list[pa.Array]) -> bool:
        """Whether `exclude` meets an id twice among these, which no shortlist allows for."""
        if not ids or all(search.scan.nearest.goal.exclude is None for search in self.all):
            return False
        return len((joined := pa.concat_arrays(ids)).unique()) < len(joined)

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
