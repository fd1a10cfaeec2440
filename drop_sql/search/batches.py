"""From a source's batches to points. A bad series is an error only where it could have counted."""

from collections.abc import Iterable

import numpy as np

from ..source import Batch
from .filters import answerable, first_allowed, sieve_of
from .goal import Goal
from .metric import Metric
from .points import Points

Readers = Iterable[tuple[Goal, Points]]  # queries that will meet some rows, and what they look for


def unchecked(metric: Metric, batch: Batch) -> tuple[Points, np.ndarray]:
    """The points, in which a bad series is NULL, and a mask of those."""
    prepared = metric.preparation.unchecked(batch.series)
    bad = metric.preparation.refused(batch.series, prepared)
    return Points(metric.points(prepared), batch.ids, batch.keys), bad


def points_of(
    metric: Metric, batch: Batch, subject: str, query: bool = False, readers: Readers | None = None
) -> Points:
    """Raises for a bad series, unless the filters of all `readers` refuse it.

    `subject` and `query` are as in `Batch.prepared`.
    """
    points, mask = unchecked(metric, batch)
    if len(bad := np.flatnonzero(mask)) and readers is not None:
        rows, found = points.take(bad), None
        for goal, queries in readers:
            sieve = sieve_of(goal, queries.take(answerable(goal, queries)), rows)
            if found := first_allowed(sieve, np.arange(len(bad))):
                break
        bad = bad[found[1] :] if found else bad[:0]
    if len(bad):
        batch.take(bad[:1]).prepared(metric.preparation, subject, query)
    return points
