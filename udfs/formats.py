"""How a text file of series is written, as its first lines show: separator, decimals, header."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from drop_sql.errors import BadSource

from . import headings

GAPS = ("", "nan", "-nan", "?", "na", "n/a", "#n/a", "null", "none")
SEPARATORS = ("\t", ";", "|", ",", " ")
ROWS = 40  # that are looked at

_NUMBER = re.compile(r"[+-]?((\d+([.,]\d+)*\.?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells that a spreadsheet adds."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


@dataclass(frozen=True)
class Head:
    separator: str
    header: Row | None
    rows: list[Row]

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows if position < len(row.cells)]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in GAPS and not is_number(cell)


def head(lines: list[str], header: bool | None) -> Head:
    """`header` says whether there is one, if the user knows."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip('\t ;,|"')]
    last = [line[:500] for _, line in filled[:ROWS][-5:]]
    separator = max(
        SEPARATORS, key=lambda s: sum(is_number(cell) for line in last for cell in _split(line, s))
    )
    rows = [Row(number, _split(line, separator)) for number, line in filled[:ROWS]]
    widest = sorted(rows, key=lambda row: -row.width)
    width = next((row.width for row in widest if _is_series(row)), 0)
    if not width:
        seen = f" (line {rows[-1].line} is {last[-1][:40]!r})" if rows else ""
        raise BadSource(
            f"it has no line of plain numbers at its start{seen}; write a series a line"
        )
    labels = {row.cells[0] for row in rows if row.width == width} - {""}
    while rows[0].cells[0] not in labels and _is_title(rows[0], width):
        del rows[0]
    if header is None:
        header = _is_header(rows[0], rows[1:])
    if not header:
        return Head(separator, None, rows)
    if len(rows) == 1:
        raise BadSource("it has a header and no series; if that is a series, pass header := false")
    names = rows[0].cells[: rows[0].width]
    names[0] = names[0].lstrip("# ")  # as numpy.savetxt writes it
    if separator == " " and rows[0].cells[0] == "#":
        del names[0]
    return Head(separator, Row(rows[0].line, names), rows[1:])


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise BadSource(f"it is not a table of numbers ({error})") from None
    return [cell.strip() for cell in cells]


def _is_series(row: Row) -> bool:
    texts = sum(map(is_text, row.cells))
    return any(map(is_number, row.cells)) and 2 * texts <= row.width


def _is_title(row: Row, width: int) -> bool:
    """Words that are too few to be the header. A short series with a label is not."""
    texts = sum(map(is_text, row.cells))
    if row.cells[0].startswith("#") and texts > 1:
        return row.width not in (width, width + (row.cells[0] == "#"))
    return 2 * texts >= row.width and (row.width == 1 < width or row.width < width - 1)


def _is_header(first: Row, others: list[Row]) -> bool:
    cells = first.cells[: first.width]
    width = max(row.width for row in (first, *others))
    if not any(map(is_number, cells)) and 2 * len(set(filter(is_text, cells))) > width:
        return True
    below = Head("", None, others)
    texts = [position for position, cell in enumerate(cells) if is_text(cell)]
    odd = [p for p in texts if not any(map(is_text, below.column(p))) and others]
    named = any(headings.is_label(cells[p]) or headings.is_id(cells[p]) for p in texts)
    axis = _rises(first) and not any(map(_rises, others))
    if (named and (odd or _rises(first))) or 2 * len({cells[p] for p in odd}) > len(cells):
        return True
    if axis and not cells[0] and all(below.column(0)):  # pandas' index has no name
        return True
    if odd or (axis and others):
        cause = f"has '{cells[odd[0]]}' above numbers" if odd else "rises like an axis"
        raise BadSource(
            f"line {first.line} {cause}, so it may be a header or a series; "
            "pass header := true or header := false"
        )
    return False


def _rises(row: Row) -> bool:
    """As positions, years or wavelengths do. A few may rise by chance, but seldom evenly."""
    numbers = [cell.replace(",", ".") for cell in row.cells if is_number(cell)]
    steps = {b - a for a, b in pairwise(float(n) for n in numbers if n.count(".") < 2)}
    return min(steps, default=0) > 0 and len(numbers) > (2 if len(steps) == 1 else 7)


def decimal_mark(separator: str, samples: list[tuple[int, str]]) -> str:
    """From cells and their lines. '1,234' alone could be a thousand or about one."""
    marked = [(line, cell) for line, cell in samples if "," in cell or "." in cell]
    unsure = []
    for line, cell in marked:
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
            unsure.append((line, cell))
        elif is_number(cell):
            return "," if cell.rfind(",") > cell.rfind(".") else "."
    for line, cell in unsure:
        mark = "," if "," in cell else "."
        if mark == "," or separator == ";":
            raise BadSource(
                f"'{cell}' on line {line} may have a decimal mark or a thousands separator; "
                f"pass decimal := '{mark}', or save the file without thousands separators"
            )
    return "."
