"""Step 3 of DROP: estimate what another round would gain, and stop when it would not pay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

WORKLOADS = ("knn", "smallest", "fastest")
SEARCHES = 20  # of all rows, that 'knn' reckons with: a model is stored, and used again and again


@dataclass(frozen=True)
class Workload:
    """The work that will be done on the reduced rows, as its `cost` for k dimensions."""

    cost: Callable[[float], float]
    timed: bool = False  # `cost` is in seconds; otherwise in work, as `basis.work` counts it
    slack: float = 0.03  # a gain below this share of k is not worth having, however large the table
    thorough: bool = False  # whether any gain is worth reading the table again

    @classmethod
    def named(cls, name: str, rows: int) -> Workload:
        """One of `WORKLOADS`, on a table of `rows`."""
        if name == "smallest":
            return cls(lambda k: 1e30 * k, slack=0.003, thorough=True)
        # k-NN of all rows takes 3 operations for each pair and dimension, each 4 times as slow as
        # in a matrix product. 'fastest' counts no later work at all.
        return cls(lambda k: SEARCHES * 12 * rows**2 * k if name == "knn" else 0)

    def worth_continuing(
        self, k: float, predicted: float, work: float, seconds: float, reads: bool = False
    ) -> bool:
        """Whether lowering k to `predicted` saves more than it costs (the paper's equation 2).

        The step costs `work`, or `seconds`. One that `reads` the table again costs far more than
        its arithmetic, so it must gain three times as much.
        """
        if k - predicted <= self.slack * k * (3 if reads and not self.thorough else 1):
            return False
        return self.cost(k) - self.cost(predicted) > (seconds if self.timed else work)


def expected_k(history: Sequence[tuple[int, float]], rows: int) -> float:
    """The k that a sample of `rows` should give, from the (rows, k) of the rounds so far.

    A sample needs more components than the whole table does, and the excess falls as 1 / rows. So
    this extends the line through the last two rounds. After only one round, it assumes that the
    excess is the share k / rows of k.
    """
    last_rows, k = history[-1]
    slope = k * k / (1 + k / last_rows)
    if len(history) > 1 and history[-2][0] < last_rows:
        earlier_rows, earlier_k = history[-2]
        slope = max(earlier_k - k, 0) / (1 / earlier_rows - 1 / last_rows)
    return max(k - slope * (1 / last_rows - 1 / rows), 1)
