"""The steps of a join that run on the executors: pack, scan and merge."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..arithmetic import usable
from ..search.metric import Metric
from ..search.scan import Scan
from ..search.topk import Goal, Nearest, Neighbours, apart, id_order, whole_ids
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

    @property
    def wider(self) -> Goal:
        """The goal with room for one more result in a self-join, where a row finds itself."""
        return Goal((self.goal.k or 0) + self.own, self.goal.exclude)

    def pack_rows(self, batches: Batches) -> Batches:
        """Prepare a partition of the source, and pack it into parcels."""
        for batch in batches:
            for span in spans(len(batch), self.parcel // self.metric.model.d):
                yield pa.record_batch({"rows": [pickle.dumps(self._points(batch[span]))]})

    def pack_queries(self, batches: Batches) -> Batches:
        """Pack a block of queries into one parcel, without its NULL series."""
        if parts := [self._points(batch, query=not self.own) for batch in batches]:
            points = np.concatenate([x for x, _ in parts])
            ids, kept = pa.concat_arrays([ids for _, ids in parts]), usable(points)
            yield pa.record_batch({"queries": [pickle.dumps((points[kept], ids.filter(kept)))]})

    def scan(self, batches: Batches) -> Batches:
        """Search one partition's rows, and yield its candidates for each block of queries."""
        streams: dict[int, tuple[pa.Array, Scan]] = {}
        with models.errors_from("knn_join"), one_blas_thread():
            for batch in batches:
                for rows, queries, block in zip(
                    batch["rows"], batch["queries"], batch["block"].to_pylist()
                ):
                    if block not in streams:
                        points, ids = _unpacked(queries)
                        streams[block] = ids, Scan(self.metric, points, self.wider)
                    streams[block][1].feed(*_unpacked(rows))
        for block, (ids, stream) in streams.items():
            # Not `result`: a row that `exclude` passes over here may stand once all are merged.
            parcel = pickle.dumps((ids, stream.finished().trim()))
            yield pa.record_batch({"block": pa.array([block], pa.int32()), "found": [parcel]})

    def merge(self, batches: Batches) -> Batches:
        """Merge all partitions' candidates for one block of queries into its results."""
        nearest = None
        for parcel in (parcel for batch in batches for parcel in batch["found"]):
            queries, found = _unpacked(parcel)
            nearest = nearest or Nearest(self.wider, np.full(len(queries), np.inf))
            _add(nearest, found)
        if nearest is None or not len((found := nearest.trim()).query):
            return
        nearest = Nearest(self.goal, np.full(len(queries), np.inf))
        _add(nearest, self._others(found, queries) if self.own else found)
        if len((found := nearest.result()).query):
            columns = [queries.take(found.query), found.ids, found.distance, found.rank]
            yield pa.record_batch(columns, ["query_id", "id", "distance", "rank"])

    def _others(self, found: Neighbours, queries: pa.Array) -> Neighbours:
        """Without the ids that each query excludes, or else its nearest row of its own id."""
        own = queries.take(found.query)
        if (exclude := self.goal.exclude) is not None:
            return found.take(np.flatnonzero(apart(whole_ids(own), whole_ids(found.ids), exclude)))
        same = np.flatnonzero(
            np.equal(*id_order(pa.concat_arrays([own, found.ids])).reshape(2, -1))
        )
        first = same[np.unique(found.query[same], return_index=True)[1]]
        return found.take(np.delete(np.arange(len(own)), first))

    def _points(self, rows: pa.RecordBatch, query: bool = False) -> tuple[np.ndarray, pa.Array]:
        with models.errors_from("knn_join"), one_blas_thread():
            steps = self.metric.model.preparation
            prepared = frames.batch(rows).prepared(steps, self.subject, query)
            return self.metric.points(prepared), rows["id"]


def _add(nearest: Nearest, found: Neighbours) -> None:
    nearest.add(found.query, np.arange(len(found.query)), found.distance, found.ids)


def _unpacked(parcel: pa.BinaryScalar) -> Any:
    return pickle.loads(parcel.as_buffer())
