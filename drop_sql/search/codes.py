"""8-bit codes whose products bound the true distance, with all rounding accounted for.

A point, centred and scaled, is y. It has coordinates z in a basis, and a residual of norm at most
r. Its code keeps the leading coordinates as they are, and rounds the others to whole steps, which
moves it by at most its error e. docs/design.md derives the bounds and their margins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arithmetic import norms, usable
from ..threads import parallel, spans
from . import kernels
from .kernels import records
from .kernels.records import COSINE, ERROR, FACTS, IP, LEADING, RESIDUAL, SIZE

UNIT = 2.0**-24  # float32's relative rounding error
TINY = 1e-15  # is added to errors, as it is more than any from underflow
HUGE = 1e30  # a squared norm past this could overflow: such a point is never pruned
SUMS = 64 * UNIT  # of the squared norms, for rounding in the facts and in their weighted sum
WORST_FLOAT32 = 1e-3  # with a larger error in the coordinates, projecting in float64 pays
BLOCK = 2**20  # numbers that are coded at a time
ROW_LEVELS = 127  # on each side of zero


class Rounded(NamedTuple):
    """Points on their way to being codes. All but the first three have a number for each."""

    codes: np.ndarray  # with their steps, leading coordinates and levels
    y: np.ndarray
    z: np.ndarray  # the coordinates, as rounded; without a basis, this is `y`
    norm: np.ndarray
    size: np.ndarray  # at most the squared norm of the rounded point, less `SUMS`
    residual: np.ndarray
    error: np.ndarray
    odd: np.ndarray  # the indices of points that are NULL or huge, and here count as zeros


class Asked(NamedTuple):
    """Queries as a sweep needs them."""

    codes: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True, eq=False)
class Coder:
    """Turns the points of one metric into codes."""

    kind: int
    origin: np.ndarray
    scale: float  # a power of two
    basis: np.ndarray | None  # orthonormal rows; None keeps all coordinates, which is brute force

    @classmethod
    def of(cls, kind: int, origin: np.ndarray, scale: float, basis: np.ndarray | None) -> Coder:
        """From a basis that may be narrow, and orthonormal only to float32's precision."""
        if basis is not None:
            rows = np.zeros((max(len(basis), LEADING), len(origin)))
            rows[: len(basis)] = basis
            rows = 1.5 * rows - 0.5 * (rows @ rows.T) @ rows  # squares the error
            single = len(rows) ** 0.5 * (len(origin) + 3) * UNIT < WORST_FLOAT32
            basis = rows.astype(np.float32) if single else rows
        return cls(kind, np.array(origin, np.float64), scale, basis)

    @property
    def boxes(self) -> bool:
        """Whether the distance in the leading coordinates bounds the metric's."""
        return self.reduces and self.kind != IP

    @property
    def d(self) -> int:
        """The length of a point."""
        return len(self.origin)

    @property
    def reduces(self) -> bool:
        """Whether it has a basis."""
        return self.basis is not None

    @property
    def width(self) -> int:
        """The coordinates that a code keeps."""
        return self.d if self.basis is None else len(self.basis)

    @property
    def facts(self) -> int:
        """The float32 words of a code, which come before its levels."""
        return FACTS + LEADING * self.reduces

    @property
    def words(self) -> int:
        """All the words of a row's code."""
        return self.facts - (self.facts - FACTS - self.width) // 4

    @property
    def rounding(self) -> float:
        """The most that rounding moves a point's coordinates, as a share of its norm."""
        single = self.basis is not None and self.basis.dtype == np.float32
        return 1.1 * UNIT * (6 + single * self.width**0.5 * (self.d + 3))

    @property
    def floor(self) -> float:
        """An error that any point may have: by underflow, or in being scaled to length 1."""
        return TINY + (self.kind == COSINE) * self.scale * (self.d + 8) * 2.0**-52

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """A code for each point."""
        codes = np.empty((len(x), self.words), np.float32)

        def fill(block: slice) -> None:
            some = x[block]
            codes[block] = self.of_rows(some, self.rounded(*self.centred(some), ROW_LEVELS))

        parallel(fill, spans(len(x), BLOCK // self.d))
        return codes

    def of_rows(self, x: np.ndarray, found: Rounded) -> np.ndarray:
        """The codes of the rows `x`. A NULL series is never a candidate; a huge row always is."""
        codes, error = found.codes, found.error
        codes[:, SIZE] = found.norm + error if self.kind == IP else found.size - error**2
        codes[:, RESIDUAL], codes[:, ERROR] = found.residual, error
        if len(found.odd):
            codes[found.odd, ERROR] = np.where(usable(x[found.odd]), np.inf, -np.inf)
        return codes

    def queries(self, x: np.ndarray) -> Asked:
        """Code queries. Each fact becomes the weight that the same fact of a row is to get."""
        y, size, scales = self.centred_queries(x)
        found = self.rounded(y, size, kernels.QUERY_LEVELS)
        codes = np.zeros((len(x), self.words + 3), np.float32)
        codes[:, : self.words] = found.codes
        levels = codes.view(np.int8)[:, 4 * self.facts : 4 * self.words]
        levels ^= np.int8(-128)  # rows have 128 added to their levels, and queries make up for that
        codes.view(np.int32)[:, records.OFFSET] = -128 * levels.sum(axis=1, dtype=np.int32)
        codes[:, RESIDUAL], codes[:, ERROR], codes[:, SIZE] = found.residual, 0, 0
        if self.kind == IP:
            codes[:, SIZE] = found.error + SUMS * found.norm
            codes[:, ERROR] = 1.01 * found.norm + TINY
            codes[:, : self.facts] *= -1
        else:
            codes[:, : self.facts] *= -2
            codes[:, SIZE] = 1
        scales[:, records.OWN_SIZE], scales[:, records.OWN_ERROR] = found.size, found.error
        scales[:, records.MARGIN] = 5 * (SUMS + 2.2 * self.rounding * self.reduces)
        return Asked(codes, scales)

    def centred(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's y, in float32, and |y|²."""
        y, size = np.empty(x.shape, np.float32), np.empty(len(x))
        kernels.centre(
            np.ascontiguousarray(x), self.origin, self.scale, self.kind == COSINE, y, size
        )
        return y, size

    def centred_queries(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `centred`, and scales by which a bound b is the distance b / GAIN + SHIFT ± BLUR.

        Under cosine, b / GAIN is first squared and halved.
        """
        scales = np.zeros((len(x), 6))
        gain, shift, blur = (scales[:, at] for at in (records.GAIN, records.SHIFT, records.BLUR))
        doubt = 8 * (self.d + 4) * 2.0**-53  # in a sum of products in float64
        if self.kind == IP:  # q · x is q · origin + q · y / scale
            with np.errstate(over="ignore", invalid="ignore"):
                own = np.ldexp(1.0, -np.frexp(length := norms(x))[1].clip(-1000, 1000))
                y = (x * own[:, None]).astype(np.float32)
                size, gain[:] = np.einsum("ij,ij->i", y, y, dtype=float), own * self.scale
                shift[:], blur[:] = -(x @ self.origin), doubt * length * norms(self.origin[None])
        else:
            (y, size), gain[:], blur[:] = self.centred(x), self.scale, doubt * (self.kind == COSINE)
        blur += 1e-300
        lost = ~((size < HUGE) & (gain > 0) & np.isfinite(scales).all(axis=1))
        gain[lost], shift[lost], blur[lost], size[lost], y[lost] = 1, 0, np.inf, 0, 0
        return y, size, scales

    def rounded(self, y: np.ndarray, size: np.ndarray, levels: int) -> Rounded:
        """Project centred points, and round them to so many `levels` on each side of zero."""
        if len(odd := np.flatnonzero(~(size < HUGE))):
            y[odd], size[odd] = 0, 0
        z = y if self.basis is None else (y @ self.basis.T).astype(np.float32, copy=False)
        codes, found = np.empty((len(y), self.words), np.float32), np.empty((3, len(y)))
        kernels.quantise(z, self.facts - FACTS, levels, codes, found)
        (kept, rounded, moved), norm = found, np.sqrt(size)
        left, margin = (size - kept) * self.reduces, 2.2 * self.rounding * self.reduces
        error = 1.01 * np.sqrt(moved) + self.rounding * norm + self.floor
        residual = np.sqrt(np.maximum(left, 0) + margin * size)
        least = rounded + left - (margin + SUMS) * size - SUMS * error**2
        return Rounded(codes, y, z, norm, least, residual, error, odd)
