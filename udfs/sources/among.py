"""`among` may be a subquery or a lateral column, so a plan knows only its type."""

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument

from ..runtime import quoting
from ..runtime.session import Statement
from ..runtime.udf import Udf
from .reads import Reader

PROBE = "(FROM _drop_among)"
_NOT_A_LIST = "among must be a list of ids, such as [1, 2] or (SELECT list(id) FROM t)"


def among_sql(statement: Statement, reader: Reader) -> str:
    """SQL for `among_given`. Two lists give the same number only if they are equal."""
    if not (reader.among_type or "").endswith("]"):
        number = "CASE WHEN _among IS NULL THEN 0 WHEN _among::VARCHAR <> '*' THEN -1 END"
        return f"(SELECT {number} FROM _drop_among)"
    key = "create_sort_key(_among, 'ASC NULLS LAST')"
    return f"(SELECT _drop_number({quoting.literal(statement.caller)}, {key}) FROM _drop_among)"


def among_given(number: int | None) -> bool:
    """From the value of `among_sql`. A NULL list was given, and finds nothing."""
    if number == -1:
        raise BadArgument(_NOT_A_LIST)
    return number is not None


def _number(statement: Statement, key: bytes) -> int:
    with statement.lock:
        numbers = statement.memo.setdefault("lists", {})
        return numbers.setdefault(key, len(numbers))


def members_sql(statement: Statement, reader: Reader) -> str:
    """SQL for a number that stands for its rowids, and is cheaper to repeat for each query."""
    kept = f"_drop_members({quoting.literal(statement.caller)}, list(_position))"
    return f"(SELECT CASE WHEN count(*) > 0 THEN {kept} END FROM ({reader.members('true')}))"


def members_of(statement: Statement, number: int | None) -> np.ndarray:
    """The sorted rowids, from the value of `members_sql`."""
    return np.empty(0, int) if number is None else statement.memo["members"][number]


def _keep(statement: Statement, rowids: pa.Array) -> pa.Array:
    with statement.lock:
        kept = statement.memo.setdefault("members", [])
        kept += [np.sort(found.values) for found in rowids]
        return pa.array(np.arange(len(kept) - len(rowids), len(kept)))


UDFS = [
    Udf("_drop_members", _keep, "BIGINT", arrow=True, pure=True),
    Udf("_drop_number", _number, "BIGINT", pure=True),
]
