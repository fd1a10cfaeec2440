"""Sets of a table's rowids: reading those that the caller sees, and holding them as masks."""

import numpy as np
import pyarrow as pa

from drop_sql.search.points import Points

from ..runtime.job import Job, Read
from ..runtime.rows import select, unpacked
from ..runtime.session import Statement
from ..sources.source import MARK, SqlSource

UNCOMMITTED = 36_028_797_018_960_000  # DuckDB's first rowid for a transaction's own new rows
NO_ROWS = np.empty(0, np.int64)


def visible(table: str, extent: int) -> Read:
    """One row: a bit for each rowid up to `extent`, and a list of any later ones."""
    later = f"(SELECT list(rowid) FROM {table} WHERE rowid > {extent})"
    bits = select(f"bitstring_agg(_rowid, 0, {extent})::BLOB", label=later)
    rows = f"(SELECT rowid AS _rowid FROM {table} WHERE rowid <= {extent})"
    # An aggregate gives a row even if there is no input, so the gate must stop that too.
    return Read(lambda gate: f"{bits} FROM {gate.passing(rows)} HAVING (FROM {gate.rows})")


def read_visible(job: Job, read: Read, extent: int) -> tuple[np.ndarray, np.ndarray]:
    """From `visible`, a mask of the committed rowids, and a list of the caller's own."""
    [row] = job.batches(read)
    bits = np.unpackbits(np.frombuffer(row.ids[0].as_py() or b"", np.uint8)).view(bool)
    seen = bits[-1 - extent :]  # the padding of a BIT comes first
    seen = seen[: seen.tobytes().rfind(1) + 1]
    rest = row.labels.flatten().to_numpy()
    if len(later := rest[rest < UNCOMMITTED]):
        seen = resized(seen, later.max() + 1, False)
        seen[later] = True
    return seen, rest[rest >= UNCOMMITTED]


def marked(rows: str) -> Read:
    """Each rowid and its mark, gathered into lists, as a call of Python costs more than a batch."""
    lists = select("list(_position)", label=f"list({MARK})")
    return Read(lambda gate: f"{lists} FROM {gate.passing(rows)} GROUP BY _position >> 16")


def read_marked(job: Job, read: Read) -> tuple[np.ndarray, np.ndarray]:
    """From `marked`, the rowids and their marks."""
    parts = job.batches(read)
    rowids = [NO_ROWS, *(part.ids.flatten().to_numpy() for part in parts)]
    marks = [NO_ROWS.view(np.uint64), *(part.labels.flatten().to_numpy() for part in parts)]
    return np.concatenate(rowids), np.concatenate(marks)


def read_marks_from(statement: Statement, source: SqlSource, first: int) -> list[tuple[int, int]]:
    """A few of the committed rowids from `first` on, each with its mark."""
    return statement.ask(
        f"SELECT _position, {MARK} FROM {source.rows} WHERE _position >= {first} LIMIT 2"
    )


def keyed(source: SqlSource, ids: bool) -> Read:
    """As `marked`, for each row's keys and, if wanted, its id."""
    lists, rows = select(f"list({source.sent(ids)})", label="list(_position)"), source.rows
    return Read(lambda gate: f"{lists} FROM {gate.passing(rows)} GROUP BY _position >> 14")


def read_keyed(job: Job, read: Read, extent: int) -> Points:
    """From `keyed`, the rows at all rowids below `extent`. Any row stands in for a missing one."""
    parts = job.batches(read)
    rowids = np.concatenate([part.labels.flatten().to_numpy() for part in parts])
    at, committed = np.zeros(extent, int), np.flatnonzero(rowids < extent)
    at[rowids[committed]] = committed
    return Points.bare(*unpacked(pa.concat_arrays([part.ids.flatten() for part in parts]))).take(at)


def mask_of(rowids: np.ndarray) -> np.ndarray:
    """A mask that ends at the last of these rowids. It has one entry if there are none."""
    mask = np.zeros(rowids.max(initial=0) + 1, bool)
    mask[rowids] = True
    return mask


def resized(mask: np.ndarray, size: int, fill: bool) -> np.ndarray:
    """The mask cut to `size`, or a copy that is filled up to it."""
    extra = size - len(mask)
    return np.concatenate([mask, np.full(extra, fill)]) if extra > 0 else mask[:size]


def union(*rowids: np.ndarray) -> np.ndarray:
    """All these rowids, once each and sorted."""
    ordered = np.sort(np.concatenate([NO_ROWS, *rowids]))  # np.unique hashes, which is far slower
    return ordered[np.diff(ordered, prepend=-1) > 0]
