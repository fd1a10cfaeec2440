"""Bind time: each public function's plan writes the SQL that stands for one call of it."""

import json
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

from . import quoting
from .job import checked
from .session import Statement
from .udf import Udf, blaming


class Probe(NamedTuple):
    """Asks for the types of these expressions where the call stands, and so with its CTEs."""

    expressions: list[str]


# Yields statements to bind in the caller's connection and is sent their plans. It may then yield a
# probe, and is sent the types.
Asking = Generator[list[str] | Probe, Any, Any]
# Takes the statement and the macro's arguments by name; gives SQL, after asking if it needs to.
Plan = Callable[..., Asking | str]


def planners(plans: Mapping[str, Plan]) -> list[Udf]:
    """The UDFs of the macro `_drop_sql`. A statement binds on one thread, call by call."""

    def ask(statement: Statement, function: str, arguments: str) -> Any:
        with blaming(function):
            plan = plans[function](statement, **json.loads(arguments))
            questions = [] if isinstance(plan, str) else next(plan)
        # A stack, as a question may bind a view that calls us in turn.
        statement.memo.setdefault("plans", []).append((function, plan))
        return questions

    def write(statement: Statement, answers: list[str] | None) -> str | None:
        return None if answers is None else _resume(statement, list(map(json.loads, answers)))

    def seen(statement: Statement, types: list[str]) -> str:
        statement.memo["types"] = types
        return "ok"

    def probed(statement: Statement) -> str:
        return _resume(statement, statement.memo.pop("types"))

    return [
        Udf("_drop_ask", ask, "VARCHAR[]"),
        Udf("_drop_write", write, "VARCHAR"),
        Udf("_drop_seen", seen, "VARCHAR", pure=True),
        Udf("_drop_probed", probed, "VARCHAR"),
    ]


def _resume(statement: Statement, answers: list[Any]) -> str:
    function, plan = statement.memo["plans"].pop()
    if isinstance(plan, str):
        return plan
    try:
        with blaming(function):
            probe = plan.send(answers)
    except StopIteration as finished:
        return finished.value
    statement.memo["plans"].append((function, plan))
    # DuckDB binds the first branch first, computes the key of struct_extract as it does, and then
    # drops that branch for being empty.
    types = ", ".join(f"typeof([{expression}])" for expression in probe.expressions)
    seen = (
        f"struct_extract({{'ok': 0}}, _drop_seen({quoting.literal(statement.caller)}, [{types}]))"
    )
    return (
        f"SELECT * EXCLUDE (_drop_seen) FROM (SELECT {seen} AS _drop_seen WHERE false "
        f"UNION ALL BY NAME FROM query({checked(statement, '_drop_probed')}))"
    )
