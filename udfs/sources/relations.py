"""What a source's name means to the calling connection: which relation, with which columns."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from drop_sql import arguments
from drop_sql.catalog.columns import AS_FITTED, Columns
from drop_sql.catalog.names import LEFT_OUT, Entry, folded
from drop_sql.catalog.record import Origin
from drop_sql.errors import BadSource, shown

from ..runtime import quoting
from ..runtime.binding import Call
from . import layouts

Path = tuple[str, ...]
Answer = dict[str, Any]  # a plan, as json_serialize_plan gives it

_PART = r'"(?:[^"]|"")+"|[^".]+'
# Statements that are bound, and never run, for what their plans tell about a name.
_QUESTIONS = (
    "DESCRIBE FROM {}",  # the columns and the key
    "COMMENT ON TABLE {} IS NULL",  # the full name, of a view too
    "SELECT count(*) FROM (SELECT rowid FROM {})",  # whether it is a table, and often its size
    "FROM {} LIMIT 0",  # the collations
)
_TEXT = "FROM query(error(_drop_text()))"  # its error is the caller's statement
_CTE = "ENUM('_drop_cte')"  # a type that no user's column has


@dataclass(frozen=True)
class Relation(Columns):
    """A table, a view, a file, a Python variable or a CTE."""

    path: Path  # (database, schema, …, name); one part for what is not in the catalog
    has_rowids: bool = False  # it is a table
    size: int | None = None  # its rows, where the catalog knows without a scan
    collations: dict[str, str] | None = None  # by column; unknown for a CTE
    is_cte: bool = False
    subquery: str | None = None  # for only some of its rows

    @property
    def sql(self) -> str:
        """A name that no CTE can capture, unless it is one. Python's variables ignore a schema."""
        is_variable = _is_bare(self.path) and not self.is_cte
        return self.subquery or quoting.name(*["main"] * is_variable, *self.path)

    def narrowed(self, clauses: str) -> Relation:
        """The rows of `_all` that are left by some more of a query, such as a WHERE."""
        rowid = ", _all.rowid" * (self.has_rowids and not self.subquery)
        return replace(
            self, size=None, subquery=f"(SELECT _all.*{rowid} FROM {self.sql} AS _all{clauses})"
        )

    def group(self, column: str, value: str) -> Relation:
        """The rows whose column has the value that is written so. Text is compared exactly."""
        column = self.column("group_by", column, AS_FITTED)
        name, text = quoting.name(column), quoting.literal(value)
        # The text of a TIMESTAMPTZ depends on the session's time zone.
        if self.columns[column] == "TIMESTAMP WITH TIME ZONE":
            return self.narrowed(f" WHERE {name} = {text}")
        return self.narrowed(f" WHERE encode({name}::VARCHAR) = encode({text})")

    def no_series(self) -> BadSource:
        """The error, with the view that would make series of its columns."""
        return layouts.no_series(self.label, self.sql, self.columns)

    def origin(self, database: str, series: str, id: str | None) -> Origin:
        """How a model that is stored in `database` remembers this source."""
        if len(self.path) == 1:
            return Origin(self.label, None, None, None if self.is_cte else self.path[0], series, id)
        home, *parents, schema, name = self.path
        elsewhere = None if home == database else home
        return Origin(self.label, elsewhere, schema, name, series, id, parents or None)


@dataclass(frozen=True)
class Name:
    """A relation to look for, under each spelling in turn."""

    label: str
    spellings: list[Path]
    remembered: bool = False  # by a model; a name that was typed in this call may mean a CTE

    @classmethod
    def typed(cls, parameter: str, text: object) -> Name:
        """'a.b' is table b in schema a, or else a table or a file of that whole name."""
        label = arguments.text(parameter, text)
        spellings: list[Path] = [(label,)]
        if re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", label):
            parts = re.findall(_PART, label)
            path = tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p for p in parts)
            spellings = list(dict.fromkeys([path, (label,)]))
        return cls(label, spellings)

    @classmethod
    def of_source(cls, entry: Entry, origin: Origin, source: object) -> Name:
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
        return cls(origin.source, [path], remembered=True)


def look_up(call: Call, names: Sequence[Name]) -> list[Relation]:
    """The relation that each name means. A call can ask only once."""
    spellings = [quoting.name(*spelling) for name in names for spelling in name.spellings]
    questions = [question.format(spelling) for spelling in spellings for question in _QUESTIONS]
    typed = [n for n, name in enumerate(names) if not name.remembered]
    plans = call.plans_of(questions + [_TEXT] * bool(typed))
    text, answers = plans[-1].get("error_message", ""), iter(plans)
    found = [
        _chosen(name, {s: [next(answers) for _ in _QUESTIONS] for s in name.spellings}, call, text)
        for name in names
    ]
    # Those questions cannot see a CTE, so look again from where the call stands.
    unsure = [n for n in typed if _may_be_cte(*found[n], text)]
    types = call.types_of([probe for n in unsure for probe in _probes(*found[n])])
    relations = {n: relation for n, (_, relation) in enumerate(found) if relation}
    for n, row, column in zip(unsure, types[::2], types[1::2]):
        if column == _CTE:
            with call.statement.cursor() as cursor:
                columns = {name: str(type) for name, type in cursor.sqltype(row).children}
            relations[n] = Relation(names[n].label, columns, [], found[n][0], is_cte=True)
    return [relations[n] for n in range(len(names))]


def source_named(call: Call, source: object) -> Relation:
    """The relation that the argument `source` names."""
    return look_up(call, [Name.typed("source", source)])[0]


def _may_be_cte(spelling: Path, relation: Relation | None, text: str) -> bool:
    """A Python variable has no full name to tell it from a CTE, so go by the statement's text."""
    if not _is_bare(spelling) or relation is None or len(relation.path) > 1:
        return _is_bare(spelling)
    defined = rf"(?is)\bWITH\b.*\b{re.escape(spelling[0])}\W?\s*(\(.*?\))?\s*AS\b[\sA-Z]*\("
    return not text or bool(re.search(defined, text))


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


def _chosen(
    name: Name, answers: dict[Path, list[Answer]], call: Call, text: str
) -> tuple[Path, Relation | None]:
    """The spelling that finds the relation, and the relation; None if only a CTE can be meant."""
    if found := [spelling for spelling, plans in answers.items() if not plans[0]["error"]]:
        # A catalog entry comes before a file of the same name.
        spelling = min(found, key=lambda spelling: answers[spelling][1]["error"])
        return spelling, _relation(name.label, spelling, *answers[spelling])
    first, lower = name.spellings[0], text.lower()
    # Where the call may stand in a view, under a WITH that we cannot see, DuckDB must decide.
    in_sight = (
        call.function in lower and quoting.literal(name.label) in text and "with" not in lower
    )
    if not (name.remembered or in_sight) and _is_bare(first) and len(name.label) < 256:
        return first, None
    cause = shown(answers[name.spellings[-1]][0]["error_message"].splitlines()[0].rstrip(".!"))
    advice = "pass the name of a table, a view, a registered frame or a file"
    advice = "bring it back, or name another with source :=" if name.remembered else advice
    raise BadSource(f"cannot read '{shown(name.label)}' ({cause}); {advice}")


def _relation(
    label: str, spelling: Path, described: Answer, commented: Answer, rowids: Answer, typed: Answer
) -> Relation:
    """Read the answers to `_QUESTIONS`."""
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


def _leaf(answer: Answer) -> Answer:
    node = answer["plans"][0]
    while node["children"]:
        node = node["children"][0]
    return node
