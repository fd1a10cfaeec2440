"""The rows that lists of ids mean, for a job that needs them apart from their series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from drop_sql.source import Batch

from ..runtime.job import AnyRead, Job
from .among import Lists
from .ids import IdType
from .source import SqlSource


class HasMembers(Protocol):
    """What `Members` needs of a source."""

    def lists_are_ids(self, element: IdType) -> bool:
        """See `SqlSource.lists_are_ids`."""

    def members(self, element: IdType, rowids: bool) -> AnyRead:
        """See `SqlSource.members`."""


@dataclass(frozen=True)
class Members:
    """Gives the rows' ids as they are sent, or else their rowids."""

    read: AnyRead | None

    @classmethod
    def by_id(cls, source: HasMembers, element: IdType) -> Members:
        """For any source."""
        return cls(None if source.lists_are_ids(element) else source.members(element, rowids=False))

    @classmethod
    def by_rowid(cls, source: SqlSource, element: IdType) -> Members:
        """For a table."""
        return cls(source.members(element, rowids=True))

    @property
    def stages(self) -> list[list[AnyRead]]:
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
