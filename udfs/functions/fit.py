"""`drop_fit` and `drop_check`: the two functions that sample a source."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog import names, refits
from drop_sql.catalog.columns import AS_FITTED
from drop_sql.catalog.names import LEFT_OUT
from drop_sql.catalog.record import Record
from drop_sql.fitting.drift import check_source
from drop_sql.fitting.options import Options
from drop_sql.methods.fitting import fit_source

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import staged
from ..runtime.job import Job, Work, result_udf
from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..sources.reads import Reader
from ..sources.relations import Name, look_up
from ..sources.source import SqlSource
from ..sources.source import stages as stages_of
from ..storage import reading, writing
from . import models


def plan_fit(
    statement: Statement, source: Any, series: Any, id: Any, model: Any, refit: Any, **settings: Any
) -> Asking:
    wanted = Name.typed("source", source)
    name = names.model_name(source if model is None else model)
    held = reading.shelf(statement, statement.database)
    earlier = names.versions(held.catalog.entries, name)
    last = writing.intact(statement, earlier[-1]) if earlier else None
    options = Options(**_with_preparation(settings, last))
    (relation,) = yield from look_up(statement, wanted)
    reader = Reader(relation, *refits.columns(relation, last, series, id))
    refit = arguments.flag("refit", refit)

    def work(given: dict[str, Any]) -> Work:
        origin = relation.origin(statement.database, reader.series, reader.id, given["text"])
        present = refits.keepable(last, origin, refit)
        fitted = yield from in_background(
            "drop_fit",
            lambda read: fit_source(SqlSource(read, given["rows"]), options, present),
        )
        if last and refits.is_kept(fitted, last):
            return models.summary(replace(last, model=fitted), earlier[-1] not in held.unstored)
        return Record(name, 0, origin, fitted)

    stages = stages_of(reader, options.seed, options.normalize == "columns")
    job = Job(statement, "drop_fit", work)
    text = "current_query()" if relation.outside else "''"
    return staged(statement, job, stages, f"{{'rows': {reader.count}, 'text': {text}}}")


def _with_preparation(settings: dict[str, Any], last: Record | None) -> dict[str, Any]:
    kept = refits.inherited(last)
    left_out = {"normalize": None, "missing": None, "length": LEFT_OUT}
    return settings | {name: kept[name] for name in kept if settings[name] == left_out[name]}


def _store(statement: Statement, number: int) -> dict[str, Any]:
    """Called for each row of the outer query, but stores once."""
    with statement.lock:
        job = statement.jobs[number]
        job.require_finished()
        if isinstance(job.result, Record):
            job.result = models.summary(*writing.save(statement, job.result))
        return job.result


_CHECKED = result_udf(
    "_drop_check", "tlb DOUBLE, tlb_low DOUBLE, tlb_high DOUBLE, target DOUBLE, holds BOOLEAN"
)


def plan_check(statement: Statement, model: Any, source: Any) -> Asking:
    entry, record = reading.find(statement, model)
    name = Name.of_source(entry, record.origin, LEFT_OUT if source is None else source)
    (relation,) = yield from look_up(statement, name)
    series = relation.series_column(record.origin.series_column, remedy=AS_FITTED)
    reader = Reader(relation, series, relation.find(record.origin.id_column or "id"))

    def work(given: dict[str, int]) -> Work:
        subject = f"model '{record.name}' takes"
        report = yield from in_background(
            "drop_check",
            lambda read: check_source(SqlSource(read, given["rows"]), record.model, subject),
        )
        return pa.Table.from_pylist([report._asdict()])

    job = Job(statement, "drop_check", work)
    stages = stages_of(reader, seed=2**30)  # not the rows that a fit saw
    return staged(statement, job, stages, f"{{'rows': {reader.count}}}", _CHECKED)


PLANS = {"drop_fit": plan_fit, "drop_check": plan_check}
UDFS = [Udf("_drop_store", _store, f"STRUCT({models.SUMMARY})", function="drop_fit"), _CHECKED]
