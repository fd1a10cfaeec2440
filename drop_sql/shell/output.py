"""Running one statement, once, and writing its rows with DuckDB's own formatters."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import duckdb
from duckdb import DuckDBPyRelation, ExpectedResultType, StatementType

BOX_ROWS = 40  # shown at most
BOX_COLUMNS = 10  # a single row with more is shown downward
# DuckDB's box reads only this many rows, and would show the last of them as the result's end.
BOX_READS = 10_000

_STRING_OR_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


def results(con: duckdb.DuckDBPyConnection, sql: str, mode: str) -> Iterator[str]:
    """Run `sql`, and yield its rows as pieces of text. A mere count or success yields none."""
    for statement in con.extract_statements(sql):
        relation = con.sql(statement)
        if relation is None or _is_receipt(statement, relation):
            continue
        rows = relation.materialize()  # a relation would run again each time that it is read
        if statement.type == StatementType.EXPLAIN and mode == "duckbox":
            yield from (plan.rstrip("\n") + "\n" for *_, plan in rows.fetchall())
        else:
            yield from MODES[mode](rows)


def _is_receipt(statement: duckdb.Statement, relation: DuckDBPyRelation) -> bool:
    """Whether a result only says that the statement succeeded, or how many rows it changed."""
    if statement.type in (StatementType.SELECT, StatementType.EXECUTE):
        return False
    if relation.columns == ["Success"]:
        return len(relation) == 0
    only_rows = statement.expected_result_type == [ExpectedResultType.QUERY_RESULT]
    return relation.columns == ["Count"] and not only_rows and not _has_returning(statement.query)


def _has_returning(sql: str) -> bool:
    data = sql.encode().lower()
    tokens = duckdb.tokenize(sql) if b"returning" in data else []
    return any(re.match(rb"returning\b", data[at : at + 10]) for at, _ in tokens)


def _box(rows: DuckDBPyRelation) -> Iterator[str]:
    count = len(rows)
    shown = rows if count < BOX_READS else rows.limit(BOX_ROWS)
    width = shutil.get_terminal_size((120, 0)).columns
    # One wide row is shown downward, or the box would leave out its middle, such as k and TLB.
    layout = "COLUMNS" if count == 1 and BOX_COLUMNS < len(rows.columns) <= BOX_ROWS else "ROWS"
    # `show` can only print, and `str` takes no sizes.
    with redirect_stdout(io.StringIO()) as text:
        shown.show(max_width=width, max_rows=BOX_ROWS, render_mode=layout)
    yield text.getvalue().rstrip() + "\n"
    if shown is not rows:
        yield f"These are the first {BOX_ROWS} of {count:,} rows.\n"


def _csv(rows: DuckDBPyRelation) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        rows.write_csv(str(path), header=True)
        with path.open(encoding="utf-8", newline="") as file:
            while piece := file.read(1 << 20):
                yield piece


def _json(rows: DuckDBPyRelation) -> Iterator[str]:
    objects = rows.select("to_json(struct_pack(*COLUMNS(*)))").fetchall()
    yield "[" + ",\n".join(_valid(text) for (text,) in objects) + "]\n"


def _valid(json: str) -> str:
    """Put quotes around NaN and Infinity, which DuckDB writes bare and JSON does not allow."""
    if "NaN" not in json and "Infinity" not in json:
        return json
    return _STRING_OR_NOT_FINITE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], json)


MODES = {"duckbox": _box, "csv": _csv, "json": _json}
