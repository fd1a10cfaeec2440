"""What `drop_sql.plot` needs and no public function gives."""

from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.series import Series, to_arrow
from drop_sql.source import Batch

from ..routes.target import Target
from ..runtime.binding import Call
from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..storage import reading


def plan_rows(call: Call, model: Any, source: Any) -> str:
    """`id, series` of a model's source, whatever its columns are called."""
    rows = Target.find(call, model, source, needs_ids=False).source.rows
    return f"SELECT _id AS id, _series AS series FROM {rows}"


def _prepare(statement: Statement, series: pa.Array, refs: pa.Array) -> pa.Array:
    """Series as one model prepares them."""
    record = reading.find(statement, refs[0].as_py())[1]
    batch = Batch(np.arange(len(series)), Series.of(series))
    x = batch.prepared(record.model.preparation, f"model '{record.name}' takes", query=True)
    return to_arrow(x.astype(float))


def _version(statement: Statement, ref: str | None) -> dict[str, Any]:
    record = reading.find(statement, ref)[1]
    return {"ref": record.ref, "target": record.model.target}


PLANNERS = {"plot": plan_rows}
UDFS = [
    Udf("_drop_prepare", _prepare, "DOUBLE[]", arrow=True, function="plot"),
    Udf("_drop_version", _version, "STRUCT(ref VARCHAR, target DOUBLE)", function="plot"),
]
