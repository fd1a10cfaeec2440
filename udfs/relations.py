"""What a source's name means to the calling connection: which relation, with which columns."""

import os
import re
from dataclasses import dataclass
from typing import Any

from drop_sql import arguments
from drop_sql.columns import Columns
from drop_sql.errors import BadSource
from drop_sql.names import LEFT_OUT, Entry, folded
from drop_sql.record import Origin

from . import layouts, quoting
from .planning import Asking

Path = tuple[str, ...]

_PART = r'"(?:[^"]|"")+"|[^".]+'
_QUESTIONS = (
    "DESCRIBE FROM {}",
    "COMMENT ON TABLE {} IS NULL",  # its plan has the full name, of a view too; it is never run
    "SELECT count(*) FROM (SELECT rowid FROM {})",  # the optimiser may know the answer
)


@dataclass(frozen=True)
class Relation(Columns):
    spelling: Path  # what found it
    path: Path  # (database, schema, name); one part for a file or a Python variable
    has_rowids: bool  # it is a table
    size: int | None  # its rows, where the catalogue knows without a scan

    @property
    def sql(self) -> str:
        return quoting.name(*self.path)

    def no_series(self) -> BadSource:
        return layouts.no_series(self.label, self.sql, self.columns)

    def origin(self, database: str, series: str, id: str | None) -> Origin:
        """For a model that is stored in `database`."""
        if len(self.path) != 3:
            return Origin(self.label, None, None, ".".join(self.path), series, id)
        home, schema, name = self.path
        return Origin(self.label, None if home == database else home, schema, name, series, id)


@dataclass(frozen=True)
class Name:
    """A relation to look for, under each spelling in turn."""

    label: str
    spellings: list[Path]
    advice: str = "pass the name of a table, a view, a registered frame or a file"
    required: bool = True

    @classmethod
    def typed(cls, parameter: str, text: object, required: bool = True) -> "Name":
        """'a.b' is table b in schema a, or else a table or a file of that whole name."""
        label = arguments.text(parameter, text)
        spellings: list[Path] = [(label,)]
        if re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", label):
            parts = re.findall(_PART, label)
            path = tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p for p in parts)
            spellings = list(dict.fromkeys([path, (label,)]))
        return cls(label, spellings, required=required)

    def as_typed(self, found: Relation | None) -> str:
        """SQL that leaves the name unqualified, as it may be a CTE, which no plan can see."""
        return quoting.name(*(found.spelling if found else self.spellings[0]))

    @classmethod
    def of_source(cls, entry: Entry, origin: Origin, source: object) -> "Name":
        """A model's own source, unless `source :=` names another."""
        if source != LEFT_OUT:
            return cls.typed("source", source)
        path: Path = (origin.source_name,)
        if origin.source_schema is not None:
            path = (origin.source_database or entry.database, origin.source_schema, *path)
        return cls(origin.source, [path], "bring it back, or name another with source :=")


def look_up(*names: Name) -> Asking:
    """In a plan: `(relation, …) = yield from look_up(name, …)`. None for one not required."""
    questions = [
        question.format(quoting.name(*spelling))
        for name in names
        for spelling in name.spellings
        for question in _QUESTIONS
    ]
    answers = iter((yield questions))
    return [
        _chosen(name, [(s, next(answers), next(answers), next(answers)) for s in name.spellings])
        for name in names
    ]


def _chosen(name: Name, answers: list[tuple[Any, ...]]) -> Relation | None:
    found = [answer for answer in answers if not answer[1]["error"]]
    if found:
        # A catalogue entry comes before a file of the same name.
        return _relation(name.label, *min(found, key=lambda answer: answer[2]["error"]))
    if not name.required:
        return None
    cause = answers[-1][1]["error_message"].splitlines()[0].rstrip(".!")
    raise BadSource(f"cannot read '{name.label}' ({cause}); {name.advice}")


def _relation(label: str, spelling: Path, described: Any, commented: Any, rowids: Any) -> Relation:
    """Read the plans of the three questions."""
    names, types, _, keys, *_ = (
        [cell.get("value") for cell in column]
        for column in _leaf(described)["collection"]["values"]
    )
    if not commented["error"]:
        path = tuple(_leaf(commented)["info"]["qualified_name"]["path"])
    elif "." in (whole := ".".join(spelling)) and "://" not in whole:
        path = (os.path.abspath(os.path.expanduser(whole)),)
    else:
        path = (whole,)
    has_rowids = not rowids["error"] and "rowid" not in map(folded, names)
    size = None
    if has_rowids:
        counted = rowids["plans"][0]["children"][0]
        if counted["type"] == "LOGICAL_EXPRESSION_GET":
            size = counted["expressions"][0][0]["value"]["value"]
    key = [column for column, kind in zip(names, keys) if kind == "PRI"]
    return Relation(label, dict(zip(names, types)), key, spelling, path, has_rowids, size)


def _leaf(answer: dict[str, Any]) -> dict[str, Any]:
    node = answer["plans"][0]
    while node["children"]:
        node = node["children"][0]
    return node
