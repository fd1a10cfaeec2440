"""`drop_models`, `drop_basis`, `drop_trace`, `drop_delete` and `drop_restore`."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog.record import Record
from drop_sql.series import to_arrow

from ..runtime import quoting
from ..runtime.job import checked
from ..runtime.session import Statement
from ..runtime.udf import Udf, nested, once, rows_type
from ..storage import reading, writing

SUMMARY = (
    "model VARCHAR, version INTEGER, ref VARCHAR, source VARCHAR, method VARCHAR, d INTEGER, "
    "k INTEGER, tlb DOUBLE, tlb_low DOUBLE, tlb_high DOUBLE, rows_total BIGINT, "
    "rows_sampled BIGINT, rows_skipped BIGINT, rounds INTEGER, seconds DOUBLE, stored BOOLEAN"
)
_BASIS = "component INTEGER, weights DOUBLE[], variance_ratio DOUBLE, tlb DOUBLE"
_TRACE = "round INTEGER, rows_sampled BIGINT, k INTEGER, tlb DOUBLE, seconds DOUBLE, decision TEXT"


def summary(record: Record, stored: bool) -> dict[str, Any]:
    """A row of `SUMMARY`."""
    figures = [column.split()[0] for column in SUMMARY.split(", ")][4:-1]
    return {
        "model": record.name,
        "version": record.version,
        "ref": record.ref,
        "source": record.origin.source,
        **{name: getattr(record.model, name) for name in figures},
        "stored": stored,
    }


def _models(statement: Statement) -> list[dict[str, Any]]:
    return [
        summary(
            reading.load(statement, entry),
            entry not in reading.shelf(statement, entry.database).unstored,
        )
        for entry in reading.visible(statement).entries
    ]


def _basis(statement: Statement, refs: pa.Array) -> pa.Array:
    models = [reading.find(statement, ref)[1].model for ref in refs.to_pylist()]
    names = [column.split()[0] for column in _BASIS.split(", ")]
    return nested(
        [
            pa.table(
                [np.arange(m.k) + 1, to_arrow(m.components), m.variance_ratio, m.tlb_curve], names
            )
            for m in models
        ]
    )


def _trace(statement: Statement, ref: str | None) -> list[dict[str, Any]]:
    return [round._asdict() for round in reading.find(statement, ref)[1].model.trace]


def _plan(result: str, statement: Statement, model: Any) -> str:
    """Being planned, the call takes no column, and so cannot act for rows that are discarded."""
    name = quoting.literal(arguments.text("model", model))
    return f"SELECT unnest([{checked(statement, f'_drop_{result}', name)}]) AS {result}"


PLANS = {"drop_delete": partial(_plan, "deleted"), "drop_restore": partial(_plan, "restored")}
UDFS = [
    Udf("_drop_models", _models, rows_type(SUMMARY)),
    Udf("_drop_basis", _basis, rows_type(_BASIS), arrow=True),
    Udf("_drop_trace", _trace, rows_type(_TRACE)),
    Udf("_drop_deleted", once(writing.delete), "INTEGER", function="drop_delete"),
    Udf("_drop_restored", once(writing.restore), "INTEGER", function="drop_restore"),
]
