"""A model's three row functions with Arrow results, as DuckDB and Spark want them."""

from contextlib import nullcontext

import numpy as np
import pyarrow as pa

from ..errors import BadRow, BadSeries
from ..model import Model
from ..series import Series, to_arrow
from ..threads import one_blas_thread
from .record import Record

UNTHREADED = 2**14  # weights so few that BLAS keeps `coordinates` on one thread unasked
FUNCTIONS = {
    "drop_project": Model.project,
    "drop_reconstruct": Model.reconstruct,
    "drop_residual": Model.residual,
}


def apply(function: str, record: Record, series: Series) -> pa.Array:
    """`function` of each series, by the record's model; NULL for a NULL series."""
    model = record.model
    try:
        with one_blas_thread() if model.k * model.d > UNTHREADED else nullcontext():
            result = FUNCTIONS[function](model, series)
    except BadRow as bad:
        raise BadSeries(bad.told(f"model '{record.name}' takes", None)) from None
    if result.ndim == 1:
        return pa.array(result, mask=np.isnan(result))
    return to_arrow(result, np.isfinite(result.reshape(len(result), -1)[:, 0]))
