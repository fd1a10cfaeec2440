"""How a Python function becomes a UDF whose errors reach the user as one line."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from drop_sql.errors import DropError
from drop_sql.series import single

from . import interrupts, quoting
from .session import Session, Statement


class Failure(Exception):
    """A message that is ready for the user."""


class blaming:
    """Turns any error that the user can act on into a `Failure` of the public `function`."""

    def __init__(self, function: str) -> None:
        self._function = function

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, MemoryError):
            error = DropError("ran out of memory; try fewer rows or a smaller k")
        if isinstance(error, DropError | duckdb.Error | OSError):
            text = str(error).splitlines()[0]
            if isinstance(error, DropError):
                text = " ".join(error.spelled(" := ").splitlines())
            # DuckDB and the system may repeat a huge argument, such as a path, whole.
            line = re.sub(r"(\S{300})\S+", r"\1…", text)
            raise Failure(f"{self._function}: {line}") from None


@dataclass(frozen=True)
class Udf:
    """SQL passes the macro `_drop_caller()` first, and `run` gets that statement in its place.

    On a `Failure` it gives NULL and leaves the message for SQL's `error`: see `_drop_checked`.
    """

    name: str
    run: Callable[..., Any]
    returns: str
    arrow: bool = False  # it takes and gives whole columns, and not a row at a time
    pure: bool = False  # DuckDB may call it more or less often than the SQL says
    raises: bool = False  # its SQL must not be volatile, as `error` is, so it raises for itself
    function: str | None = None  # the public name for errors, if it is not `name` without the _

    def call(self, statement: Statement, *arguments: object) -> str:
        """SQL that calls this UDF on behalf of `statement`."""
        caller = quoting.literal(statement.caller)
        call = f"{self.name}({', '.join(map(str, (caller, *arguments)))})"
        return call if self.pure else f"coalesce({call}, error(_drop_failure({caller})))"

    def bound(self, session: Session) -> Callable[..., Any]:
        """The callable to give to DuckDB."""

        def call(*columns: Any) -> Any:
            caller, *arguments = map(single, columns) if self.arrow else columns
            statement = session.statement(caller[0].as_py() if self.arrow else caller)
            guarded = not self.pure and interrupts.enter(statement)  # those never wait for a job
            try:
                with blaming(self.function or self.name[1:]):
                    return self.run(statement, *arguments)
            except Failure as failure:
                if self.raises:
                    raise DropError(*failure.args) from None
                statement.failure = statement.failure or str(failure)
                return pa.nulls(len(caller)) if self.arrow else None
            finally:
                if guarded:
                    interrupts.leave(statement)
                if statement.interrupted:
                    raise KeyboardInterrupt

        return call


def rows_type(columns: str) -> str:
    """The type of a UDF that gives a whole result, which its macro unnests."""
    return f"STRUCT({columns})[]"


def as_lists(table: pa.Table, offsets: Any) -> pa.Array:
    """A value of `rows_type` for each run of the table's rows between two `offsets`."""
    rows = pa.StructArray.from_arrays(list(map(single, table.columns)), table.column_names)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), rows)


UDFS = [Udf("_drop_failure", lambda statement: statement.failure, "VARCHAR")]
