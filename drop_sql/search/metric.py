"""The measure of a search: its points, their exact distance, and the codes that bound it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arithmetic import distances
from ..model import Model
from ..threads import pulse, spans
from .bounds import Coder, FineBounds
from .leaves import BOXED
from .sizes import Sizes


@dataclass
class Effort:
    """The work of a search so far, in pairs of a query and a row."""

    pairs: int = 0  # all that brute force would have compared
    measured: int = 0  # those whose exact distance was computed
    needed: int = 0  # those that even good bounds would have left to be measured


class Metric:
    """Euclidean distance between prepared series or, unless `exact`, between their projections."""

    def __init__(self, model: Model, exact: bool = True, sizes: Sizes = Sizes()) -> None:  # noqa: B008
        self.model, self.exact, self.sizes = model, exact, sizes
        self.d = model.d if exact else model.k

    def points(self, prepared: np.ndarray) -> np.ndarray:
        """The points that stand for prepared series in a search."""
        return prepared if self.exact else self.model.reduce(prepared)

    def distances(self, x: np.ndarray, i: np.ndarray, y: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The exact distance from each point `x[i]` to the point `y[j]` beside it."""
        found = np.empty(len(i))
        for part in spans(len(i), 2**23 // self.d):
            pulse()
            found[part] = distances(x, i[part], y, j[part])
        return found

    def fine_bounds(self, queries: np.ndarray, centre: np.ndarray) -> FineBounds:
        """Bounds that tell apart the points near `centre`, which codes cannot."""
        return FineBounds(queries, centre, self.full.scale)

    @cached_property
    def full(self) -> Coder:
        """The coder that keeps every coordinate, which makes a search brute force."""
        return self._coder(None)

    @cached_property
    def coder(self) -> Coder:
        """The coder to try first. It is `full` where the basis is too wide to save much."""
        model = self.model
        if not self.exact:
            return self._coder(np.eye(min(model.k, 96), model.k))
        width = min(len(model.weights), max(model.k, model.d // 4, BOXED))
        narrow = 2 * width <= model.d or self._boxes_prune or self.sizes.always_prune
        return self._coder(model.weights[:width]) if narrow else self.full

    def coder_for(self, rows: int | None, queries: int, boxed: bool, effort: Effort) -> Coder:
        """`coder` if pruning by the basis is clearly faster than brute force, and else `full`.

        `rows` counts those to be projected, and is None if that cost is not in question. `boxed`
        says that they will be sorted into leaves, and `effort` how well the basis has done so far.
        """
        if self.sizes.always_prune:
            return self.coder
        if effort.measured > effort.needed + effort.pairs / self.sizes.measure_cost:
            return self.full
        if rows is None:
            return self.coder
        width, visited = self.coder.width, 0.25 if boxed and self._boxes_prune else 1
        cost = 2 * (rows + queries) * self.d * width + visited * rows * queries * width
        return self.coder if cost < 0.8 * rows * queries * self.d else self.full

    @property
    def _boxes_prune(self) -> bool:
        """Whether the coordinates that leaves are cut on hold most of the variance."""
        return self.d <= BOXED or self.model.variance_ratio[:BOXED].sum() > 0.6

    def _coder(self, basis: np.ndarray | None) -> Coder:
        return Coder(self.model.origin if self.exact else None, self.model.spread, self.d, basis)
