"""What the search functions share: a model on a source, and which of its rows to read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drop_sql import arguments
from drop_sql.errors import BadArgument
from drop_sql.record import Record
from drop_sql.search.index import Builder
from drop_sql.search.nearest import Goal
from drop_sql.search.space import Space
from drop_sql.search.stream import FEW_QUERIES, Stream
from drop_sql.table import Batch

from . import cache, database, shelf
from .cache import Slot, room
from .holding import Holder
from .jobs import Read, Work
from .planning import Asking
from .reading import Reader, among_given, source_of
from .relations import Name, look_up
from .session import Statement
from .shelf import Entry


@dataclass(frozen=True)
class Searched:
    statement: Statement
    entry: Entry
    record: Record
    reader: Reader

    @property
    def subject(self) -> str:
        return f"model '{self.record.name}' takes"

    @property
    def small(self) -> bool:
        size = self.reader.relation.size
        return size is not None and size * self.record.model.d < cache.LARGE

    @property
    def indexable(self) -> bool:
        """Whether the plan needs the reads that use an index."""
        relation = self.reader.relation
        if self.small or not relation.has_rowids:
            return False
        return database.as_first_seen(self.statement, relation.path[0]).path is not None

    @property
    def signals(self) -> str:
        """SQL for a STRUCT that a job needs, as `given['table']`, to use the cache."""
        if not self.indexable:
            return "NULL"
        size, table = self.reader.relation.size, self.reader.relation.sql
        if size is None:
            return f"(SELECT {{'rows': count(*), 'last': max(rowid)}} FROM {table})"
        last = f"SELECT max(rowid) FROM {table} WHERE rowid >= {size - 1}"  # skips the row groups
        return f"{{'rows': {size}, 'last': ({last})}}"

    def space(self, exact: object = True) -> Space:
        return Space(self.record.model, arguments.flag("exact", exact))

    def goal(self, k: object, exclude: object) -> Goal:
        if exclude is not None and not self.reader.whole_ids:
            raise BadArgument(
                f"exclude counts ids, so they must be whole numbers within BIGINT, "
                f"not {self.reader.id_type}; number the rows in time order"
            )
        return Goal.checked(k, exclude)

    def points(self, space: Space, batch: Batch) -> np.ndarray:
        return space.points(batch.prepared(space.model.preparation, self.subject))

    def holder(self, space: Space) -> Holder:
        return Holder(lambda batch: self.points(space, batch), space.d, room(self.statement))

    def feed(self, stream: Stream, given: dict[str, Any], twice: bool = False) -> Work:
        """Have `stream` fed by one read: 'among', 'rows' (an index's shortlist) or 'all'.

        A plan that can read `twice` has a read called 'index' before those.
        """
        space, table = stream.space, given["table"]

        def sink(batch: Batch) -> None:
            stream.feed(self.points(space, batch), batch.ids)

        if not len(stream.queries):
            return
        if among_given(given["among"]):
            yield Read("among", sink)
            return
        index = None
        if table and Slot.suits(space, **table):
            slot = Slot(self.statement, self.entry, space, self.reader, **table)
            index = slot.index()
            if not index and slot.worth_filling(len(stream.queries) > FEW_QUERIES):
                index = yield from self._indexed(space, table["rows"], None if twice else stream)
                slot.fill(index)
                if not twice:
                    return
        rowids = index and index.shortlist(stream)
        lone = stream if len(stream.queries) == 1 and space.exact else None
        yield Read("all", sink, lone=lone) if rowids is None else Read("rows", sink, rowids)

    def _indexed(self, space: Space, rows: int, stream: Stream | None) -> Work:
        """Build an index in a scan, which may feed a stream too."""
        builder = Builder(space, rows)

        def sink(batch: Batch) -> None:
            x = self.points(space, batch)
            codes = builder.add(x, batch.positions, batch.ids)
            if stream:
                stream.feed(x, batch.ids, codes)

        yield Read("all" if stream else "index", sink)
        return builder.finish()


def searched(
    statement: Statement, model: object, source: object, *others: Name, ordered: bool = False
) -> Asking:
    """In a plan: `found, *relations = yield from searched(…)`, a relation for each other name."""
    entry, record = shelf.find(statement, model)
    relation, *rest = yield from look_up(source_of(entry, record, source), *others)
    return Searched(statement, entry, record, Reader.for_search(relation, record, ordered)), *rest
