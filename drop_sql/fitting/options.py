"""The settings of a fit, checked once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .. import arguments, limits
from ..preparation import MISSING, NORMALIZE
from .workload import WORKLOADS, Workload

METHODS = ("drop", "pca", "halko", "svd", "fft", "paa", "random")


@dataclass
class Options:
    """The arguments of a fit, as `drop_sql.fit` takes them. A bad one raises `BadArgument`."""

    tlb: float = 0.98
    confidence: float = 0.95
    workload: str = "knn"
    cost: Sequence[float] | Callable[[float], float] | None = None
    seed: int = 0
    method: str = "drop"
    k: int | None = None
    normalize: str = "none"
    missing: str = "error"
    length: int | None = None

    def __post_init__(self) -> None:
        if self.k is not None:
            self.k = arguments.whole("k", self.k, 1, limits.LENGTH)
        if self.k is None or self.tlb is not None:
            self.tlb = arguments.fraction("tlb", self.tlb, or_one=True)
        if self.length is not None:
            self.length = arguments.whole("length", self.length, 1, limits.LENGTH)
        self.confidence = arguments.fraction("confidence", self.confidence, or_one=False)
        self.workload = arguments.choice("workload", self.workload, WORKLOADS)
        self.seed = arguments.whole("seed", self.seed, 0, 2**63 - 1)
        self.method = arguments.choice("method", self.method, METHODS)
        self.normalize = arguments.choice("normalize", self.normalize, NORMALIZE)
        self.missing = arguments.choice("missing", self.missing, MISSING)
        if not (self.cost is None or callable(self.cost) or _is_polynomial(self.cost)):
            allowed = "seconds as a polynomial in k, such as [0, 0.5]"
            raise arguments.refuse("cost", allowed, self.cost)

    @property
    def target(self) -> float | None:
        """The TLB to reach; None where k is fixed."""
        return self.tlb if self.k is None else None

    @property
    def polynomial(self) -> list[float] | None:
        """`cost` as a model stores it. A function cannot be stored."""
        return None if self.cost is None or callable(self.cost) else list(map(float, self.cost))

    def downstream(self, rows: int) -> Workload:
        """The work that will follow on a table of `rows`, which decides when a fit stops."""
        if self.cost is None:
            return Workload.named(self.workload, rows)
        cost = self.cost if callable(self.cost) else np.polynomial.Polynomial(self.cost)
        return Workload(cost, timed=True, slack=0.003, thorough=True)


def _is_polynomial(cost: object) -> bool:
    if not isinstance(cost, list | tuple | np.ndarray) or not len(cost):
        return False
    return all(arguments.is_number(term) and np.isfinite(term) for term in cost)
