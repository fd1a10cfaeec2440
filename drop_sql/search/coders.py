"""The choice between codes in a basis, which are short, and codes of every coordinate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arithmetic import power_of_two
from .codes import Coder
from .kernels.records import LEADING
from .sizes import Sizes


@dataclass
class Effort:
    """The work of a search so far, in pairs of a query and a row."""

    pairs: int = 0  # all that brute force would have compared
    measured: int = 0  # those whose exact distance was computed
    needed: int = 0  # those that even good bounds would have left to be measured


@dataclass(frozen=True, eq=False)
class Coders:
    """The two ways to code some points. What is given here changes only how tight bounds are."""

    kind: int
    mean: np.ndarray
    spread: float
    basis: np.ndarray  # orthonormal rows
    variance_ratio: np.ndarray  # of its first rows
    sizes: Sizes

    @cached_property
    def full(self) -> Coder:
        """The coder that keeps every coordinate, which makes a search brute force."""
        return Coder.of(self.kind, self.mean, power_of_two(self.spread), None)

    @cached_property
    def reduced(self) -> Coder:
        """The coder in the basis."""
        return Coder.of(self.kind, self.mean, power_of_two(self.spread), self.basis)

    def chosen(self, rows: int, queries: int, effort: Effort) -> Coder:
        """`reduced` if that is likely to be faster, given its `effort` so far, and else `full`."""
        sizes, kept = self.sizes, self.variance_ratio[: len(self.basis)].sum()
        # Without its leading coordinates in float32, a code blurs the rest of a steep spectrum.
        steep = len(self.mean) <= LEADING or self.variance_ratio[:LEADING].sum() > 0.9
        pays = min(rows, queries) > 2 * len(self.basis) and (
            kept > 0.85 or queries > sizes.many_queries
        )
        prunes = effort.measured <= effort.needed + effort.pairs / sizes.measure_cost
        return self.reduced if sizes.always_prune or steep or (pays and prunes) else self.full
