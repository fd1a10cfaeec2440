"""A recording as a source. Its rows are windows, which the job makes from the samples.

It offers the reads that `SqlSource` does, so whatever works on a table works on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.catalog.columns import is_series
from drop_sql.catalog.names import Entry, quoted
from drop_sql.catalog.record import Record
from drop_sql.errors import BadSeries, shown
from drop_sql.recordings.windows import Windows
from drop_sql.search.filters import numbered
from drop_sql.search.goal import Rule
from drop_sql.series import Series
from drop_sql.source import Batch
from drop_sql.threads import parallel

from ..recordings import columns
from ..recordings.loading import Loaded, Loader
from ..recordings.recording import Recording
from ..runtime.job import Derived, Gate, Job, Read, Sink
from ..runtime.rows import select
from ..sources import among
from ..sources.ids import IdType, id_column
from ..sources.relations import Relation
from ..sources.sizes import ReadSizes
from ..sources.source import listed_keys
from .cache import Indexes

BATCH = 2**20  # numbers in the windows that are made at a time

Chosen = Callable[[Job, pa.Array], dict[int, np.ndarray]]  # for each list, its sorted windows


@dataclass(frozen=True, eq=False)
class WindowRead(Derived):
    """A read of all windows, or of those in some lists."""

    source: WindowSource
    chosen: Chosen | None


class WindowSource:
    """The windows of some recordings. Python knows each by a whole number: see `Windows.ids`."""

    ids = IdType("BIGINT")

    def __init__(
        self,
        recording: Recording,
        length: int,
        step: int,
        fills: bool,
        sizes: ReadSizes,
        rules: Sequence[Rule] = (),
        entry: Entry | None = None,
        grouped: bool = False,
    ) -> None:
        """A table's samples are kept between calls for as long as the model `entry` lasts."""
        recording.require_exact_times()
        self.recording, self.length, self.step, self.sizes = recording, length, step, sizes
        self._rules, self._entry, self._fills = rules, entry, fills
        self.grouped = grouped  # by the first column of `per`
        self._loader = Loader(recording, length, step, fills, grouped)
        self.stages = self._loader.stages(digests=entry is not None)

    @classmethod
    def of_model(
        cls,
        function: str,
        relation: Relation,
        entry: Entry,
        record: Record,
        sizes: ReadSizes,
        rules: Sequence[Rule],
    ) -> WindowSource:
        """The relation as the recordings that a model was fitted on."""
        steps = record.model.preparation
        recording = Recording.as_fitted(
            function, relation, record.origin, steps.channels is not None
        )
        fills = steps.missing == "interpolate"
        return cls(recording, steps.length, record.origin.step or 1, fills, sizes, rules, entry)

    @property
    def relation(self) -> Relation:
        """The one that has the samples."""
        return self.recording.relation

    @property
    def zone(self) -> int:
        """The `exclude` that passes over exactly the windows that share a sample."""
        return (self.length - 1) // self.step

    def require_length(self, patterns: Series, record: Record) -> None:
        """Refuse a pattern that is not as long as the windows, and say how to search for it."""
        lengths = patterns.split().lengths
        if len(odd := lengths[(lengths != self.length) & (lengths > 0)]):
            name, source = quoted(f"{record.name}_{odd[0]}"), quoted(record.origin.source)
            raise BadSeries(
                f"model '{record.name}' has windows of length {self.length}, not {odd[0]}; fit "
                f"another for such patterns: drop_fit({source}, {self.recording.as_arguments()}, "
                f"length := {odd[0]}, normalize := '{record.model.preparation.normalize}', "
                f"model := {name})"
            )

    def is_like(self, relation: Relation) -> bool:
        """Whether a relation has samples in the same columns, and is no table of series."""
        found = map(relation.find, (*self.recording.values, self.recording.time))
        return all(column and not is_series(relation.columns[column]) for column in found)

    # In the job.

    def loaded(self, job: Job) -> Loaded:
        """The samples, which are read once in a job, and not at all if the last ones still hold."""
        if self not in job.kept:
            job.kept[self] = self._cached(job)
        return job.kept[self]

    def windows(self, job: Job) -> Windows:
        """See `loaded`."""
        return self.loaded(job).windows

    def labels(self, job: Job, windows: np.ndarray) -> tuple[pa.Array, tuple[pa.Array, ...]]:
        """The ids of these windows, and their keys: `per`, or for `before` both their times."""
        loaded = self.loaded(job)

        def key(rule: Rule) -> pa.Array:
            if rule is Rule.ONE_PER:  # a recording whose `per` is NULL is still one recording
                return pa.array(loaded.windows.recording_of(windows))
            if rule is not Rule.BEFORE:
                return loaded.pers.take(loaded.windows.recording_of(windows))
            return pa.StructArray.from_arrays(
                [*loaded.windows.times(windows).copy()], ["start", "stop"]
            )

        return pa.array(loaded.windows.ids(windows)), tuple(map(key, self._rules))

    def batch(self, job: Job, windows: np.ndarray) -> Batch:
        """These windows as rows, whose positions are their numbers."""
        ids, keys = self.labels(job, windows)
        series = self.windows(job).series(windows)
        return Batch(windows, series, ids, None, keys, partial(self._name, job))

    def pieces(self, windows: np.ndarray | range) -> list[Any]:
        """These windows, cut into batches."""
        size = max(BATCH // (self.length * len(self.recording.values)), 1)
        return [windows[at : at + size] for at in range(0, len(windows), size)]

    def returned(self, job: Job, ids: pa.Array) -> pa.Array:
        """See `SqlSource.returned`."""
        if not len(ids):
            return id_column(ids)
        loaded = self.loaded(job)
        windows = loaded.windows.with_ids(ids.to_numpy())
        times = loaded.windows.times(windows).copy().view(np.int64)
        return id_column(loaded.pers.take(loaded.windows.recording_of(windows)), times)

    def named(self, job: Job, pers: pa.Array, ticks: pa.Array) -> np.ndarray:
        """The window for each id that `columns.sent_id` has sent, or -1."""
        loaded, found = self.loaded(job), np.full(len(pers), -1)
        known, asked = numbered(loaded.pers, pers)
        order = np.argsort(known)
        rows = np.flatnonzero(np.isin(asked, known) & ticks.is_valid().to_numpy(False))
        if len(rows) and len(loaded.windows):
            recordings = order[np.searchsorted(known, asked[rows], sorter=order)]
            found[rows] = loaded.windows.starting_at(recordings, ticks.take(rows).to_numpy())
        return found

    # At bind time.

    def scan(self, seldom: bool = False) -> WindowRead:
        """Every window."""

        def run(job: Job, sink: Sink, _keys: pa.Array) -> None:
            self._feed(job, sink, range(len(self.windows(job))))

        return WindowRead(self.stages, run, self, None)

    def among(self, element: IdType, expected: int | None = None) -> WindowRead:
        """See `SqlSource.among`."""
        read, chosen = self._listed(element)

        def run(job: Job, sink: Sink, keys: pa.Array) -> None:
            for number, windows in chosen(job, keys).items():
                self._feed(job, sink, windows, number)

        return WindowRead([*self.stages, [read]], run, self, chosen)

    def members(self, element: IdType, rowids: bool = False) -> Derived:
        """See `SqlSource.members`."""
        read, chosen = self._listed(element)

        def run(job: Job, sink: Sink, keys: pa.Array) -> None:
            if found := chosen(job, keys):
                ids = pa.array(map(self.windows(job).ids, found.values()), pa.list_(pa.int64()))
                sink(Batch(np.array([*found]), Series.of([]), ids))

        return Derived([*self.stages, [read]], run)

    def of_ids(self, ranked: str) -> Derived:
        """See `SqlSource.of_ids`."""
        ids = select(columns.sent_id(self.recording, "_key"), position="_rank")
        read = Read(lambda gate: f"{ids} FROM {gate.passing(ranked)}")

        def run(job: Job, sink: Sink, _keys: pa.Array) -> None:
            def pass_on(sent: Batch) -> None:
                windows = self.named(job, sent.ids, *sent.keys)
                if len(found := np.flatnonzero(windows >= 0)):
                    batch = self.batch(job, windows[found])
                    sink(replace(batch, positions=sent.positions[found], name=None))

            self.loaded(job)
            job.read(read, pass_on)

        return Derived([*self.stages, [read]], run)

    def lists_are_ids(self, element: IdType) -> bool:
        """See `SqlSource.lists_are_ids`."""
        return False

    def restored(self, id: str) -> str:
        """See `SqlSource.restored`."""
        return columns.restored(self.recording, id)["id"]

    def details(self, id: str, prefix: str = "") -> str:
        """See `SqlSource.details`."""
        each = columns.restored(self.recording, id)
        return "".join(f", {each[name]} AS {prefix}{name}" for name in ("per", "start", "stop"))

    def _listed(self, element: IdType) -> tuple[Read, Chosen]:
        type, id = columns.id_type(self.recording), columns.sent_id(self.recording, "_id")
        given = among.comparison("_key.id", element, type, "")[1]

        def sql(gate: Gate) -> str:
            # As in `IN`, an id of 1.5 is not the window that starts at 2.
            return f"""{select(f"list({id})", position="_list")}
                FROM (SELECT _key.list AS _list, {given} AS _given,
                             try_cast(_given AS {type.name}) AS _id
                      FROM ({listed_keys(gate)})) WHERE _id = _given GROUP BY _list"""

        read = Read(sql)

        def chosen(job: Job, keys: pa.Array) -> dict[int, np.ndarray]:
            self.loaded(job)
            return {
                int(n): np.setdiff1d(self.named(job, *ids.values.flatten()), -1)
                for b in job.batches(read, keys=keys)
                for n, ids in zip(b.positions, b.ids)
            }

        return read, chosen

    def _feed(self, job: Job, sink: Sink, windows: np.ndarray | range, label: int = 0) -> None:
        def feed(some: np.ndarray | range) -> None:
            sink(replace(self.batch(job, np.asarray(some)), labels=pa.repeat(label, len(some))))

        parallel(feed, self.pieces(windows))

    def _cached(self, job: Job) -> Loaded:
        if not ((entry := self._entry) and (digest := self._loader.digest(job))):
            return self._loader.load(job)
        indexes = job.statement.session.state(Indexes)
        rows = replace(self.recording, relation=replace(self.relation, size=None), function="")
        slot = indexes.slot(entry, repr((rows, self.length, self.step, self._fills)))
        if (loaded := slot.contents) and loaded.digest == digest:
            indexes.served += 1
            return loaded
        slot.contents = None
        loaded = replace(self._loader.load(job), digest=digest)
        if loaded.nbytes and indexes.make_room(slot, loaded.nbytes, job.room):
            slot.contents = loaded
        return loaded

    def _name(self, job: Job, window: int) -> str:
        """How an error calls a window."""
        id = self.returned(job, pa.array(self.windows(job).ids(np.array([window]))))
        with job.statement.cursor() as cursor:
            row = cursor.from_arrow(pa.table({"_id": id}).__arrow_c_stream__())
            [(text,)] = row.select(f"({self.restored('_id')})::VARCHAR").fetchall()
        return f"the window {shown(text)}"
