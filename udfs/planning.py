"""Bind time: each public function's plan writes the SQL that stands for one call of it."""

import json
from collections.abc import Callable, Generator, Mapping
from typing import Any

from .session import Statement
from .udf import Udf, blaming

# Yields, at most once, statements to bind in the caller's connection, and is sent their plans.
Asking = Generator[list[str], list[dict[str, Any]], Any]
# Takes the statement and the macro's arguments by name; gives SQL, after asking if it needs to.
Plan = Callable[..., Asking | str]


def planners(plans: Mapping[str, Plan]) -> list[Udf]:
    """The two UDFs of the macro `_drop_sql`. A statement binds on one thread, call by call."""

    def ask(statement: Statement, function: str, arguments: str) -> list[str]:
        with blaming(function):
            plan = plans[function](statement, **json.loads(arguments))
            questions = [] if isinstance(plan, str) else next(plan)
        # A stack, as a question may bind a view that calls us in turn.
        statement.memo.setdefault("plans", []).append((function, plan))
        return questions

    def write(statement: Statement, answers: list[str] | None) -> str | None:
        if answers is None:
            return None
        function, plan = statement.memo["plans"].pop()
        if isinstance(plan, str):
            return plan
        try:
            with blaming(function):
                plan.send([json.loads(answer) for answer in answers])
        except StopIteration as finished:
            return finished.value
        raise AssertionError(f"the plan of {function} asked twice")

    return [Udf("_drop_ask", ask, "VARCHAR[]"), Udf("_drop_write", write, "VARCHAR")]
