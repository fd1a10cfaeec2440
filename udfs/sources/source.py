"""A DuckDB source as the `Table` that a fit samples."""

from collections.abc import Callable, Mapping
from functools import partial

from drop_sql import limits
from drop_sql.fitting.sample import DRAWS
from drop_sql.source import Batch, Result

from ..runtime.driver import ReadSql
from ..runtime.job import Read
from .reads import Reader


def stages(reader: Reader, seed: int, columns: bool = False) -> list[Mapping[str, ReadSql]]:
    """Every read that a `SqlSource` may want. `columns` adds the pass for their statistics."""
    most = reader.relation.size
    draws: list[Mapping[str, ReadSql]] = [
        {f"draw{size}": partial(reader.draw, size, seed)}
        for size in DRAWS
        if most is None or most > size
    ]
    if columns:  # after the first draw that has a series in it, whichever that is
        draws = [stage for draw in draws for stage in (draw, {"moments": reader.seldom})]
    return [*draws, {"all": reader.seldom if draws else reader.all}]


class SqlSource:
    def __init__(self, read: Callable[[Read], None], rows: int) -> None:
        self.rows, self._read = rows, read

    def sample(self, size: int) -> Batch:
        batches: list[Batch] = []

        def keep(batch: Batch) -> None:
            batches.append(batch)
            limits.require_sample(sum(len(kept.series.values) for kept in batches))

        self._read(Read("all" if size >= self.rows else f"draw{size}", keep))
        return Batch.joined(batches)

    def map(self, function: Callable[[Batch], Result]) -> list[Result]:
        parts: dict[int, Result] = {}
        self._read(Read("moments", lambda b: parts.update({b.positions[0]: function(b)})))
        return [parts[position] for position in sorted(parts)]
