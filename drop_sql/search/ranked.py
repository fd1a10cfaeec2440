"""A source's rows numbered in the order of their ids, for work that joins them several times."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..arithmetic import blocks
from ..threads import pulse
from .filters import id_order
from .points import Mapped, Points


class Ranked:
    """A row's rank tells it from all others, and breaks ties as its id does."""

    def __init__(self, parts: Sequence[Points]) -> None:
        self._parts, ids, present = parts, [], []
        for number in range(len(parts)):
            pulse()
            part = parts[number]
            ids.append(part.ids)
            present.append(part.present)
            del part
        joined = pa.concat_arrays(ids) if ids else pa.array([], pa.int64())
        order = np.argsort(id_order(joined), kind="stable")
        self.in_order = np.argsort(order)  # the ranks, as the source has its rows
        self.ranks = np.split(self.in_order, np.cumsum([len(part) for part in ids[:-1]], dtype=int))
        # By rank: each row's id, and whether it has a series.
        self.ids = joined.take(order)
        self.present = np.concatenate([np.empty(0, bool), *present])[order]

    def __len__(self) -> int:
        return len(self.ids)

    def zeros(self) -> np.ndarray:
        """By rank, whether each row's series is all zeros."""
        found = np.zeros(len(self), bool)
        for number, ranks in enumerate(self.ranks[: len(self._parts)]):
            x = self._parts[number].x
            for block in blocks(*x.shape):
                pulse()
                found[ranks[block]] = ~x[block].any(axis=1)
        return found

    def where(self, kept: np.ndarray, *keys: np.ndarray) -> Sequence[Points]:
        """The rows that the mask `kept` marks, with their ranks as ids, and these further keys."""

        def change(number: int, part: Points) -> Points:
            ranks = self.ranks[number]
            part = replace(part, ids=pa.array(ranks)).adding(*(key[ranks] for key in keys))
            return part.take(np.flatnonzero(kept[ranks]))

        return Mapped(self._parts, change)
