"""A recording as a source. Its rows are windows, which the job makes from the samples.

It offers the reads that `SqlSource` does, so whatever works on a table works on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql import arguments
from drop_sql.catalog.columns import is_series
from drop_sql.catalog.names import Entry, folded, quoted
from drop_sql.catalog.record import Record
from drop_sql.errors import BadArgument, BadSeries, BadSource, shown
from drop_sql.recordings.windows import Windows
from drop_sql.search.filters import numbered
from drop_sql.search.goal import Rule
from drop_sql.series import Series
from drop_sql.source import Batch
from drop_sql.threads import parallel

from ..recordings.loading import Loaded, Loader
from ..recordings.recording import Recording
from ..runtime import quoting
from ..runtime.job import Derived, Gate, Job, Read, Sink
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

    source: "WindowSource"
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
        self._rules, self._entry, self._loader = (
            rules,
            entry,
            Loader(recording, length, step, fills, grouped),
        )
        self.grouped = grouped  # by the first column of `per`
        self._key = repr(
            (recording.key_sql(), replace(recording, function=""), length, step, fills)
        )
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
    ) -> "WindowSource":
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

    def require_filters(self, named: Sequence[tuple[Rule, str]]) -> None:
        """A window has no columns but its `per` and its `start`."""
        recording = self.recording
        for rule, column in named:
            word, own = (
                ("start", [recording.time]) if rule is Rule.BEFORE else ("per", recording.per)
            )
            if not own:
                raise BadArgument(f"{rule.name.lower()} needs several recordings; fit with per :=")
            if folded(column) not in (word, *map(folded, own * (len(own) == 1))):
                raise arguments.refuse(f"on a recording, {rule.name.lower()}", f"'{word}'", column)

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
        columns = (
            relation.find(column) for column in (*self.recording.values, self.recording.time)
        )
        return all(column and not is_series(relation.columns[column]) for column in columns)

    def beside(self, queries: "WindowSource") -> "WindowSource":
        """`queries`, if filters can compare its windows with these."""
        for rule in self._rules:
            own, other = (
                s.recording.clock.type if rule is Rule.BEFORE else s.recording.per_type
                for s in (self, queries)
            )
            if own != other and not (IdType(own).is_whole and IdType(other).is_whole):
                raise BadSource(
                    f"{rule.name.lower()} cannot compare {shown(own)} with {shown(other)}; "
                    "cast one in a view"
                )
        return queries

    def keys_of(self, queries: Relation) -> tuple[str, ...]:
        """For a table of series, SQL for its keys: its columns `per` and `start`."""
        recording = self.recording

        def key(rule: Rule) -> str:
            if rule is Rule.ONE_PER:
                return "NULL::BIGINT"
            word, own = (
                ("start", [recording.time]) if rule is Rule.BEFORE else ("per", recording.per)
            )
            column = queries.find(word) or (len(own) == 1 and queries.find(own[0]))
            value = (
                f"_t.{quoting.name(column or queries.column(rule.name.lower(), word, 'add one'))}"
            )
            if rule is Rule.BEFORE:
                return recording.clock.sent(f"{value}::{recording.clock.type}")
            return recording.sent_per(f"{value}::{recording.per_type}")

        return tuple(map(key, self._rules))

    # In the job.

    def loaded(self, job: Job) -> Loaded:
        """The samples, which are read once in a job, and not at all if the last ones still hold."""
        if self not in job.kept:
            job.kept[self] = (
                self._cached(job, self._entry) if self._entry else self._loader.load(job)
            )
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
        """The window for each id that `sent_id` has sent, or -1."""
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
                label = partial(pa.repeat, number)
                self._feed(job, lambda b, n=label: sink(replace(b, labels=n(len(b)))), windows)  # type: ignore[misc]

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
        columns = f"""_rank AS position, {self.sent_id("_key")} AS id, NULL AS series,
            NULL AS misfit, 0 AS label"""
        read = Read(lambda gate: f"SELECT {columns} FROM {ranked}, {gate.rows} WHERE _open")

        def run(job: Job, sink: Sink, _keys: pa.Array) -> None:
            def pass_on(sent: Batch) -> None:
                windows = self.named(job, sent.ids, *sent.keys)
                if len(found := np.flatnonzero(windows >= 0)):
                    sink(
                        replace(
                            self.batch(job, windows[found]),
                            positions=sent.positions[found],
                            name=None,
                        )
                    )

            self.loaded(job)
            job.read(read, pass_on)

        return Derived([*self.stages, [read]], run)

    def lists_are_ids(self, element: IdType) -> bool:
        """See `SqlSource.lists_are_ids`."""
        return False

    def restored(self, id: str) -> str:
        """SQL for a window's id: its start or, if there is a `per`, both."""
        start = self.recording.clock.restored(f"{id}.start")
        return f"{{'per': {self._per(id)}, 'start': {start}}}" if self.recording.per else start

    def details(self, id: str, prefix: str = "") -> str:
        """See `SqlSource.details`."""
        times = (
            f"{self.recording.clock.restored(f'{id}.{end}')} AS {prefix}{end}"
            for end in ("start", "stop")
        )
        return f", {self._per(id)} AS {prefix}per, {', '.join(times)}"

    def sent_id(self, id: str) -> str:
        """SQL for a window's id on its way in. See `named`."""
        recording = self.recording
        per, start = (f"({id}).per", f"({id}).start") if recording.per else ("NULL::INTEGER", id)
        return f"{{'per': {recording.sent_per(per)}, 'ticks': try({recording.clock.sent(start)})}}"

    @property
    def id_type(self) -> IdType:
        """The type of `restored`."""
        time, per = self.recording.clock.type, self.recording.per_type
        return IdType(f'STRUCT(per {per}, "start" {time})' if self.recording.per else time)

    def _per(self, id: str) -> str:
        return (
            IdType(self.recording.per_type).restored(id, "")
            if self.recording.per
            else "NULL::INTEGER"
        )

    def _listed(self, element: IdType) -> tuple[Read, Chosen]:
        type = self.id_type
        given = among.comparison("_key.id", element, type, "")[1]

        def sql(gate: Gate) -> str:
            # As in `IN`, an id of 1.5 is not the window that starts at 2.
            return f"""SELECT _list AS position, list({self.sent_id("_id")}) AS id, NULL AS series,
                NULL AS misfit, 0 AS label
                FROM (SELECT _key.list AS _list, {given} AS _given,
                             try_cast(_given AS {type.name}) AS _id
                      FROM ({listed_keys(gate)})) WHERE _id = _given GROUP BY _list"""

        read = Read(sql)

        def chosen(job: Job, keys: pa.Array) -> dict[int, np.ndarray]:
            batches: list[Batch] = []
            self.loaded(job)
            job.read(read, batches.append, keys=keys)
            return {
                int(n): np.setdiff1d(self.named(job, *ids.values.flatten()), -1)
                for b in batches
                for n, ids in zip(b.positions, b.ids)
            }

        return read, chosen

    def _feed(self, job: Job, sink: Sink, windows: np.ndarray | range) -> None:
        parallel(lambda some: sink(self.batch(job, np.asarray(some))), self.pieces(windows))

    def _cached(self, job: Job, entry: Entry) -> Loaded:
        if not (digest := self._loader.digest(job)):
            return self._loader.load(job)
        indexes = job.statement.session.state(Indexes)
        slot = indexes.slot(entry, self._key)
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
