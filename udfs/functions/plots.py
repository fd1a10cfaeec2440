"""What `drop_sql.plot` needs and no public function gives."""

from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument
from drop_sql.series import Series, to_arrow
from drop_sql.source import Batch

from ..recordings import samples, windows
from ..routes.target import Target
from ..routes.windows import WindowSource
from ..runtime.binding import Call
from ..runtime.session import Statement
from ..runtime.udf import Udf
from ..storage import reading


def plan_rows(call: Call, model: Any, source: Any) -> str:
    """`id, series` of a model's source, whatever its columns are called."""
    rows = Target.find(call, model, source, needs_ids=False).source
    if isinstance(rows, WindowSource):
        id = "{'per': per, 'start': start}" if rows.recording.per else "start"
        cut = windows.cut(rows.recording, rows.length, rows.step)
        return f"SELECT {id} AS id, series FROM ({cut})"
    return f"SELECT _id AS id, _series AS series FROM {rows.rows}"


def plan_samples(call: Call, model: Any, source: Any) -> str:
    """`per, time` of a recording's samples, and `channels`, a list of their values."""
    target = Target.find(call, model, source, needs_ids=False)
    if not isinstance(target.source, WindowSource):
        raise BadArgument(f"model '{target.record.name}' is not of a recording; fit with value :=")
    recording = target.source.recording
    values = ", ".join(f"{name}::DOUBLE" for name in samples.channels(recording))
    rows = (
        f"({samples.in_runs(recording, 0)})"
        if recording.every
        else f"({samples.renamed(recording)})"
    )
    return f"SELECT {recording.per_sql()} AS per, time, [{values}] AS channels FROM {rows}"


def _prepare(statement: Statement, series: pa.Array, refs: pa.Array) -> pa.Array:
    """Series as one model prepares them."""
    record = reading.find(statement, refs[0].as_py())[1]
    batch = Batch(np.arange(len(series)), Series.of(series))
    x = batch.prepared(record.model.preparation, f"model '{record.name}' takes", query=True)
    return to_arrow(x.astype(float))


def _version(statement: Statement, ref: str | None) -> dict[str, Any]:
    record = reading.find(statement, ref)[1]
    return {"ref": record.ref, "target": record.model.target, "values": record.origin.value_columns}


PLANNERS = {"plot": plan_rows, "plot.recording": plan_samples}
UDFS = [
    Udf("_drop_prepare", _prepare, "DOUBLE[]", arrow=True, function="plot"),
    Udf(
        "_drop_version",
        _version,
        "STRUCT(ref VARCHAR, target DOUBLE, values TEXT[])",
        function="plot",
    ),
]
