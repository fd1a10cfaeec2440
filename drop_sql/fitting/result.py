"""What a fitting method hands back, and the rounds that it took."""

import logging
from dataclasses import dataclass
from time import perf_counter

from ..model import Round
from ..threads import pulse
from .basis import Basis
from .certificate import Certificate
from .sample import Sample

log = logging.getLogger("drop_sql")


@dataclass(frozen=True)
class FitResult:
    """A fitted basis, its certificate, and the rounds that led to it."""

    basis: Basis  # the certificate's k components, then any that are kept for search
    certificate: Certificate
    trace: list[Round]
    rows_skipped: int


def kept_width(k: int) -> int:
    """How many components to store. A search prunes far better with some beyond the first k."""
    return max(k, min(max(2 * k, 32), 96))


class Trace:
    """Records, times and logs the rounds of a fit."""

    def __init__(self) -> None:
        self._rounds: list[Round] = []
        self._began = perf_counter()

    @property
    def seconds(self) -> float:
        """The time since the last round ended."""
        return perf_counter() - self._began

    def add(self, rows: int, k: int | None, tlb: float, decision: str) -> None:
        """End a round. The fit can be cancelled here."""
        self._rounds.append(Round(len(self._rounds) + 1, rows, k, tlb, self.seconds, decision))
        log.info("round %d: %d rows, k = %s, TLB = %.4f, %.3f s: %s", *self._rounds[-1])
        pulse()
        self._began = perf_counter()

    def finish(self, basis: Basis, certificate: Certificate, sample: Sample) -> FitResult:
        """End the last round, which computed `basis` from `sample`."""
        basis = basis.first(kept_width(certificate.k)).normalized()
        self.add(sample.size, certificate.k, float(certificate.curve[-1]), "stop")
        return FitResult(basis, certificate, self._rounds, sample.skipped)
