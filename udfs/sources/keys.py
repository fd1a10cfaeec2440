"""The columns that filters compare, on their way to Python, which only has to sort them."""

from collections.abc import Sequence

import duckdb

from drop_sql.errors import BadSource, shown
from drop_sql.search.goal import Rule

from ..runtime import quoting
from ..runtime.binding import Call
from ..runtime.session import Statement
from .ids import IdType, collated
from .relations import Relation


def of_filters(
    call: Call, named: Sequence[tuple[Rule, str]], source: Relation, queries: Sequence[Relation]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """SQL for the keys of the source, and for those of the queries, if there are any."""
    own, asked = [], []
    for rule, column in named:
        sides = [source] if rule is Rule.ONE_PER else [source, *queries]
        first, *other = _comparable(call, rule.name.lower(), column, sides)
        own.append(first)
        asked.append(next(iter(other), "NULL::BIGINT"))
    return tuple(own), tuple(asked)


def _comparable(call: Call, parameter: str, column: str, sides: Sequence[Relation]) -> list[str]:
    """For each relation `_t`, SQL for a value that compares across them as the column does."""
    names = [side.column(parameter, column) for side in sides]
    types = [side.columns[name] for side, name in zip(sides, names)]
    type = types[0] if len(set(types)) == 1 else _common(call.statement, column, sides, types)
    known = (side.collations[name] for side, name in zip(sides, names) if side.collations)
    unknown = any(side.collations is None for side in sides)
    collation = next(filter(None, known), None if unknown else call.settings.collation)
    values = (f"_t.{quoting.name(name)}" for name in names)
    return [
        _sent(v if own == type else f"{v}::{type}", type, collation)
        for v, own in zip(values, types)
    ]


def _common(statement: Statement, column: str, sides: Sequence[Relation], types: list[str]) -> str:
    """The type to which DuckDB casts these to compare them."""
    try:
        nulls = ", ".join(f"NULL::{type}" for type in types)
        return str(statement.ask(f"SELECT typeof(coalesce({nulls}))")[0][0])
    except duckdb.Error:
        found = " but ".join(f"{shown(type)} in '{side.label}'" for type, side in zip(types, sides))
        raise BadSource(f"column '{shown(column)}' is {found}; cast one to the other") from None


def _sent(value: str, type: str, collation: str | None) -> str:
    if IdType(type).is_whole:
        return f"{value}::BIGINT"
    if type == "VARCHAR":
        return f"encode({collated(value, collation)})"
    if type in ("INTERVAL", "VARIANT"):  # equal values of these may differ in their bytes
        value = f"{'normalized_interval' if type == 'INTERVAL' else 'variant_comparator'}({value})"
    return f"if({value} IS NULL, NULL, create_sort_key({value}, 'ASC NULLS LAST'))"
