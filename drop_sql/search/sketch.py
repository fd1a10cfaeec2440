"""What a code lacks of its row, in six bits a number. It makes bounds some thirty times tighter.

Codes leave dozens of rows for each neighbour. With sketches, an index that does not hold its rows
has to read hardly more than the neighbours themselves.
"""

from typing import NamedTuple

import numpy as np

from ..threads import spans
from . import kernels
from .codes import BLOCK, ROW_LEVELS, UNIT, Coder
from .kernels import records
from .kernels.records import ERROR, SIZE, SKETCH_BITS, SKETCH_FACTS, SKETCH_PARTS


class SketchQueries(NamedTuple):
    """Queries as the kernel `sharpen` needs them."""

    y: np.ndarray
    z: np.ndarray
    scales: np.ndarray
    size_margin: float

    @classmethod
    def of(cls, coder: Coder, x: np.ndarray) -> SketchQueries:
        """From the queries' points."""
        assert coder.basis is not None
        (y, _, scales), d = coder.centred_queries(x), coder.d
        padded = np.zeros((len(x), SKETCH_PARTS * (words(d) - SKETCH_FACTS)), np.float32)
        z = np.zeros((len(x), coder.width + 3))
        padded[:, :d], z[:, : coder.width] = y, (exact := y.astype(float)) @ coder.basis.T
        scales[:, records.OWN_SIZE] = size = np.einsum("ij,ij->i", exact, exact)
        scales[:, records.OWN_ERROR] = 2 * UNIT * np.sqrt(size) + coder.floor
        # For rounding in a product with a sketch, whose norm is at most so many steps.
        scales[:, records.MARGIN] = 1.1 * (d + 2) * UNIT * 2 ** (SKETCH_BITS - 1) * d**0.5
        return cls(padded, z, scales, 2.2 * _rounding(coder))


def words(d: int) -> int:
    """The float32 words in the sketch of a point of this length."""
    return SKETCH_FACTS - (-d // SKETCH_PARTS)


def sketched(coder: Coder, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code and a sketch for each point."""
    assert coder.basis is not None
    codes, sketches = (np.empty((len(x), n), np.float32) for n in (coder.words, words(coder.d)))
    for block in spans(len(x), BLOCK // coder.d):
        found, out = coder.rounded(*coder.centred(x[block]), ROW_LEVELS), sketches[block]
        codes[block] = coder.of_rows(x[block], found)
        kernels.sketch(found.y, (found.z @ coder.basis).astype(np.float32, copy=False), out)
        moved = _rounding(coder) * (found.norm + np.sqrt(out[:, SIZE]))
        out[:, ERROR] = 1.01 * np.sqrt(out[:, ERROR]) + moved + coder.floor
        out[found.odd, ERROR] = np.inf
    return codes, sketches


def _rounding(coder: Coder) -> float:
    """The most that rounding moves a point rebuilt from its code, as a share of its norm."""
    root = coder.width**0.5
    return 1.1 * UNIT * (6 + root * (coder.width + 2) * (1 + root / ROW_LEVELS))
