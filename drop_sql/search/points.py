"""The rows that a join or a clustering works on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Points:
    """Rows as `Metric.points` gives them, with their ids."""

    x: np.ndarray  # a NULL series is a row of NaN
    ids: pa.Array  # int64, or text that sorts as the ids should; they may repeat or be NULL

    def take(self, rows: np.ndarray) -> "Points":
        """The points at the indices `rows`, which are not copied if that changes nothing."""
        if np.array_equal(rows, np.arange(len(self.x))):
            return self
        return Points(self.x[rows], self.ids.take(rows))
