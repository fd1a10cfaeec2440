"""A map of any number of rows: fit a method on a few landmarks, then place every row by them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from ..arithmetic import first_equal, usable
from ..threads import one_blas_thread, parallel, pulse, spans
from . import curve, methods
from .methods import Place

# Each method with its number of landmarks. PCA needs none, as it is fitted on all rows.
FITS = {
    "ica": (methods.ica, 20_000),
    "mds": (methods.mds, 500),
    "isomap": (methods.isomap, 800),
    "lle": (methods.lle, 600),
    "curve": (curve.principal_curve, 2_000),
}
METHODS = ("auto", "pca", *FITS)
QUICK_MDS = 50_000  # 'auto' maps up to this many rows by MDS, and more by PCA
CLUSTERED = 20_000  # rows that k-means is fitted on
BLOCK = 512  # rows that are placed at once

_pools = ThreadpoolController().select(user_api="openmp")
_fitting = threading.Lock()


class Map(NamedTuple):
    """A place and a cluster for each row, and the method that was really used."""

    method: str
    xy: np.ndarray  # in the rows' own units; NaN for a NULL series
    cluster: np.ndarray  # -1 for none


def draw(reduced: np.ndarray, order: np.ndarray, method: str, clusters: int | None) -> Map:
    """Map the rows `reduced[order]` by one of `METHODS`, and find that many `clusters`."""
    present = usable(reduced)[order]
    xy, cluster = np.full((len(order), 2), np.nan), np.full(len(order), -1, np.int32)
    if not present.any():
        return Map("pca", xy, cluster)
    x = reduced[order[present]]
    exponent = _standardise(x)
    with one_blas_thread():
        method, place = _fitted(x, method)
        xy[present] = np.ldexp(_placed(place, x), exponent)
        if clusters:
            cluster[present] = _clusters(x, clusters)
    return Map(method, xy, cluster)


def _standardise(x: np.ndarray) -> int:
    """Centre `x` and divide it by 2 ** result, as scikit-learn's tolerances are absolute."""
    x -= x[0].copy()  # exact zeros for equal rows, whose mean may round
    exponent = int(np.frexp(max(x.max(), -x.min()))[1])
    np.ldexp(x, -exponent, out=x)
    x -= x.mean(axis=0)
    return exponent


def _fitted(x: np.ndarray, method: str) -> tuple[str, Place]:
    if method == "auto":
        method = "mds" if len(x) <= QUICK_MDS else "pca"
    if method != "pca":
        fit, count = FITS[method]
        # Equal rows would fill each other's neighbourhoods, so each is taken only once.
        landmarks = x[_sample(np.flatnonzero(first_equal(x) == np.arange(len(x))), count)]
        # PCA maps three points, or a line, exactly, and the other methods cannot fit them.
        if len(landmarks) > 3 and not _on_a_line(landmarks):
            with _quietly():
                return method, fit(landmarks)
    return "pca", methods.pca(x)


def _on_a_line(x: np.ndarray) -> bool:
    across, up = methods.pca(x)(x).std(axis=0)
    return up <= 1e-6 * across


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _placed(place: Place, x: np.ndarray) -> np.ndarray:
    def part(block: slice) -> np.ndarray:
        with _pools.limit(limits=1):  # OpenMP's limit is per thread
            return place(x[block])

    return np.concatenate(parallel(part, spans(len(x), BLOCK)))


def _clusters(x: np.ndarray, count: int) -> np.ndarray:
    """K-means, numbered from the largest cluster down."""
    sample = x[_sample(np.arange(len(x)), CLUSTERED)]
    with _quietly():
        means = KMeans(min(count, len(sample)), n_init=4, random_state=0).fit(sample)
        found = means.predict(x)
    return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]


@contextmanager
def _quietly() -> Iterator[None]:
    """Fit on one thread, since their number changes sums, and without scikit-learn's advice.

    It warns of graphs in pieces, of too few distinct rows and of slow convergence, and gives a
    usable result each time. Warning filters are process-wide, hence the lock.
    """
    pulse()
    with _fitting, warnings.catch_warnings(), _pools.limit(limits=1):
        warnings.filterwarnings("ignore", module="sklearn|scipy")
        yield
