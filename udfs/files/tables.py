"""Delimited files with a series a line, such as CSV and the UCR archive's text files."""

import re
from dataclasses import replace
from itertools import pairwise

from drop_sql.errors import BadSource

from ..runtime.quoting import literal
from . import cells, headings
from .head import Head, column, decimal_mark, is_numeric, judge
from .lines import UNUSED, File
from .query import Column, Layout
from .roles import KEYWORDS, Options, Roles, assign


def layout(file: File, lines: dict[int, str], options: Options) -> Layout:
    """The layout of a file that starts with `lines`."""
    head = judge(file, lines, options.label not in KEYWORDS or options.header)
    names = head.names or [f"column{n + 1}" for n in range(max(row.width for row in head.rows))]
    width = len(names)
    # Only the ends of a wide file are looked at. Text elsewhere is an error when it is read.
    numeric = [20 < p < width - 20 or is_numeric(column(head.rows, p)) for p in range(width)]
    likely = (
        headings.samples(names, numeric) if head.names else [p for p in range(width) if numeric[p]]
    )
    roles = assign(file.name, names, likely, bool(head.names), options)
    decimal = options.decimal or decimal_mark(head, roles.samples)
    line, label, last = "line", roles.label, None
    if not head.names and options.label == "last" and len({len(r.cells) for r in head.rows}) > 1:
        # In lines of unequal length, the labels stand in any column.
        line, label, last = f"rtrim(line, {literal(head.separator + ' ')})", -1, -2
        extras = [p for p in roles.extras if p == 0 or options.extra is not None]
        roles = Roles(None, extras, [p for p in range(width) if p not in extras])
    else:
        _refuse_strays(head, names, roles, options)
        if not head.names and roles.samples[-1] == width - 1:
            last = -1
    found = Layout(
        file,
        skip=head.rows[0].line - 1,
        wanted=rf'[^\s"{head.separator}]',
        split=cells.split(line, head.separator),
        checks=_checks(roles, None if last else width, options.label == "auto"),
        samples=roles.sample_cells(last),
        label=None if label is None else Column("VARCHAR", cells.label(cells.at(label))),
        extras=[(names[p], Column("VARCHAR", cells.at(p))) for p in roles.extras],
        names=tuple(names[p] for p in roles.samples if head.names),
        decimal=decimal,
        advice=", or name columns that are not samples in extra :=",
    )
    # A line whose last sample ends in a digit has no padding, and most files have only such lines.
    count, unfinished = found.scan(r"""count(*), count_if(NOT regexp_matches(line, '\d[ "]*$'))""")
    found = replace(found, count=count)
    if head.names or (last == -1 and not unfinished):
        return found
    return replace(found, unpadded=_unpadded(found, head.separator))


def _unpadded(layout: Layout, separator: str) -> str:
    """SQL that drops the NaNs and empty cells at the end of `samples`, if they are padding.

    They are gaps instead if any series in the file has a gap before its last number. Then only
    the cells are dropped that are empty in every line.
    """
    text = f"array_to_string({layout.samples}, '{UNUSED}')"
    gap = rf"(^|{UNUSED}) *{cells.GAP} *{UNUSED}.*\d"
    # Most lines have no letter or empty cell that could be a gap, and need not be split.
    hint = '[nN?"]' + f"|(^|[{separator}]) *[{separator}]" * (separator != " ")
    split = f"if(regexp_matches(line, '{hint}'), {layout.split}, NULL)"
    if replace(layout, split=split).scan(f"count_if(regexp_matches({text}, '{gap}'))")[0]:
        filled = f"len(string_split(rtrim({text}, ' {UNUSED}'), '{UNUSED}'))"
        return f"samples[:{layout.scan(f'max({filled})')[0]}]"
    real = "[lower(trim(c)) NOT IN ('', 'nan') FOR c IN samples]"
    return f"samples[:-list_position(list_reverse({real}), true)]"


def _checks(roles: Roles, width: int | None, guessed: bool) -> dict[str, str]:
    """What can be wrong with a line, and its message. `width` is None if lines may be longer."""
    unclosed = """contains(line, '"') AND regexp_matches(cells[-1], '^"[^"]*$')"""
    checks = {unclosed: "'ends inside quotes; keep each series on one line'"}
    guessed = guessed and roles.label == 0
    if guessed or 0 in roles.extras:
        remedy = "remove it" + ", or pass label := 'first' if that is its class" * guessed
        totals = "regexp_full_match(cells[1], '(?i) *(total|sum) *')"
        checks[totals] = literal(f"holds totals, not a series; {remedy}")
    misfit = f"len(cells) <= {max(min(roles.samples), roles.label or 0, *roles.extras)}"
    if width:
        misfit += f" OR strlen(trim(array_to_string(cells[{width + 1}:], ''))) > 0"
    needed = f"not {width}" if width else "too few for a series"
    return checks | {misfit: f"'has ' || len(cells) || ' cells, {needed}'"}


def _refuse_strays(head: Head, names: list[str], roles: Roles, options: Options) -> None:
    """Ask about a first or last sample that looks like an id or a class, and unlike the rest."""
    samples = sorted(roles.samples)
    if options.extra is not None or len(samples) < 3:
        return
    for edge, *inner in (samples[:6], samples[:-7:-1]):
        values, *beside = (_whole(column(head.rows, p)) for p in (edge, *inner))
        if _counts(values) and not _counts(beside[0]):
            cause = "counts the rows"
        elif len(set(values)) > 1 and not any(beside) and options.label != "none":
            cause = "has only whole numbers, unlike those beside it"
        else:
            continue
        extras = [p + 1 for p in roles.extras]
        raise BadSource(
            f"column {edge + 1} ('{names[edge]:.40}') {cause}, so it may be an id or a label; pass "
            f"extra := {sorted([*extras, edge + 1])} if it is no sample, "
            f"or extra := {extras} if it is"
        )


def _whole(column: list[str]) -> list[int]:
    """The cells' values, if all are written as whole numbers and there are enough to judge by."""
    written = len(column) > 3 and all(re.fullmatch(r"-?\d{1,18}", cell) for cell in column)
    return list(map(int, column)) if written else []


def _counts(values: list[int]) -> bool:
    return {b - a for a, b in pairwise(values)} == {1}
