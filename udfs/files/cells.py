"""SQL expressions that split a line into cells, and read a cell as a label or a number."""

from ..runtime.quoting import literal

GAP = r"(?i:|[+-]?nan|\?|na|#?n/a|null|none)"  # How a missing sample may be written.
CSV_QUOTED = '"(?:[^"]|"")*"'
ARFF_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""


def split(line: str, separator: str, arff: bool = False) -> str:
    """The cells of `line`, without their quotes. Runs of spaces and tabs separate only once."""
    quoted, marks = (ARFF_QUOTED, "'\"") if arff else (CSV_QUOTED, '"')
    cell = f"(?: *(?:{quoted}) *|[^{separator}]*)[{separator}]"
    plain = f"string_split({line}, '{separator}')"
    if separator == " ":
        line, cell = f"replace({line}, chr(9), ' ')", f"(?:{quoted}|[^ ]+) "
        plain = f"list_filter(string_split({line}, ' '), lambda c: strlen(c) > 0)"
    inner = "c[2:-2]" if arff else """replace(c[2:-2], '""', '"')"""
    return f"""CASE WHEN {" OR ".join(f"contains({line}, {literal(mark)})" for mark in marks)}
        THEN [if(regexp_full_match(c, {literal(quoted)}), {inner}, c) FOR c IN
            [trim(c[:-2]) FOR c IN regexp_extract_all({line} || '{separator}', {literal(cell)})]]
        ELSE {plain} END"""


def at(position: int) -> str:
    """The cell at a position from 0, or the last for -1. An empty one is NULL."""
    cell = f"trim(cells[{position + (position >= 0)}])"
    return f"if(strlen({cell}) > 0, {cell}, NULL)"


def label(cell: str) -> str:
    """A class as it is written, except that 2.0 and MATLAB's 2.0000000e+000 are class 2."""
    return rf"""CASE WHEN regexp_full_match({cell}, '-?\d{{1,9}}\.0+|-?\d(\.\d+)?[eE]\+0+\d')
        THEN regexp_replace({cell}::DOUBLE::VARCHAR, '\.0$', '') ELSE {cell} END"""


def pointed(cell: str, decimal: str) -> str:
    """The cell with a decimal point. Beside decimal commas, a point must fail the cast."""
    return cell if decimal == "." else f"replace(replace({cell}, '.', '!'), ',', '.')"


def number(cell: str, decimal: str = ".", advice: str = "") -> str:
    """The cell's value, NULL for a gap, or an error that ends in `advice`."""
    mark = "a point" if decimal == "." else "a comma"
    problem = f"where a number belongs; write plain numbers with {mark} for decimals{advice}"
    return rf"""coalesce(nullif(TRY_CAST({pointed(cell, decimal)} AS DOUBLE), 'NaN'::DOUBLE),
        CASE WHEN NOT regexp_full_match({cell}, '\s*{GAP}\s*') THEN {misread(cell, problem)} END)"""


def misread(cell: str, problem: str) -> str:
    """An error that shows the start of a cell."""
    return error(f"'has ''' || left({cell}, 40) || ''' ' || {literal(problem)}")


def error(problem: str) -> str:
    """An error that names the file and the line. `problem` is SQL for the rest of the message."""
    name = r"regexp_replace(right(filename, 200), '\s', ' ', 'g')"
    return f"error('drop_read: ''' || {name} || ''': line ' || number || ' ' || {problem})"
