"""The SELECTs that read a source for a job."""

from dataclasses import dataclass

from drop_sql.errors import BadSource
from drop_sql.preparation import Preparation
from drop_sql.record import Record

from . import ids, quoting
from .relations import Relation

# DuckDB scans a batch before it sees that a join's other side is empty, but skips the whole table
# if that side holds just a rowid that no row has.
NO_ROW = -1
SPARSE = 16  # rows scanned for each one kept, past which a sort costs less than the calls it saves


def last_rowid(wanted: str) -> str:
    """SQL for a bound on rowids that lets all rows through, or none."""
    return f"CASE WHEN {wanted} THEN {2**62} ELSE {NO_ROW} END"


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

    def at(self, rowids: str, expected: int) -> str:
        """The rows with these rowids, of which there may be about `expected`."""
        found = f"FROM {self.rows} WHERE _position IN ({rowids}) {self.packing(expected)}"
        return f"SELECT {self.columns} FROM ({found})"

    def packing(self, expected: int) -> str:
        """DuckDB calls a UDF for each 2,048 rows that it scans. A sort packs the few that pass."""
        size = self.relation.size
        dense = size is not None and size <= SPARSE * expected
        return "" if dense else "ORDER BY _position OFFSET 0"

    def among(self, gate: str) -> str:
        return f"SELECT {self.columns} FROM ({self.members(gate)})"

    def members(self, gate: str) -> str:
        """The `rows` whose ids are in the macro's `among`."""
        wanted = f"SELECT unnest({self.among_ids}) FROM _drop_among WHERE {gate}"
        return f"FROM {self.rows} WHERE _id IN ({wanted})"

    @property
    def among_ids(self) -> str:
        return f"CASE WHEN typeof(_among) LIKE '%]' THEN _among::{self.id_type}[] END"

    def restored(self, id: str) -> str:
        return ids.restored(id, self.id_type)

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
        id, type = ids.sent("_id", self.id_type), self.relation.columns[self.series]
        element = "FLOAT" if type.startswith("FLOAT") else "DOUBLE"
        series, misfit = f"_series::{element}{type[type.index('[') :]}", "NULL"
        if type.endswith("[]") and self.preparation and not self.preparation.resample:
            # An ARRAY reaches Arrow twice as fast. Lists of another length come beside it.
            d = self.preparation.d
            series = f"try_cast(_series AS {element}[{d}])"
            misfit = f"CASE WHEN len(_series) <> {d} THEN _series END"
        return f"_position::BIGINT AS position, {id} AS id, {series} AS series, {misfit} AS misfit"
