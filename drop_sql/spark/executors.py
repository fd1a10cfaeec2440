"""The steps of a join that run on the executors: pack, scan and merge."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..search.batches import points_of
from ..search.filters import answerable
from ..search.goal import Goal
from ..search.metric import Metric
from ..search.points import Points
from ..search.scan import Scan
from ..search.topk import Nearest
from ..threads import one_blas_thread, spans
from . import frames, models

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Search:
    """A join's settings, with its steps as functions for `mapInArrow`.

    Rows travel in parcels: many rows pickled into one binary value.
    """

    metric: Metric
    subject: str
    goal: Goal
    own: bool  # the queries are the rows themselves
    parcel: int  # numbers in a parcel of rows

    def pack_rows(self, batches: Batches) -> Batches:
        """Pack a partition of the source into parcels."""
        for batch in batches:
            for span in spans(len(batch), self.parcel // self.metric.model.d):
                rows = batch.take(np.arange(span.start, span.stop))  # a slice keeps all its batch
                yield pa.record_batch({"rows": [pickle.dumps(rows)]})

    def pack_queries(self, batches: Batches) -> Batches:
        """Prepare a block of queries, and pack into one parcel those that can have neighbours."""
        with models.errors_from("knn_join"), one_blas_thread():
            parts = [self._points(batch, query=not self.own) for batch in batches]
        if parts:
            queries = Points.joined(parts)
            parcel = pickle.dumps(queries.take(answerable(self.goal, queries)))
            yield pa.record_batch({"queries": [parcel]})

    def scan(self, batches: Batches) -> Batches:
        """Search one partition's rows, and yield its candidates for each block of queries."""
        scans: dict[int, Scan] = {}
        with models.errors_from("knn_join"), one_blas_thread():
            for batch in batches:
                for rows, queries, block in zip(
                    batch["rows"], batch["queries"], batch["block"].to_pylist()
                ):
                    if block not in scans:
                        scans[block] = Scan(self.metric, _unpacked(queries), self.goal)
                    readers = [(self.goal, scans[block].queries)]
                    scans[block].feed(self._points(_unpacked(rows), readers=readers))
        for block, scan in scans.items():
            # Not `result`: a row that `exclude` passes over here may stand once all are merged.
            parcel = pickle.dumps((scan.queries.ids, scan.finished().trim()))
            yield pa.record_batch({"block": pa.array([block], pa.int32()), "found": [parcel]})

    def merge(self, batches: Batches) -> Batches:
        """Merge all partitions' candidates for one block of queries into its results."""
        nearest = None
        for parcel in (parcel for batch in batches for parcel in batch["found"]):
            queries, found = _unpacked(parcel)
            nearest = nearest or Nearest(self.goal, np.full(len(queries), np.inf))
            nearest.merge(found)
        if nearest and len((found := nearest.result()).query):
            columns = [queries.take(found.query), found.ids, found.distance, found.rank]
            yield pa.record_batch(columns, ["query_id", "id", "distance", "rank"])

    def _points(self, rows: pa.RecordBatch, **how: Any) -> Points:
        """From a frame of `id`, `series` and the keys."""
        points = points_of(
            self.metric,
            replace(frames.batch(rows), keys=tuple(rows.columns[2:])),
            self.subject,
            **how,
        )
        return replace(points, ids=rows["id"])


def _unpacked(parcel: pa.BinaryScalar) -> Any:
    return pickle.loads(parcel.as_buffer())
