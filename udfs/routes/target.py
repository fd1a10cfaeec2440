"""What the functions that apply a model to a source share: finding both, and their points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from drop_sql import arguments
from drop_sql.catalog.names import LEFT_OUT, Entry
from drop_sql.catalog.record import Origin, Record
from drop_sql.errors import BadArgument, BadSource
from drop_sql.search.batches import Readers, points_of
from drop_sql.search.goal import Goal, Rule, named_columns
from drop_sql.search.metric import KINDS, Metric
from drop_sql.search.points import Points
from drop_sql.source import Batch

from ..recordings import columns
from ..runtime.binding import NULL, Call
from ..runtime.job import AnyRead, Job
from ..sources import among, keys
from ..sources.among import Lists
from ..sources.ids import IdType
from ..sources.relations import Name, Relation, look_up
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..sources.spill import Held
from ..storage import reading
from .cache import Indexes, Slot
from .lazy import LazyWindows
from .windows import WindowRead, WindowSource


@dataclass(frozen=True)
class Target:
    """The model and the source that a call names, and how it compares their rows."""

    entry: Entry
    record: Record
    source: SqlSource | WindowSource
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
        needs_ids: bool = True,
        ordered: bool = False,
    ) -> Target:
        """The source is read by the model's column names. `ordered` is as in `SqlSource`.

        `filters` are the arguments that name columns.
        """
        entry, record = reading.find(call.statement, model)
        name = arguments.choice("metric", metric, KINDS)
        names = [Name.of_source(entry, record.origin, source), *others]
        relation, *rest = look_up(call, names)
        origin = record.origin
        if source == LEFT_OUT and origin.group_column and origin.group_value is not None:
            relation = relation.group(origin.group_column, origin.group_value)
        given = {name: value for name, value in (filters or {}).items() if value != LEFT_OUT}
        named, sizes = list(named_columns(given)), call.statement.session.state(ReadSizes)
        rules = tuple(rule for rule, _ in named)
        query_keys: tuple[str, ...] = ()
        rows: SqlSource | WindowSource
        if origin.value_columns:
            rows = WindowSource.of_model(call.function, relation, entry, record, sizes, rules)
            columns.require_filters(rows.recording, named)
        else:
            series, id = _series_and_id(relation, origin, needs_ids)
            own_keys, query_keys = keys.of_filters(call, named, relation, rest)
            rows = SqlSource(
                relation, series, id, sizes, record.model.preparation, ordered, keys=own_keys
            )
        listed, excludes = among.element_types(call.given), call.given.exclude != NULL
        return cls(entry, record, rows, rest, name, rules, query_keys, *listed, excludes)

    @property
    def table(self) -> SqlSource:
        """The source, where it is known not to be a recording."""
        assert isinstance(self.source, SqlSource)
        return self.source

    def queries(self, call: Call, id: object, series: object) -> SqlSource | WindowSource:
        """The first of the `others`, as the queries of a join, with these columns unless None."""
        relation, rows = self.others[0], self.source
        if isinstance(rows, SqlSource):
            keys, own_id = self.query_keys, rows.id
            series = rows.series if series is None else series
        elif series is None and rows.is_like(relation):
            model = self.entry, self.record
            other = WindowSource.of_model(call.function, relation, *model, rows.sizes, self.rules)
            columns.require_comparable(rows.recording, other.recording, self.rules)
            return other
        else:
            keys = tuple(columns.query_key(rows.recording, relation, rule) for rule in self.rules)
            own_id = relation.id_column(None) or "id"
        id = relation.column("query_id", own_id if id is None else id)
        series = relation.series_column(series, "query_series")
        return SqlSource(relation, series, id, rows.sizes, keys=keys)

    def slot(self, indexes: Indexes, exact: bool, *source: object) -> Slot:
        """The place for the source's index. Models that prepare its series alike share one."""
        model, rows = self.record.model, self.table
        points = model.preparation if exact and model.preparation.column_mean is None else model
        key = (*source, rows.relation.path, rows.series, self.metric_name, exact, points)
        return indexes.slot(self.entry, key)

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
        goal = Goal.checked(k, self.exclude(exclude), self.rules)
        # Windows of different recordings are apart in any case.
        needless = isinstance(self.source, WindowSource) and goal.one_per is not None
        return replace(goal, exclude=None) if needless else goal

    def within(self, exclude: object) -> Goal:
        """The same for all rows within a radius."""
        return Goal.within(self.exclude(exclude), self.rules)

    def exclude(self, given: object) -> object:
        """The argument `exclude` or, for a recording, its default."""
        if isinstance(self.source, WindowSource):
            return self.source.zone if given is None else given
        if given is not None and not self.source.ids.is_whole:
            raise BadArgument(
                f"exclude counts ids, so they must be whole numbers within BIGINT, "
                f"not {self.source.ids.name}; number the rows in time order"
            )
        return given

    def points(
        self, metric: Metric, batch: Batch, query: bool = False, readers: Readers | None = None
    ) -> Points:
        """See `points_of`."""
        if query and isinstance(self.source, WindowSource):
            self.source.require_length(batch.series, self.record)
        return points_of(metric, batch, self.subject, query, readers)

    def hold(
        self, job: Job, read: AnyRead, metric: Metric, among: int | None = None, **how: Any
    ) -> Held | LazyWindows:
        """Make a read, of the list numbered `among` if it takes one, and keep its `points`."""
        ids = None if among is None else job.statement.state(Lists).keys([among])
        points = partial(self.points, metric, **how)
        if isinstance(read, WindowRead):
            return LazyWindows(job, read, metric, points, ids)
        return Held(job, read, points, keys=ids)


def _series_and_id(relation: Relation, origin: Origin, needs_ids: bool) -> tuple[str, str | None]:
    """The relation's series and id columns."""
    if not (needs_ids or relation.find(origin.id_column or "")):
        origin = replace(origin, id_column=None)
    series, id = relation.as_fitted(origin)
    if id is None and needs_ids:  # rowids move, and only tables have them
        raise BadSource(
            f"'{relation.label}' has no id column; refit with id := 'column', or add one: "
            f"CREATE TABLE with_ids AS SELECT row_number() OVER () AS id, * FROM {relation.sql}"
        )
    return series, id
