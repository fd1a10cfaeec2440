"""A model's three row functions with Arrow results, as DuckDB and Spark want them."""

import numpy as np
import pyarrow as pa

from .errors import BadSeries
from .model import Model
from .preparation import WrongLength
from .series import Series, to_arrow
from .threads import one_blas_thread

FUNCTIONS = {
    "drop_project": Model.project,
    "drop_reconstruct": Model.reconstruct,
    "drop_residual": Model.residual,
}


def apply(function: str, model: Model, name: str, series: Series) -> pa.Array:
    """`function` of each series, by the model called `name`; NULL for a NULL series."""
    try:
        with one_blas_thread():
            result = FUNCTIONS[function](model, series)
    except WrongLength as wrong:
        raise BadSeries(wrong.told(f"model '{name}' takes")) from None
    if result.ndim == 1:
        return pa.array(result, mask=np.isnan(result))
    return to_arrow(result, np.isfinite(result[:, 0]))
