"""Which rows a search reads: all of them, those of `among`, or an index's shortlist."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.rows import is_in
from drop_sql.search.index import Builder
from drop_sql.search.space import Space
from drop_sql.search.stream import FEW_QUERIES, Stream
from drop_sql.table import Batch

from . import database, quoting
from .cache import Slot
from .jobs import Read, Work
from .reading import AMONG, among_given
from .searching import Searched
from .session import Statement
from .udf import Udf

FEW_MEMBERS = 2_048  # rows of `among` that are read without asking an index
MANY_MEMBERS = 65_536  # and that are picked out of a scan, as reading by rowid sorts them


class Routes:
    """A plan has the read 'all', and 'rows' if `by_rowid` or else 'among'."""

    def __init__(self, found: Searched) -> None:
        self.found, home = found, found.reader.relation.path[0]
        self.by_rowid = found.reader.has_rowids and not found.small
        self.indexable = self.by_rowid and bool(database.as_first_seen(found.statement, home).path)

    @property
    def facts(self) -> str:
        """SQL for the STRUCT fields that `feed` needs in `given`."""
        reader, caller = self.found.reader, quoting.literal(self.found.statement.caller)
        size, table = reader.relation.size, reader.relation.sql
        members = signals = "NULL"
        if self.by_rowid:
            members = (
                f"(SELECT _drop_members({caller}, list(position)) FROM ({reader.among('true')}))"
            )
        if self.indexable and size is None:
            signals = f"(SELECT {{'rows': count(*), 'last': max(rowid)}} FROM {table})"
        elif self.indexable:
            last = f"SELECT max(rowid) FROM {table} WHERE rowid >= {size} - 1"  # skips row groups
            signals = f"{{'rows': {size}, 'last': ({last})}}"
        return f"'among': {AMONG}, 'members': {members}, 'table': {signals}"

    def members(self, given: dict[str, Any]) -> np.ndarray | None:
        """The sorted rowids of `among`, where it was given for a plan `by_rowid`."""
        if not (among_given(given["among"]) and self.by_rowid):
            return None
        return self.found.statement.memo["members"][given["members"]]

    def read(
        self, sink: Callable[[Batch], None], given: dict[str, Any], lone: Stream | None = None
    ) -> Read:
        """The read of all the rows that the call searches, with no index."""
        if (members := self.members(given)) is None:
            return (
                Read("among", sink)
                if among_given(given["among"])
                else Read("all", sink, None, lone)
            )
        if len(members) <= MANY_MEMBERS:
            return Read("rows", sink, members)

        def picking(batch: Batch) -> None:
            if len(rows := np.flatnonzero(is_in(batch.positions, members))):
                sink(batch.take(rows))

        return Read("all", picking, None, lone)

    def feed(self, stream: Stream, given: dict[str, Any], twice: bool = False) -> Work:
        """Have `stream` fed. A plan that can read `twice` has a read 'index' before the others."""
        found, space, members = self.found, stream.space, self.members(given)

        def sink(batch: Batch) -> None:
            stream.feed(found.points(space, batch), batch.ids)

        if not len(stream.queries):
            return
        index, table = None, given["table"]
        if table and Slot.suits(space, **table) and (members is None or len(members) > FEW_MEMBERS):
            slot = Slot(found.statement, found.entry, space, found.reader, **table)
            index = slot.index()
            if not index and slot.worth_filling(len(stream.queries) > FEW_QUERIES):
                building = self._indexed(space, table["rows"], None if twice else stream, members)
                slot.fill(index := (yield from building))
                if not twice:
                    return
        if index and (rowids := index.shortlist(stream, members)) is not None:
            yield Read("rows", sink, rowids)
        else:
            yield self.read(
                sink, given, stream if len(stream.queries) == 1 and space.exact else None
            )

    def _indexed(
        self, space: Space, rows: int, stream: Stream | None, members: np.ndarray | None
    ) -> Work:
        """Build an index in a scan, which may also feed `stream` all rows, or the `members`."""
        builder = Builder(space, rows)

        def sink(batch: Batch) -> None:
            x = self.found.points(space, batch)
            codes = builder.add(x, batch.positions, batch.ids)
            if stream is None:
                return
            if members is None:
                stream.feed(x, batch.ids, codes)
            elif len(mine := np.flatnonzero(is_in(batch.positions, members))):
                stream.feed(x[mine], batch.take(mine).ids)

        yield Read("all" if stream else "index", sink)
        return builder.finish()


def _members(statement: Statement, rowids: pa.Array) -> pa.Array:
    """Keep each list under a number, which is far cheaper to repeat for each lateral query."""
    with statement.lock:
        kept = statement.memo.setdefault("members", [])
        kept += [np.sort(np.asarray(found.values or [], np.int64)) for found in rowids]
        return pa.array(np.arange(len(kept) - len(rowids), len(kept)))


UDFS = [Udf("_drop_members", _members, "BIGINT", arrow=True, pure=True)]
