"""Step 2 of DROP: the principal components of a sample."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import scipy.linalg

from .. import limits
from ..arithmetic import norms, power_of_two, squares
from ..threads import parallel, pulse, spans

# A component that holds less of the first one's variance than this is float32's rounding noise.
FLOAT32_FLOOR = 1e-6
POWER_STEPS = 2  # of Halko's method
# A basis's width is the number of components computed. This is it while nothing is known of k.
FIRST_WIDTH = 32


@dataclass(frozen=True)
class Basis:
    """Principal components about a mean, each with its share of the variance."""

    mean: np.ndarray
    weights: np.ndarray  # orthonormal rows, the most important first
    variance_ratio: np.ndarray
    spread: float  # the root mean square distance from the mean

    def __len__(self) -> int:
        return len(self.weights)

    def first(self, count: int) -> Basis:
        """The basis with only its first `count` components."""
        return replace(
            self, weights=self.weights[:count], variance_ratio=self.variance_ratio[:count]
        )

    def resolves(self, k: int | None) -> bool:
        """Whether float32 was enough to find the first k components (None: all)."""
        return bool(self.variance_ratio[:k][-1] >= FLOAT32_FLOOR * self.variance_ratio[0])

    def lost_share(self, x: np.ndarray) -> np.ndarray:
        """The share of each row's squared distance from the mean that the basis loses."""
        centred = _centred(x, self.weights.dtype.type, centre=True)[0]
        total = squares(centred)
        return (total - squares(centred @ self.weights.T)) / np.where(total > 0, total, 1)

    def normalized(self) -> Basis:
        """The basis made orthonormal in float64, with each component's largest weight positive."""
        weights = self.weights.astype(np.float64)
        # One step of Cholesky QR, which keeps the span of every prefix.
        lower = np.linalg.cholesky(weights @ weights.T)
        weights = scipy.linalg.blas.dtrsm(1, lower, weights.T, side=1, lower=1, trans_a=1).T
        weights *= np.sign(weights[np.arange(len(weights)), np.abs(weights).argmax(axis=1), None])
        return replace(self, weights=weights, variance_ratio=self.variance_ratio.astype(np.float64))

    def extended(self, count: int) -> Basis:
        """The basis padded to `count` components, with random directions that hold no variance."""
        missing, d = count - len(self), len(self.mean)
        if missing <= 0:
            return self
        require_room(count, d)
        extra = np.random.default_rng(0).standard_normal((missing, d))
        weights = _orthonormal(np.vstack([self.weights, extra]).T).T
        return replace(
            self, weights=weights, variance_ratio=np.pad(self.variance_ratio, (0, missing))
        )


def with_margin(k: float) -> int:
    """The width to compute for about k components.

    The certificate may need more than k, and Halko's method finds its last few components poorly.
    """
    return int(1.25 * k) + 8


def require_room(k: int, d: int) -> None:
    """Raise `OverLimit` if a basis of k × d numbers is too large."""
    limits.require("the basis, k × d,", k * d, limits.BASIS, "lower tlb, or fix a smaller k")


def exact_work(rows: int, d: int) -> float:
    """The cost of the exact solver.

    Work is counted in float32 operations at the speed of a matrix product, and not timed, so that a
    seed always gives the same fit. The factors here and below stand for how much slower the
    factorisations and the passes over memory are than a product.
    """
    small, large = sorted((rows, d))
    return (1 if rows >= d else 3) * large * small**2 + 8 * small**3 + 8_000 * small**2


def halko_work(rows: int, d: int, width: int) -> float:
    """The cost of Halko's method, in the same units."""
    return (4 * POWER_STEPS + 2) * rows * d * width + 60 * d * width**2 + 16_000 * width**2


def work(rows: int, d: int, width: int) -> float:
    """What `principal` costs, with the passes that gather and centre the rows."""
    return 300 * rows * d + min(exact_work(rows, d), halko_work(rows, d, width))


def principal(
    x: np.ndarray,
    width: int,
    rng: np.random.Generator,
    *,
    start: Basis | None = None,
    solver: str = "auto",
    precise: bool = False,
    centre: bool = True,
) -> Basis:
    """At least `width` components of the rows `x`, or all that they have.

    `solver` is 'halko', 'exact' or 'auto' for the cheaper. `start` is an earlier basis to refine.
    `precise` works in float64 and never squares the matrix, for spectra below `FLOAT32_FLOOR`.
    """
    rows, d = x.shape
    width = min(width, rows, d)
    require_room(width, d)
    centred, mean, scale = _centred(x, np.float64 if precise else np.float32, centre)
    if solver == "auto":
        solver = "exact" if exact_work(rows, d) < 2 * halko_work(rows, d, width) else "halko"
    if solver == "halko":
        weights, energy = _halko(centred, width, rng, start)
    else:
        weights, energy = _svd(centred) if precise else _eigen(centred)
    total = float(squares(centred).sum(dtype=np.float64))
    ratio = energy.clip(0) / total if total else np.zeros(len(energy))
    return Basis(mean, weights, ratio, float(np.sqrt(total / rows)) / scale)


def _centred(x: np.ndarray, dtype: type, centre: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """`(x - mean) * scale` in `dtype`, the mean and the scale. It subtracts before it rounds."""
    x = x.astype(np.promote_types(x.dtype, dtype), copy=False)
    centred, mean = x, np.zeros(x.shape[1])
    if centre:
        centred = x - x[0]  # so that an offset costs the mean no digits
        centred -= (shift := centred.mean(axis=0))
        mean += x[0]
        mean += shift
    scale = power_of_two(float(norms(centred).max()))
    if scale != 1:
        centred = centred * np.float64(scale)
    return centred.astype(dtype, copy=False), mean, scale


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return scipy.linalg.qr(columns, mode="economic", check_finite=False)[0]


def _halko(
    x: np.ndarray, width: int, rng: np.random.Generator, start: Basis | None
) -> tuple[np.ndarray, np.ndarray]:
    """Components and squared singular values by randomised SVD (Halko et al., 2011)."""
    span = rng.standard_normal((x.shape[1], width), dtype=np.float32).astype(x.dtype)
    if start is not None:
        span[:, : len(start)] = start.weights[:width].T
    for _ in range(POWER_STEPS):
        span = _orthonormal(x.T @ (x @ span))
    reduced = x @ span
    rotation, energy = _svd(reduced) if x.dtype == np.float64 else _eigen(reduced)
    return rotation @ span.T, energy


def _svd(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, singular, weights = np.linalg.svd(x, full_matrices=False)
    return weights, singular**2


def _eigen(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SVD by way of the smaller Gram matrix, so d × d is built only if rows ≥ d."""
    wide = len(x) < x.shape[1]
    tall = x.T if wide else x
    # A large product is cut in two halves, for two threads.
    parts = spans(len(tall), len(tall) if tall.size * tall.shape[1] < 2e8 else -(-len(tall) // 2))
    gram = reduce(np.add, parallel(lambda part: tall[part].T @ tall[part], parts))
    pulse()
    # NumPy's solver is slower than SciPy's, but lets Python notice Ctrl-C during a long call.
    if len(gram) > 2_048:
        energy, vectors = np.linalg.eigh(gram)
    else:
        energy, vectors = scipy.linalg.eigh(gram, driver="evd", check_finite=False)
    energy, vectors = energy[::-1], np.ascontiguousarray(vectors.T[::-1])
    return (_orthonormal((vectors @ x).T).T if wide else vectors), energy
