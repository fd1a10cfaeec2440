"""How a Python function becomes a UDF whose errors reach the user as one line."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from drop_sql.errors import DropError
from drop_sql.series import single

from .session import Session, Statement

_TOLD = (DropError, duckdb.Error, OSError)


class Failure(Exception):
    """A message that is ready for the user."""


def _line(error: BaseException) -> str:
    """DuckDB and the system may repeat a huge argument, such as a path, whole."""
    return re.sub(
        r"(\S{300})\S+",
        r"\1…",
        (error.spelled(" := ") if isinstance(error, DropError) else str(error)).splitlines()[0],
    )


class blaming:
    """Puts the public function's name before any error that the user can act on."""

    def __init__(self, function: str) -> None:
        self._function = function

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, MemoryError):
            error = DropError("ran out of memory; try fewer rows or a smaller k")
        if isinstance(error, _TOLD):
            raise Failure(f"{self._function}: {_line(error)}") from None


@dataclass(frozen=True)
class Udf:
    """SQL passes `_drop_caller()` first, and `run` gets that statement's state in its place."""

    name: str
    run: Callable[..., Any]
    returns: str
    arrow: bool = False  # columns in and out, and not a row at a time
    pure: bool = False
    function: str | None = None  # the public name for errors, if it is not `name` without the _
    raises: bool = False  # an error is raised, and not left for `_drop_checked`

    def bound(self, session: Session) -> Callable[..., Any]:
        def attempt(statement: Statement, arguments: list[Any]) -> Any:
            try:
                with blaming(self.function or self.name[1:]):
                    return self.run(statement, *arguments)
            except Failure as failure:
                statement.failure = statement.failure or str(failure)
                raise

        def call(*columns: Any) -> Any:
            caller, *arguments = map(single, columns) if self.arrow else columns
            statement = session.statement(caller[0].as_py() if self.arrow else caller)
            if self.raises:
                try:
                    with blaming(self.function or self.name[1:]):
                        return self.run(statement, *arguments)
                except Failure as failure:
                    raise DropError(*failure.args) from None
            try:
                if not statement.jobs:  # nothing to watch, and row functions are called often
                    return attempt(statement, arguments)
                with statement.watch.call():
                    return attempt(statement, arguments)
            except Exception:
                # A failure ends the jobs, which may trip a call on another thread.
                if statement.failure is None:
                    raise
                return pa.nulls(len(caller)) if self.arrow else None

        return call


def once(run: Callable[..., Any]) -> Callable[..., Any]:
    """A UDF is called for each row of the outer query, but `run` once for the same arguments."""

    def call(statement: Statement, *arguments: str | None) -> Any:
        with statement.lock:
            if (run, arguments) not in statement.memo:
                statement.memo[run, arguments] = run(statement, *arguments)
            return statement.memo[run, arguments]

    return call


def rows_type(columns: str) -> str:
    """The type of a UDF that gives a whole result, which its macro unnests."""
    return f"STRUCT({columns})[]"


def nested(tables: list[pa.Table]) -> pa.Array:
    """A value of `rows_type` for each table."""
    offsets = [0]
    for table in tables:
        offsets.append(offsets[-1] + len(table))
    rows = pa.concat_tables(tables)
    columns = [single(column) for column in rows.columns]
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(columns, rows.column_names))
