"""Hastie and Stuetzle's principal curve: x is the length along it, y the signed offset from it."""

import numpy as np
from scipy.interpolate import BSpline

from ..arithmetic import norms, squares
from .methods import Place, pca

SPLINES = 16  # cubic B-splines that make up the curve
STIFFNESS = 1e-3  # the penalty on bending, for each landmark
CORNERS = 100  # of the polyline that stands for the curve
ROUNDS = 20  # at most; they stop once the error falls by less than a thousandth


def principal_curve(landmarks: np.ndarray) -> Place:
    """Start from the first component, then smooth the rows and project them, in turn."""
    plane = pca(landmarks)
    along, error = plane(landmarks)[:, 0], np.inf
    for _ in range(ROUNDS):
        corners = _smoothed(along, landmarks)
        along, feet, _ = _projected(landmarks, corners)
        last, error = error, squares(landmarks - feet).sum()
        if error > 0.999 * last:
            break
    heading = np.diff(plane(corners), axis=0)

    def place(rows: np.ndarray) -> np.ndarray:
        along, feet, segment = _projected(rows, corners)
        # A curve has a left and a right only in a plane, so the sign comes from the PCA map.
        (ahead_x, ahead_y), (off_x, off_y) = heading[segment].T, (plane(rows) - plane(feet)).T
        side = ahead_x * off_y - ahead_y * off_x
        return np.column_stack([along, np.copysign(norms(rows - feet), side)])

    return place


def _smoothed(along: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The corners of a penalised cubic spline; the penalty also bridges gaps between clusters."""
    knots = np.arange(-3, SPLINES + 1) / (SPLINES - 3)
    splines = BSpline(knots, np.eye(SPLINES), 3)
    design = splines((along - along.min()) / np.ptp(along))
    bends = np.diff(np.eye(SPLINES), 2, axis=0)
    normal = design.T @ design + STIFFNESS * len(x) * bends.T @ bends
    return splines(np.linspace(0, 1, CORNERS)) @ np.linalg.solve(normal, design.T @ x)


def _projected(x: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest point on the polyline: the length up to it, the point and its segment."""
    starts, steps = corners[:-1], np.diff(corners, axis=0)
    squared = np.maximum(squares(steps), np.finfo(float).tiny)
    reach = x @ steps.T - np.einsum("ij,ij->i", starts, steps)
    share = reach.clip(0, squared) / squared
    gaps = squares(starts) - 2 * x @ starts.T - share * (2 * reach - share * squared)
    segment = gaps.argmin(axis=1)
    # The two ends run straight on, so that rows beyond them do not pile up.
    low, high = np.where(segment == 0, -np.inf, 0), np.where(segment == len(steps) - 1, np.inf, 1)
    share = (reach[np.arange(len(x)), segment] / squared[segment]).clip(low, high)
    lengths = np.sqrt(squared)
    along = lengths.cumsum()[segment] - (1 - share) * lengths[segment]
    return along, starts[segment] + share[:, None] * steps[segment], segment
