"""`drop_read`: find the files, work out the layout of each, and write the SQL that reads them."""

import glob
from typing import Any

import duckdb

from drop_sql import arguments
from drop_sql.errors import BadSource, shown

from ..runtime.quoting import literal
from . import archives, lines, query, tables
from .roles import Options


def query_for(cursor: duckdb.DuckDBPyConnection, path: Any, options: Options) -> str:
    """The SQL for one call of `drop_read`."""
    return query.joined([_examine(file, options) for file in _find(cursor, path)])


def _find(cursor: duckdb.DuckDBPyConnection, path: Any) -> list[lines.File]:
    """The files in list order, with the matches of each glob sorted by name."""
    files = []
    for pattern in path if isinstance(path, list) and path else [path]:
        found = cursor.execute(f"FROM glob({literal(arguments.text('path', pattern))})").fetchall()
        if not found:
            raise BadSource(f"'{shown(pattern)}': no files have this name")
        for (name,) in sorted(found):
            # DuckDB would take the brackets of a match such as `a[1].csv` for another glob.
            files.append(lines.File(cursor, name, name if name == pattern else glob.escape(name)))
    return files


def _examine(file: lines.File, options: Options) -> query.Layout:
    try:
        if file.name.lower().endswith(".parquet"):
            raise BadSource("it is Parquet, not text; pass it as a source, or select from it")
        head = file.head()
        if any(line.strip().lower() == "@data" for line in head.values()):
            return archives.layout(file, head, options)
        if file.suffix in (".arff", ".tsf"):
            raise BadSource("it has no @data line below its tags")
        return tables.layout(file, head, options)
    except BadSource as error:
        raise BadSource(f"'{file.name}': {error}") from None
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        raise BadSource(f"'{file.name}': {lines.complaint(error)}") from None
