"""What the functions that apply a model to a source share: finding both, and their points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from drop_sql import arguments
from drop_sql.catalog.names import LEFT_OUT, Entry
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument, BadSource
from drop_sql.search.batches import Readers, points_of
from drop_sql.search.goal import Goal, Rule, named_columns
from drop_sql.search.metric import KINDS, Metric
from drop_sql.search.points import Points
from drop_sql.source import Batch

from ..runtime.binding import Call
from ..runtime.job import Job, Read
from ..sources import among, keys
from ..sources.among import Lists
from ..sources.ids import IdType
from ..sources.relations import Name, Relation, look_up
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..sources.spill import Held
from ..storage import reading


@dataclass(frozen=True)
class Target:
    """The model and the source that a call names, and how it compares their rows."""

    entry: Entry
    record: Record
    source: SqlSource
    others: list[Relation]  # that the call names too, such as its queries
    metric_name: str
    rules: tuple[Rule, ...]  # one for each of the source's keys
    query_keys: tuple[str, ...]  # the same keys, of the first of the `others`
    among: IdType | None  # the type of the ids in `among`, if that was given
    without: IdType | None  # and in `without`
    excludes: bool  # `exclude` may be other than NULL

    @classmethod
    def find(
        cls,
        call: Call,
        model: object,
        source: object,
        others: Sequence[Name] = (),
        *,
        metric: object = "euclidean",
        filters: Mapping[str, object] | None = None,
        takes: Sequence[str] = (),
        needs_ids: bool = True,
        ordered: bool = False,
    ) -> "Target":
        """The source is read by the model's column names. `ordered` is as in `SqlSource`.

        `filters` are the arguments that name columns. Of `among`, `without` and `exclude`, the
        macro `takes` some.
        """
        entry, record = reading.find(call.statement, model)
        name = arguments.choice("metric", metric, KINDS)
        names = [Name.of_source(entry, record.origin, source), *others]
        asked = [f"(SELECT _{parameter} FROM _drop_arguments)" for parameter in takes]
        (relation, *rest), found = look_up(call, names, asked)
        types, origin = dict(zip(takes, found)), record.origin
        if not (needs_ids or relation.find(origin.id_column or "")):
            origin = replace(origin, id_column=None)
        series, id = relation.as_fitted(origin)
        if id is None and needs_ids:  # rowids move, and only tables have them
            raise BadSource(
                f"'{relation.label}' has no id column; refit with id := 'column', or add one: "
                f"CREATE TABLE with_ids AS SELECT row_number() OVER () AS id, * FROM {relation.sql}"
            )
        given = {name: value for name, value in (filters or {}).items() if value != LEFT_OUT}
        rules, own_keys, query_keys = [], [], []
        for rule, column in named_columns(given):
            sides = [relation] if rule is Rule.ONE_PER else [relation, *rest]
            own, *other = keys.comparable(call, rule.name.lower(), column, sides)
            rules.append(rule)
            own_keys.append(own)
            query_keys.append(next(iter(other), "NULL::BIGINT"))
        sizes, steps = call.statement.session.state(ReadSizes), record.model.preparation
        rows = SqlSource(relation, series, id, sizes, steps, ordered, keys=tuple(own_keys))
        listed = among.element_types(types.get("among"), types.get("without"))
        excludes = types.get("exclude", among.NULL) != among.NULL
        return cls(
            entry, record, rows, rest, name, tuple(rules), tuple(query_keys), *listed, excludes
        )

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
        return Metric.checked(self.record.model, self.metric_name, exact, self.source.sizes.search)

    def goal(self, k: object, exclude: object) -> Goal:
        """What to look for, from the arguments `k` and `exclude`."""
        goal = Goal.checked(k, exclude, self.rules)
        if exclude is not None and not self.source.ids.is_whole:
            raise BadArgument(
                f"exclude counts ids, so they must be whole numbers within BIGINT, "
                f"not {self.source.ids.name}; number the rows in time order"
            )
        return goal

    def points(
        self, metric: Metric, batch: Batch, query: bool = False, readers: Readers | None = None
    ) -> Points:
        """See `points_of`."""
        return points_of(metric, batch, self.subject, query, readers)

    def hold(
        self, job: Job, read: Read, metric: Metric, among: int | None = None, **how: Any
    ) -> Held:
        """Make a read, of the list numbered `among` if it takes one, and keep its `points`."""
        ids = None if among is None else job.statement.state(Lists).keys([among])
        return Held(job, read, partial(self.points, metric, **how), keys=ids)
