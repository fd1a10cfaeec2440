"""Which cells of a file's lines are the label, which are samples, and which are neither."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from drop_sql import arguments
from drop_sql.errors import BadSource

from . import headings
from .formats import Head, is_number, is_text

KEYWORDS = ("auto", "first", "last", "none")

_UCR_NAME = r"(?i).*_(TRAIN|TEST)(\.(tsv|txt|csv))?(\.(gz|zst))?"
_ASK = "pass label := 'first', 'last', 'none' or a name in the header"


@dataclass(frozen=True)
class Roles:
    """Positions count from 0. Every cell that has no other role is a sample."""

    label: int | None  # -1 is the last cell, in lines of unequal length
    extras: dict[int, str]  # with their names
    width: int | None  # the cells of a line, where that is fixed


def roles(path: str, head: Head, label: str, extra: Any) -> Roles:
    width = head.header.width if head.header else max(row.width for row in head.rows)
    names = head.header.cells if head.header else [f"column{n + 1}" for n in range(width)]
    # Only the ends are looked at in a very wide file; text elsewhere is an error as it is read.
    numeric = [20 < p < width - 20 or _is_numeric(head.column(p)) for p in range(width)]
    samples = [p for p in range(width) if numeric[p]]
    if head.header:
        samples = headings.samples(names, numeric)
    others = sorted(set(range(width)).difference(samples))
    if extra is not None:
        listed = extra if isinstance(extra, list) else [extra]
        given = [_position("extra", column, names) for column in listed]
        candidates = [p for p in others if p not in given]
    else:
        given, candidates = others, others
    found = _label(path, head, label, names, candidates)
    ragged = not head.header and len({len(row.cells) for row in head.rows}) > 1
    if ragged and label.lower() == "last":
        return Roles(-1, {p: names[p] for p in given if p == 0 or extra is not None}, None)
    extras = {p: names[p] for p in given if p != found}
    if extra is None:
        _refuse_strays(head, [p for p in samples if p != found], names, label, list(extras))
    fixed = head.header or width - 1 in (found, *extras)
    return Roles(found, extras, width if fixed else None)


def _is_numeric(cells: list[str]) -> bool:
    """A few words among numbers are mistakes, to be reported, and do not make a column text."""
    return sum(map(is_text, cells)) <= sum(map(is_number, cells))


def _position(parameter: str, column: Any, names: list[str]) -> int:
    if not isinstance(column, str):
        return arguments.whole(parameter, column, 1, len(names)) - 1
    found = [p for p, name in enumerate(names) if name.lower() == column.lower()]
    if len(found) != 1:
        shown = ", ".join(names[:6]) + (", …" if len(names) > 6 else "")
        raise BadSource(f"it has {len(found) or 'no'} {parameter} columns '{column}' among {shown}")
    return found[0]


def _label(path: str, head: Head, label: str, names: list[str], others: list[int]) -> int | None:
    """`others` are the columns that do not look like samples."""
    if label.lower() not in KEYWORDS:
        return _position("label", label, names)
    if label.lower() != "auto":
        return {"first": 0, "last": len(names) - 1, "none": None}[label.lower()]
    if not head.header:
        if re.fullmatch(_UCR_NAME, path):
            return 0
        if len(others) == 1 and others[0] in (0, len(names) - 1):
            return others[0]
        raise BadSource(f"it has no header to tell whether a column is a label; {_ASK}")
    named = [p for p in others if headings.is_label(names[p])]
    candidates = named or [p for p in others if not headings.is_id(names[p])]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise BadSource(f"its label may be any of {[names[p] for p in candidates[:6]]}; {_ASK}")
    if re.fullmatch(_UCR_NAME, path) or not headings.numbered(names):
        raise BadSource(f"its header does not tell whether a column is a label; {_ASK}")
    return None


def _refuse_strays(
    head: Head, samples: list[int], names: list[str], label: str, extras: list[int]
) -> None:
    """Ask about a first or last sample that looks like an id or a class, and unlike the rest."""
    if len(samples) < 3 or len(head.rows) < 4:
        return
    for edge, *inner in (samples[:6], samples[:-7:-1]):
        values, beside = _whole(head.column(edge)), [_whole(head.column(p)) for p in inner]
        if _counts(values) and not _counts(beside[0]):
            cause = "counts the rows"
        elif len(set(values)) > 1 and not any(beside) and label.lower() != "none":
            cause = "has only whole numbers, unlike those beside it"
        else:
            continue
        listed = [p + 1 for p in sorted([*extras, edge])]
        raise BadSource(
            f"column {edge + 1} ('{names[edge]}') {cause}, so it may be an id or a label; pass "
            f"extra := {listed} if it is no sample, or extra := {[p + 1 for p in extras]} if it is"
        )


def _whole(cells: list[str]) -> list[int]:
    """The cells' values, if all are written as whole numbers and there are enough to judge by."""
    written = len(cells) > 3 and all(re.fullmatch(r"-?\d{1,18}", cell) for cell in cells)
    return list(map(int, cells)) if written else []


def _counts(values: list[int]) -> bool:
    return {b - a for a, b in pairwise(values)} == {1}
