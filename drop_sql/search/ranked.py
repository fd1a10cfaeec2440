"""A source's rows numbered in the order of their ids, for work that joins them several times."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..arithmetic import usable
from ..threads import pulse
from .filters import id_order
from .points import Mapped, Points


class Ranked:
    """A row's rank tells it from all others, and breaks ties as its id does."""

    def __init__(self, parts: Sequence[Points]) -> None:
        self._parts, ids, present, flat = parts, [], [], []
        for number in range(len(parts)):
            pulse()
            part = parts[number]
            ids.append(part.ids)
            present.append(usable(part.x))
            flat.append(~part.x.any(axis=1))
            del part
        joined = pa.concat_arrays(ids) if ids else pa.array([], pa.int64())
        order = np.argsort(id_order(joined), kind="stable")
        self.in_order = np.argsort(order)  # the ranks, as the source has its rows
        self.ranks = np.split(self.in_order, np.cumsum([len(part) for part in ids[:-1]], dtype=int))
        # By rank: each row's id, whether it has a series, and whether that is all zeros.
        self.ids = joined.take(order)
        self.present, self.zero = (
            np.concatenate([np.empty(0, bool), *m])[order] for m in (present, flat)
        )

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, kept: np.ndarray, *keys: np.ndarray) -> Sequence[Points]:
        """The rows that the mask `kept` marks, with their ranks as ids, and these further keys."""

        def change(number: int, part: Points) -> Points:
            ranks = self.ranks[number]
            part = replace(part, ids=pa.array(ranks)).adding(*(key[ranks] for key in keys))
            return part.take(np.flatnonzero(kept[ranks]))

        return Mapped(self._parts, change)
