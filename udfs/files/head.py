"""What the first lines of a delimited file show: its separator, titles, header and decimal mark."""

import re
from dataclasses import dataclass
from itertools import pairwise

from drop_sql.errors import BadSource

from . import cells, headings
from .lines import HEAD, File

_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+)*\.?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_NO_TEXT = re.compile(f"{_NUMBER.pattern}|{cells.GAP}", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """The cells of a line, and its number from 1."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones that a spreadsheet adds at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


@dataclass(frozen=True)
class Head:
    """A file's separator, the names in its header if it has one, and its first series."""

    separator: str
    names: list[str] | None
    rows: list[Row]


def judge(file: File, lines: dict[int, str], header: bool | None) -> Head:
    """Make sense of a file's first `lines`. `header` says whether it has one, if the user knows."""
    texts = list(lines.values())[:HEAD]
    # The separator is the one that finds the most numbers at the ends of a few lines.
    ends = [end for text in texts[-5:] for end in (text[:500], text[-500:])]
    trials = _split(file, ends, _SEPARATORS)
    separator = max(trials, key=lambda s: sum(sum(map(_is_number, row)) for row in trials[s]))
    rows = list(map(Row, lines, _split(file, texts, separator)[separator]))
    width = next((row.width for row in sorted(rows, key=lambda r: -r.width) if _is_series(row)), 0)
    if not width:
        seen = f" (line {rows[-1].line} is {texts[-1][:40]!r})" if rows else ""
        raise BadSource(
            f"it has no line of plain numbers at its start{seen}; write a series a line"
        )
    labels = {row.cells[0] for row in rows if row.width == width} - {""}
    while rows[0].cells[0] not in labels and _is_title(rows[0], width):
        del rows[0]
    if not (_is_header(rows[0], rows[1:]) if header is None else header):
        return Head(separator, None, rows)
    if len(rows) == 1:
        raise BadSource("it has a header and no series; if that is a series, pass header := false")
    first, *names = rows[0].cells[: rows[0].width]
    if (first, separator) != ("#", " "):  # numpy.savetxt starts a header with "# ".
        names.insert(0, first.lstrip("# "))
    return Head(separator, names, rows[1:])


def column(rows: list[Row], position: int) -> list[str]:
    """The cells at a position, of the rows that reach it."""
    return [row.cells[position] for row in rows if position < len(row.cells)]


def is_numeric(column: list[str]) -> bool:
    """A few words among numbers are mistakes, to be reported, and do not make a column text."""
    return sum(map(_is_text, column)) <= sum(map(_is_number, column))


def decimal_mark(head: Head, samples: list[int]) -> str:
    """The decimal mark of the sample columns. '1,234' alone could be a thousand or about one."""
    unsure = None
    for row in head.rows:
        for cell in (row.cells[p] for p in samples if p < len(row.cells)):
            if ("," in cell or "." in cell) and _is_number(cell):
                mark = "," if cell.rfind(",") > cell.rfind(".") else "."
                if not re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
                    return mark
                if not unsure and (mark == "," or head.separator == ";"):
                    unsure = BadSource(
                        f"'{cell}' on line {row.line} may have a decimal mark or a thousands "
                        f"separator; pass decimal := '{mark}', or save the file without "
                        "thousands separators"
                    )
    if unsure:
        raise unsure
    return "."


def _split(file: File, lines: list[str], separators: str) -> dict[str, list[list[str]]]:
    """The lines' cells under each separator, split by the same SQL as the rest of the file."""
    splits = ", ".join(f"[{cells.split('l', s)} FOR l IN lines]" for s in separators)
    sql = f"SELECT {splits} FROM (SELECT string_split(?, chr(10)) AS lines)"
    [found] = file.cursor.execute(sql, ["\n".join(lines)]).fetchall()
    return {s: [list(map(str.strip, row)) for row in rows] for s, rows in zip(separators, found)}


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _NO_TEXT.fullmatch(cell)


def _is_series(row: Row) -> bool:
    return any(map(_is_number, row.cells)) and 2 * sum(map(_is_text, row.cells)) <= row.width


def _is_title(row: Row, width: int) -> bool:
    """Whether the row has words, but too few for a header. A short series with a label has not."""
    texts = sum(map(_is_text, row.cells))
    if row.cells[0].startswith("#") and texts > 1:
        return row.width not in (width, width + (row.cells[0] == "#"))
    return 2 * texts >= row.width and (row.width == 1 < width or row.width < width - 1)


def _is_header(first: Row, others: list[Row]) -> bool:
    names = first.cells[: first.width]
    width = max(row.width for row in (first, *others))
    if not any(map(_is_number, names)) and 2 * len(set(filter(_is_text, names))) > width:
        return True
    texts = [position for position, name in enumerate(names) if _is_text(name)]
    odd = [p for p in texts if others and not any(map(_is_text, column(others, p)))]
    # No series is of the class "label", whatever the numbers beside it look like.
    if any(names[p].lower() in ("label", "class") for p in texts) and others:
        return True
    named = any(headings.is_label(names[p]) or headings.is_id(names[p]) for p in texts)
    axis = _is_axis(first) and not any(map(_is_axis, others))
    if (named and (odd or _is_axis(first))) or 2 * len({names[p] for p in odd}) > len(names):
        return True
    if axis and not names[0] and all(column(others, 0)):  # pandas gives its index no name.
        return True
    if odd or (axis and others):
        cause = f"has '{names[odd[0]]:.40}' above numbers" if odd else "rises or falls like an axis"
        raise BadSource(
            f"line {first.line} {cause}, so it may be a header or a series; "
            "pass header := true or header := false"
        )
    return False


def _is_axis(row: Row) -> bool:
    """Whether the numbers run as years or wavelengths do. A few may by chance, but not evenly."""
    texts = [cell.replace(",", ".") for cell in row.cells if _is_number(cell)]
    numbers = [float(text) for text in texts if text.count(".") < 2]
    steps = {b - a for a, b in pairwise(sorted(numbers))}
    if min(steps, default=0) <= 0:
        return False
    if numbers == sorted(numbers):
        return len(numbers) > (2 if len(steps) == 1 else 7)
    ordered = numbers == sorted(numbers, reverse=True) or texts == sorted(texts)
    return ordered and len(numbers) > 7 and max(steps) < 1.5 * min(steps)
