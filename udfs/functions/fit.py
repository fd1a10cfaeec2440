"""`drop_fit`: of a table of series or of a recording's windows, whole or a group at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog import refits
from drop_sql.catalog.names import LEFT_OUT, folded, model_name
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument, BadSeries, shown
from drop_sql.fitting.options import Options
from drop_sql.methods.fitting import fit_source
from drop_sql.methods.groups import fit_group
from drop_sql.source import Source
from drop_sql.threads import parallel

from ..recordings.recording import span_size
from ..routes.samples import Samples, WindowSample
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..runtime.session import Statement
from ..runtime.udf import Udf, rows_type
from ..sources.relations import source_named
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..storage import reading, writing
from ..storage.reading import Snapshot
from . import models
from .recordings import Windowing, remembered

_FITTED = results("_drop_fitted", "number BIGINT")


class _Fits(list[Callable[[], list[dict[str, Any]]]]):
    """For each of a statement's finished fits, what stores its models and gives their summaries."""


def plan_fit(
    call: Call,
    source: Any,
    series: Any,
    id: Any,
    model: Any,
    refit: Any,
    group_by: Any,
    scalar: bool,
    **settings: Any,
) -> str:
    """A query that fits and gives a number. The macro passes that to `_drop_store`, if it runs."""
    statement, refit = call.statement, arguments.flag("refit", refit)
    if scalar and group_by is not None:
        raise BadArgument("group_by gives a row for each group; write CALL drop_fit(…)")
    name = model_name(arguments.text("source", source) if model is None else model)
    held, relation = reading.snapshot(statement, statement.database), source_named(call, source)
    group = None if group_by is None else relation.column("group_by", group_by)
    last = _last(statement, held, name, grouped=bool(group))
    left_out = {"normalize": None, "missing": None, "length": LEFT_OUT}
    settings |= {k: old for k, old in refits.inherited(last).items() if settings[k] == left_out[k]}
    windowing = Windowing.taken_from(settings)
    if last and (series, id) == (None, None):
        windowing = windowing.inheriting(last, relation)

    rows: SqlSource | WindowSource
    if recording := windowing.recording(call, relation, series, id):
        rows = windowing.windows(call, recording, settings["missing"], group)
        series, settings["length"] = recording.values[0], None
    else:
        series, id = refits.columns(relation, last, series, id)
        sizes = statement.session.state(ReadSizes)
        rows = SqlSource(relation, series, id, sizes, label=group, grouped=bool(group))
    options, whole = Options(**settings), relation.origin(statement.database, series, id)
    samples = Samples(rows, options.seed, maps=options.normalize == "columns")

    def fitted(value: str | None, table: Source) -> tuple[Record, bool] | None:
        """The model of a group, or of all rows, and whether it is new."""
        origin = replace(whole, group_column=group, group_value=value)
        if recording and isinstance(table, WindowSample):
            origin = remembered(origin, recording, table)
        own_name = name if value is None else f"{name}/{value}"
        old = reading.newest(statement, held, own_name)
        present = refits.keepable(old, origin, refit)
        model = (
            fit_source(table, options, present)
            if value is None
            else fit_group(value, table, options, present)
        )
        if old and model and refits.is_kept(model, old):
            return replace(old, model=model), False
        return (Record(own_name, 0, origin, model), True) if model else None

    def work(job: Job) -> pa.Table:
        each = parallel(lambda group: fitted(*group), samples.groups(job))
        if not (found := [fit for fit in each if fit]):
            raise BadSeries(f"no group of '{shown(relation.label)}' has a usable series")

        @cache  # it is called for each row of the outer query
        def store() -> list[dict[str, Any]]:
            saved = iter(writing.save(statement, [record for record, new in found if new]))
            return [
                models.summary(statement, next(saved) if new else record) for record, new in found
            ]

        with statement.lock:
            (fits := statement.state(_Fits)).append(store)
            return pa.table({"number": [len(fits) - 1]})

    return drive(call, Plan(work, samples.stages, _FITTED, samples.options))


def _last(statement: Statement, held: Snapshot, name: str, grouped: bool) -> Record | None:
    """The model from which a refit inherits. Of groups, one whose `max_gap` splits no other."""
    if not grouped:
        return reading.newest(statement, held, name)
    names = {e.name for e in held.catalog.entries if e.family and folded(e.family) == folded(name)}
    records = filter(None, (reading.newest(statement, held, each) for each in sorted(names)))
    return max(records, key=lambda r: (r.version, span_size(r.origin.max_gap)), default=None)


def _store(statement: Statement, number: int) -> list[dict[str, Any]]:
    with statement.lock:
        return statement.state(_Fits)[number]()


PLANNERS = {"drop_fit": plan_fit}
UDFS = [_FITTED, Udf("_drop_store", _store, rows_type(models.SUMMARY), function="drop_fit")]
