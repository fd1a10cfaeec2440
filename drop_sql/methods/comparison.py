"""Every method on the same rows: its size, its time, and what it does to neighbours and labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arithmetic import distances, usable
from ..errors import OverLimit
from ..fitting.options import Options
from ..fitting.sample import DRAWS
from ..model import Model
from ..search.goal import Goal
from ..search.join import join
from ..search.metric import Metric
from ..search.points import Points
from ..series import Series
from ..source import OTHER_ROWS, ArraySource, Batch, Source
from .fitting import fit_source

NUMBERS = 2**24  # in the rows that are compared, rows × d
QUERIES = 1_000  # rows whose neighbours are looked for
HELD_OUT = 2_000  # rows that are classified
FOLDS = 5  # at most one labelled row in this many is held out at a time
UNLABELLED = -1


class Score(NamedTuple):
    """One method's figures: see docs/compare.md."""

    method: str
    k: int | None = None
    tlb: float | None = None
    seconds: float | None = None
    mse: float | None = None
    knn_recall: float | None = None
    accuracy: float | None = None
    raw_accuracy: float | None = None
    rows_compared: int | None = None
    note: OverLimit | None = None  # why there are no figures


def compare(
    table: Source, options: Options, methods: Sequence[str], neighbours: int
) -> list[Score]:
    """A score for each method. Accuracy needs a table whose batches have labels."""
    rng = np.random.default_rng(options.seed)
    batch, labels = _sample(table, options.length, rng)
    sample = ArraySource(batch.series, options.seed, batch.ids)
    # This fit learns the preparation, and its basis speeds up the searches on the full series.
    guide = fit_source(sample, replace(options, method="drop"))
    x = batch.prepared(guide.preparation, OTHER_ROWS)
    x, labels = x[good := usable(x)], labels[good]
    plain, raw = replace(options, normalize="none", missing="skip", length=None), Metric(guide)

    queries, count = rng.permutation(len(x))[:QUERIES], min(neighbours, len(x) - 1)
    reach = distances(x, queries, x, _others(raw, x, queries, count)[:, -1])
    folds = _folds(labels, rng)
    raw_accuracy = _accuracy([raw] * len(folds), x, labels, folds)

    def score(method: str) -> Score:
        model = _fit(x, replace(plain, method=method))
        found = _others(Metric(model, exact=False), x, queries, count)
        true = distances(x, queries.repeat(count), x, found.ravel()).reshape(found.shape)
        recall = float(np.mean(true <= reach[:, None]))  # by distance, so that ties count
        mse = float(np.mean(model.residual(x) ** 2) / model.d)
        sized = replace(plain, method=method, k=model.k)
        unseen = (Metric(_fit(np.delete(x, fold, axis=0), sized), exact=False) for fold in folds)
        accuracy = _accuracy(unseen, x, labels, folds)
        return Score(method, model.k, model.tlb, model.seconds, mse, recall, accuracy)

    scores = []
    for method in methods:
        try:
            scores.append(score(method))
        except OverLimit as refusal:
            scores.append(Score(method, note=refusal))
    return [each._replace(raw_accuracy=raw_accuracy, rows_compared=len(x)) for each in scores]


def _fit(x: np.ndarray, options: Options) -> Model:
    return fit_source(ArraySource(Series.of(x), options.seed), options)


def _sample(
    table: Source, length: int | None, rng: np.random.Generator
) -> tuple[Batch, np.ndarray]:
    """All rows in the table's order, or a uniform sample that holds `NUMBERS` at most."""
    batch = table.sample(DRAWS[0])
    channels = batch.series.channels
    resampled = (length or 1) * (1 if channels is None else int(channels.lengths.max(initial=1)))
    most = NUMBERS // max(resampled, int(batch.series.lengths.max(initial=1)))
    if min(most, table.rows) > DRAWS[0]:
        batch = table.sample(DRAWS[1])
    order = np.argsort(batch.positions)
    rows = order[np.sort(rng.permutation(len(order))[: min(most, DRAWS[1])])]
    return batch.take(rows), _classes(batch.labels, len(order))[rows]


def _classes(labels: pa.Array | None, rows: int) -> np.ndarray:
    """A number for each label."""
    numbers: dict[str | None, int] = {None: UNLABELLED}
    texts = [None] * rows if labels is None else labels.to_pylist()
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts], int)


def _nearest(metric: Metric, points: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each query, the indices of its `count` nearest points."""
    rows, asked = ([Points(x, pa.array(np.arange(len(x))))] for x in (points, queries))
    found = [near.ids.to_numpy() for _, near in join(metric, rows, asked, Goal(count))]
    return np.concatenate(found).reshape(len(queries), count)


def _others(metric: Metric, x: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """The neighbours of the rows at the indices `queries`, without those rows themselves."""
    points = metric.points(x)
    found = _nearest(metric, points, points[queries], count + 1)
    own_last = np.argsort(found == queries[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, own_last[:, :count], axis=1)


def _folds(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Sets of labelled rows to hold out in turn; none if too few would be left to fit on."""
    labelled = rng.permutation(np.flatnonzero(labels != UNLABELLED))
    if len(labelled) < 3:
        return []
    tested = labelled[:HELD_OUT]
    return np.array_split(tested, min(-(-FOLDS * len(tested) // len(labelled)), len(tested)))


def _accuracy(
    metrics: Iterable[Metric], x: np.ndarray, labels: np.ndarray, folds: list[np.ndarray]
) -> float | None:
    """The share of held-out rows that have the label of their nearest row outside their fold."""
    right = []
    for metric, fold in zip(metrics, folds):
        known, points = np.setdiff1d(np.flatnonzero(labels != UNLABELLED), fold), metric.points(x)
        nearest = _nearest(metric, points[known], points[fold], 1)[:, 0]
        right.append(labels[known[nearest]] == labels[fold])
    return float(np.concatenate(right).mean()) if right else None
