"""The methods that DROP is compared with. Each is fitted on all rows, and tested as DROP is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import limits
from ..arithmetic import norms
from ..fitting.basis import FIRST_WIDTH, Basis, with_margin
from ..fitting.certificate import Certificate, Certifier
from ..fitting.lossless import rank_of
from ..fitting.options import Options
from ..fitting.result import FitResult, Trace, kept_width
from ..fitting.sample import Pool
from ..fitting.tlb import Validation, measure_fresh
from ..fitting.workload import Workload
from ..threads import parallel, spans
from . import families, paa
from .families import Family


@dataclass(frozen=True)
class Nested:
    """A baseline whose basis of size k is the start of its wider ones."""

    family: Callable[[np.ndarray, np.ndarray, np.random.Generator], Family]
    centred: bool = True  # whether the mean is subtracted
    first_width: Callable[[float, int], int] = lambda target, d: FIRST_WIDTH
    precise: bool = True  # whether its widest basis is exact enough to be called lossless


# Every baseline but PAA. A random basis keeps about √(k / d) of each distance.
NESTED = {
    "pca": Nested(families.singular),
    "svd": Nested(families.singular, centred=False),
    "halko": Nested(families.halko, precise=False),
    "fft": Nested(families.fourier),
    "random": Nested(families.gaussian, first_width=lambda target, d: with_margin(target**2 * d)),
}


def fit_baseline(pool: Pool, options: Options) -> FitResult:
    """Fit `options.method`. A baseline should show its least k, however many pairs that takes."""
    certifier = Certifier(pool, options.confidence, Workload.named("smallest", pool.total))
    return baseline(certifier, options.method, options.tlb, options.k)


def baseline(certifier: Certifier, method: str, target: float, k: int | None = None) -> FitResult:
    """The method's basis of size `k`, or else its smallest that meets the target."""
    pool, trace, nested = certifier.pool, Trace(), NESTED.get(method)
    sample = pool.sample(pool.total)
    x, d = sample.rows, pool.d
    centred = nested is None or nested.centred
    mean = x[0] + (x - x[0]).mean(axis=0, dtype=np.float64) if centred else np.zeros(d)

    def finish(weights: np.ndarray, certificate: Certificate) -> FitResult:
        return trace.finish(_with_variance(x, mean, weights), certificate, sample)

    if nested is None:
        if k is None:
            return finish(*paa.fewest_segments(certifier, target, trace))
        return finish(weights := paa.segments(k, d), certifier.report(weights))

    family = nested.family(x, mean, pool.rng)
    if k is not None:
        weights = family(min(max(with_margin(k), kept_width(k)), d))[: kept_width(k)]
        basis = _with_variance(x, mean, weights).extended(k)
        return trace.finish(basis, certifier.report(basis.weights[:k]), sample)
    width = nested.first_width(target, d)
    if target < 1 and (found := _least(certifier, family, target, width, trace)):
        weights, certificate = found
        return finish(weights[: kept_width(certificate.k)], certificate)

    # Only a lossless basis meets the target.
    if not nested.precise:
        family = families.singular(x, mean, pool.rng)
    basis = _with_variance(x, mean, family(d))
    basis = basis.first(rank_of(x, basis))
    return trace.finish(basis, Certificate.lossless(measure_fresh(pool, basis.weights)), sample)


def _least(
    certifier: Certifier, family: Family, target: float, width: int, trace: Trace
) -> tuple[np.ndarray, Certificate] | None:
    """Widen the basis until its start is certified. None if only a lossless basis will do."""
    pool, d = certifier.pool, certifier.pool.d
    validation, least_width, room = Validation(pool, target), 0, limits.BASIS // d
    while True:
        weights = family(width := min(width, d))
        complete = len(weights) < width or len(weights) == d
        estimate = validation.estimate(weights)
        wanted = max(with_margin(estimate.needed), least_width)
        # Try the widest basis that the limit allows before an estimate gets the fit refused.
        if estimate.k is not None or len(weights) < room:
            wanted = min(wanted, max(room, least_width))
        if complete or (estimate.k is not None and wanted <= len(weights)):
            if certificate := certifier.certify(weights[:wanted], target):
                return (weights, certificate) if certificate.k < d else None
            if complete and wanted >= len(weights):
                return None
            wanted = least_width = 2 * wanted
        trace.add(pool.total, estimate.k, estimate.tlb, "widen")
        width = wanted


def _with_variance(x: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> Basis:
    """A `Basis` of `weights`, with the share of the rows' variance that each one holds."""

    def sizes(part: slice) -> np.ndarray:
        centred = x[part] - mean
        return norms(np.vstack([weights @ centred.T, norms(centred)]))

    size = norms(np.array(parallel(sizes, spans(len(x), max(2**19 // x.shape[1], 64)))).T)
    return Basis(mean, weights, (size[:-1] / (size[-1] or 1)) ** 2, float(size[-1] / len(x) ** 0.5))
