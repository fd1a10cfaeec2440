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
from drop_sql.errors import BadArgument, BadSeries, DropError, shown
from drop_sql.fitting.options import Options
from drop_sql.methods.fitting import fit_source
from drop_sql.methods.groups import fit_group
from drop_sql.source import Source
from drop_sql.threads import parallel

from ..recordings.loading import longest_even_step
from ..recordings.recording import Recording, span_size, stored_span
from ..routes.samples import Group, Samples, WindowSample
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..runtime.session import Statement
from ..runtime.udf import Udf, rows_type
from ..sources.relations import Relation, source_named
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..storage import reading, writing
from ..storage.reading import Snapshot
from . import models

RECORDING = ("value", "time", "per", "step", "max_gap", "every")  # the arguments that describe one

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
    given = {key: settings.pop(key) for key in RECORDING}
    left_out = {"normalize": None, "missing": None, "length": LEFT_OUT}
    settings |= {
        key: old for key, old in refits.inherited(last).items() if settings[key] == left_out[key]
    }

    rows: SqlSource | WindowSource
    sizes = statement.session.state(ReadSizes)
    if last and (series, id) == (None, None):
        _inherit(given, settings, last, relation)
    if recording := recording_of(call, relation, given, series, id):
        series, keys = recording.values[0], [group, *(c for c in recording.per if c != group)]
        read = replace(recording, per=keys) if group else recording  # type: ignore[arg-type]
        rows = windows_of(read, given["step"], settings, sizes, grouped=bool(group))
    else:
        series, id = refits.columns(relation, last, series, id)
        rows = SqlSource(relation, series, id, sizes, label=group, grouped=bool(group))
    options, origin = Options(**settings), relation.origin(statement.database, series, id)
    samples = Samples(rows, options.seed, maps=options.normalize == "columns")

    def fitted(job: Job, value: str | None, table: Source) -> tuple[Record, bool] | None:
        """A group's model, and whether it is new."""
        own_name, own = (
            name if value is None else f"{name}/{value}",
            replace(origin, group_column=group, group_value=value),
        )
        if recording and isinstance(rows, WindowSource) and isinstance(table, WindowSample):
            own = _with_gap(recording, rows, job, table).remembered(own, rows.step)
        old = reading.newest(statement, held, own_name)
        try:
            model = (fit_source if value is None else fit_group)(
                table, options, refits.keepable(old, own, refit)
            )
        except DropError as error:
            if value is None:
                raise
            raise BadSeries(f"in the group '{shown(value)}', {error.message}") from None
        if old and model and refits.is_kept(model, old):
            return replace(old, model=model), False
        return (Record(own_name, 0, own, model), True) if model else None

    def work(job: Job) -> pa.Table:
        each: list[Group] = samples.groups(job)
        if not (found := [fit for fit in parallel(lambda g: fitted(job, *g), each) if fit]):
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


def recording_of(
    call: Call, relation: Relation, given: dict[str, Any], series: Any, id: Any
) -> Recording | None:
    """The recording that the arguments `RECORDING` describe; None for a table of series."""
    if given["value"] is None:
        if named := [name for name, value in given.items() if _is_given(value)]:
            raise BadArgument(f"{named[0]} is for a recording; name its samples with value :=")
        return None
    if (series, id) != (None, None):
        raise BadArgument("a recording has no series or id column; leave those out, or value")
    columns = {name: value for name, value in given.items() if name != "step"}
    return replace(Recording.checked(relation, **columns), function=call.function)


def windows_of(
    recording: Recording,
    step: Any,
    settings: dict[str, Any],
    sizes: ReadSizes,
    grouped: bool = False,
) -> WindowSource:
    """Its windows. That takes `length` out of the `settings`, where it would mean to resample."""
    length, settings["length"] = settings["length"], None
    length, step = recording.checked_window(length, 1 if step is None else step)
    fills = str(settings["missing"]).lower() == "interpolate"
    return WindowSource(recording, length, step, fills, sizes, grouped=grouped)


def _last(statement: Statement, held: Snapshot, name: str, grouped: bool) -> Record | None:
    """The model from which a refit inherits. Of groups, one whose `max_gap` splits no other."""
    if not grouped:
        return reading.newest(statement, held, name)
    names = {e.name for e in held.catalog.entries if e.family and folded(e.family) == folded(name)}
    records = filter(None, (reading.newest(statement, held, each) for each in sorted(names)))
    return max(records, key=lambda r: (r.version, span_size(r.origin.max_gap)), default=None)


def _is_given(argument: Any) -> bool:
    return (
        argument["text"] if isinstance(argument, dict) and "text" in argument else argument
    ) is not None


def _inherit(
    given: dict[str, Any], settings: dict[str, Any], last: Record, relation: Relation
) -> None:
    """A refit of a recording takes over each argument that it is not given."""
    old, steps = last.origin, last.model.preparation
    if not old.value_columns or (given["value"] is None and not relation.find(old.series_column)):
        return
    same_clock = given["time"] is None or folded(str(given["time"])) == folded(
        old.time_column or ""
    )
    kept = {
        "value": old.value_columns if steps.channels else old.series_column,
        "time": old.time_column,
        "per": old.per_columns,
        "step": old.step,
    }
    given |= {key: value for key, value in kept.items() if given[key] is None}
    if same_clock and not (_is_given(given["max_gap"]) or _is_given(given["every"])):
        given |= {"max_gap": stored_span(old.max_gap), "every": stored_span(old.every)}
    settings["length"] = steps.length if settings["length"] is None else settings["length"]


def _with_gap(recording: Recording, rows: WindowSource, job: Job, table: WindowSample) -> Recording:
    """An even recording gets 1.5 steps as its `max_gap`, so a later outage breaks no search."""
    if recording.max_gap or recording.every or recording.spans_any_gap:
        return recording
    ticks = longest_even_step(rows.windows(job), table.recordings)
    return replace(recording, max_gap=ticks and ticks * recording.clock.tick)


def _store(statement: Statement, number: int) -> list[dict[str, Any]]:
    with statement.lock:
        return statement.state(_Fits)[number]()


PLANNERS = {"drop_fit": plan_fit}
UDFS = [_FITTED, Udf("_drop_store", _store, rows_type(models.SUMMARY), function="drop_fit")]
