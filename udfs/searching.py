"""What the search functions share: a model on a source, and which of its rows to read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from drop_sql import arguments
from drop_sql.errors import BadArgument
from drop_sql.record import Record
from drop_sql.search.index import Index
from drop_sql.search.nearest import Goal
from drop_sql.search.space import Space
from drop_sql.search.stream import FEW_QUERIES, Stream
from drop_sql.table import Batch

from . import shelf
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
    def signals(self) -> str:
        """SQL for a STRUCT that a job needs, as `given['table']`, to use the cache."""
        if not self.reader.has_rowids:
            return "NULL"
        return f"(SELECT {{'rows': count(*), 'last': max(rowid)}} FROM {self.reader.relation.sql})"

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

    def feed(self, stream: Stream, given: dict[str, Any]) -> Work:
        """Have `stream` fed by one read: 'among', 'rows' (an index's shortlist) or 'all'."""
        space, table = stream.space, given["table"]

        def sink(batch: Batch) -> None:
            stream.feed(self.points(space, batch), batch.ids)

        if not len(stream.queries):
            return
        if among_given(given["among"]):
            yield Read("among", sink)
        elif not (table and Slot.suits(space, **table)):
            yield Read("all", sink)
        else:
            slot = Slot(self.statement, self.entry, space, self.reader, **table)
            yield from self._feed_through(slot, stream, sink)

    def _feed_through(self, slot: Slot, stream: Stream, sink: Callable[[Batch], None]) -> Work:
        if index := slot.index():
            rowids = index.shortlist(stream)
            yield Read("all", sink) if rowids is None else Read("rows", sink, rowids)
        elif slot.worth_filling(len(stream.queries) > FEW_QUERIES):
            yield from self._feed_and_index(stream, slot)
        else:
            yield Read("all", sink)

    def _feed_and_index(self, stream: Stream, slot: Slot) -> Work:
        parts: list[Any] = []

        def sink(batch: Batch) -> None:
            x = self.points(stream.space, batch)
            codes = stream.space.coder(x)
            parts.append((batch.positions, batch.ids, codes))
            stream.feed(x, batch.ids, codes)

        yield Read("all", sink)
        slot.fill(Index(parts))


def searched(
    statement: Statement, model: object, source: object, *others: Name, ordered: bool = False
) -> Asking:
    """In a plan: `found, *relations = yield from searched(…)`, a relation for each other name."""
    entry, record = shelf.find(statement, model)
    relation, *rest = yield from look_up(source_of(entry, record, source), *others)
    return Searched(statement, entry, record, Reader.for_search(relation, record, ordered)), *rest
