"""Which rows a search reads: all of them, those of `among`, or an index's shortlist."""

from functools import partial
from typing import Any

import numpy as np

from drop_sql.arithmetic import is_in
from drop_sql.search.index import Builder, Index, Shortlist
from drop_sql.search.metric import Metric
from drop_sql.search.scan import Scan
from drop_sql.source import Batch

from ..runtime.job import Read, Sink, Work
from ..sources import freshness
from ..sources.among import among_given, members_of, members_sql
from ..sources.indexes import Slot, seems_indexed
from .calls import Searched

FEW_MEMBERS = 2_048  # rows of `among` that are read without asking an index
MANY_ROWS = 65_536  # more are picked out of a scan, as reading by rowid sorts them


class Routes:
    """A plan has the read 'all', 'rows' if `indexable`, and 'among' if `filtered`."""

    def __init__(self, found: Searched) -> None:
        self.found, relation = found, found.reader.relation
        self.filtered = found.reader.among_type != "VARCHAR"
        large = relation.has_rowids and not found.small
        self.indexable = large and bool(
            freshness.as_first_seen(found.statement, relation.path[0]).path
        )
        # Only a guess, which makes a plan cheaper and must leave it right either way.
        self.seems_indexed = self.indexable and seems_indexed(
            found.statement, found.entry, relation.path
        )

    @property
    def facts(self) -> str:
        """SQL for the STRUCT fields that a route needs in `given`."""
        reader = self.found.reader
        size, table = reader.relation.size, reader.relation.sql
        members = signals = "NULL"
        if self.indexable and self.filtered:
            members = members_sql(self.found.statement, reader)
        if self.indexable and size is None:
            signals = f"(SELECT {{'rows': count(*), 'last': max(rowid)}} FROM {table})"
        elif self.indexable:
            last = f"SELECT max(rowid) FROM {table} WHERE rowid >= {size} - 1"  # skips row groups
            signals = f"{{'rows': {size}, 'last': ({last})}}"
        return f"'among': {self.found.among}, 'members': {members}, 'table': {signals}"

    def members(self, given: dict[str, Any]) -> np.ndarray | None:
        """The sorted rowids of `among`, where it was given and they can be relied on."""
        if not (among_given(given["among"]) and self._rowids_stay(given)):
            return None
        return members_of(self.found.statement, given["members"])

    def read(self, sink: Sink, given: dict[str, Any], lone: Scan | None = None) -> Read:
        """The read of all the rows that the call searches, with no index."""
        if (members := self.members(given)) is not None:
            return _at(members, sink, lone)
        return Read("among", sink) if among_given(given["among"]) else Read("all", sink, None, lone)

    def scan(self, stream: Scan, given: dict[str, Any]) -> Read:
        """The read that feeds `stream` all those rows."""

        def sink(batch: Batch) -> None:
            stream.feed(self.found.points(stream.space, batch), batch.ids)

        lone = len(stream.queries) == 1 and stream.space.exact
        return self.read(sink, given, stream if lone else None)

    def by_index(self, stream: Scan, given: dict[str, Any], twice: bool = False) -> Work:
        """Have `stream` fed by way of an index, and give True; False if it needs a scan.

        A plan that can read `twice` has a read 'index' before the others.
        """
        found, space, members, table = self.found, stream.space, self.members(given), given["table"]
        if not len(stream.queries):
            return True
        narrow = members is not None and len(members) <= FEW_MEMBERS
        if narrow or not (self._rowids_stay(given) and Slot.suits(space, **table)):
            return False
        if stream.wants > 2 * table["rows"]:  # hardly a row would be left unread
            return False
        slot = Slot(found.statement, found.entry, space, found.reader, **table)
        index: Index | None = slot.index()
        if not index and slot.worth_filling(stream.busy):
            building = self._indexed(space, table["rows"], None if twice else stream, members)
            slot.fill(index := (yield from building))
            if not twice:
                return True
        if not (shortlist := index and index.shortlist(stream, members)):
            return False
        yield _at(shortlist.rows, partial(self._measure, stream, shortlist))
        return True

    def _rowids_stay(self, given: dict[str, Any]) -> bool:
        """Another connection's checkpoint may close the gaps of deleted rows between two reads."""
        if not (table := given["table"]):
            return False
        home = freshness.as_first_seen(self.found.statement, self.found.reader.relation.path[0])
        return home.readonly or table["last"] == table["rows"] - 1

    def _measure(self, stream: Scan, shortlist: Shortlist, batch: Batch) -> None:
        x = self.found.points(stream.space, batch)
        stream.measure(x, batch.ids, *shortlist.pairs(batch.positions))

    def _indexed(
        self, space: Metric, rows: int, stream: Scan | None, members: np.ndarray | None
    ) -> Work:
        """Build an index in a scan, which may also feed `stream` all rows, or the `members`."""
        builder, preparation = Builder(space, rows), space.model.preparation

        def sink(batch: Batch) -> None:
            # A bad row is an error only for the searches that it passes the filters of.
            prepared = preparation.unchecked(batch.series)
            bad = preparation.refused(batch.series, prepared)
            codes = builder.add(x := space.points(prepared), batch.positions, batch.ids, bad)
            if stream is None:
                return
            if members is not None:
                if len(mine := np.flatnonzero(is_in(batch.positions, members))):
                    stream.feed(self.found.points(space, batch := batch.take(mine)), batch.ids)
            else:
                stream.feed(self.found.points(space, batch) if bad.any() else x, batch.ids, codes)

        yield Read("all" if stream else "index", sink)
        return builder.finish()


def _at(rowids: np.ndarray, sink: Sink, lone: Scan | None = None) -> Read:
    """The read of the rows with these sorted rowids."""

    def picking(batch: Batch) -> None:
        if len(rows := np.flatnonzero(is_in(batch.positions, rowids))):
            sink(batch.take(rows))

    if len(rowids) <= MANY_ROWS:
        return Read("rows", sink, rowids)
    return Read("all", picking, None, lone)
