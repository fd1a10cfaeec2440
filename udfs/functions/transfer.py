"""`drop_export` and `drop_import`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from drop_sql.catalog import exports, names
from drop_sql.catalog.names import LEFT_OUT, folded
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument

from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..storage import reading, writing
from .models import SUMMARY, once, summary


class _Exported(dict[Path, Record]):
    """The files that a statement has written."""


def _export(statement: Statement, ref: str | None, path: str | None) -> dict[str, Any]:
    file, (_, record) = _permitted(statement, path), reading.find(statement, ref)
    if statement.state(_Exported).setdefault(file, record) is not record:
        raise BadArgument(f"two models would go to '{file}'; give each a path of its own")
    exports.write(record, file)
    return {"ref": record.ref, "path": str(file)}


def _import(statement: Statement, path: str | None, model: str | None) -> dict[str, Any]:
    exported = exports.read(_permitted(statement, path))
    name = names.model_name(exported.name if model == LEFT_OUT else model)
    with statement.cursor() as cursor:
        found = cursor.execute(
            "SELECT schema_name FROM duckdb_schemas() WHERE database_name = ?", [statement.database]
        ).fetchall()
    schemas = {folded(schema) for (schema,) in found}
    record = exports.rehomed(exported, lambda schema: folded(schema) in schemas, "main")
    [saved] = writing.save(statement, [replace(record, name=name)])
    return summary(statement, saved) | {"exported_as": exported.ref}


def _permitted(statement: Statement, path: str | None) -> Path:
    """DuckDB refuses to list a file that its settings, such as enable_external_access, forbid."""
    file = exports.location(path)
    with statement.cursor() as cursor:
        cursor.execute("FROM glob(?)", [str(file)]).fetchall()
    return file


UDFS = [
    Udf("_drop_export", once(_export), "STRUCT(ref VARCHAR, path VARCHAR)"),
    Udf("_drop_import", once(_import), f"STRUCT({SUMMARY}, exported_as VARCHAR)"),
]
