"""DBSCAN on true distances, in memory that grows with the rows and not with their neighbours."""

import threading

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..arithmetic import distances, twins, usable
from ..threads import parallel
from .block import Block, piloted
from .join import parts_within
from .metric import Metric
from .sweep import Allowed, groups, sweep
from .topk import id_order

NOISE = -1


def dbscan(
    space: Metric, x: np.ndarray, ids: pa.Array, eps: float, min_samples: int, room: int = 2**32
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, and whether it is a core point.

    Clusters count from 0 in the order of their lowest core ids. A border point joins its nearest
    core point, so the result does not depend on the order of the rows.
    """
    leader, good = twins(x), usable(x)
    points = np.flatnonzero((leader == np.arange(len(x))) & good)
    graph = _Graph(np.bincount(leader[good], minlength=len(x)), min_samples)
    for part in parts_within(len(points), space.d, room):
        _link(graph, space, x, ids, points[: part.stop], part, eps)
    graph.settle()

    rank = np.argsort(np.argsort(id_order(ids), kind="stable"))
    np.minimum.at(rank, leader, rank.copy())
    component = np.where(graph.core, graph.component, NOISE)
    border, core = graph.borders()
    order = np.lexsort((rank[core], distances(x, border, x, core), border))
    nearest = order[np.unique(border[order], return_index=True)[1]]
    component[border[nearest]] = component[core[nearest]]

    cores = np.flatnonzero(graph.core)
    labels, first = np.unique(component[cores[np.argsort(rank[cores])]], return_index=True)
    number = np.full(len(x) + 1, NOISE)
    number[labels] = np.argsort(np.argsort(first))
    return number[component][leader], graph.core[leader]


def _link(
    graph: "_Graph",
    space: Metric,
    x: np.ndarray,
    ids: pa.Array,
    points: np.ndarray,
    part: slice,
    eps: float,
) -> None:
    """Add each edge from `points[part]` to itself or to an earlier point, once."""
    held = points[part]

    def edges(block: Block, place: np.ndarray, group: np.ndarray, add: bool) -> int:
        """A point meets only those whose `place` in the leaves is after its own."""
        limit, measured = block.coder.limit(np.full(len(group), eps)), 0
        surely = limit[0] * np.float32(1 - 1e-5) if limit[0] > 1e-20 else 0
        own = place[group]
        later = Allowed(lambda query, row: own[query] < place[held[row]], start=own + 1)
        for hits in sweep(block.leaves, block.coder(x[group]), limit, None, later):
            a, b = group[hits.query], held[hits.row]
            matter = graph.matter(a, b)
            near, unsure = matter & (hits.high < surely), matter & ~(hits.high < surely)
            near[unsure] = distances(x, a[unsure], x, b[unsure]) <= eps
            measured += int(np.count_nonzero(unsure))
            if add:
                graph.add(a[near], b[near])
        return measured

    def places(block: Block) -> np.ndarray:
        place = np.full(len(x), -1)
        place[held[block.leaves.rows.ravel()[: len(held)]]] = np.arange(len(held))
        return place

    def trial(block: Block, pilot: np.ndarray) -> int:
        return edges(block, places(block), pilot, False)

    rows = x if len(held) == len(x) else x[held]
    place = places(block := piloted(space, rows, ids.take(held), None, points, trial))
    # Early points have the most to meet, so the cores need twice the groups to share the work.
    sets = groups(points[np.argsort(place[points])], None, len(held))
    halves = [half for group in sets for half in np.array_split(group, 2) if len(half)]
    parallel(lambda group: edges(block, place, group, True), halves)


class _Graph:
    """Edges arrive once each. Those between core points are merged at once and forgotten.

    The rest have an end with fewer than `min_samples` edges, so there are few of them.
    """

    def __init__(self, weight: np.ndarray, min_samples: int) -> None:
        self._weight, self._min_samples = weight, min_samples
        self._neighbours = weight.astype(np.float64)
        self.core, self.component = weight >= min_samples, np.arange(len(weight))
        self._new: list[np.ndarray] = []
        self._open = np.empty((2, 0), int)
        self._lock = threading.Lock()

    def matter(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """False for edges within a cluster; only core points share a component."""
        component = self.component
        return component[a] != component[b]

    def add(self, a: np.ndarray, b: np.ndarray) -> None:
        with self._lock:
            self._new.append(np.stack([a, b]))
            if sum(edges.shape[1] for edges in self._new) > len(self._weight) + self._open.shape[1]:
                self.settle()

    def settle(self) -> None:
        count = len(self._weight)
        new, self._new = np.concatenate([self._open[:, :0], *self._new], axis=1), []
        self._neighbours += np.bincount(new.ravel(), self._weight[new[::-1]].ravel(), count)
        self.core = self._neighbours >= self._min_samples
        edges = np.concatenate([self._open, new], axis=1)
        between_cores = self.core[edges[0]] & self.core[edges[1]]
        self._open, links = edges[:, ~between_cores], self.component[edges[:, between_cores]]
        matrix = coo_array((np.ones(links.shape[1], bool), tuple(links)), (count, count))
        self.component = connected_components(matrix, directed=False)[1][self.component]

    def borders(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges from a point that is not core to one that is."""
        a, b = np.concatenate([self._open, self._open[::-1]], axis=1)
        return a[self.core[b]], b[self.core[b]]
