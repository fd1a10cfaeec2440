"""The baselines whose bases are nested: the best k components are the first k of a wider one."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from .. import limits
from ..arithmetic import norms
from ..errors import keyword
from ..fitting.basis import principal, require_room
from ..threads import pulse, spans

# Given a width, returns at least that many orthonormal rows, or all that there are.
Family = Callable[[int], np.ndarray]


def singular(x: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> Family:
    """The full SVD of `x - centre`, in float64."""
    rows, d = x.shape
    remedy = "use " + keyword("method", "'halko' or 'drop'")
    limits.require("a full SVD, min(rows, d) × d,", min(rows, d) * d, limits.BASIS, remedy)
    # QR's triangle has the rows' right singular vectors, and is built without a copy of them all.
    triangle: np.ndarray = np.empty((0, d))
    for block in spans(rows, max(8 * d, 2**20 // d)):
        pulse(block.start / rows)
        triangle = np.vstack([triangle, x[block] - centre])
        if len(triangle) > d:
            triangle = scipy.linalg.qr(triangle, mode="raw", check_finite=False)[1]
    weights = principal(triangle, d, rng, solver="exact", precise=True, centre=False).weights
    return lambda _: weights


def halko(x: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> Family:
    """Randomised SVD, repeated in float64 where float32 cannot resolve the components."""

    def family(width: int) -> np.ndarray:
        basis = principal(x, width, rng, solver="halko")
        if not basis.resolves(len(basis) - len(basis) // 5):  # the last fifth is oversampling
            basis = principal(x, width, rng, solver="halko", precise=True)
        return basis.weights

    return family


def fourier(x: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> Family:
    """The constant, then a cosine and a sine of each frequency from the lowest."""
    d = x.shape[1]

    def family(width: int) -> np.ndarray:
        require_room(width, d)
        angle = 2 * np.pi * np.arange(d) / d
        waves, weights = (np.sin(angle), np.cos(angle)), np.ones((width, d))
        for row in range(1, width):
            weights[row] = waves[row % 2][(row + 1) // 2 * np.arange(d) % d]
        weights /= norms(weights)[:, None]
        return weights

    return family


def gaussian(x: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> Family:
    """Random directions, made orthonormal. They are not scaled up, so distances only shrink."""
    d, seed = x.shape[1], rng.integers(2**63)

    def family(width: int) -> np.ndarray:
        require_room(width, d)
        columns = np.random.default_rng(seed).standard_normal((width, d)).T
        return scipy.linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)[0].T

    return family
