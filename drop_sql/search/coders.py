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
        sizes, (width, d) = self.sizes, self.basis.shape
        # Without its leading coordinates in float32, a code blurs the rest of a steep spectrum.
        if sizes.always_prune or d <= LEADING or self.variance_ratio[:LEADING].sum() > 0.9:
            return self.reduced
        hopeful = self.variance_ratio[:width].sum() > 0.85 or queries > sizes.many_queries
        # Work for each pair, in 8-bit products. One in float32 takes as long as four of them.
        saved = d - width - 4 * LEADING - 4 * d * width / max(min(rows, queries), 1)
        wasted = max(effort.measured - effort.needed, 0) * sizes.measure_cost * (d + 128)
        return self.reduced if hopeful and saved * (effort.pairs or 1) > wasted else self.full
