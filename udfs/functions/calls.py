"""What the search functions share: a model on a source."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from drop_sql import arguments
from drop_sql.catalog.names import Entry
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument
from drop_sql.search.metric import Metric
from drop_sql.search.topk import Goal
from drop_sql.source import Batch

from ..runtime.binding import Asking
from ..runtime.session import Statement
from ..sources import among, ids, indexes
from ..sources.reads import Reader
from ..sources.relations import Name, look_up
from ..sources.spill import Holder
from ..storage import reading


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
        return size is not None and size * self.record.model.d < indexes.LARGE

    def space(self, exact: object = True) -> Metric:
        return Metric(self.record.model, arguments.flag("exact", exact))

    def goal(self, k: object, exclude: object) -> Goal:
        goal = Goal.checked(k, exclude)
        if exclude is not None and not ids.are_whole(self.reader.id_type):
            raise BadArgument(
                f"exclude counts ids, so they must be whole numbers within BIGINT, "
                f"not {self.reader.id_type}; number the rows in time order"
            )
        return goal

    @property
    def among(self) -> str:
        return among.among_sql(self.statement, self.reader)

    def points(self, space: Metric, batch: Batch, query: bool = False) -> np.ndarray:
        return space.points(batch.prepared(space.model.preparation, self.subject, query))

    def holder(self, space: Metric, query: bool = False) -> Holder:
        points = partial(self.points, space, query=query)
        return Holder(points, space.d, indexes.room(self.statement))


def searched(
    statement: Statement,
    model: object,
    source: object,
    *others: Name,
    ordered: bool = False,
    has_among: bool = True,
) -> Asking:
    """In a plan: `found, *relations = yield from searched(…)`, a relation for each other name."""
    entry, record = reading.find(statement, model)
    name, probe = Name.of_source(entry, record.origin, source), (among.PROBE,) * has_among
    relation, *rest = yield from look_up(statement, name, *others, probe=probe)
    reader = Reader.for_search(relation, record, ordered, rest.pop() if has_among else None)
    return Searched(statement, entry, record, reader), *rest
