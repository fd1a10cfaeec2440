"""The block sizes and thresholds of a search. They change its speed, and never its results."""

from dataclasses import dataclass, replace

from ..threads import cores


@dataclass(frozen=True)
class Sizes:
    """The defaults suit real tables. Tests pass small ones, to cross every boundary."""

    leaf: int = 1_024  # the most rows in a leaf of sorted rows
    plain_leaf: int = 2_048  # rows in a leaf of unsorted rows
    group: int = 512  # queries that are swept together; up to 8 times as many against few rows
    tile: int = 2**19  # bounds that are computed at a time
    pending: int = 2**20  # candidates that a thread holds before it measures them
    piece: int = 2**18  # results that a join yields at a time
    crowd: int = 256  # spare candidates of a query, past which they are bounded again in float64
    wide_exclude: int = 16  # the least `exclude` for which a join may find results one by one
    pilot: int = 32  # queries that try the basis before the rest rely on it
    measure_cost: int = 100  # pairs that can be bounded in the time that measuring one takes
    always_prune: bool = False  # use the basis even where brute force would be faster
    few_numbers: int = 2**16  # numbers in all pairs together, up to which a scan just measures
    busy: int = 16_000  # queries × coordinates, from which it pays a scan to sort its rows
    short_batch: int = 2**18  # numbers in a batch, below which a scan waits for more
    gathered: int = 2**23  # numbers that a busy scan sorts together

    def within(self, room: int) -> "Sizes":
        """These sizes, lowered until the working memory of all cores fits in `room` bytes."""
        most = max(room // (256 * cores.get()), 2**12)  # a candidate is copied several times
        return replace(self, tile=min(self.tile, most), pending=min(self.pending, most))
