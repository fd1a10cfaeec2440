"""`drop_project`, `drop_reconstruct` and `drop_residual`, on the database's models.

These are not volatile, so that they work through an alias and in a window's ORDER BY. That rules
out `_drop_caller()` and `error()`: they know their statement by its transaction's time, and raise.
"""

import threading
from functools import partial

import pyarrow as pa

from drop_sql import names, routing
from drop_sql.errors import BadArgument, BadSeries
from drop_sql.record import Record

from . import shelf
from .session import Statement
from .udf import Udf

_binder = threading.local()


def _apply(function: str, statement: Statement, column: pa.Array, refs: pa.Array) -> pa.Array:
    return routing.apply(function, partial(_record, function, statement), column, refs)


def _record(function: str, statement: Statement, ref: str, length: int) -> Record:
    if found := statement.memo.get((function, ref, length)):
        return found
    entry = routing.entry(function, shelf.visible(statement), ref, length)
    return statement.memo.setdefault((function, ref, length), shelf.load(statement, entry))


def _reconstruct(
    statement: Statement, column: pa.Array, refs: pa.Array, forms: pa.Array
) -> pa.Array:
    """A struct, of which the macro takes the field that `_form` chose."""
    form = forms[0].as_py()

    def find(ref: str, length: int) -> Record:
        record = _record("drop_reconstruct", statement, ref, length)
        if _form_of(record.model.preparation.channels is not None) != form:
            raise BadSeries(
                f"only some models have channels, so the result's type depends on the model; "
                f"name '{record.ref}' in a literal or a parameter"
            )
        return record

    result = routing.apply("drop_reconstruct", find, column, refs)
    fields = {name: pa.nulls(len(result), type) for name, type in routing.FORMS.items()}
    fields[form] = result.cast(routing.FORMS[form])
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _form_of(has_channels: bool) -> str:
    return "channels" if has_channels else "flat"


def _is_unusual(statement: Statement, ref: str | None) -> str:
    """A date part that tells, by its type, whether `ref`'s form is not the usual one."""
    catalog = shelf.visible(statement)
    named = names.matching(catalog.entries, ref or "")
    unusual = named and (named[-1].channels is not None) != routing.all_have_channels(catalog)
    return "year" if unusual else "epoch"


def _form(statement: Statement, unusual: bool) -> str:
    """The form of `drop_reconstruct`'s result, which DuckDB must know before it sees a row."""
    return _form_of(routing.all_have_channels(shelf.visible(statement)) != unusual)


def _binding(statement: Statement) -> str:
    """A statement is being bound, so what its transaction's last one saw may be out of date."""
    statement.session.end(statement.caller)
    _binder.allows = True
    return "ok"


def _bound(_statement: Statement) -> str:
    """DuckDB replays its log before our functions exist, so no logged statement may call them.

    Such statements do not bind `_binding`'s argument, and come here without having called it.
    """
    if not vars(_binder).pop("allows", False):
        raise BadArgument(
            "a drop_ function cannot stand in ALTER … USING or in a CHECK, as the database would "
            "not open after a crash; add a column, then UPDATE t SET z = drop_project(series)"
        )
    return "ok"


RETURNS = {"drop_project": "FLOAT[]", "drop_reconstruct": "DOUBLE[]", "drop_residual": "DOUBLE"}
_RESULT = "STRUCT(flat DOUBLE[], channels DOUBLE[][])"
UDFS = [
    Udf("_drop_project", partial(_apply, "drop_project"), "FLOAT[]", True, True, raises=True),
    Udf("_drop_residual", partial(_apply, "drop_residual"), "DOUBLE", True, True, raises=True),
    Udf("_drop_reconstruct", _reconstruct, _RESULT, True, True, raises=True),
    Udf("_drop_is_unusual", _is_unusual, "VARCHAR", False, True, "drop_reconstruct", raises=True),
    Udf("_drop_form", _form, "VARCHAR", False, True, "drop_reconstruct", raises=True),
    Udf("_drop_binding", _binding, "VARCHAR", pure=True),
    Udf("_drop_bound", _bound, "VARCHAR", pure=True, function="drop-sql", raises=True),
]
