"""Where a search measures distance: between prepared series, or between their projections."""

from functools import cached_property

import numpy as np

from ..model import Model
from .bounds import Coder
from .leaves import BOXED


class Metric:
    def __init__(self, model: Model, exact: bool = True) -> None:
        self.model, self.exact = model, exact
        self.d = model.d if exact else model.k

    def points(self, prepared: np.ndarray) -> np.ndarray:
        return prepared if self.exact else self.model.reduce(prepared)

    @cached_property
    def full(self) -> Coder:
        return self._coder(None)

    @cached_property
    def coder(self) -> Coder:
        """The one to try first: `full` where the basis is too wide to save much."""
        model = self.model
        if not self.exact:
            return self._coder(np.eye(min(model.k, 96), model.k))
        width = min(len(model.weights), max(model.k, model.d // 4, BOXED))
        narrow = 2 * width <= model.d or self._boxes_prune
        return self._coder(model.weights[:width]) if narrow else self.full

    def coder_for(self, rows: int, queries: int, boxed: bool) -> Coder:
        """`coder`, if projecting so many rows and queries costs clearly less than it saves."""
        width, visited = self.coder.width, 0.25 if boxed and self._boxes_prune else 1
        narrow = 2 * (rows + queries) * self.d * width + visited * rows * queries * width
        return self.coder if narrow < 0.8 * rows * queries * self.d else self.full

    @property
    def _boxes_prune(self) -> bool:
        """Whether the coordinates that leaves are cut on hold most of the variance."""
        return self.d <= BOXED or self.model.variance_ratio[:BOXED].sum() > 0.6

    def _coder(self, basis: np.ndarray | None) -> Coder:
        return Coder(self.model.origin if self.exact else None, self.model.spread, self.d, basis)
