"""What a source's name means to the calling connection: which relation, with which columns."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from drop_sql import arguments
from drop_sql.catalog.columns import Columns
from drop_sql.catalog.names import LEFT_OUT, Entry, folded
from drop_sql.catalog.record import Origin
from drop_sql.errors import BadSource, shown

from ..runtime import quoting
from ..runtime.binding import Asking, Probe
from ..runtime.session import Statement
from . import layouts

Path = tuple[str, ...]

_PART = r'"(?:[^"]|"")+"|[^".]+'
_QUESTIONS = (
    "DESCRIBE FROM {}",
    "COMMENT ON TABLE {} IS NULL",  # its plan has the full name, of a view too; it is never run
    "SELECT count(*) FROM (SELECT rowid FROM {})",  # the optimiser may know the answer
    "FROM {} LIMIT 0",  # its types have the collations
)
_CTE = "ENUM('_drop_cte')"  # a type that no user's column has


@dataclass(frozen=True)
class Relation(Columns):
    path: Path  # (database, schema, …, name); one part for a file, a Python variable or a CTE
    has_rowids: bool = False  # it is a table
    size: int | None = None  # its rows, where the catalogue knows without a scan
    collations: dict[str, str] = field(default_factory=dict)  # by column
    is_cte: bool = False  # it is, or may be: nothing at bind time tells one from a Python variable
    outside: str | None = None  # the variable that the name means if no CTE has it

    @property
    def sql(self) -> str:
        """A name that no CTE can capture, unless it is one. Python's variables ignore a schema."""
        is_variable = len(self.path) == 1 and not self.is_cte and "." not in self.path[0]
        return quoting.name(*["main"] * is_variable, *self.path)

    def no_series(self) -> BadSource:
        return layouts.no_series(self.label, self.sql, self.columns)

    def origin(self, database: str, series: str, id: str | None, text: str) -> Origin:
        """For a model that is stored in `database`, by the statement with this `text`."""
        if len(self.path) == 1:
            name = re.escape(self.path[0])
            defined = re.search(rf"(?is)\bWITH\b.*\b{name}\W?\s*(\(.*?\))?\s*AS\b[\sA-Z]*\(", text)
            outside = self.path[0] if not self.is_cte else None if defined else self.outside
            return Origin(self.label, None, None, outside, series, id)
        home, *parents, schema, name = self.path
        elsewhere = None if home == database else home
        return Origin(self.label, elsewhere, schema, name, series, id, parents or None)


@dataclass(frozen=True)
class Name:
    """A relation to look for, under each spelling in turn."""

    label: str
    spellings: list[Path]
    advice: str = "pass the name of a table, a view, a registered frame or a file"
    typed_now: bool = True  # in this call, so that it may mean a CTE

    @classmethod
    def typed(cls, parameter: str, text: object) -> "Name":
        """'a.b' is table b in schema a, or else a table or a file of that whole name."""
        label = arguments.text(parameter, text)
        spellings: list[Path] = [(label,)]
        if re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", label):
            parts = re.findall(_PART, label)
            path = tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p for p in parts)
            spellings = list(dict.fromkeys([path, (label,)]))
        return cls(shown(label) if len(label) > 1_000 else label, spellings)

    @classmethod
    def of_source(cls, entry: Entry, origin: Origin, source: object) -> "Name":
        """A model's own source, unless `source :=` names another."""
        if source != LEFT_OUT:
            return cls.typed("source", source)
        if origin.source_name is None:
            raise BadSource(
                f"model '{entry.name}' was fitted on the CTE '{origin.source}', so it remembers "
                "no source; name one with source :="
            )
        path: Path = (origin.source_name,)
        if origin.source_schema is not None:
            home = origin.source_database or entry.database
            path = (home, *(origin.source_parents or ()), origin.source_schema, *path)
        return cls(origin.source, [path], "bring it back, or name another with source :=", False)


def look_up(statement: Statement, *names: Name, probe: tuple[str, ...] = ()) -> Asking:
    """In a plan: `(relation, …) = yield from look_up(statement, name, …)`.

    After the relations come the types of any expressions in `probe`.
    """
    questions = [
        question.format(quoting.name(*spelling))
        for name in names
        for spelling in name.spellings
        for question in _QUESTIONS
    ]
    answers = iter((yield questions))
    found = [
        _chosen(name, [(s, *(next(answers) for _ in _QUESTIONS)) for s in name.spellings])
        for name in names
    ]
    # Those questions cannot see a CTE, so look again from where the call stands.
    unsure = [n for n, name in enumerate(names) if name.typed_now and _is_bare(found[n][0])]
    expressions = [*probe, *(e for n in unsure for e in _probes(*found[n]))]
    types = [type[:-2] for type in (yield Probe(expressions))] if expressions else []
    relations = [relation for _, relation in found]
    for n, row, column in zip(unsure, types[len(probe) :: 2], types[len(probe) + 1 :: 2]):
        (spelling,), relation = found[n]
        if column == _CTE:
            with statement.cursor() as cursor:
                columns = {name: str(type) for name, type in cursor.sqltype(row).children}
            outside = relation.path[0] if relation and len(relation.path) == 1 else None
            relations[n] = Relation(
                names[n].label, columns, [], (spelling,), is_cte=True, outside=outside
            )
    return [*relations, *types[: len(probe)]]


def _is_bare(spelling: Path) -> bool:
    """Whether it could be a CTE's name, which a qualified name or a file's is not."""
    return len(spelling) == 1 and "." not in spelling[0]


def _probes(spelling: Path, relation: Relation | None) -> tuple[str, str]:
    """A whole row of what `spelling` means, and a value of the type `_CTE` if that is a CTE."""
    name, marker = quoting.name(*spelling), f"NULL::{_CTE}"
    row = f"(SELECT _drop_row FROM {name} AS _drop_row)"
    if relation is None or len(relation.path) == 1:
        return row, marker
    # A CTE's columns have no qualified names, so this one then means the outer struct's field.
    home, *parts = column = (*relation.path, next(iter(relation.columns)))
    for part in reversed(parts):
        marker = f"{{{quoting.name(part)}: {marker}}}"
    outer = f"(SELECT {marker} AS {quoting.name(home)})"
    return row, f"(SELECT (SELECT {quoting.name(*column)} FROM {name}) FROM {outer})"


def _chosen(name: Name, answers: list[tuple[Any, ...]]) -> tuple[Path, Relation | None]:
    """The spelling that finds the relation, and the relation; None if only a CTE can be meant."""
    found = [answer for answer in answers if not answer[1]["error"]]
    if found:
        # A catalogue entry comes before a file of the same name.
        spelling, *plans = min(found, key=lambda answer: answer[2]["error"])
        return spelling, _relation(name.label, spelling, *plans)
    first = name.spellings[0]
    if name.typed_now and _is_bare(first) and re.fullmatch(r'[\w -]{1,100}|".*"', name.label):
        return first, None
    cause = shown(answers[-1][1]["error_message"].splitlines()[0].rstrip(".!"))
    raise BadSource(f"cannot read '{shown(name.label)}' ({cause}); {name.advice}")


def _relation(
    label: str, spelling: Path, described: Any, commented: Any, rowids: Any, typed: Any
) -> Relation:
    """Read the plans of the questions."""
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
    details = [] if typed["error"] else _leaf(typed).get("return_types", [])
    collations = {n: (t["type_info"] or {}).get("collation", "") for n, t in zip(names, details)}
    return Relation(label, dict(zip(names, types)), key, path, has_rowids, size, collations)


def _leaf(answer: dict[str, Any]) -> dict[str, Any]:
    node = answer["plans"][0]
    while node["children"]:
        node = node["children"][0]
    return node
