"""`drop_project`, `drop_reconstruct` and `drop_residual`, on the database's models.

These are not volatile, so that they work through an alias and in a window's ORDER BY. That rules
out `error()`, so they raise their errors.
"""

from functools import partial

import duckdb
import pyarrow as pa

from drop_sql.catalog import apply, names
from drop_sql.catalog.record import Record
from drop_sql.errors import BadSeries, DropError

from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..storage import reading


def _apply(function: str, statement: Statement, column: pa.Array, refs: pa.Array) -> pa.Array:
    return apply.apply(function, partial(_record, function, statement), column, refs)


def _record(function: str, statement: Statement, ref: str, length: int) -> Record:
    if found := statement.memo.get((function, ref, length)):
        return found
    entry = apply.entry(function, reading.visible(statement), ref, length)
    return statement.memo.setdefault((function, ref, length), reading.load(statement, entry))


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

    result = apply.apply("drop_reconstruct", find, column, refs)
    fields = {name: pa.nulls(len(result), type) for name, type in apply.FORMS.items()}
    fields[form] = result.cast(apply.FORMS[form])
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _form_of(has_channels: bool) -> str:
    return "channels" if has_channels else "flat"


def _is_unusual(statement: Statement, ref: str | None) -> str:
    """A date part that tells, by its type, whether `ref`'s form is not the usual one."""
    catalog = reading.visible(statement)
    named = names.matching(catalog.entries, ref or "")
    unusual = named and (named[-1].channels is not None) != apply.all_have_channels(catalog)
    return "year" if unusual else "epoch"


def _form(statement: Statement, unusual: bool) -> str:
    """The form of `drop_reconstruct`'s result, which DuckDB must know before it sees a row."""
    return _form_of(apply.all_have_channels(reading.visible(statement)) != unusual)


def allowed(sql: str) -> str:
    """'ok', unless the statement is an ALTER … USING: see `_drop_not_in_alter`."""
    if "alter" in sql.lower():
        data, tokens = sql.encode().upper(), duckdb.tokenize(sql)
        words = {data[at : at + 5] for at, kind in tokens if kind == duckdb.token_type.keyword}
        if {b"ALTER", b"USING"} <= words:
            raise DropError(
                "a drop_ function cannot stand in ALTER … USING, as the database would not open "
                "after a crash; add a column and fill it: UPDATE t SET z = drop_project(series)"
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
]
