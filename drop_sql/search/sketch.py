"""Each row's residual in four bits a number, which narrows its bounds about tenfold.

Codes know only the residuals' norms, so they leave hundreds of rows a query to be read. A sketch
estimates the residuals' product too, and knows how far off it can be.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import blocks, squares
from .bounds import TINY, UNIT, Coder, Codes
from .sweep import Hits

LEVELS = 7  # on each side of zero


class Sketch(NamedTuple):
    """The rounded residuals of some rows."""

    nibbles: np.ndarray  # the first half of a residual in the low bits, the second in the high
    facts: np.ndarray  # a row each: a level's size, the most that the sketch is off, r, and slack

    @classmethod
    def of(cls, coder: Coder, x: np.ndarray, codes: Codes) -> "Sketch":
        """The sketch of the rows `x`, which `coder` gave these `codes`."""
        count, d = x.shape
        levels = np.zeros((count, d + d % 2), np.int8)
        step, error = np.empty((2, count), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(count, 2 * d):
                residual = coder.residuals(x[block], codes.values[block])
                step[block] = np.abs(residual).max(axis=1) / LEVELS + np.float32(TINY)
                residual /= step[block, None]
                levels[block, :d] = rounded = np.rint(residual)
                residual -= rounded
                error[block] = squares(residual)
            r = codes.values[:, -2]
            # The last two terms are for rounding in the residual and in its product.
            blur = 1.01 * step * np.sqrt(error) + _rounding(coder, codes) + 4 * d * UNIT * r
        low, high = np.hsplit((levels + 8).view(np.uint8), 2)
        return cls(low + high * np.uint8(16), np.column_stack([step, blur, r, codes.slack]))

    def sharpen(self, hits: Hits, asked: "QueryResiduals") -> Hits:
        """The same hits with tighter bounds."""
        product = np.empty(len(hits.row), np.float32)
        for block in blocks(len(product), 4 * self.nibbles.shape[1]):
            nibbles = self.nibbles.take(hits.row[block], axis=0)
            levels = np.hstack([nibbles & 15, nibbles >> 4]).view(np.int8) - np.int8(8)
            residuals = asked.residuals.take(hits.query[block], axis=0)
            product[block] = np.einsum("ij,ij->i", levels.astype(np.float32), residuals)
        step, blur, r, slack = self.facts.take(hits.row, axis=0).T
        own_r, own_rounding, own_slack = asked.facts.take(hits.query, axis=0).T
        with np.errstate(invalid="ignore", over="ignore"):
            middle = hits.low + 2 * (r * own_r - step * product)
            spread = 2 * blur * own_r + 4 * r * own_rounding
            # Rows that are never pruned give NaN here, and keep their bounds.
            low = np.fmax(hits.low, middle - spread - 0.1 * (slack + own_slack))
            high = np.fmin(hits.high, middle + spread + 1.1 * (slack + own_slack))
        return hits._replace(low=low, high=high)


class QueryResiduals(NamedTuple):
    """Queries as `Sketch.sharpen` needs them."""

    residuals: np.ndarray
    facts: np.ndarray  # a row each: r, the most that rounding moved the residual, and slack

    @classmethod
    def of(cls, coder: Coder, queries: np.ndarray, codes: Codes) -> "QueryResiduals":
        """The residuals of `queries`, which `coder` gave these `codes`."""
        residuals = np.zeros((len(queries), queries.shape[1] + queries.shape[1] % 2), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            residuals[:, : queries.shape[1]] = coder.residuals(queries, codes.values)
        facts = codes.values[:, -2], _rounding(coder, codes), codes.slack
        return cls(residuals, np.column_stack(facts))


def _rounding(coder: Coder, codes: Codes) -> np.ndarray:
    """At least margin × |y|, which bounds the error in a computed residual."""
    return np.sqrt(codes.slack) * np.float32(coder.margin**0.5)
