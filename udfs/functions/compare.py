"""`drop_check` and `drop_compare`, which sample a source and store nothing."""

from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog.names import LEFT_OUT
from drop_sql.fitting.drift import check_source
from drop_sql.fitting.options import METHODS, Options

from ..routes.samples import Samples
from ..routes.target import Target
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.driver import Plan, drive, results
from ..runtime.job import Job
from ..sources.relations import source_named
from ..sources.sizes import ReadSizes
from ..sources.source import SqlSource
from .recordings import Windowing

CHECK_SEED = 2**30  # so that a check does not sample the rows that a fit saw

_CHECKED = results(
    "_drop_checked_tlb", "tlb DOUBLE, tlb_low DOUBLE, tlb_high DOUBLE, target DOUBLE, holds BOOLEAN"
)
_COMPARED = results(
    "_drop_compared",
    "method VARCHAR, k INTEGER, tlb DOUBLE, seconds DOUBLE, mse DOUBLE, knn_recall DOUBLE, "
    "accuracy DOUBLE, raw_accuracy DOUBLE, rows_compared BIGINT, note VARCHAR",
)


def plan_check(call: Call, model: Any, source: Any) -> str:
    """One row, with the model's TLB on today's rows."""
    target = Target.find(
        call, model, LEFT_OUT if source is None else source, needs_ids=False, ordered=True
    )
    sampling = Samples(target.source, CHECK_SEED)

    def work(job: Job) -> pa.Table:
        report = check_source(sampling.source(job), target.record.model, target.subject)
        return pa.Table.from_pylist([report._asdict()])

    return drive(call, Plan(work, sampling.stages, _CHECKED, sampling.options))


def plan_compare(
    call: Call, source: Any, series: Any, label: Any, methods: Any, neighbours: Any, **settings: Any
) -> str:
    """A row for each method."""
    windowing = Windowing.taken_from(settings)
    count = arguments.whole("neighbours", neighbours, 1, 1_000)
    methods = list(METHODS) if methods == LEFT_OUT else methods
    if not (isinstance(methods, list) and methods):
        raise arguments.refuse("methods", "a list such as ['drop', 'fft']", methods)
    chosen = list(dict.fromkeys(arguments.choice("each method", name, METHODS) for name in methods))
    relation, sizes = source_named(call, source), call.statement.session.state(ReadSizes)
    rows: SqlSource | WindowSource
    if recording := windowing.recording(call, relation, series, label):
        rows, settings["length"] = windowing.windows(call, recording, settings["missing"]), None
    else:
        label = None if label is None else relation.column("label", label)
        series, id = relation.series_column(series), relation.id_column(None)
        rows = SqlSource(relation, series, id, sizes, label=label)
    options = Options(**settings)
    sampling = Samples(rows, options.seed)

    def work(job: Job) -> pa.Table:
        from drop_sql.methods.comparison import compare  # with SciPy, which is slow to import

        scores = compare(sampling.source(job), options, chosen, count)
        notes = [score.note and score.note.spelled(" := ") for score in scores]
        return pa.Table.from_pylist([s._asdict() | {"note": n} for s, n in zip(scores, notes)])

    return drive(call, Plan(work, sampling.stages, _COMPARED, sampling.options))


PLANNERS = {"drop_check": plan_check, "drop_compare": plan_compare}
UDFS = [_CHECKED, _COMPARED]
