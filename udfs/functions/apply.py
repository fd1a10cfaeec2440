"""`drop_project`, `drop_reconstruct` and `drop_residual`, on the database's models.

These are not volatile, so that they work through an alias and in a window's ORDER BY. That rules
out `error()`, so they raise their errors.
"""

from collections.abc import Callable
from functools import partial

import duckdb
import pyarrow as pa

from drop_sql.catalog.apply import (
    FORMS,
    PROJECT,
    RECONSTRUCT,
    RESIDUAL,
    RowFunction,
    all_have_channels,
)
from drop_sql.catalog.names import matching
from drop_sql.catalog.record import Record
from drop_sql.errors import BadSeries, DropError

from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..storage import reading


class _Found(dict[tuple[str, str, int], Record]):
    """The model that each function has found in a statement, by its name and the rows' length."""


def _apply(
    function: RowFunction, statement: Statement, column: pa.Array, refs: pa.Array
) -> pa.Array:
    return function.apply(partial(_record, function, statement), column, refs)


def _record(function: RowFunction, statement: Statement, ref: str, length: int) -> Record:
    if (key := (function.name, ref, length)) not in (found := statement.state(_Found)):
        found[key] = reading.load(
            statement, function.entry(reading.visible(statement), ref, length)
        )
    return found[key]


def _reconstruct(
    statement: Statement, column: pa.Array, refs: pa.Array, forms: pa.Array
) -> pa.Array:
    """A struct with a field for each form, of which the macro takes the one that `_form` chose."""
    form = forms[0].as_py()

    def find(ref: str, length: int) -> Record:
        record = _record(RECONSTRUCT, statement, ref, length)
        if (record.model.preparation.channels is not None) != (form == "channels"):
            raise BadSeries(
                f"only some models have channels, so the result's type depends on the model; "
                f"name '{record.ref}' in a literal or a parameter"
            )
        return record

    result = RECONSTRUCT.apply(find, column, refs)
    fields = [
        result.cast(t) if name == form else pa.nulls(len(result), t) for name, t in FORMS.items()
    ]
    return pa.StructArray.from_arrays(fields, list(FORMS))


def _is_unusual(statement: Statement, ref: str | None) -> str:
    """Whether `ref`'s form is not the one that `_form` assumes, as a part for `date_part`."""
    catalog = reading.visible(statement)
    named = matching(catalog.entries, ref or "")
    unusual = named and (named[-1].channels is not None) != all_have_channels(catalog)
    return "year" if unusual else "epoch"


def _form(statement: Statement, unusual: bool) -> str:
    """The form of `drop_reconstruct`'s result, which DuckDB must know before it sees a row."""
    return "channels" if all_have_channels(reading.visible(statement)) != unusual else "flat"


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
_steady: Callable[..., Udf] = partial(Udf, pure=True, raises=True)
UDFS = [
    _steady("_drop_project", partial(_apply, PROJECT), RETURNS["drop_project"], arrow=True),
    _steady("_drop_residual", partial(_apply, RESIDUAL), RETURNS["drop_residual"], arrow=True),
    _steady("_drop_reconstruct", _reconstruct, "STRUCT(flat DOUBLE[], channels DOUBLE[][])", True),
    _steady("_drop_is_unusual", _is_unusual, "VARCHAR", function="drop_reconstruct"),
    _steady("_drop_form", _form, "VARCHAR", function="drop_reconstruct"),
]
