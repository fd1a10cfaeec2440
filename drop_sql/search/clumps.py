"""Large sets of near-copies, whose codes are too coarse to tell them apart.

A search would measure every pair in such a clump. Coded again, from an origin among them, its rows
are told apart as well as any others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arithmetic import norms, squares
from ..threads import parallel, spans
from .codes import BLOCK, Coder
from .kernels.records import COSINE, ERROR
from .points import Points

PROBES = 128  # rows among which clumps are looked for
SHARE = 32  # every query visits every clump, so one must hold a row in so many
# In a code's errors: probes this near to each other show a clump, and rows this near belong to it.
NEAR, REACH = 8, 32


def clumps(
    coder: Coder, points: Points, codes: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[Coder, np.ndarray]]:
    """For each clump among `rows`, a coder and its rows, less the one that is its origin."""
    rows = rows[np.isfinite(codes[rows, ERROR])]
    probes = rows[:: len(rows) // PROBES + 1]
    y, error = coder.centred(points.x[probes])[0].astype(np.float64), codes[probes, ERROR]
    near = _squared_distances(y, y) <= (NEAR * error[:, None]) ** 2
    origins: list[int] = []
    for probe in np.flatnonzero(near.sum(axis=1) > PROBES // SHARE // 2):
        if not near[probe, origins].any():
            origins.append(int(probe))
    if not origins:
        return

    def clump_of(block: slice) -> np.ndarray:
        some = coder.centred(points.x[rows[block]])[0].astype(np.float64)
        inside = _squared_distances(some, y[origins]) <= (REACH * error[origins]) ** 2
        return np.where(inside.any(axis=1), inside.argmax(axis=1), -1)

    found = np.concatenate(parallel(clump_of, spans(len(rows), BLOCK // coder.d)))
    for number, row in enumerate(probes[origins]):
        if SHARE * len(members := rows[(found == number) & (rows != row)]) >= len(rows):
            origin = points.x[np.array([row])].astype(np.float64)
            if coder.kind == COSINE:
                origin /= norms(origin)
            yield replace(coder, origin=origin[0], basis=None), members


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return squares(a)[:, None] + squares(b) - 2 * a @ b.T
