"""A DuckDB source as the `Table` that a fit samples."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from drop_sql import limits
from drop_sql.fitting.sample import DRAWS
from drop_sql.preparation import Moments, Preparation, merged, moments
from drop_sql.series import Series
from drop_sql.source import OTHER_ROWS, Batch

from ..runtime.driver import ReadSql
from ..runtime.job import Read
from .reads import Reader


def stages(reader: Reader, seed: int, columns: bool = False) -> list[Mapping[str, ReadSql]]:
    """Every read that a `SqlTable` may want. `columns` adds the pass for their statistics."""
    most = reader.relation.size
    draws: list[Mapping[str, ReadSql]] = [
        {f"draw{size}": partial(reader.draw, size, seed)}
        for size in DRAWS
        if most is None or most > size
    ]
    if columns:  # after the first draw that has a series in it, whichever that is
        draws = [stage for draw in draws for stage in (draw, {"moments": reader.seldom})]
    return [*draws, {"all": reader.seldom if draws else reader.all}]


class SqlTable:
    def __init__(self, read: Callable[[Read], None], rows: int) -> None:
        self.rows, self._read = rows, read

    def draw(self, size: int) -> Batch:
        batches: list[Batch] = []

        def keep(batch: Batch) -> None:
            batches.append(batch)
            limits.require_sample(sum(len(kept.series.values) for kept in batches))

        self._read(Read("all" if size >= self.rows else f"draw{size}", keep))
        return _joined(batches)

    def moments(self, preparation: Preparation) -> Moments:
        parts: dict[int, Moments] = {}

        def add(batch: Batch) -> None:
            parts[batch.positions[0]] = moments(batch.prepared(preparation, OTHER_ROWS))

        self._read(Read("moments", add))
        return merged([parts[position] for position in sorted(parts)])


def _joined(batches: list[Batch]) -> Batch:
    """One batch of them all, in the order of their first positions. Empties the list."""
    batches.sort(key=lambda batch: batch.positions[0])
    if len(batches) == 1:
        return batches.pop()
    if not batches:
        return Batch(np.empty(0, int), Series.of([]), pa.array([], pa.int64()))
    series = Series.joined([batch.series for batch in batches])
    positions = np.concatenate([batch.positions for batch in batches])
    ids = pa.concat_arrays([batch.ids for batch in batches])
    labels = batches[0].labels and pa.concat_arrays([batch.labels for batch in batches])
    batches.clear()
    return Batch(positions, series, ids, labels)
