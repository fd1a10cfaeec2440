"""Reading recordings into a job, as the `Windows` of their samples.

`samples.in_runs` defines the runs, as it does for `drop_windows`. Its sort is most of the cost, so
the samples are first read as they are: where every step is plainly even, a recording is one run.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pyarrow as pa

from drop_sql import limits
from drop_sql.recordings.windows import RECORDINGS, Samples, Windows
from drop_sql.search.filters import numbered

from ..runtime import quoting
from ..runtime.job import Gate, Job, Read
from ..runtime.rows import select
from . import samples
from .blocks import Blocks, in_order, without_gaps
from .recording import Recording

BLOCK_BITS = 14  # a block has about 2 ** BLOCK_BITS samples


@dataclass(frozen=True)
class Loaded:
    """Some recordings as a job holds them."""

    windows: Windows
    pers: pa.Array  # each recording's `per`, as `Recording.sent_per` sends it
    groups: pa.Array  # and the text of its first column, if that was asked for
    nbytes: int | None  # None if DuckDB holds the samples
    digest: str | None = None


class Loader:
    """The reads that load some recordings. A table's digest tells whether that is needed."""

    def __init__(
        self, recording: Recording, length: int, step: int, fills: bool, grouped: bool
    ) -> None:
        self._recording, self._length, self._step = recording, length, step
        self._fills, self._grouped = fills, grouped
        self._digest = Read(self._digest_sql) if recording.relation.has_rowids else None
        self._as_is = None if recording.every else Read(self._as_is_sql)
        self._in_runs = Read(self._in_runs_sql)

    def stages(self, digests: bool) -> list[list[Read]]:
        """What a plan must offer."""
        reads = self._digest if digests else None, self._as_is, self._in_runs
        return [[read] for read in reads if read]

    def digest(self, job: Job) -> str | None:
        """A value that differs after any change to a table's samples; None for another source."""
        found = job.batches(self._digest) if self._digest else []
        return found[0].ids[0].as_py() if found else None

    def load(self, job: Job) -> Loaded:
        """Read all samples."""
        if self._as_is:
            job.read(self._as_is, (blocks := Blocks(job, may_spill=False)).add)
            if not blocks.failed and (loaded := self._assembled(blocks, checked=False)):
                return loaded
        job.read(self._in_runs, (blocks := Blocks(job, may_spill=True)).add)
        loaded = self._assembled(blocks, checked=True)
        assert loaded
        return loaded

    def _assembled(self, blocks: Blocks, checked: bool) -> Loaded | None:
        """None if the times were not `checked`, and are not plainly even."""
        recording, none = self._recording, np.zeros(1, int)
        shape = self._length, self._step, len(recording.values) if recording.has_channels else None
        if not blocks:
            empty = Samples(np.empty((len(recording.values), 0)), none[:0])
            pers = pa.array([], pa.int64())
            return Loaded(
                Windows(*shape, none, none[:0], np.zeros(2, int), lambda _: empty), pers, pers, 0
            )
        starts, (pers, runs, *groups) = blocks.sorted()
        opens = np.append(
            True, np.diff(numbered(pers)[0]) != 0
        )  # whether a block opens a recording
        limits.require(
            "the number of recordings", int(opens.sum()), RECORDINGS, "search some in a view"
        )
        firsts = np.flatnonzero(opens | np.append(True, np.diff(runs.to_numpy()) != 0))
        bounds, nbytes = np.append(starts[firsts], starts[-1]), None
        if blocks.spilled:
            cuts, part = blocks.parts(self._length, bounds if self._fills else None)
        else:
            whole = blocks.whole()
            if not (checked or self._sort_and_check(whole, bounds)):
                return None
            whole = without_gaps(whole, bounds) if self._fills else whole
            cuts, part, nbytes = bounds[[0, -1]], [whole].__getitem__, sum(a.nbytes for a in whole)
        windows = Windows(*shape, bounds, np.cumsum(opens)[firsts] - 1, cuts, part)
        return Loaded(
            windows, pers.filter(opens), groups[0].filter(opens) if groups else None, nbytes
        )

    def _sort_and_check(self, whole: Samples, bounds: np.ndarray) -> bool:
        """Sort each recording in place. Gives whether `in_runs` would surely make one run of it."""
        recording = self._recording
        for part in map(slice, bounds, bounds[1:]):
            own = Samples(whole.values[:, part], whole.ticks[part])
            least, most = _extreme_steps(own.ticks)
            if least < 0:
                own.values[:], own.ticks[:] = in_order(own)
                least, most = _extreme_steps(own.ticks)
            if least <= 0 or not np.isfinite(most):
                return False
            limit = (
                Fraction(least) * 3 / 2
                if recording.max_gap is None
                else recording.max_gap / recording.clock.tick
            )
            if most > limit and not recording.spans_any_gap:
                return False
        return True

    def _digest_sql(self, gate: Gate) -> str:
        recording = self._recording
        columns = ", ".join(map(quoting.name, [recording.time, *recording.values]))
        # Hashing twice mixes the columns, so that values which trade places change the sum.
        row = f"hash(hash({columns}{f', {recording.key_sql()}' * bool(recording.per)}))"
        rows = gate.passing(recording.relation.sql)
        return f"{select(f'sum({row})::VARCHAR')} FROM {rows} HAVING count(*) > 0"

    def _as_is_sql(self, gate: Gate) -> str:
        recording = self._gated(gate)
        block = "rowid" if recording.relation.has_rowids else "row_number() OVER ()"
        rows = f"SELECT *, 0 AS run FROM ({samples.renamed(recording, f'{block} AS n')})"
        return self._blocks_sql(rows, "try")

    def _in_runs_sql(self, gate: Gate) -> str:
        return self._blocks_sql(samples.in_runs(self._gated(gate), self._length), "")

    def _gated(self, gate: Gate) -> Recording:
        relation = self._recording.relation
        return replace(self._recording, relation=relation.narrowed(f", {gate.rows} WHERE _open"))

    def _blocks_sql(self, rows: str, guard: str) -> str:
        recording = self._recording
        types = {recording.relation.columns[column] for column in recording.values}
        type = "FLOAT" if types == {"FLOAT"} else "DOUBLE"
        values = ", ".join(f"list({name}::{type})" for name in samples.channels(recording))
        group = f", _group := ({recording.fields_sql()[0]})::VARCHAR" if self._grouped else ""
        per = recording.sent_per(recording.per_sql())
        id = f"struct_pack(_per := {per}, _run := run::BIGINT{group})"
        ticks = f"list({guard}({recording.clock.sent('time')}))"
        block = select(id, series=f"[{values}]", label=ticks)
        return f"{block} FROM ({rows}) GROUP BY recording, run, n >> {BLOCK_BITS}"


def longest_even_step(windows: Windows, recordings: range) -> Fraction | None:
    """1.5 times the median step of these even recordings, in ticks; None if they have no step."""
    found: list[Fraction] = []
    runs = np.searchsorted(windows.recordings, [recordings.start, recordings.stop])
    bounds = windows.bounds[runs[0] : runs[1] + 1]
    for number, (first, end) in enumerate(zip(windows.cuts, windows.cuts[1:])):
        ends = np.unique(bounds.clip(first, end + 1)) - first
        for start, stop in zip(ends, ends[1:]):
            if len(ticks := windows.part(number).ticks[start:stop]) > 1:
                least, most = _extreme_steps(ticks)
                usual = least if least == most else np.median(np.diff(ticks))
                found.append(max(Fraction(usual) * 3 / 2, Fraction(most)))
    return max(found, default=None)


def _extreme_steps(ticks: np.ndarray) -> tuple[float, float]:
    """The least and the greatest step; 1 if there is none."""
    if len(ticks) < 2:
        return 1, 1
    steps = (np.diff(ticks[at : at + 2**16 + 1]) for at in range(0, len(ticks) - 1, 2**16))
    least, most = zip(*((part.min().item(), part.max().item()) for part in steps))
    return min(least), max(most)
