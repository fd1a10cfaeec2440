"""Coded rows in equal leaves, each with a bounding box so that queries can pass it by."""

from dataclasses import dataclass

import numpy as np

from ..threads import parallel, spans
from . import kernels
from .kernels.records import ERROR, FACTS, LEADING
from .sizes import Sizes

GONE = -1  # the position of a row that is not in the source


@dataclass(frozen=True)
class Leaves:
    """Each row has a slot. A panel holds the codes of some slots as its columns."""

    tiles: np.ndarray  # [panel, word, slot in the panel]
    positions: np.ndarray  # of the row in each slot, by which a `Sieve` knows it
    size: int  # the slots in a leaf
    boxes: np.ndarray | None  # [leaf]: the least and the greatest of each leading coordinate

    @classmethod
    def of(cls, codes: np.ndarray, order: np.ndarray | None, sizes: Sizes) -> Leaves:
        """The rows in this `order`; with None, near rows share a leaf, which has a box.

        A row's position is its index in `codes`.
        """
        count, panel = len(codes) if order is None else len(order), kernels.PANEL
        size = -(-min(max(int(count**0.5), 128), sizes.leaf) // panel) * panel
        boxed = order is None
        order = _arranged(codes[:, FACTS : FACTS + LEADING], size) if order is None else order
        words = np.ascontiguousarray(codes).view(np.uint32)
        tiles = np.empty((-(-count // panel), codes.shape[1], panel), np.float32)
        tiles[-1:], tiles[-1:, ERROR] = 0, -np.inf  # as for a NULL series

        def fill(part: slice) -> None:
            slots = order[part.start * panel : part.stop * panel]
            kernels.transpose(words, slots, tiles[part].view(np.uint32))

        parallel(fill, spans(len(tiles), 2**16 // panel))
        return cls(tiles, order, size, _boxes(tiles, size // panel) if boxed else None)

    def __len__(self) -> int:
        return -(-len(self.positions) // self.size)

    def codes(self) -> np.ndarray:
        """The codes again, a row for each slot."""
        return self.tiles.transpose(0, 2, 1).reshape(-1, self.tiles.shape[1])[: len(self.positions)]


def _boxes(tiles: np.ndarray, panels: int) -> np.ndarray:
    """Each coordinate is widened by its row's error, so a NULL series adds nothing to a box."""
    boxes = np.empty((-(-len(tiles) // panels), 2, LEADING), np.float32)

    def fill(part: slice) -> None:
        some = tiles[part.start * panels : part.stop * panels]
        leading, error = some[:, FACTS : FACTS + LEADING], some[:, ERROR, None]
        starts = np.arange(0, len(some), panels)
        boxes[part, 0] = np.minimum.reduceat((leading - error).min(axis=2), starts)
        boxes[part, 1] = np.maximum.reduceat((leading + error).max(axis=2), starts)

    parallel(fill, spans(len(boxes), 64))
    return boxes


def _arranged(points: np.ndarray, size: int) -> np.ndarray:
    """An order in which each run of `size` points is compact: median cuts on the widest axis."""
    axes, order = np.ascontiguousarray(points.T), np.arange(len(points))

    def cut(part: slice) -> list[slice]:
        rows = order[part]
        if len(rows) <= size:
            return []
        sample = axes[:, rows[:: len(rows) // 64 + 1]].astype(np.float64)
        middle = size * (-(-len(rows) // size) // 2)
        rows[:] = rows[np.argpartition(axes[sample.var(axis=1).argmax()].take(rows), middle)]
        return [slice(part.start, part.start + middle), slice(part.start + middle, part.stop)]

    def finish(part: slice) -> None:
        for half in cut(part):
            finish(half)

    parts = [slice(0, len(order))]
    while parts[0].stop > max(2**17, 2 * size):  # large cuts run side by side on all cores
        parts = [half for halves in parallel(cut, parts) for half in halves]
    parallel(finish, parts)
    return order
