"""The columns that a window has: its id, `per`, `start` and `stop`. Filters compare them."""

from collections.abc import Sequence

from drop_sql import arguments
from drop_sql.catalog.names import folded
from drop_sql.errors import BadArgument, BadSource, shown
from drop_sql.search.goal import Rule

from ..runtime import quoting
from ..sources.ids import IdType
from ..sources.relations import Relation
from .recording import Recording


def id_type(recording: Recording) -> IdType:
    """The type of a window's id."""
    time = recording.clock.type
    return IdType(f'STRUCT(per {recording.per_type}, "start" {time})' if recording.per else time)


def sent_id(recording: Recording, id: str) -> str:
    """SQL for a window's id on its way to Python: its `per`, and the ticks of its start."""
    per, start = (f"({id}).per", f"({id}).start") if recording.per else ("NULL::INTEGER", id)
    return f"{{'per': {recording.sent_per(per)}, 'ticks': try({recording.clock.sent(start)})}}"


def restored(recording: Recording, id: str) -> dict[str, str]:
    """SQL for each column, from a result's `ID`. The id is the start or, with a `per`, both."""
    start, stop = (recording.clock.restored(f"{id}.{end}") for end in ("start", "stop"))
    if not recording.per:
        return {"id": start, "per": "NULL::INTEGER", "start": start, "stop": stop}
    per = IdType(recording.per_type).restored(id, "")
    return {"id": f"{{'per': {per}, 'start': {start}}}", "per": per, "start": start, "stop": stop}


def require_filters(recording: Recording, named: Sequence[tuple[Rule, str]]) -> None:
    """Refuse a filter on a column that windows lack."""
    for rule, column in named:
        parameter, names = rule.name.lower(), _names(recording, rule)
        if rule is not Rule.BEFORE and not recording.per:
            raise BadArgument(f"{parameter} needs several recordings; fit with per :=")
        if folded(column) not in map(folded, names):
            raise arguments.refuse(f"on a recording, {parameter}", f"'{names[0]}'", column)


def require_comparable(one: Recording, other: Recording, rules: Sequence[Rule]) -> None:
    """Refuse two recordings whose keys would not reach Python in the same form."""
    for rule in rules:
        a, b = (each.clock.type if rule is Rule.BEFORE else each.per_type for each in (one, other))
        if a != b and not (IdType(a).is_whole and IdType(b).is_whole):
            types = f"{shown(a)} with {shown(b)}"
            raise BadSource(f"{rule.name.lower()} cannot compare {types}; cast one in a view")


def query_key(recording: Recording, queries: Relation, rule: Rule) -> str:
    """For a table of series `_t`, SQL for the key that a rule compares with a window's."""
    if rule is Rule.ONE_PER:
        return "NULL::BIGINT"
    names = _names(recording, rule)
    column = queries.column(
        rule.name.lower(), next(filter(queries.find, names), names[0]), "add one"
    )
    if rule is Rule.BEFORE:
        return recording.clock.sent(f"_t.{quoting.name(column)}::{recording.clock.type}")
    return recording.sent_per(f"_t.{quoting.name(column)}::{recording.per_type}")


def _names(recording: Recording, rule: Rule) -> list[str]:
    """What a rule's column may be called: as in results, or as in the source."""
    if rule is Rule.BEFORE:
        return ["start", recording.time]
    return ["per", *recording.per * (len(recording.per) == 1)]
