"""Step 1 of DROP: sample rows, and pairs of rows, uniformly from the whole table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import limits
from ..arithmetic import blocks, first_equal, norms, usable
from ..errors import TooFewSeries, keyword
from ..preparation import Preparation
from ..source import Batch

# The sizes of successive reads from a table. Each is made only if the one before did not suffice.
DRAWS = (8_192, 32_768, 262_144)

# Reads that many rows uniformly, or all there are: their positions in the table, and the rows.
Draw = Callable[[int], tuple[np.ndarray, np.ndarray]]
Pairs = tuple[np.ndarray, np.ndarray]


def with_surplus(size: int) -> float:
    """The mean size to ask of a Bernoulli sample, so that it is almost never below `size`.

    The margin is six standard deviations.
    """
    return size + 6 * size**0.5


def require_two(found: int, sampled: int, total: int) -> None:
    """Raise `TooFewSeries` unless at least 2 usable series were `found` in the `sampled` rows."""
    if found < 2:
        among = f"{total:,} rows" if sampled >= total else f"{sampled:,} sampled rows"
        error = TooFewSeries(
            f"needs at least 2 usable series and found {found} in {among}; "
            "a NULL series does not count, nor one with a gap under " + keyword("missing", "'skip'")
        )
        error.found = found
        raise error


@dataclass(frozen=True)
class Sample:
    """A uniform sample of a table, with its NULL series left out of `rows` and only counted."""

    rows: np.ndarray
    skipped: int

    @property
    def size(self) -> int:
        """The number of rows that were sampled, NULL series included."""
        return len(self.rows) + self.skipped


class Pool:
    """The rows read from a table so far, which serve many independent samples of the whole table.

    Reading is slow, so rows are read in a few large draws and shuffled. A sample picks slots from
    `range(total)`. A slot that was picked before keeps its row, and a new slot gets the next unused
    row. Samples therefore overlap just as often as they would if each were read from the table.
    """

    def __init__(self, draw: Draw, total: int, rng: np.random.Generator) -> None:
        self.total, self.rng = total, rng
        self._draw, self._sizes = draw, [*DRAWS[1:], total]
        self._positions, self.rows = draw(DRAWS[0])
        if total <= DRAWS[0] or len(self.rows) > total:
            self.total = len(self.rows)  # a view may change between its count and its rows
        self._order = self._shuffled(self._positions)
        self._used = 0
        # The same seed draws nearly the same rows first from a table that has changed little.
        self.first_draw = self.rows

    @classmethod
    def of_array(cls, rows: np.ndarray, rng: np.random.Generator) -> Pool:
        """A pool of a table that is already in memory."""
        return cls(lambda _: (np.arange(len(rows)), rows), len(rows), rng)

    @property
    def d(self) -> int:
        """The length of a row."""
        return self.rows.shape[1]

    @property
    def whole(self) -> bool:
        """Whether every row of the table has been read."""
        return len(self.rows) >= self.total

    @property
    def unused(self) -> float:
        """How many new rows samples can take before the table must be read again."""
        return np.inf if self.whole else len(self.rows) - self._used

    def grow(self) -> bool:
        """Read more rows; False if there are no more, or no room for them."""
        if self.whole or not self._sizes:
            return False
        size = self._sizes.pop(0)
        while size <= len(self.rows):
            size = self._sizes.pop(0)
        if min(size, self.total) * self.d > limits.SAMPLE // 2:
            return False
        positions, rows = self._draw(size)
        if size >= self.total:
            self._positions, self.rows, self._order = positions, rows, self._shuffled(positions)
            self.total = len(rows)
            return True
        new = np.flatnonzero(~np.isin(positions, self._positions))
        self._order = np.concatenate([self._order, len(self.rows) + self._shuffled(positions[new])])
        self._positions = np.concatenate([self._positions, positions[new]])
        self.rows = np.concatenate([self.rows, rows[new]])
        return len(new) > 0

    def sample(self, count: int) -> Sample:
        """About `count` usable rows, none twice. It samples more where most series are NULL."""
        asked = count
        while True:
            sampled = self._pick(min(asked, self.total), replace=False)  # may grow `self.rows`
            rows = self.rows[sampled]
            good = usable(rows)
            if 2 * good.sum() >= count or len(rows) < asked or asked >= self.total:
                require_two(int(good.sum()), len(rows), self.total)
                return Sample(rows if good.all() else rows[good], int((~good).sum()))
            asked *= 4

    def pairs(self, count: int) -> Pairs:
        """Indices into `rows` of about `count` independent pairs, mostly of unequal rows."""
        a, b = self._pick_pairs(count)
        if self._differ(a[:32], b[:32]).sum() >= 24:  # Most of the first few differ.
            return a, b
        asked = count
        while not self.whole:
            good = self._differ(a, b)
            if 2 * good.sum() >= count or len(a) < asked:
                return a[good], b[good]
            asked *= 4
            a, b = self._pick_pairs(asked)
        return self._pairs_of_distinct_rows(count)

    def all_pairs(self, most: int) -> Pairs | None:
        """Every pair in the table, if there are at most `most`."""
        if not self.whole or self.total * (self.total - 1) // 2 > most:
            return None
        a, b = np.triu_indices(len(self.rows), 1)
        return self._order[a], self._order[b]

    def _shuffled(self, positions: np.ndarray) -> np.ndarray:
        # Rows arrive in an order that varies with the threads; their positions do not.
        return self.rng.permutation(np.argsort(positions))

    def _pick(self, count: int, replace: bool) -> np.ndarray:
        """Indices of `count` random rows, or fewer if no more can be read."""
        slots = self.rng.choice(self.total, count, replace=replace)
        if self.whole:
            return self._order[slots]
        new = slots >= self._used
        _, first, which = np.unique(slots[new], return_index=True, return_inverse=True)
        while len(first) > self.unused and self.grow():
            pass
        if self.whole:
            return self._order[slots]
        slots[new] = self._used + np.argsort(np.argsort(first))[which]  # in order of appearance
        self._used = min(self._used + len(first), len(self.rows))
        # If the rows ran out, stop at the first slot without one, so as to favour no slot.
        served = np.logical_and.accumulate(slots < self._used)
        return self._order[slots[served]]

    def _pick_pairs(self, count: int) -> Pairs:
        sampled = self._pick(2 * count, replace=True)
        return sampled[0 : len(sampled) - 1 : 2], sampled[1::2]

    def _differ(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        found = np.empty(len(a), bool)
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(len(a), self.d):
                found[block] = norms(self.rows[a[block]] - self.rows[b[block]]) > 0
        return found

    def _pairs_of_distinct_rows(self, count: int) -> Pairs:
        """Uniform pairs of unequal rows, for a table in which most rows are equal."""
        rows = self._order[usable(self.rows)[self._order]]
        _, group, sizes = np.unique(
            first_equal(self.rows[rows]), return_inverse=True, return_counts=True
        )
        if len(sizes) < 2:
            return rows[:0], rows[:0]
        order = np.argsort(group, kind="stable")
        rows, size, start = rows[order], sizes[group[order]], (sizes.cumsum() - sizes)[group[order]]
        partners = len(rows) - size
        a = self.rng.choice(len(rows), count, p=partners / partners.sum())
        b = self.rng.integers(partners[a])
        return rows[a], rows[b + (b >= start[a]) * size[a]]  # `b` skips the group of `a`.


def pool_of(
    draw: Callable[[int], Batch],
    total: int,
    preparation: Preparation,
    seed: int,
    subject: str,
    first: Batch | None = None,
) -> Pool:
    """A pool of a table's prepared rows. `first` is a draw that was made already."""
    waiting = [] if first is None else [first]

    def prepared(size: int) -> tuple[np.ndarray, np.ndarray]:
        batch = waiting.pop() if waiting else draw(size)
        limits.require_sample(len(batch.positions) * preparation.d)
        return batch.positions, batch.prepared(preparation, subject)

    return Pool(prepared, total, np.random.default_rng(seed))
