"""SQL over a file's `line`, its `number` and its `cells`: splitting, and reading the numbers."""

from . import formats
from .quoting import literal


def split(line: str, separator: str) -> str:
    if separator == " ":
        line = f"replace({line}, chr(9), ' ')"
    cell = literal(f'( *"(?:[^"]|"")*" *|[^{separator}]*)[{separator}]')
    unquoted = """replace(regexp_replace(c, '^ *"(.*)" *$', '\\1'), '""', '"')"""
    cells = f"""CASE WHEN contains(line, '"') THEN list_transform(
            regexp_extract_all({line} || '{separator}', {cell}, 1), lambda c: {unquoted})
        ELSE string_split({line}, '{separator}') END"""
    return f"list_filter({cells}, lambda c: c <> '')" if separator == " " else cells


def at(position: int) -> str:
    return f"nullif(trim(cells[{position + (position >= 0)}]), '')"


def label(cell: str) -> str:
    """As written, but 2.0 and MATLAB's 2.0000000e+000 are class 2."""
    return f"""CASE WHEN regexp_full_match({cell}, '-?\\d{{1,9}}\\.0+|-?\\d(\\.\\d+)?[eE]\\+0+\\d')
        THEN regexp_replace({cell}::DOUBLE::VARCHAR, '\\.0$', '') ELSE {cell} END"""


def select(path: str, rows: str, columns: list[str], decimal: str, padded: bool) -> str:
    """One cast does a line of plain numbers; only the others are gone through cell by cell."""
    cells = "samples"
    if padded:
        real = "list_transform(samples, lambda c: lower(trim(c)) NOT IN ('', 'nan'))"
        cells = f"samples[:-list_position(list_reverse({real}), true)]"
    plain = "samples" if decimal == "." else f"list_transform(samples, lambda c: {_swapped('c')})"
    return f"""
        SELECT id, {columns[0]}, CASE
            WHEN list_count(numbers) = len(numbers) AND NOT list_contains(numbers, 'NaN'::DOUBLE)
            THEN numbers ELSE list_transform({cells}, lambda c: {number(path, "c", decimal)})
            END AS series, {", ".join(columns[1:])}
        FROM (SELECT *, TRY_CAST({plain} AS DOUBLE[]) AS numbers FROM ({rows}))"""


def _swapped(cell: str) -> str:
    """With decimal commas a point separates thousands, and must not pass for the decimal mark."""
    return f"replace(replace({cell}, '.', '!'), ',', '.')"


def number(path: str, cell: str, decimal: str) -> str:
    mark = "a point" if decimal == "." else "a comma"
    problem = f"""'has ''' || left({cell}, 40) || ''' where a number belongs; write plain numbers'
        || ' with {mark} for decimals, or name columns that are not samples in extra :='"""
    return f"""CASE WHEN lower(trim({cell})) NOT IN ({", ".join(map(literal, formats.GAPS))})
        THEN coalesce(TRY_CAST({cell if decimal == "." else _swapped(cell)} AS DOUBLE),
                      {error(path, problem)}) END"""


def error(path: str, problem: str) -> str:
    start = literal(f"drop_read: '{path}': line ")
    return f"error({start} || number || ' ' || {problem})"
