"""DBSCAN on true distances, in memory that grows with the rows and not with their neighbours.

An edge is a pair of points within `eps`. One join finds the core points and a few edges of each.
The clusters that those make are then merged in rounds, as in Borůvka's algorithm: each point looks
for one edge that leaves its cluster, so that a dense cluster costs no more than a sparse one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .filters import whole_ids
from .goal import Goal, Rule
from .join import ROOM, join
from .metric import Metric
from .points import Points
from .progress import stage
from .ranked import Ranked

NOISE = -1
EDGES = 8  # kept for each point from the first join, with the one to itself


def dbscan(
    metric: Metric,
    parts: Sequence[Points],
    eps: float,
    min_samples: int,
    room: int = ROOM,
    exclude: int | None = None,
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The id of each row that has a series, its cluster or NOISE, and whether it is a core point.

    Clusters count from 0 in the order of their lowest core ids. A border point joins its nearest
    core point, so the result does not depend on the order of the rows. Rows within `exclude` ids of
    each other are not neighbours.
    """
    table = Ranked(parts)
    zones = () if exclude is None else (whole_ids(table.ids),)
    degree = np.full(len(table), len(zones))  # a point counts itself, though its zone hides it

    def edges(
        rows: Sequence[Points], queries: Sequence[Points], goal: Goal
    ) -> Iterator[np.ndarray]:
        goal = replace(goal, zone=exclude or 0).adding(*[Rule.APART] * len(zones))
        for ranks, near in join(metric, rows, queries, goal, eps, room):
            yield np.stack([ranks.to_numpy()[near.query], near.ids.to_numpy(), near.rank])

    first, rows = [np.empty((3, 0), int)], table.where(table.present, *zones)
    with stage(0, 0.7):
        for found in edges(rows, rows, Goal(max(min(min_samples, len(table)), EDGES + 1))):
            np.add.at(degree, found[0], 1)
            first.append(found[:, found[2] <= EDGES])
    core, (a, b, _) = table.present & (degree >= min_samples), np.hstack(first)
    cluster = _merged(np.arange(len(table)), a[linked := core[a] & core[b]], b[linked])

    unsure = core & (degree > EDGES)  # an edge that is not yet known has two such ends
    with stage(0.7, 0.95):
        while unsure.any() and np.ptp(cluster[unsure]):
            rows = table.where(unsure, cluster, *zones)
            a, b, _ = np.hstack([first[0], *edges(rows, rows, Goal(1, rules=(Rule.DIFFERENT,)))])
            cluster, unsure = _merged(cluster, a, b), np.bincount(a, minlength=len(table)) > 0

    _, lowest, number = np.unique(cluster[core], return_index=True, return_inverse=True)
    cluster[:], cluster[core] = NOISE, np.argsort(np.argsort(lowest))[number]
    if core.any():
        for a, b, _ in edges(
            table.where(core, *zones), table.where(~core & (degree > 1), *zones), Goal(1)
        ):
            cluster[a] = cluster[b]
    ranks = table.in_order[table.present[table.in_order]]
    return table.ids.take(ranks), cluster[ranks], core[ranks]


def _merged(cluster: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each point's cluster, after merging those of each pair from `a` and `b`."""
    links = coo_array((np.ones(len(a), bool), (cluster[a], cluster[b])), (len(cluster) + 1,) * 2)
    return connected_components(links, directed=False)[1][cluster].astype(np.int64)
