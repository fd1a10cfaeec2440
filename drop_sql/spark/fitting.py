"""`fit`: the progressive loop runs on the driver, on samples that the executors draw."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from .. import arguments, limits
from ..catalog import names, refits
from ..catalog.record import Record
from ..fitting.options import Options
from ..fitting.sample import DRAWS, with_surplus
from ..methods.fitting import fit_source
from ..source import Batch
from . import frames, models


def fit(
    spark: SparkSession,
    source: str,
    tlb: float = 0.98,
    *,
    series: str | None = None,
    id: str | None = None,
    model: str | None = None,
    refit: bool = False,
    **options: Any,
) -> Record:
    """`drop_fit` on the table or view called `source`. The session's SQL can use it at once.

    The result has the version's `ref`, and its `model` with `k`, `tlb` and the other figures.
    """
    with models.errors_from("fit"):
        arguments.text("source", source)
        name = names.model_name(source if model is None else model)
        last = next(reversed(models.history(spark, name)), None)
        checked = Options(tlb, **refits.inherited(last) | options)
        frame, relation = frames.open_source(spark, "source", source)
        columns = refits.columns(relation, last, series, id)
        origin = frames.origin(spark, source, *columns)
        present = refits.keepable(last, origin, arguments.flag("refit", refit))
        table = SparkSource(frames.select_series(frame, *columns), checked.seed)
        fitted = fit_source(table, checked, present)
        if last and refits.is_kept(fitted, last):
            return replace(last, model=fitted)
        return models.save(spark, Record(name, 0, origin, fitted))


class SparkSource:
    """A `Source` over a frame with the columns `id` and `series`."""

    def __init__(self, frame: DataFrame, seed: int) -> None:
        self.rows = frame.count()
        self._frame, self._rng = frame, np.random.default_rng([seed, 1])

    def sample(self, size: int) -> Batch:
        """See `Source`. It tosses a coin a row, as `TABLESAMPLE (n ROWS)` is only a LIMIT."""
        frame = self._frame.withColumn("position", sf.monotonically_increasing_id())
        share = with_surplus(size) / max(self.rows, 1)
        if share >= 1 and size > DRAWS[-1]:
            numbers = sf.sum(sf.greatest(sf.size("series"), sf.lit(1)))
            limits.require_sample(frame.select(numbers).collect()[0][0] or 0)
        while True:
            seed = int(self._rng.integers(2**62))
            rows = (frame if share >= 1 else frame.sample(False, share, seed)).toArrow()
            if len(rows) >= size or share >= 1:
                break
            share *= 2
        if len(rows) > size < self.rows:
            kept = self._rng.choice(len(rows), size, replace=False)
            rows = rows.take(np.argsort(rows["position"].to_numpy())[kept])
        return frames.batch(rows, rows["position"].to_numpy())

    def map[Result](self, function: Callable[[Batch], Result]) -> list[Result]:
        """See `Source`. The function runs on the executors."""

        def mapped(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with models.errors_from("fit"):
                results = [function(frames.batch(rows)) for rows in batches]
            yield pa.record_batch({"results": [pickle.dumps(results)]})

        found = self._frame.mapInArrow(mapped, "results binary").collect()
        return [result for row in found for result in pickle.loads(row.results)]
