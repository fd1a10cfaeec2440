"""`drop_fit`, `drop_check` and `drop_compare`: the functions that sample a source."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog import refits
from drop_sql.catalog.names import LEFT_OUT, model_name
from drop_sql.catalog.record import Record
from drop_sql.fitting.drift import check_source
from drop_sql.fitting.options import METHODS, Options
from drop_sql.methods.fitting import fit_source

from ..routes.target import Target
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..sources.relations import source_named
from ..sources.sampling import Sampling
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from ..storage import reading, writing
from . import models

CHECK_SEED = 2**30  # so that a check does not sample the rows that a fit saw

_FITTED = results("_drop_fitted", "number BIGINT")
_CHECKED = results(
    "_drop_checked_tlb", "tlb DOUBLE, tlb_low DOUBLE, tlb_high DOUBLE, target DOUBLE, holds BOOLEAN"
)
_COMPARED = results(
    "_drop_compared",
    "method VARCHAR, k INTEGER, tlb DOUBLE, seconds DOUBLE, mse DOUBLE, knn_recall DOUBLE, "
    "accuracy DOUBLE, raw_accuracy DOUBLE, rows_compared BIGINT, note VARCHAR",
)


class _Fits(list[Callable[[], dict[str, Any]]]):
    """For each of a statement's finished fits, what stores it and gives its summary."""


def plan_fit(
    call: Call, source: Any, series: Any, id: Any, model: Any, refit: Any, **settings: Any
) -> str:
    """A query that fits and gives a number. The macro passes that to `_drop_store`, if it runs."""
    statement, refit = call.statement, arguments.flag("refit", refit)
    name = model_name(arguments.text("source", source) if model is None else model)
    last = reading.newest(statement, reading.snapshot(statement, statement.database), name)
    left_out = {"normalize": None, "missing": None, "length": LEFT_OUT}
    inherited = {
        key: old for key, old in refits.inherited(last).items() if settings[key] == left_out[key]
    }
    options, relation = Options(**settings | inherited), source_named(call, source)
    series, id = refits.columns(relation, last, series, id)
    origin = relation.origin(statement.database, series, id)
    rows = SqlSource(relation, series, id, statement.session.state(ReadSizes))
    sampling = Sampling(rows, options.seed, maps=options.normalize == "columns")

    def work(job: Job) -> pa.Table:
        fitted = fit_source(sampling.source(job), options, refits.keepable(last, origin, refit))

        @cache  # it is called for each row of the outer query
        def store() -> dict[str, Any]:
            if last and refits.is_kept(fitted, last):
                return models.summary(statement, replace(last, model=fitted))
            return models.summary(
                statement, writing.save(statement, Record(name, 0, origin, fitted))
            )

        with statement.lock:
            (fits := statement.state(_Fits)).append(store)
            return pa.table({"number": [len(fits) - 1]})

    return drive(call, Plan(work, sampling.stages, _FITTED, sampling.options))


def _store(statement: Statement, number: int) -> dict[str, Any]:
    with statement.lock:
        return statement.state(_Fits)[number]()


def plan_check(call: Call, model: Any, source: Any) -> str:
    """One row, with the model's TLB on today's rows."""
    target = Target.find(
        call, model, LEFT_OUT if source is None else source, needs_ids=False, ordered=True
    )
    sampling = Sampling(target.source, CHECK_SEED)

    def work(job: Job) -> pa.Table:
        report = check_source(sampling.source(job), target.record.model, target.subject)
        return pa.Table.from_pylist([report._asdict()])

    return drive(call, Plan(work, sampling.stages, _CHECKED, sampling.options))


def plan_compare(
    call: Call, source: Any, series: Any, label: Any, methods: Any, neighbours: Any, **settings: Any
) -> str:
    """A row for each method."""
    options, count = Options(**settings), arguments.whole("neighbours", neighbours, 1, 1_000)
    methods = list(METHODS) if methods == LEFT_OUT else methods
    if not (isinstance(methods, list) and methods):
        raise arguments.refuse("methods", "a list such as ['drop', 'fft']", methods)
    chosen = list(dict.fromkeys(arguments.choice("each method", name, METHODS) for name in methods))
    relation, sizes = source_named(call, source), call.statement.session.state(ReadSizes)
    label = None if label is None else relation.column("label", label)
    rows = SqlSource(
        relation, relation.series_column(series), relation.id_column(None), sizes, label=label
    )
    sampling = Sampling(rows, options.seed)

    def work(job: Job) -> pa.Table:
        from drop_sql.methods.comparison import compare  # with SciPy, which is slow to import

        scores = compare(sampling.source(job), options, chosen, count)
        notes = [score.note and score.note.spelled(" := ") for score in scores]
        return pa.Table.from_pylist([s._asdict() | {"note": n} for s, n in zip(scores, notes)])

    return drive(call, Plan(work, sampling.stages, _COMPARED, sampling.options))


PLANNERS = {"drop_fit": plan_fit, "drop_check": plan_check, "drop_compare": plan_compare}
UDFS = [
    *(_FITTED, _CHECKED, _COMPARED),
    Udf("_drop_store", _store, f"STRUCT({models.SUMMARY})", function="drop_fit"),
]
