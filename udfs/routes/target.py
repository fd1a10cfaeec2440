"""What the functions that apply a model to a source share: finding both, and their points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from drop_sql import arguments
from drop_sql.catalog.names import Entry
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument, BadSource
from drop_sql.search.metric import Metric
from drop_sql.search.topk import Goal
from drop_sql.source import Batch

from ..runtime.binding import Call
from ..runtime.job import Job, Read
from ..sources import among
from ..sources.ids import IdType
from ..sources.relations import Name, Relation, look_up
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..sources.spill import Held
from ..storage import reading


@dataclass(frozen=True)
class Target:
    """The model and the source that a call names."""

    entry: Entry
    record: Record
    source: SqlSource
    others: list[Relation]  # that the call names too, such as its queries
    among: IdType | None  # the type of the ids in `among`, if that was given

    @classmethod
    def find(
        cls,
        call: Call,
        model: object,
        source: object,
        others: Sequence[Name] = (),
        *,
        takes_among: bool = False,
        needs_ids: bool = True,
        ordered: bool = False,
    ) -> "Target":
        """The source is read by the model's column names. `ordered` is as in `SqlSource`."""
        entry, record = reading.find(call.statement, model)
        names = [Name.of_source(entry, record.origin, source), *others]
        (relation, *rest), types = look_up(call, names, [among.TYPE] * takes_among)
        origin = record.origin
        if not (needs_ids or relation.find(origin.id_column or "")):
            origin = replace(origin, id_column=None)
        series, id = relation.as_fitted(origin)
        if id is None and needs_ids:  # rowids move, and only tables have them
            raise BadSource(
                f"'{relation.label}' has no id column; refit with id := 'column', or add one: "
                f"CREATE TABLE with_ids AS SELECT row_number() OVER () AS id, * FROM {relation.sql}"
            )
        sizes, steps = call.statement.session.state(ReadSizes), record.model.preparation
        rows = SqlSource(relation, series, id, sizes, steps, ordered)
        return cls(entry, record, rows, rest, among.element_type(types[0]) if types else None)

    @property
    def subject(self) -> str:
        """How an error about a series' length opens."""
        return f"model '{self.record.name}' takes"

    @property
    def arguments(self) -> str:
        """The CTE that has the arguments of a macro that takes `among`."""
        return "_drop_listed" if self.among else "_drop_arguments"

    def metric(self, exact: object = True) -> Metric:
        """The measure, for the argument `exact`."""
        return Metric(self.record.model, arguments.flag("exact", exact), self.source.sizes.search)

    def goal(self, k: object, exclude: object) -> Goal:
        """What to look for, from the arguments `k` and `exclude`."""
        goal = Goal.checked(k, exclude)
        if exclude is not None and not self.source.ids.is_whole:
            raise BadArgument(
                f"exclude counts ids, so they must be whole numbers within BIGINT, "
                f"not {self.source.ids.name}; number the rows in time order"
            )
        return goal

    def points(self, metric: Metric, batch: Batch, query: bool = False) -> np.ndarray:
        """A batch's series, prepared and as `metric` measures them."""
        return metric.points(batch.prepared(metric.model.preparation, self.subject, query))

    def unchecked(self, metric: Metric, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """As `points`, but bad rows are marked: they fail only the searches that they pass."""
        prepared = metric.model.preparation.unchecked(batch.series)
        return metric.points(prepared), metric.model.preparation.refused(batch.series, prepared)

    def hold(
        self, job: Job, read: Read, metric: Metric, query: bool = False, **details: Any
    ) -> Held:
        """Make a read, and keep its points."""
        return Held(job, read, partial(self.points, metric, query=query), **details)
