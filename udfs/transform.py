"""`drop_project`, `drop_reconstruct` and `drop_residual`, on the database's models."""

from functools import partial

import pyarrow as pa

from drop_sql import names, routing
from drop_sql.record import Record

from . import shelf
from .session import Statement
from .udf import Udf


def _apply(function: str, statement: Statement, column: pa.Array, refs: pa.Array) -> pa.Array:
    return routing.apply(function, partial(_record, function, statement), column, refs)


def _record(function: str, statement: Statement, ref: str, length: int) -> Record:
    if found := statement.memo.get((function, ref, length)):
        return found
    entry = names.applied(function, shelf.visible(statement), ref, length)
    return statement.memo.setdefault((function, ref, length), shelf.load(statement, entry))


UDFS = [
    Udf(f"_{function}", partial(_apply, function), returns, arrow=True, pure=True)
    for function, returns in (
        ("drop_project", "FLOAT[]"),
        ("drop_reconstruct", "DOUBLE[]"),
        ("drop_residual", "DOUBLE"),
    )
]
