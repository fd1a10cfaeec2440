"""DBSCAN on true distances, in memory that grows with the rows and not with their neighbours.

An edge is a pair of points within `eps`. Edges are counted and merged into clusters as they are
found, so that pairs which are already in one cluster need not be looked at.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arithmetic import usable
from ..threads import parallel, pulse, spans
from .block import Block, piloted, representatives
from .bounds import Codes
from .leaves import Layout
from .metric import Metric
from .points import Points
from .progress import stage
from .sizes import Sizes
from .sweep import groups
from .topk import id_order

NOISE = -1
DENSE = 16  # a tile with candidates in more than one place in so many is handled as a matrix


def dbscan(
    metric: Metric, parts: Sequence[Points], eps: float, min_samples: int
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The id of each row that has a series, its cluster or NOISE, and whether it is a core point.

    Clusters count from 0 in the order of their lowest core ids. A border point joins its nearest
    core point, so the result does not depend on the order of the rows.
    """
    # Duplicates within a part become one node of the graph, which weighs as much as all of them.
    ids, nodes, distinct, starts = [], [], [], [0]
    for number in range(len(parts)):
        pulse()
        part = parts[number]
        good = np.flatnonzero(usable(part.x))
        rows, inverse = np.unique(representatives(part.x)[good], return_inverse=True)
        ids.append(part.ids.take(good))
        nodes.append(starts[-1] + inverse)
        distinct.append(rows)
        starts.append(starts[-1] + len(rows))
        del part
    all_ids = pa.concat_arrays(ids) if ids else pa.array([], pa.int64())
    if not len(all_ids):
        return all_ids, np.empty(0, int), np.empty(0, bool)
    node, rank = np.concatenate(nodes), np.full(starts[-1], len(all_ids))
    np.minimum.at(rank, node, np.argsort(np.argsort(id_order(all_ids), kind="stable")))
    # The caller made the parts as large as its memory allows, so they are the measure of ours.
    part_bytes = 16 * metric.d * max(map(len, distinct))
    sizes = metric.sizes if len(parts) == 1 else metric.sizes.within(part_bytes)
    graph = _Graph(np.bincount(node), rank, min_samples, sizes.pending)

    def load(number: int) -> _Nodes:
        numbers = np.arange(starts[number], starts[number + 1])
        return _Nodes(parts[number].take(distinct[number]), numbers)

    filled = [number for number, rows in enumerate(distinct) if len(rows)]
    while not graph.complete:
        for at, number in enumerate(filled):
            with stage((at / len(filled)) ** 2, ((at + 1) / len(filled)) ** 2):
                edges = _Edges(graph, metric, sizes, load(number), eps)
                edges.add_own()
                for earlier in filled[:at]:
                    edges.add_from(load(earlier))
                del edges  # before the next part is loaded
        graph.end_pass()
    return all_ids, graph.clusters()[node], graph.core[node]


@dataclass(frozen=True)
class _Nodes:
    """The distinct points of one part, and their numbers in the graph."""

    points: Points
    numbers: np.ndarray


@dataclass(frozen=True)
class _Queries:
    """Points whose edges are looked for together."""

    x: np.ndarray
    numbers: np.ndarray  # in the graph
    places: np.ndarray  # each meets only the points after this place in the leaves
    codes: Codes
    weights: np.ndarray  # the codes as queries


class _Pairs(NamedTuple):
    """Candidates for edges."""

    query: np.ndarray
    row: np.ndarray
    counted: np.ndarray  # it is an edge, and the graph has counted it
    certain: np.ndarray  # its upper bound proves it an edge


class _Edges:
    """Finds the edges that end in one part, and gives each to the graph once."""

    def __init__(self, graph: "_Graph", metric: Metric, sizes: Sizes, own: _Nodes, eps: float):
        self._graph, self._metric, self._sizes, self._own, self._eps = (
            graph,
            metric,
            sizes,
            own,
            eps,
        )
        build, count = (
            partial(Block, metric, sizes, own.points, layout=Layout.BOXED),
            len(own.numbers),
        )
        self._block = piloted(metric, count, count, 0, build, self._trial)

    def add_own(self) -> None:
        """Add the edges within the part. A point meets only those after it in the leaves."""
        order = self._block.leaves.rows.ravel()[: len(self._own.numbers)]
        # Early points have the most to meet, so the cores need twice the groups to share the work.
        sets = groups(np.arange(len(order)), None, len(order), self._sizes)
        halves = [half for group in sets for half in np.array_split(group, 2) if len(half)]
        parallel(lambda places: self._visit(self._own, order[places], places), halves)

    def add_from(self, other: _Nodes) -> None:
        """Add the edges between another part and this one."""
        sets = groups(np.arange(len(other.numbers)), None, len(self._own.numbers), self._sizes)
        parallel(lambda rows: self._visit(other, rows, np.full(len(rows), -1)), sets)

    def _limits(self, block: Block) -> tuple[np.float32, np.float32]:
        """An edge has a lower bound below the first. An upper bound below the second proves one."""
        limit = block.coder.limit(np.array([self._eps]))[0]
        return limit, limit * np.float32(1 - 1e-5 if limit > 1e-20 else 0)

    def _trial(self, block: Block, pilot: np.ndarray) -> int:
        """The pairs of these points that the bounds leave open, of which each point meets half."""
        codes, (limit, surely) = block.coder(self._own.points.x[pilot]), self._limits(block)
        weights, unsure = codes.as_queries(), 0
        for leaf in range(len(block.leaves.tiles)):
            low = block.leaves.product(weights, leaf) + codes.values[:, -1:]
            high = low + block.leaves.widths(codes, np.arange(len(pilot))[:, None], leaf)
            unsure += int(np.count_nonzero((low < limit) & ~(high < surely)))
        return unsure // 2

    def _visit(self, nodes: _Nodes, rows: np.ndarray, places: np.ndarray) -> None:
        """Add the edges from the `rows` of `nodes` to the points after `places` in the leaves."""
        leaves, x, numbers = self._block.leaves, nodes.points.x[rows], nodes.numbers[rows]
        codes, limit = self._block.coder(x), self._limits(self._block)[0]
        queries = _Queries(x, numbers, places, codes, codes.as_queries())
        visit = np.arange(len(leaves.tiles)) >= (places[:, None] + 1) // leaves.size
        if (bounds := leaves.bounds(codes)) is not None:
            visit &= bounds < limit
        pending: list[_Pairs] = []
        held = 0
        for leaf in np.flatnonzero(visit.any(axis=0)).tolist():
            pulse()
            query = np.flatnonzero(visit[:, leaf])
            clusters = self._graph.roots(self._own.numbers[leaves.rows[leaf]])
            if (clusters == clusters[0]).all():
                query = query[self._graph.roots(numbers[query]) != clusters[0]]
            for part in spans(len(query), self._sizes.tile // leaves.size):
                pending.append(self._tile(queries, query[part], leaf))
                held += len(pending[-1].row)
                if 32 * held > self._sizes.tile:  # soon, as merged clusters save later work
                    self._add(queries, pending)
                    pending, held = [], 0
        if held:
            self._add(queries, pending)

    def _tile(self, queries: _Queries, query: np.ndarray, leaf: int) -> _Pairs:
        """Compare the queries at these indices with a leaf. Gives the pairs left to `_add`."""
        graph, leaves, own = self._graph, self._block.leaves, self._own.points.x
        rows, (limit, surely) = leaves.rows[leaf], self._limits(self._block)
        a, b = queries.numbers[query], self._own.numbers[rows]
        low = leaves.product(queries.weights.take(query, axis=0), leaf)
        norms, skipped = (
            queries.codes.values[query, -1:],
            queries.places[query] - leaf * leaves.size,
        )
        near, sure = low < limit - norms, None
        if len(inside := np.flatnonzero(skipped >= 0)):
            near[inside] &= np.arange(leaves.size) > skipped[inside, None]
        if _dense(near) and _dense(near := near & graph.apart(a, b)):
            sure = near & (
                low + leaves.widths(queries.codes, query[:, None], leaf) < surely - norms
            )
            if _dense(near := near & ~sure):
                self._refine(queries.x[query], own[rows], near, sure)
            near |= graph.add_matrix(a, b, sure)
            near &= graph.apart(a, b)
        i, j = np.divmod(np.flatnonzero(near), leaves.size)
        high = low[i, j] + leaves.widths(queries.codes, query[i], leaf, j)
        counted = np.zeros(len(i), bool) if sure is None else sure[i, j]
        return _Pairs(query[i], rows[j], counted, high < surely - norms[i, 0])

    def _add(self, queries: _Queries, pending: list[_Pairs]) -> None:
        """Give the graph those of the pairs that are edges."""
        graph, pairs = self._graph, _Pairs(*map(np.concatenate, zip(*pending)))
        a, b = queries.numbers[pairs.query], self._own.numbers[pairs.row]
        apart = np.flatnonzero(graph.roots(a) != graph.roots(b))
        a, b, query, row, counted, certain = (column[apart] for column in (a, b, *pairs))
        graph.count(a[certain & ~counted], b[certain & ~counted])
        counted |= certain
        # A certain edge between core nodes needs no distance, as only border nodes compare them.
        distance, rest = np.zeros(len(a)), ~(counted & graph.core[a] & graph.core[b])
        own = self._own.points.x
        distance[rest] = self._metric.distances(queries.x, query[rest], own, row[rest])
        edge = distance <= self._eps
        graph.count(a[edge & ~counted], b[edge & ~counted])
        graph.add(a[edge], b[edge], distance[edge])

    def _refine(self, x: np.ndarray, y: np.ndarray, unsure: np.ndarray, sure: np.ndarray) -> None:
        """Settle `unsure` pairs by fine bounds, a clump of near-copies at a time."""
        left = np.flatnonzero(unsure.any(axis=1))
        while DENSE * np.count_nonzero(unsure[left]) > unsure.size:
            centre = unsure[left].sum(axis=0).argmax()
            group, left = left[unsure[left, centre]], left[~unsure[left, centre]]
            fine = self._metric.fine_bounds(x[group], y[centre])
            bounds, eps = fine(y), np.full(len(group), self._eps)
            sure[group] |= unsure[group] & (bounds.high() < fine.limit(eps, surely=True)[:, None])
            unsure[group] &= ~sure[group] & ~(bounds.low > fine.limit(eps)[:, None])


def _dense(pairs: np.ndarray) -> bool:
    return bool(DENSE * np.count_nonzero(pairs) > pairs.size)


class _Graph:
    """Counts each node's neighbours, and merges core nodes in a union-find forest.

    An edge with an end that is not yet known to be core has to wait. If too many do, they are
    dropped, and a second pass finds them again when all core nodes are known.
    """

    def __init__(self, weight: np.ndarray, rank: np.ndarray, min_samples: int, room: int) -> None:
        """`rank` orders the nodes by id, and about `room` edges may wait."""
        self._weight, self._rank, self._min_samples = weight.astype(np.float64), rank, min_samples
        self._neighbours, self.core = self._weight.copy(), weight >= min_samples
        self._parent, self._room = np.arange(len(weight)), max(room, 4 * len(weight))
        self._waiting = [(self._parent[:0], self._parent[:0], np.empty(0))]
        self._held, self._lock = 0, threading.RLock()
        self._counting, self._dropping, self.complete = True, False, False

    def roots(self, nodes: np.ndarray) -> np.ndarray:
        """A number for each node's cluster so far. Only core nodes share one."""
        with self._lock:
            found = self._parent[nodes]
            while ((above := self._parent[found]) != found).any():
                found = above
            self._parent[nodes] = found
        return found

    def apart(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """For each of `a` and each of `b`, whether an edge between them could still matter."""
        return self.roots(a).astype(np.int32)[:, None] != self.roots(b).astype(np.int32)

    def count(self, a: np.ndarray, b: np.ndarray) -> None:
        """Count edges as neighbours of their two ends."""
        self._count(np.append(a, b), self._weight[np.append(b, a)])

    def add(self, a: np.ndarray, b: np.ndarray, distance: np.ndarray) -> None:
        """Add edges that have been counted."""
        with self._lock:
            self._place(a, b, distance)
            if self._held > self._room:
                self._settle()

    def add_matrix(self, a: np.ndarray, b: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Count and merge a matrix of edges. Gives those that `add` must still get."""
        if self._counting:
            ones = edges.astype(np.float64)
            self._count(a, ones @ self._weight[b])
            self._count(b, self._weight[a] @ ones)
        core_a, core_b = self.core[a][:, None], self.core[b]
        links = edges & core_a & core_b
        rest = edges & ~links
        while links.any():  # one link of each node merges most of them, and makes the rest needless
            i, j = np.flatnonzero(links.any(axis=1)), np.flatnonzero(links.any(axis=0))
            self._merge(a[i], b[links.argmax(axis=1)[i]])
            self._merge(a[links[:, j].argmax(axis=0)], b[j])
            links &= self.apart(a, b)
        return rest & (not self._dropping) if self._counting else rest & (core_a | core_b)

    def end_pass(self) -> None:
        """Note that every edge has been offered. Unless `complete` then, offer them again."""
        self.complete, self._counting, self._dropping = not self._dropping, False, False
        self._settle()

    def clusters(self) -> np.ndarray:
        """Each node's cluster, or NOISE."""
        cores = np.flatnonzero(self.core)
        cores = cores[np.argsort(self._rank[cores])]
        _, first, cluster = np.unique(self.roots(cores), return_index=True, return_inverse=True)
        found = np.full(len(self.core), NOISE)
        found[cores] = np.argsort(np.argsort(first))[cluster]
        border, core, _ = self._waiting[0]
        found[border] = found[core]
        return found

    def _count(self, nodes: np.ndarray, neighbours: np.ndarray) -> None:
        with self._lock:
            if self._counting:
                np.add.at(self._neighbours, nodes, neighbours)
                self.core[nodes] = self._neighbours[nodes] >= self._min_samples

    def _place(self, a: np.ndarray, b: np.ndarray, distance: np.ndarray) -> None:
        """Merge along the edges between core nodes, and let the others wait."""
        link = self.core[a] & self.core[b]
        self._merge(a[link], b[link])
        if not self._dropping:
            self._waiting.append((a[~link], b[~link], distance[~link]))
            self._held += len(self._waiting[-1][0])

    def _settle(self) -> None:
        """Make the waiting edges fewer. After counting, a border node needs only its shortest."""
        a, b, distance = map(np.concatenate, zip(*self._waiting))
        self._waiting, self._held = [], 0
        self._place(a, b, distance)
        a, b, distance = self._waiting[0]
        if self._counting:
            self._dropping = 2 * len(a) > self._room
            kept = np.arange(0 if self._dropping else len(a))
        else:
            a, b = np.where(self.core[a], b, a), np.where(self.core[a], a, b)
            shortest = np.full(len(self.core), np.inf)
            np.minimum.at(shortest, a[self.core[b]], distance[self.core[b]])
            kept = np.flatnonzero(self.core[b] & (distance == shortest[a]))
            kept = kept[np.argsort(self._rank[b[kept]])]
            kept = kept[np.unique(a[kept], return_index=True)[1]]
        self._waiting, self._held = [(a[kept], b[kept], distance[kept])], len(kept)

    def _merge(self, a: np.ndarray, b: np.ndarray) -> None:
        parent = self._parent
        with self._lock:
            while len(a):
                a, b = self.roots(a), self.roots(b)
                a, b = np.maximum(a, b)[a != b], np.minimum(a, b)[a != b]
                np.minimum.at(parent, a, b)
                while ((above := parent[parent[a]]) != parent[a]).any():  # keeps the trees shallow
                    parent[a] = above
