"""Search among rows that are in memory: sweep their codes, then measure the candidates."""

from collections.abc import Callable, Iterator

import numpy as np

from ..arithmetic import first_equal
from .clumps import clumps
from .coders import Coders, Effort
from .codes import BLOCK, Asked, Coder
from .filters import id_order, whole_ids
from .goal import Goal, Rule
from .kernels.records import ERROR, SIZE, STEP, Hits, Sieve
from .leaves import Leaves
from .points import Lazy, Points
from .sizes import Sizes
from .sweep import Sweep
from .topk import Nearest


class _Coded:
    """Some rows of a block, in leaves."""

    def __init__(
        self,
        coder: Coder,
        codes: np.ndarray,
        rows: np.ndarray,
        keys: list[np.ndarray],
        boxed: bool,
        sizes: Sizes,
    ) -> None:
        """There is a code for each of `rows`. Unless near ones are `boxed`, they go by a key."""
        order = np.argsort(keys[0][rows], kind="stable") if keys else np.arange(len(rows))
        self.coder = coder
        self.leaves = Leaves.of(codes, None if boxed and coder.boxes else order, sizes)
        self.leaves.positions[:] = rows[self.leaves.positions]
        self._ranges: tuple[object, list[list[np.ndarray]]] = None, []

    def closed(self, sieve: Sieve) -> Iterator[np.ndarray]:
        """For each condition, [leaf, query]: whether it refuses all rows."""
        known, ranges = self._ranges
        if known is not sieve.keys:  # keys are numbered anew for each set of queries
            starts = np.arange(0, len(self.leaves.positions), self.leaves.size)
            ranges = [
                [end.reduceat(key, starts)[:, None] for end in (np.minimum, np.maximum)]
                for key in (key[self.leaves.positions] for key in sieve.keys)
            ]
            self._ranges = sieve.keys, ranges
        for at, (least, most) in enumerate(ranges):
            low, high = sieve.ranges[:, at].T.copy()
            if sieve.inside[at]:
                yield (most < low) | (high < least)
            elif (most - least).view(np.uint64).min() <= (high - low).view(np.uint64).max():
                yield (low <= least) & (most <= high)


class Block:
    """Points with their codes in leaves. Several threads may search it at once."""

    def __init__(
        self,
        coder: Coder,
        points: Points,
        goal: Goal,
        sieve: Sieve,
        sizes: Sizes,
        boxed: bool = False,
    ) -> None:
        """Unless near rows are `boxed`, rows with like keys share a leaf."""
        self.coder, self.points, self._sizes = coder, points, sizes
        codes, tested = coder(points.x), (rule for rule in goal.rules if rule is not Rule.ONE_PER)
        keys = [
            key for rule, key in zip(tested, sieve.keys) if rule not in (Rule.OTHER, Rule.APART)
        ]
        rows, kinds = np.arange(len(points)), sieve.groups[: goal.one_per is not None]
        if goal.k and not len(sieve.lists):
            rows = _without_surplus_duplicates(points, codes, [*keys, *kinds], goal)
        self._clumps: list[_Coded] = []
        if len(rows) >= sizes.clumped:
            for own, members in list(clumps(coder, points, codes, rows)):
                coded = _Coded(own, own(points.take(members).x), members, keys, boxed, sizes)
                self._clumps.append(coded)
                rows = np.setdiff1d(rows, members, assume_unique=True)
        codes = codes if len(rows) == len(codes) else codes[rows]
        self._rest = _Coded(coder, codes, rows, keys, boxed, sizes)

    def search(
        self,
        nearest: Nearest,
        queries: np.ndarray,
        asked: Asked,
        sieve: Sieve,
        floor: float = -np.inf,
    ) -> int:
        """Add each query's nearest rows to `nearest`. Gives the pairs that had to be measured.

        A query is given up once its radius is below `floor`.
        """

        def visit(rows: _Coded, asked: Asked, skipping: np.ndarray | None = None) -> int:
            sweep = Sweep(rows.coder, asked, nearest.radius, nearest.goal.count, sieve, self._sizes)
            closed = list(rows.closed(sieve))
            if skipping is not None:
                closed.append(np.broadcast_to(skipping, (len(rows.leaves), len(queries))))
            for batch in sweep.over(rows.leaves, closed, floor):
                batch = batch._replace(slot=rows.leaves.positions[batch.slot])
                for hits, x, index in self._with_rows(sweep, batch):
                    hits = sweep.measured_by(x, index, hits.slot, queries, hits)
                    nearest.add(hits.query, hits.slot, hits.low, self.points)
                np.minimum(sweep.radius, nearest.radius, out=sweep.radius)
            nearest.give_up(sweep.radius < floor)
            return sweep.measured

        measured = visit(self._rest, asked)
        if self._clumps:
            # Seen from afar, a clump's rows are all alike, so a query visits the nearest one first.
            first = np.argmin([clump.coder.centred(queries)[1] for clump in self._clumps], axis=0)
            coded = [clump.coder.queries(queries) for clump in self._clumps]
            for later in (False, True):
                for number, clump in enumerate(self._clumps):
                    if not (skipping := (first == number) == later).all():
                        measured += visit(clump, coded[number], skipping)
        return measured

    def _with_rows(self, sweep: Sweep, hits: Hits) -> Iterator[tuple[Hits, np.ndarray, np.ndarray]]:
        """Some hits at a time, with a matrix that has their rows, and their indices in it."""
        if not isinstance(x := self.points.x, Lazy):
            yield hits, x, hits.slot
            return
        size = len(sweep.radius)  # the likeliest come first, and may spare making many others
        while len(hits.slot):
            some, size = hits.take(slice(size)), max(BLOCK // x.d, 1)
            rows, index = np.unique(some.slot, return_inverse=True)
            yield some, x[rows], index
            hits = sweep.within(hits.take(slice(len(some.slot), None)))


def piloted(
    coders: Coders,
    rows: int,
    queries: int,
    need: int,
    build: Callable[[Coder], Block],
    trial: Callable[[Block, np.ndarray], int],
) -> Block:
    """A block whose coder was chosen after seeing how a few queries fared with the basis.

    `trial` searches a block for the queries at some indices, and gives the pairs that it measured.
    """
    block = build(coders.chosen(rows, queries, Effort()))
    if not block.coder.reduces:
        return block
    pilot = np.arange(0, queries, queries // coders.sizes.pilot + 1)
    effort = Effort(len(pilot) * rows, trial(block, pilot), 8 * len(pilot) * need)
    if coders.chosen(rows, queries, effort) is block.coder:
        return block
    del block  # so that two sets of codes are never held at once
    return build(coders.full)


def _without_surplus_duplicates(
    points: Points, codes: np.ndarray, keys: list[np.ndarray], goal: Goal
) -> np.ndarray:
    """The rows to keep. Those with equal series and `keys` tie, so only their lowest ids matter."""
    zones = [key for rule, key in zip(goal.rules, points.keys) if rule is Rule.APART]
    need = goal.depth + goal.rules.count(Rule.OTHER) + len(zones) * (2 * (goal.zone or 0) + 1)
    enough, place = need + 8, np.arange(len(points))  # a few too many cost less than finding them
    # Duplicates have equal codes, and few other rows agree on the sum of these numbers.
    marks = codes[:, [STEP, SIZE]].sum(axis=1, dtype=np.float64)
    marks = np.sort(marks[np.isfinite(codes[:, ERROR])])
    if len(marks) <= enough or not (marks[enough:] == marks[:-enough]).any():
        return place
    if zones or goal.exclude is not None:  # they count ids, and several rows may have one
        repeats = (np.unique_counts(whole_ids(ids)).counts for ids in (points.ids, *zones))
        need *= max(int(counts.max()) for counts in repeats)
    columns = np.vstack([*keys, first_equal(points.x)])
    order = np.lexsort((id_order(points.ids), *columns))
    starts = np.append(True, (np.diff(columns[:, order]) != 0).any(axis=0))
    return np.sort(order[place - np.maximum.accumulate(place * starts) < need])
