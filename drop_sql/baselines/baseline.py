"""The methods that DROP is compared with. Each is fitted on all rows, and tested as DROP is."""

import numpy as np

from .. import limits
from ..arithmetic import norms
from ..fitting.basis import FIRST_WIDTH, Basis, with_margin
from ..fitting.certificate import Certificate, Examiner
from ..fitting.lossless import rank_of
from ..fitting.result import Outcome, Trace, kept_width
from ..fitting.tlb import Probe, look
from ..threads import parallel, spans
from . import families, paa
from .families import Family


def baseline(examiner: Examiner, method: str, target: float, k: int | None = None) -> Outcome:
    """The method's basis of size `k`, or else its smallest that meets the target."""
    pool, trace = examiner.pool, Trace()
    x, dealt = pool.sample(pool.total)
    d = x.shape[1]
    mean = np.zeros(d) if method == "svd" else x[0] + (x - x[0]).mean(axis=0, dtype=np.float64)

    def finish(basis: Basis, certificate: Certificate) -> Outcome:
        return trace.finish(basis, certificate, dealt, len(x))

    if k is not None:
        if method == "paa":
            weights = paa.segments(k, d)
        else:
            width = min(max(with_margin(k), kept_width(k)), d)
            weights = _family(method, x, mean, pool.rng)(width)[: kept_width(k)]
        basis = _described(x, mean, weights).extended(k)
        return finish(basis, examiner.report(basis.weights[:k]))
    if method == "paa":
        weights, certificate = paa.fewest_segments(examiner, target, trace)
        return finish(_described(x, mean, weights), certificate)

    family = _family(method, x, mean, pool.rng)
    # A random basis keeps about √(k / d) of every distance.
    width = with_margin(target**2 * d) if method == "random" else FIRST_WIDTH
    if target < 1 and (found := _least(examiner, family, target, width, trace)):
        weights, certificate = found
        return finish(_described(x, mean, weights[: kept_width(certificate.k)]), certificate)
    if method == "halko":  # it squares the matrix, so it cannot promise to lose nothing
        family = families.singular(x, mean, pool.rng)
    basis = _described(x, mean, family(d))
    basis = basis.first(rank_of(x, basis))
    return finish(basis, Certificate.lossless(look(pool, basis.weights)))


def _family(method: str, x: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> Family:
    if method in ("pca", "svd"):
        return families.singular(x, mean, rng)
    if method == "halko":
        return families.halko(x, rng)
    return families.fourier(x.shape[1]) if method == "fft" else families.gaussian(x.shape[1], rng)


def _least(
    examiner: Examiner, family: Family, target: float, width: int, trace: Trace
) -> tuple[np.ndarray, Certificate] | None:
    """Widen until a prefix is certified. None if only a lossless basis will do."""
    pool, d = examiner.pool, examiner.pool.rows.shape[1]
    probe, least_width, room = Probe(pool, target), 0, limits.BASIS // d
    while True:
        weights = family(width := min(width, d))
        complete = len(weights) < width or len(weights) == d
        guess = probe.guess(weights)
        wanted = max(with_margin(guess.needed), least_width)
        if guess.k is not None or len(weights) < room:  # a guess is no cause to refuse
            wanted = min(wanted, max(room, least_width))
        if complete or (guess.k is not None and wanted <= len(weights)):
            if certificate := examiner.certify(weights[:wanted], target):
                return (weights, certificate) if certificate.k < d else None
            if complete and wanted >= len(weights):
                return None
            wanted = least_width = 2 * wanted
        trace.add(pool.total, guess.k, guess.tlb, "widen")
        width = wanted


def _described(x: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> Basis:
    """`weights` with the share of the rows' squared distance from `mean` that each one holds."""

    def sizes(part: slice) -> np.ndarray:
        centred = x[part] - mean
        return norms(np.vstack([weights @ centred.T, norms(centred)]))

    size = norms(np.array(parallel(sizes, spans(len(x), max(2**19 // x.shape[1], 64)))).T)
    return Basis(mean, weights, (size[:-1] / (size[-1] or 1)) ** 2, float(size[-1] / len(x) ** 0.5))
