"""The rows that lists of ids mean, for a job that needs them apart from their series."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from drop_sql.source import Batch

from ..runtime.job import Job, Read
from .among import Lists
from .ids import IdType
from .source import SqlSource


@dataclass(frozen=True)
class Members:
    """Gives the rows' ids as they are sent, or else their rowids."""

    read: Read | None

    @classmethod
    def by_id(cls, source: SqlSource, element: IdType) -> "Members":
        """Unless both are whole numbers, only DuckDB knows which ids equal those in a list."""
        plain = element.is_whole and source.ids.is_whole
        return cls(None if plain else source.members(element, rowids=False))

    @classmethod
    def by_rowid(cls, source: SqlSource, element: IdType) -> "Members":
        """For a table."""
        return cls(source.members(element, rowids=True))

    @property
    def stages(self) -> list[list[Read]]:
        """What a plan must offer."""
        return [[self.read]] if self.read else []

    def of(self, job: Job, numbers: Sequence[int]) -> list[pa.Array]:
        """The members of each of these lists."""
        lists = job.statement.state(Lists)
        if not self.read:
            return [lists.ids[number] for number in numbers]
        found: dict[int, pa.Array] = {}

        def keep(batch: Batch) -> None:
            found.update(zip(batch.positions, (members.values for members in batch.ids)))

        job.read(self.read, keep, keys=lists.keys(set(numbers)))
        none = next(iter(found.values()), pa.array([], pa.int64()))[:0]
        return [found.get(number, none) for number in numbers]
