"""Step 3 of DROP: estimate what another round would gain, and stop when it would not pay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

WORKLOADS = ("knn", "smallest", "fastest")


@dataclass(frozen=True)
class Workload:
    """What k dimensions cost downstream."""

    cost: Callable[[float], float]
    timed: bool = False  # `cost` is in seconds; otherwise in work, as `basis.work` counts it
    slack: float = 0.03  # a gain below this share of k is not worth having, however large the table
    thorough: bool = False  # worth reading more rows for any gain

    @classmethod
    def named(cls, name: str, rows: int) -> "Workload":
        if name == "smallest":
            return cls(lambda k: 1e30 * k, slack=0.003, thorough=True)
        # All-rows k-NN: three operations a pair and dimension, at a quarter of a product's speed.
        return cls(lambda k: 12 * rows**2 * k if name == "knn" else 0)

    def worth_continuing(
        self, k: float, predicted: float, work: float, seconds: float, reads: bool = False
    ) -> bool:
        """The paper's equation 2: go on while the saving downstream exceeds a step's cost.

        A step that `reads` the table again costs far more than its arithmetic, so must gain more.
        """
        if k - predicted <= self.slack * k * (3 if reads and not self.thorough else 1):
            return False
        return self.cost(k) - self.cost(predicted) > (seconds if self.timed else work)


def expected_k(history: Sequence[tuple[int, float]], rows: int) -> float:
    """The k that a sample of `rows` should give, from the (rows, k) of the rounds so far.

    A sample's excess over the table's own k falls as 1 / rows, so that is the line to extend.
    With one point, the excess is taken to be k / rows of k.
    """
    last_rows, k = history[-1]
    slope = k * k / (1 + k / last_rows)
    if len(history) > 1 and history[-2][0] < last_rows:
        earlier_rows, earlier_k = history[-2]
        slope = max(earlier_k - k, 0) / (1 / earlier_rows - 1 / last_rows)
    return max(k - slope * (1 / last_rows - 1 / rows), 1)
