"""The archives' formats, which describe themselves in tags above `@data`: .ts, .arff and .tsf."""

import re
from dataclasses import replace

from drop_sql import arguments
from drop_sql.errors import BadSource

from ..runtime.quoting import literal
from . import cells, headings, roles
from .lines import File
from .query import Column, Layout

_ATTRIBUTE = rf"(?i)@attribute\s+({cells.ARFF_QUOTED}|[^\s{{]+)\s*(\{{|\w+)"
_NUMERIC = ("numeric", "real", "integer")


def layout(file: File, head: dict[int, str], options: roles.Options) -> Layout:
    """The layout of a file whose first lines, `head`, include `@data`."""
    skip = next(number for number, line in head.items() if line.strip().lower() == "@data")
    tags = [line.strip() for number, line in head.items() if number < skip]
    first = next((line for n, line in head.items() if n > skip and line[0] not in "#%"), "")
    names, types = _attributes(tags)
    if file.suffix == ".tsf":
        found = _tsf(file, skip, names, types, options.label)
    elif not names:
        found = _ts(file, skip, tags, first, options.label)
    elif first.lstrip().startswith("{"):
        raise BadSource("it is sparse ARFF; save it with every value written out")
    else:
        found = _arff(file, skip, names, types, options)
    return replace(found, count=found.scan("count(line)")[0])


def _attributes(tags: list[str]) -> tuple[list[str], list[str]]:
    """The names and types of the columns, without those inside a relational one."""
    names, types, inside = [], [], False
    for tag in tags:
        if tag.lower().startswith("@end"):
            inside = False
        elif tag.lower().startswith("@attribute") and not inside:
            if not (found := re.match(_ATTRIBUTE, tag)):
                raise BadSource(f"its tag {tag[:60]!r} lacks a type, or has a comment in its name")
            names.append(found[1].strip("'\""))
            types.append(found[2].lower())
            inside = types[-1] == "relational"
    return names, types


def _ts(file: File, skip: int, tags: list[str], first: str, label: str) -> Layout:
    """aeon's and sktime's format, whose lines are channel:channel:label."""
    on = {words[0] for tag in tags if (words := tag.lower().split())[1:2] == ["true"]}
    if "@timestamps" in on:
        raise BadSource("it has @timeStamps true; save it with evenly spaced values only")
    labelled = bool(on & {"@classlabel", "@targetlabel"})
    arguments.choice("label", label, ("auto", "last", "none") if labelled else ("auto", "none"))
    channels = 1 if "@univariate" in on else max(1, first.count(":") + 1 - labelled)
    samples = f"[string_split(c, ',') FOR c IN cells[:{channels}]]"
    target = Column("VARCHAR", "trim(cells[-1])")
    if "@targetlabel" in on:
        target = Column("DOUBLE", cells.number("cells[-1]"))
    if label == "none":
        target = replace(target, sql=f"NULL::{target.type}")
    return Layout(
        file,
        skip,
        wanted=r"^\s*[^\s#]",
        split="string_split(line, ':')",
        checks=_count(channels + labelled, "parts between colons"),
        samples=samples if channels > 1 else "string_split(cells[1], ',')",
        label=target if labelled else None,
        extras=[],
        channels=channels > 1,
    )


def _tsf(file: File, skip: int, names: list[str], types: list[str], label: str) -> Layout:
    """The Monash forecasting archive's format, whose lines are attribute:attribute:samples."""
    columns = [_column(position, type) for position, type in enumerate(types)]
    for position in (p for p, type in enumerate(types) if type == "date"):
        cell = columns[position].sql
        stamp = f"try_strptime({cell}, ['%Y-%m-%d %H-%M-%S', '%Y-%m-%d'])"
        wrong = cells.misread(cell, "where a date such as 2024-01-31 00-00-00 belongs")
        columns[position] = Column(
            "TIMESTAMP", f"if({cell} IS NULL, NULL, coalesce({stamp}, {wrong}))"
        )
    chosen = next((p for p, name in enumerate(names) if headings.is_label(name)), None)
    if label != "auto" and names:
        chosen = roles.chosen_label(label, names)
    return Layout(
        file,
        skip,
        wanted=r"^\s*[^\s#]",
        split="string_split(line, ':')",
        checks=_count(len(names) + 1, "parts between colons"),
        samples="string_split(cells[-1], ',')",
        label=None if chosen is None else columns[chosen],
        extras=[(name, columns[p]) for p, name in enumerate(names) if p != chosen],
    )


def _arff(
    file: File, skip: int, names: list[str], types: list[str], options: roles.Options
) -> Layout:
    """Weka's format. A relational attribute holds a whole series, with `\\n` between channels."""
    nested = [p for p, type in enumerate(types) if type == "relational"]
    numeric = [type in _NUMERIC for type in types]
    likely = nested or [p for p in headings.samples(names, numeric) if numeric[p]]
    if nested and len(names) == 1:
        options = replace(options, label="none")
    found = roles.assign(file.name, names, likely, True, options)
    if nested and found.samples != nested[:1]:
        raise BadSource("its series must be one relational attribute; name the others in extra :=")
    samples = found.sample_cells()
    if nested:
        samples = rf"[string_split(c, ',') FOR c IN string_split(cells[{nested[0] + 1}], '\n')]"
    label = None if found.label is None else _column(found.label, types[found.label])
    if label and label.type == "VARCHAR":
        label = replace(label, sql=cells.label(label.sql))
    uncommented = f"regexp_extract(line, {literal(f'^(?:{cells.ARFF_QUOTED}|[^%])*')})"
    return Layout(
        file,
        skip,
        wanted=r"^\s*[^\s%]",
        split=cells.split(f"if(contains(line, '%'), {uncommented}, line)", ",", arff=True),
        checks=_count(len(names), "values"),
        samples=samples,
        label=label,
        extras=[(names[p], _column(p, types[p])) for p in found.extras],
        names=tuple(names[p] for p in found.samples),
        channels=bool(nested),
    )


def _column(position: int, type: str) -> Column:
    """An attribute that is no sample. `?` is NULL, and a backslash escapes the next character."""
    cell = cells.at(position)
    if type in _NUMERIC:
        return Column("DOUBLE", cells.number(cell))
    text = rf"""regexp_replace({cell}, '\\([\\''"%])', '\1', 'g')"""
    return Column("VARCHAR", f"if({cell} = '?', NULL, {text})")


def _count(expected: int, things: str) -> dict[str, str]:
    return {f"len(cells) <> {expected}": f"'has ' || len(cells) || ' {things}, not {expected}'"}
