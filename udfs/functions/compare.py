"""`drop_compare`."""

from typing import Any

import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog.names import LEFT_OUT
from drop_sql.fitting.options import METHODS, Options

from ..runtime.background import in_background
from ..runtime.binding import Asking
from ..runtime.driver import staged
from ..runtime.job import Job, Work, result_udf
from ..runtime.session import Statement
from ..sources.reads import Reader
from ..sources.relations import Name, look_up
from ..sources.source import SqlSource
from ..sources.source import stages as stages_of

_COMPARED = result_udf(
    "_drop_compare",
    "method VARCHAR, k INTEGER, tlb DOUBLE, seconds DOUBLE, mse DOUBLE, knn_recall DOUBLE, "
    "accuracy DOUBLE, raw_accuracy DOUBLE, rows_compared BIGINT, note VARCHAR",
)


def plan(
    statement: Statement,
    source: Any,
    series: Any,
    label: Any,
    methods: Any,
    neighbours: Any,
    **settings: Any,
) -> Asking:
    options, chosen = Options(**settings), _methods(methods)
    count = arguments.whole("neighbours", neighbours, 1, 1_000)
    (relation,) = yield from look_up(statement, Name.typed("source", source))
    labels = None if label is None else relation.column("label", label)
    reader = Reader(
        relation, relation.series_column(series), relation.id_column(None), label=labels
    )

    def work(given: dict[str, int]) -> Work:
        from drop_sql.methods.comparison import compare  # with SciPy, which is slow to import

        scores = yield from in_background(
            "drop_compare",
            lambda read: compare(SqlSource(read, given["rows"]), options, chosen, count),
        )
        return pa.Table.from_pylist([score._asdict() for score in scores])

    job, stages = Job(statement, "drop_compare", work), stages_of(reader, options.seed)
    return staged(statement, job, stages, f"{{'rows': {reader.count}}}", _COMPARED)


def _methods(methods: Any) -> list[str]:
    if methods == LEFT_OUT:
        return list(METHODS)
    if not (isinstance(methods, list) and methods):
        raise arguments.refuse("methods", "a list such as ['drop', 'fft']", methods)
    return list(dict.fromkeys(arguments.choice("each method", name, METHODS) for name in methods))


PLANS = {"drop_compare": plan}
UDFS = [_COMPARED]
