"""The SELECTs that read a source for a job, and the ids that travel with its rows."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from drop_sql.errors import BadArgument, BadSource
from drop_sql.preparation import Preparation
from drop_sql.record import Record
from drop_sql.series import Series
from drop_sql.table import Batch

from . import quoting
from .relations import Name, Relation
from .shelf import Entry

# Whole numbers travel as they are; any other id as text that sorts as the id does.
ID = "STRUCT(number BIGINT, text VARCHAR)"
# DuckDB scans a batch before it sees that a join's other side is empty, but skips the whole table
# if that side holds just a rowid that no row has.
NO_ROW = -1
FEW_BATCHES = 4
SPARSE = 16  # rows scanned for each one kept, past which a sort costs less than the calls it saves
# SQL on a macro's `_drop_among`, for `among_given`. Equal lists give equal text.
AMONG = """(SELECT CASE WHEN typeof(_among) LIKE '%]' THEN hash(_among)::VARCHAR
    WHEN _among IS NULL THEN '' WHEN _among::VARCHAR <> '*' THEN 'not a list' END
    FROM _drop_among)"""


def last_rowid(wanted: str) -> str:
    """SQL for a bound on rowids that lets all rows through, or none."""
    return f"CASE WHEN {wanted} THEN {2**62} ELSE {NO_ROW} END"


def among_given(text: str | None) -> bool:
    """From the value of `AMONG`. A NULL list was given, and finds nothing."""
    if text == "not a list":
        raise BadArgument("among must be a list of ids, such as [1, 2] or (SELECT list(id) FROM t)")
    return text is not None


def source_of(entry: Entry, record: Record, source: object) -> Name:
    """The model's own source, unless `source :=` names another."""
    if source == quoting.LEFT_OUT:
        return Name.remembered(record.origin, entry.database)
    return Name.typed("source", source)


@dataclass(frozen=True)
class Reader:
    """Each read gives `position, id, series, misfit`, and takes SQL for whether it is wanted."""

    relation: Relation
    series: str
    id: str | None
    preparation: Preparation | None = None
    ordered: bool = True  # positions matter; numbering a view's rows keeps it to one thread

    @classmethod
    def for_search(cls, relation: Relation, record: Record, ordered: bool = True) -> "Reader":
        """By the model's column names. Rowids move, so the source needs an id of its own."""
        series = relation.series_column(record.origin.series_column)
        if (id := relation.id_column(record.origin.id_column)) is None:
            raise BadSource(
                f"'{relation.label}' has no id column; refit with id := 'column', or add one: "
                f"CREATE TABLE with_ids AS SELECT row_number() OVER () AS id, * FROM {relation.sql}"
            )
        return cls(relation, series, id, record.model.preparation, ordered)

    @property
    def id_type(self) -> str:
        return self.relation.columns[self.id] if self.id else "BIGINT"

    @property
    def whole_ids(self) -> bool:
        return bool(re.fullmatch("U?(TINYINT|SMALLINT|INTEGER)|BIGINT", self.id_type))

    @property
    def count(self) -> str:
        size = self.relation.size
        return f"(SELECT count(*) FROM {self.relation.sql})" if size is None else str(size)

    def all(self, gate: str) -> str:
        return f"SELECT {self.columns} FROM {self.rows} WHERE {gate}"

    def seldom(self, gate: str) -> str:
        """`all`, cheaper to skip and dearer to run: a shut gate still lets one batch be read."""
        if not self.relation.has_rowids:
            return self.all(gate)
        return self.all(f"_position <= (SELECT {last_rowid(gate)})")

    def draw(self, size: int, seed: int, gate: str) -> str:
        """A uniform sample, the same on any thread count; system sampling is neither."""
        sample = f"TABLESAMPLE reservoir({size} ROWS) REPEATABLE ({seed % 2**31})"
        if not self.relation.has_rowids:
            return f"SELECT {self.columns} FROM (FROM {self.rows} WHERE {gate}) {sample}"
        drawn = f"FROM (SELECT rowid FROM {self.relation.sql} WHERE {gate}) {sample}"
        return self.at(f"{drawn} UNION ALL SELECT {NO_ROW}", size)

    def at(self, rowids: str, expected: int = 0) -> str:
        """The rows with these rowids, of which there may be about `expected`."""
        found = f"FROM {self.rows} WHERE _position IN ({rowids}) {self.packing(expected)}"
        return f"SELECT {self.columns} FROM ({found})"

    def packing(self, expected: int = 0) -> str:
        """DuckDB calls a UDF for each 2,048 rows that it scans. A sort packs the few that pass."""
        size = self.relation.size
        dense = size is not None and size <= max(FEW_BATCHES * 2_048, SPARSE * expected)
        return "" if dense else "ORDER BY _position OFFSET 0"

    def among(self, gate: str) -> str:
        return f"SELECT {self.columns} FROM ({self.members(gate)})"

    def members(self, gate: str) -> str:
        """The `rows` whose ids are in the macro's `among`."""
        ids = f"SELECT unnest({self.among_ids}) FROM _drop_among WHERE {gate}"
        return f"FROM {self.rows} WHERE _id IN ({ids})"

    @property
    def among_ids(self) -> str:
        return f"CASE WHEN typeof(_among) LIKE '%]' THEN _among::{self.id_type}[] END"

    def restored(self, id: str) -> str:
        """SQL for an id of type `ID`, back in its own type."""
        text = f"CASE WHEN ' ' IN {id}.text THEN {id}.text[strpos({id}.text, ' ') + 1:] END"
        return f"({id}.number)::{self.id_type}" if self.whole_ids else f"({text})::{self.id_type}"

    @property
    def rows(self) -> str:
        position = "row_number() OVER () - 1" if self.ordered else "0"
        if self.relation.has_rowids:
            position = "rowid"
        id = f"_t.{quoting.name(self.id)}" if self.id else "NULL"
        columns = f"{position} AS _position, {id} AS _id, _t.{quoting.name(self.series)} AS _series"
        return f"(SELECT {columns} FROM {self.relation.sql} AS _t)"

    @property
    def columns(self) -> str:
        id = "_id::BIGINT"
        if not self.whole_ids:
            id = "concat_ws(' ', hex(create_sort_key(_id, 'ASC NULLS LAST')), _id::VARCHAR)"
        type = self.relation.columns[self.series]
        element = "FLOAT" if type.startswith("FLOAT") else "DOUBLE"
        series, misfit = f"_series::{element}{type[type.index('[') :]}", "NULL"
        if type.endswith("[]") and self.preparation and not self.preparation.resample:
            # An ARRAY reaches Arrow twice as fast. Lists of another length come beside it.
            d = self.preparation.d
            series = f"try_cast(_series AS {element}[{d}])"
            misfit = f"CASE WHEN len(_series) <> {d} THEN _series END"
        return f"_position::BIGINT AS position, {id} AS id, {series} AS series, {misfit} AS misfit"


def id_column(ids: pa.Array) -> pa.Array:
    """Ids as a `Reader` gave them, in type `ID`."""
    whole = pa.types.is_integer(ids.type)
    number = ids if whole else pa.nulls(len(ids), pa.int64())
    text = pa.nulls(len(ids), pa.string()) if whole else ids.cast(pa.string())
    return pa.StructArray.from_arrays([number, text], ["number", "text"])


def joined(batches: list[Batch]) -> Batch:
    """One batch of them all, in the order of their first positions. Empties the list."""
    batches.sort(key=lambda batch: batch.positions[0])
    if len(batches) == 1:
        return batches.pop()
    if not batches:
        return Batch(np.empty(0, int), Series.of([]), pa.array([], pa.int64()))
    series = Series(
        np.concatenate([batch.series.values for batch in batches]),
        np.concatenate([batch.series.lengths for batch in batches]),
    )
    positions = np.concatenate([batch.positions for batch in batches])
    ids = pa.concat_arrays([batch.ids for batch in batches])
    batches.clear()
    return Batch(positions, series, ids)
