"""`among` may be a subquery, so a plan cannot tell whether it was given, and its SQL must."""

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument

from . import quoting
from .reading import Reader
from .session import Statement
from .udf import Udf

# SQL on a macro's `_drop_among`, for `among_given`. Equal lists give equal text.
AMONG = """(SELECT CASE WHEN typeof(_among) LIKE '%]' THEN hash(_among)::VARCHAR
    WHEN _among IS NULL THEN '' WHEN _among::VARCHAR <> '*' THEN 'not a list' END
    FROM _drop_among)"""


def among_given(text: str | None) -> bool:
    """From the value of `AMONG`. A NULL list was given, and finds nothing."""
    if text == "not a list":
        raise BadArgument("among must be a list of ids, such as [1, 2] or (SELECT list(id) FROM t)")
    return text is not None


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


UDFS = [Udf("_drop_members", _keep, "BIGINT", arrow=True, pure=True)]
