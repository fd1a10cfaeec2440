"""`drop_models`, `drop_basis`, `drop_trace`, `drop_delete` and `drop_restore`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog.names import Entry
from drop_sql.catalog.record import Record
from drop_sql.series import to_arrow

from ..routes.cache import Indexes
from ..runtime import quoting
from ..runtime.binding import Call
from ..runtime.session import Statement
from ..runtime.udf import Udf, as_lists, rows_type
from ..storage import reading, writing

SUMMARY = (
    "model VARCHAR, version INTEGER, ref VARCHAR, source VARCHAR, method VARCHAR, d INTEGER, "
    "k INTEGER, tlb DOUBLE, tlb_low DOUBLE, tlb_high DOUBLE, rows_total BIGINT, "
    "rows_sampled BIGINT, rows_skipped BIGINT, rounds INTEGER, seconds DOUBLE, stored BOOLEAN"
)
_BASIS = "component INTEGER, weights DOUBLE[], variance_ratio DOUBLE, tlb DOUBLE"
_TRACE = "round INTEGER, rows_sampled BIGINT, k INTEGER, tlb DOUBLE, seconds DOUBLE, decision TEXT"


class _Done(dict[tuple[object, ...], Any]):
    """The results of a statement's calls that write."""


def once(run: Callable[..., Any]) -> Callable[..., Any]:
    """A UDF is called for each row of the outer query, but `run` once for the same arguments."""

    def call(statement: Statement, *arguments: str | None) -> Any:
        with statement.lock:
            if (key := (run, *arguments)) not in (done := statement.state(_Done)):
                done[key] = run(statement, *arguments)
            return done[key]

    return call


def summary(statement: Statement, record: Record, database: str | None = None) -> dict[str, Any]:
    """A row of `SUMMARY`, for a model in `database` or else in the caller's default one."""
    figures = [column.split()[0] for column in SUMMARY.split(", ")][4:-1]
    return {
        "model": record.name,
        "version": record.version,
        "ref": record.ref,
        "source": record.origin.source,
        **{name: getattr(record.model, name) for name in figures},
        "stored": reading.is_stored(statement, Entry.of(record, database or statement.database)),
    }


def plan_delete(call: Call, model: Any) -> str:
    """Being planned, the call takes no column, and so cannot act for rows that are discarded."""
    name = quoting.literal(arguments.text("model", model))
    return f"SELECT unnest([{_DELETE.call(call.statement, name)}]) AS deleted"


def plan_restore(call: Call, model: Any) -> str:
    """As `plan_delete`."""
    name = quoting.literal(arguments.text("model", model))
    return f"SELECT unnest([{_RESTORE.call(call.statement, name)}]) AS restored"


def _delete(statement: Statement, ref: str) -> int:
    statement.session.state(Indexes).forget(entries := writing.delete(statement, ref))
    return len(entries)


def _restore(statement: Statement, ref: str) -> int:
    return len(writing.restore(statement, ref))


def _models(statement: Statement) -> list[dict[str, Any]]:
    entries = reading.visible(statement).entries
    return [summary(statement, reading.load(statement, e), e.database) for e in entries]


def _basis(statement: Statement, refs: pa.Array) -> pa.Array:
    models = [reading.find(statement, ref)[1].model for ref in refs.to_pylist()]
    names = [column.split()[0] for column in _BASIS.split(", ")]
    tables = [
        pa.table([np.arange(m.k) + 1, to_arrow(m.components), m.variance_ratio, m.tlb_curve], names)
        for m in models
    ]
    return as_lists(pa.concat_tables(tables), np.cumsum([0, *map(len, tables)]))


def _trace(statement: Statement, ref: str | None) -> list[dict[str, Any]]:
    return [round._asdict() for round in reading.find(statement, ref)[1].model.trace]


_DELETE = Udf("_drop_deleted", once(_delete), "INTEGER", function="drop_delete")
_RESTORE = Udf("_drop_restored", once(_restore), "INTEGER", function="drop_restore")
PLANNERS = {"drop_delete": plan_delete, "drop_restore": plan_restore}
UDFS = [
    *(_DELETE, _RESTORE),
    Udf("_drop_models", _models, rows_type(SUMMARY)),
    Udf("_drop_basis", _basis, rows_type(_BASIS), arrow=True),
    Udf("_drop_trace", _trace, rows_type(_TRACE)),
]
