"""`drop_read`: SQL that turns each line of a file into a series.

DuckDB's CSV reader gives whole lines, which are then split. A column for each sample would be
slower, and would need to know the longest line beforehand.
"""

from typing import Any

import duckdb

from drop_sql import arguments
from drop_sql.errors import BadSource

from . import formats, quoting
from .quoting import literal
from .roles import KEYWORDS, Roles, roles
from .session import Statement

HEAD = 500  # lines in which the series must begin


def plan(statement: Statement, path: Any, label: Any, header: Any, extra: Any, decimal: Any) -> str:
    path, label = arguments.text("path", path), arguments.text("label", label)
    header = header if header is None else arguments.flag("header", header)
    decimal = decimal if decimal is None else arguments.choice("decimal", decimal, (".", ","))
    try:
        lines = _head(statement, path)
        if "@data" in (line.strip().lower() for line in lines):
            return _ts(path, lines, label)
        head = formats.head(lines, label.lower() not in KEYWORDS or header)
        return _table(path, head, roles(path, head, label, extra), decimal)
    except BadSource as error:
        raise BadSource(f"'{path}': {error}") from None


def _lines(path: str) -> str:
    # Not strict, so that line endings may be mixed; with one column no cell can be lost by it.
    return (
        f"read_csv({literal(path)}, columns = {{'line': 'VARCHAR'}}, delim = '', quote = '', "
        "escape = '', header = false, auto_detect = false, strict_mode = false, "
        "hive_partitioning = false)"
    )


def _head(statement: Statement, path: str) -> list[str]:
    with statement.cursor() as cursor:
        [(files,)] = cursor.execute(f"SELECT count(*) FROM glob({literal(path)})").fetchall()
        if files != 1:
            raise BadSource(f"{files or 'no'} files have this name; pass the path of one")
        try:
            found = cursor.execute(f"FROM {_lines(path)} LIMIT {HEAD}").fetchall()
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
        value = f"({_number(path, 'parts[-1]', '.')})" if wanted else "NULL::DOUBLE"
    samples = f"string_split(array_to_string(parts[:{-1 - labelled}], ','), ',')"
    rows = f"""
        SELECT *, CASE WHEN len(parts) > {int(labelled)} THEN {samples}
                  ELSE {_error(path, "'has no colon before a label'")} END AS samples
        FROM (SELECT *, string_split(line, ':') AS parts FROM ({_numbered(path, start + 2, " ")})
              WHERE NOT starts_with(line, '#'))"""
    return _select(path, rows, [f"{value} AS label"], ".", padded=False)


def _table(path: str, head: formats.Head, roles: Roles, decimal: str | None) -> str:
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
    rows = f"""
        SELECT *, CASE WHEN {misfit}
            THEN {_error(path, f"'has ' || len(cells) || ' cells, {needed}'")}
            ELSE {" || ".join(slices)} END AS samples
        FROM (SELECT *, {_cells(line, head.separator)} AS cells
              FROM ({_numbered(path, head.rows[0].line, head.separator)}))"""
    label = "NULL::VARCHAR" if roles.label is None else _label(_cell(roles.label))
    columns = [f"{label} AS label"]
    for position, name in roles.extras.items():
        name = f"file_{name or 'id'}" if name.lower() in ("", "id", "label", "series") else name
        columns.append(f"{_cell(position)} AS {quoting.name(name)}")
    return _select(path, rows, columns, decimal, padded=head.header is None)


def _numbered(path: str, first: int, separator: str) -> str:
    """`id, number, line` for the lines from `first` on that hold anything."""
    return f"""
        SELECT row_number() OVER () - 1 AS id, number, line
        FROM (SELECT row_number() OVER () AS number, line FROM {_lines(path)})
        WHERE number >= {first} AND regexp_matches(line, '[^\\s"{separator}]')"""


def _cells(line: str, separator: str) -> str:
    if separator == " ":
        line = f"replace({line}, chr(9), ' ')"
    cell = literal(f'( *"(?:[^"]|"")*" *|[^{separator}]*)[{separator}]')
    unquoted = """replace(regexp_replace(c, '^ *"(.*)" *$', '\\1'), '""', '"')"""
    cells = f"""CASE WHEN contains(line, '"') THEN list_transform(
            regexp_extract_all({line} || '{separator}', {cell}, 1), lambda c: {unquoted})
        ELSE string_split({line}, '{separator}') END"""
    return f"list_filter({cells}, lambda c: c <> '')" if separator == " " else cells


def _cell(position: int) -> str:
    return f"nullif(trim(cells[{position + (position >= 0)}]), '')"


def _label(cell: str) -> str:
    """As written, but MATLAB's 2.0000000e+000 is class 2."""
    return f"""CASE WHEN regexp_full_match({cell}, '-?\\d\\.\\d+e\\+0+\\d')
        THEN regexp_replace({cell}::DOUBLE::VARCHAR, '\\.0$', '') ELSE {cell} END"""


def _select(path: str, rows: str, columns: list[str], decimal: str, padded: bool) -> str:
    """One cast does a line of plain numbers; only the others are gone through cell by cell."""
    cells = "samples"
    if padded:
        real = "list_transform(samples, lambda c: lower(trim(c)) NOT IN ('', 'nan'))"
        cells = f"samples[:-list_position(list_reverse({real}), true)]"
    plain = "samples" if decimal == "." else f"list_transform(samples, lambda c: {_swapped('c')})"
    return f"""
        SELECT id, {columns[0]}, CASE
            WHEN list_count(numbers) = len(numbers) AND NOT list_contains(numbers, 'NaN'::DOUBLE)
            THEN numbers ELSE list_transform({cells}, lambda c: {_number(path, "c", decimal)})
            END AS series, {", ".join(columns[1:])}
        FROM (SELECT *, TRY_CAST({plain} AS DOUBLE[]) AS numbers FROM ({rows}))"""


def _swapped(cell: str) -> str:
    """With decimal commas a point separates thousands, and must not pass for the decimal mark."""
    return f"replace(replace({cell}, '.', '!'), ',', '.')"


def _number(path: str, cell: str, decimal: str) -> str:
    mark = "a point" if decimal == "." else "a comma"
    problem = f"""'has ''' || left({cell}, 40) || ''' where a number belongs; write plain numbers'
        || ' with {mark} for decimals, or name columns that are not samples in extra :='"""
    return f"""CASE WHEN lower(trim({cell})) NOT IN ({", ".join(map(literal, formats.GAPS))})
        THEN coalesce(TRY_CAST({cell if decimal == "." else _swapped(cell)} AS DOUBLE),
                      {_error(path, problem)}) END"""


def _error(path: str, problem: str) -> str:
    start = literal(f"drop_read: '{path}': line ")
    return f"error({start} || number || ' ' || {problem})"


PLANS = {"drop_read": plan}
