"""`drop_read`: SQL that turns each line of a file into a series.

DuckDB's CSV reader gives whole lines, which are then split. A column for each sample would be
slower, and would need to know the longest line beforehand.
"""

from typing import Any

import duckdb

from drop_sql import arguments
from drop_sql.errors import BadSource

from . import cells, formats, quoting
from .quoting import literal
from .roles import KEYWORDS, Roles, roles
from .session import Statement

HEAD = 500  # lines in which the series must begin


def plan(statement: Statement, path: Any, label: Any, header: Any, extra: Any, decimal: Any) -> str:
    path, label = arguments.text("path", path), arguments.text("label", label)
    header = header if header is None else arguments.flag("header", header)
    decimal = decimal if decimal is None else arguments.choice("decimal", decimal, (".", ","))
    if path.lower().endswith(".parquet"):
        raise BadSource(f"'{path}' is Parquet, not text; pass it as a source, or select from it")
    try:
        lines = _head(statement, path)
        if "@data" in (line.strip().lower() for line in lines):
            return _ts(path, lines, label)
        head = formats.head(lines, label.lower() not in KEYWORDS or header)
        return _table(path, head, roles(path, head, label, extra), decimal, label)
    except BadSource as error:
        raise BadSource(f"'{path}': {error}") from None


def _lines(path: str) -> str:
    # Not strict, so that line endings may be mixed. The delimiter is one that text does not hold.
    return (
        f"read_csv({literal(path)}, columns = {{'line': 'VARCHAR'}}, delim = chr(31), quote = '', "
        "escape = '', header = false, auto_detect = false, strict_mode = false, "
        "hive_partitioning = false)"
    )


def _head(statement: Statement, path: str) -> list[str]:
    with statement.cursor() as cursor:
        [(files,)] = cursor.execute(f"SELECT count(*) FROM glob({literal(path)})").fetchall()
        if files != 1:
            raise BadSource(f"{files or 'no'} files have this name; pass the path of one")
        try:
            found = cursor.execute(f"SELECT line FROM {_lines(path)} LIMIT {HEAD}").fetchall()
        except duckdb.InvalidInputException as error:  # its first line alone gives no cause
            cause = str(error).split("\nPossible")[0].strip().splitlines()[-1][:200]
            raise BadSource(f"it cannot be read as lines of UTF-8 text ({cause})") from None
    return [line or "" for (line,) in found]


def _ts(path: str, lines: list[str], label: str) -> str:
    """aeon's and sktime's format: tags, then a line a case, as channel:channel:label."""
    words = [line.lower().split() for line in lines]
    start = words.index(["@data"])
    on = {tag[0] for tag in words[:start] if tag[1:2] == ["true"]}
    if "@timestamps" in on:
        raise BadSource("it has @timeStamps true; save it with evenly spaced values only")
    labelled = bool(on & {"@classlabel", "@targetlabel"})
    allowed = ("auto", "last", "none") if labelled else ("auto", "none")
    wanted = arguments.choice("label", label, allowed) != "none" and labelled
    value = "trim(parts[-1])" if wanted else "NULL::VARCHAR"
    if "@targetlabel" in on:
        value = f"({cells.number(path, 'parts[-1]', '.')})" if wanted else "NULL::DOUBLE"
    samples = f"string_split(array_to_string(parts[:{-1 - labelled}], ','), ',')"
    rows = f"""
        SELECT *, CASE WHEN len(parts) > {int(labelled)} THEN {samples}
                  ELSE {cells.error(path, "'has no colon before a label'")} END AS samples
        FROM (SELECT *, string_split(line, ':') AS parts FROM ({_numbered(path, start + 2, " ")})
              WHERE NOT starts_with(line, '#'))"""
    return cells.select(path, rows, [f"{value} AS label"], ".", padded=False)


def _table(path: str, head: formats.Head, roles: Roles, decimal: str | None, asked: str) -> str:
    taken = {*roles.extras, roles.label}
    decimal = decimal or formats.decimal_mark(
        head.separator,
        [(r.line, cell) for r in head.rows for p, cell in enumerate(r.cells) if p not in taken],
    )
    cuts = sorted(p for p in taken if p is not None and p >= 0)
    ends = [*cuts, roles.width or (-2 if roles.label == -1 else -1)]
    slices = [f"cells[{a + 2}:{b}]" for a, b in zip([-1, *cuts], ends) if b < 0 or a + 2 <= b]
    if not slices:
        raise BadSource("it has no column of samples")
    least = max(cuts, default=0) + 1 if cuts != list(range(len(cuts))) else len(cuts) + 1
    misfit = f"len(cells) < {least}"
    if roles.width:
        misfit += f" OR trim(array_to_string(cells[{roles.width + 1}:], '')) <> ''"
    needed = f"not {roles.width}" if roles.width else "too few for a series"
    line = f"rtrim(line, {literal(head.separator + ' ')})" if roles.label == -1 else "line"
    guessed = roles.label == 0 and asked.lower() == "auto"
    named = guessed or 0 in roles.extras
    totals = "lower(trim(cells[1])) IN ('total', 'sum')" if named else "false"
    remedy = "remove it" + (", or pass label := 'first' if that is its class" if guessed else "")
    rows = f"""
        SELECT *, CASE WHEN contains(line, '"') AND regexp_matches(cells[-1], '^"[^"]*$')
            THEN {cells.error(path, "'ends inside quotes; keep each series on one line'")}
            WHEN {totals} THEN {cells.error(path, literal(f"holds totals, not a series; {remedy}"))}
            WHEN {misfit}
            THEN {cells.error(path, f"'has ' || len(cells) || ' cells, {needed}'")}
            ELSE {" || ".join(slices)} END AS samples
        FROM (SELECT *, {cells.split(line, head.separator)} AS cells
              FROM ({_numbered(path, head.rows[0].line, head.separator)}))"""
    label = "NULL::VARCHAR" if roles.label is None else cells.label(cells.at(roles.label))
    columns = [f"{label} AS label"]
    for position, name in roles.extras.items():
        name = f"file_{name or 'id'}" if name.lower() in ("", "id", "label", "series") else name
        columns.append(f"{cells.at(position)} AS {quoting.name(name)}")
    return cells.select(path, rows, columns, decimal, padded=head.header is None)


def _numbered(path: str, first: int, separator: str) -> str:
    """`id, number, line` for the lines from `first` on that hold anything."""
    return f"""
        SELECT row_number() OVER () - 1 AS id, number, line
        FROM (SELECT row_number() OVER () AS number, * FROM {_lines(path)})
        WHERE number >= {first} AND regexp_matches(line, '[^\\s"{separator}]')"""


PLANS = {"drop_read": plan}
