"""For a lone query, DuckDB drops far rows itself, which costs less than sending them."""

import re

from ..functions.calls import Searched
from ..runtime import quoting
from ..runtime.session import Statement
from ..runtime.udf import Udf

FIRST_ROWS = 4_096  # pass before there is much of a reach to drop rows by


def sql(found: Searched) -> str:
    """A WHERE for rows beside `job` and its query `_wanted`. A row that is at all odd passes."""
    reader, size = found.reader, found.reader.relation.size
    preparation, type = found.record.model.preparation, reader.relation.columns[reader.series]
    filled = preparation.missing == "interpolate"
    changed = preparation.normalize != "none" or filled or preparation.resample
    if found.small or (size is not None and size < FIRST_ROWS):
        return ""
    if changed or preparation.channels or not re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", type):
        return ""
    function = "list_distance" if type.endswith("[]") else "array_distance"
    reach = f"_drop_reach({quoting.literal(found.statement.caller)}, job)"
    distance = f"try({function}(_series, try_cast(_wanted AS {type})))"
    return f"WHERE ({distance} BETWEEN {reach} AND 1e38) IS NOT TRUE"


def _reach(statement: Statement, job: int) -> float | None:
    """Any reach that the job has had is right. Being pure, this is called once for a vector."""
    read = statement.jobs[job].wanted
    return read.lone.float32_reach() if read and read.lone else None


UDFS = [Udf("_drop_reach", _reach, "DOUBLE", pure=True)]
