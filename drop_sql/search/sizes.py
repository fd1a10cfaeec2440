"""The block sizes and thresholds of a search. They change its speed, and never its results."""

from dataclasses import dataclass, replace

from ..threads import cores


@dataclass(frozen=True)
class Sizes:
    """The defaults suit real tables. Tests pass small ones, to cross every boundary."""

    leaf: int = 512  # the most rows in a leaf
    group: int = 512  # queries that are swept together; up to 4 times as many against few rows
    pending: int = 2**19  # candidates that a thread holds before it measures them
    piece: int = 2**18  # results that a join yields at a time
    stride: int = 2**31  # products that a kernel computes between chances to be interrupted
    wide_exclude: int = 16  # the least `exclude` for which a join may find results one by one
    pilot: int = 16  # queries that try the basis before the rest rely on it
    clumped: int = 8_192  # rows, among fewer of which near-copies are simply measured
    many_queries: int = 8_192  # for more, even a basis that keeps little is worth trying
    measure_cost: int = 80  # pairs that can be bounded in the time that measuring one takes
    always_prune: bool = False  # use the basis even where brute force would be faster
    few_numbers: int = 2**18  # numbers in all pairs together, up to which a scan just measures
    short_batch: int = 2**18  # numbers in a batch, below which a scan waits for more

    def within(self, room: int) -> Sizes:
        """These sizes, lowered until the working memory of all cores fits in `room` bytes."""
        most = max(room // (256 * cores.get()), 2**12)  # a candidate is copied several times
        return replace(self, pending=min(self.pending, most))
