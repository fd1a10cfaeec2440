"""Bind time: a public function's planner writes the SQL that stands for one call of it.

A UDF cannot use the connection that called it, so a planner that wants to know something, such as
a source's columns, has the SQL around it find out. The planner is plain code: where it asks what is
not yet known, it is abandoned, and run again from the top once the answer is there.
"""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from drop_sql.threads import CORES

from .session import Statement
from .udf import Udf, blaming

# Takes a `Call` and the macro's arguments by name, and gives SQL.
Planner = Callable[..., str]
NULL = '"NULL"'  # the type of a bare NULL


class _Unanswered(Exception):
    def __init__(self, questions: list[str]) -> None:
        self.questions = questions


@dataclass(frozen=True)
class Given:
    """What the macro `_drop_given` tells of the arguments that may be columns or subqueries."""

    among: str = "VARCHAR"  # this and the next two are types
    without: str = NULL
    exclude: str = NULL
    constant: bool = False  # all are constants, so the call has one caller and one result


@dataclass(frozen=True)
class Settings:
    """Those of the caller's settings that govern a call."""

    collation: str
    cores: int
    memory_limit: int


_noted = threading.local()  # a `Given` by the function's name, for the `ask` that is bound next


def note(function: str, among: str, without: str, exclude: str, constant: bool) -> str:
    """The UDF `_drop_note`. It gets the type of a list of each argument."""
    vars(_noted)[function] = Given(among[:-2], without[:-2], exclude[:-2], constant)
    return "ok"


@dataclass
class Call:
    """One call of a public function, while it is bound. It may ask each kind of question once."""

    statement: Statement
    function: str
    planner: Planner
    arguments: dict[str, Any]
    given: Given
    settings: Settings
    plans: list[dict[str, Any]] | None = None
    types: list[str] | None = None
    sql: str | None = None

    def plans_of(self, statements: list[str]) -> list[dict[str, Any]]:
        """DuckDB's plan, or error, for each statement, bound in the caller's connection."""
        if self.plans is None:
            raise _Unanswered(statements)
        return self.plans

    def types_of(self, expressions: list[str]) -> list[str]:
        """The type of each expression where the call stands, and so with the CTEs in its scope."""
        if self.types is None and expressions:
            raise _Unanswered(expressions)
        return self.types or []

    def attempt(self) -> list[str]:
        """Run the planner. Gives its open questions, or none once it has written `sql`."""
        try:
            with blaming(self.function):
                self.sql = self.sql or self.planner(self, **self.arguments)
        except _Unanswered as unanswered:
            return unanswered.questions
        return []


@dataclass
class _Open:
    """The calls that are being bound: a stack, as a question may bind a view that calls us."""

    calls: list[Call] = field(default_factory=list)


def udfs(planners: Mapping[str, Planner]) -> list[Udf]:
    """The UDFs behind the macro `_drop_sql`, for the functions that have these planners."""

    def ask(
        statement: Statement,
        function: str,
        arguments: str,
        collation: str,
        threads: int,
        memory_limit: int | None,
    ) -> list[str]:
        given = vars(_noted).get(function, Given())
        settings = Settings(collation, min(threads, CORES), memory_limit or 2**62)
        call = Call(statement, function, planners[function], json.loads(arguments), given, settings)
        questions = call.attempt()
        statement.state(_Open).calls.append(call)
        return questions

    return [
        Udf("_drop_ask", ask, "VARCHAR[]"),
        Udf("_drop_write", _write, "VARCHAR"),
        _SEE,
        _FINISH,
    ]


def _write(statement: Statement, plans: list[str] | None) -> str | None:
    if plans is None:  # `ask` has failed
        return None
    calls = statement.state(_Open).calls
    call = calls.pop()
    call.plans = list(map(json.loads, plans))
    if not (expressions := call.attempt()):
        return call.sql
    calls.append(call)
    # As with the macro `_drop_given`, the first branch is only bound.
    types = ", ".join(f"typeof([{expression}])" for expression in expressions)
    seen = f"struct_extract({{'ok': 0}}, {_SEE.call(statement, f'[{types}]')})"
    return (
        f"SELECT * EXCLUDE (_drop_seen) FROM (SELECT {seen} AS _drop_seen WHERE false "
        f"UNION ALL BY NAME FROM query({_FINISH.call(statement)}))"
    )


def _see(statement: Statement, types: list[str]) -> str:
    statement.state(_Open).calls[-1].types = [type.removesuffix("[]") for type in types]
    return "ok"


def _finish(statement: Statement) -> str | None:
    call = statement.state(_Open).calls.pop()
    call.attempt()
    return call.sql


_SEE = Udf("_drop_see", _see, "VARCHAR", pure=True)
_FINISH = Udf("_drop_finish", _finish, "VARCHAR")
