"""The measure of a search: its points, their exact distance, and the codes that bound it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import arguments
from ..arithmetic import norms, squares
from ..errors import BadArgument, keyword
from ..model import Model
from ..preparation import Preparation
from ..series import Series
from .coders import Coders
from .kernels.records import COSINE, EUCLIDEAN, HALF_SQUARE, IP, LEADING
from .sizes import Sizes

KINDS = {"euclidean": EUCLIDEAN, "cosine": COSINE, "ip": IP}
_SIZES = Sizes()


@dataclass(frozen=True)
class Metric:
    """A distance between prepared series or, unless `exact`, between their projections."""

    model: Model
    exact: bool = True
    sizes: Sizes = _SIZES
    name: str = "euclidean"

    @classmethod
    def checked(cls, model: Model, name: object, exact: object, sizes: Sizes = _SIZES) -> Metric:
        """A metric from a user's arguments."""
        name = arguments.choice("metric", name, KINDS)
        if not arguments.flag("exact", exact) and name == "ip":
            inexact = keyword("exact", "false")
            raise BadArgument(f"projections do not keep inner products; leave out {inexact}")
        return cls(model, bool(exact), sizes, name)

    @property
    def kind(self) -> int:
        """The number by which kernels know it."""
        return HALF_SQUARE if self.name == "cosine" and not self.exact else KINDS[self.name]

    @property
    def d(self) -> int:
        """The length of a point."""
        return self.model.d if self.exact else self.model.k

    @cached_property
    def preparation(self) -> Preparation:
        """The model's, to which a series of zeros has a gap if a direction is needed."""
        steps = self.model.preparation
        return _Directed(**vars(steps)) if self.name == "cosine" else steps

    def points(self, prepared: np.ndarray) -> np.ndarray:
        """The points that stand for prepared series in a search."""
        if self.kind == HALF_SQUARE:  # between unit vectors, |x − y|² / 2 is the cosine distance
            prepared = prepared / norms(prepared)[:, None]
        return prepared if self.exact else self.model.reduce(prepared)

    def radius(self, name: str, value: Any) -> float:
        """A user's argument, which must be a distance that this metric can give."""
        if self.kind != IP:
            return arguments.distance(name, value)
        if not arguments.is_number(value):
            raise arguments.refuse(name, "a number", value)
        return float(value)

    @cached_property
    def coders(self) -> Coders:
        """Those that the model's basis gives."""
        model, mean, spread = self.model, self.model.mean.astype(np.float64), self.model.spread
        if self.name == "cosine":  # the same, roughly, for the series at length 1
            length = float(np.hypot(norms(mean[None])[0], spread)) or 1.0
            mean, spread = mean / length, spread / length
        width = min(max(model.d // 2, 4 * LEADING), 192)
        basis = model.weights[:width]
        if not self.exact:
            mean, basis = np.zeros(model.k), np.eye(min(model.k, width), model.k)
        return Coders(self.kind, mean, spread, basis, model.variance_ratio, self.sizes)


class _Directed(Preparation):
    """Prepares series whose direction alone counts."""

    def unchecked(self, series: Series) -> np.ndarray:
        x = super().unchecked(series)
        with np.errstate(over="ignore", invalid="ignore"):
            size = squares(x)
            if len(extreme := np.flatnonzero((size < 1e-30) | (size > 1e30))):
                # A power of two changes no cosine, and keeps its formula from overflowing.
                x, most = x.copy(), np.abs(x[extreme]).max(axis=1, keepdims=True)
                x[extreme] = np.where(most > 0, np.ldexp(x[extreme], -np.frexp(most)[1]), np.nan)
        return x
