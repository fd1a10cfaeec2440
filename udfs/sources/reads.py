"""The SELECTs that read a source for a job."""

from dataclasses import dataclass

import numpy as np

from drop_sql.catalog.record import Record
from drop_sql.errors import BadSource
from drop_sql.fitting.sample import overshot
from drop_sql.preparation import Preparation

from ..runtime import quoting
from . import ids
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
    among_type: str | None = None  # of the macro's `among`, where that is a list
    label: str | None = None  # a column that travels beside the id

    @classmethod
    def for_search(
        cls, relation: Relation, record: Record, ordered: bool, among_type: str | None
    ) -> "Reader":
        """By the model's column names. Rowids move, so the source needs an id of its own."""
        series, id = relation.as_fitted(record.origin)
        if id is None:
            raise BadSource(
                f"'{relation.label}' has no id column; refit with id := 'column', or add one: "
                f"CREATE TABLE with_ids AS SELECT row_number() OVER () AS id, * FROM {relation.sql}"
            )
        return cls(relation, series, id, record.model.preparation, ordered, among_type)

    @property
    def id_type(self) -> str:
        return self.relation.columns[self.id] if self.id else "BIGINT"

    @property
    def _collation(self) -> str | None:
        return None if self.relation.is_cte else self.relation.collations.get(self.id or "", "")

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
        """A uniform sample of `size` rows and a few more, by a seeded coin for each position.

        DuckDB's own samples are not uniform: system sampling takes whole vectors, and a reservoir
        favours early rows where chunks are thin.
        """
        salt = int(np.random.default_rng(seed).integers(2**61))
        share = f"least(divide({overshot(size)}::DOUBLE, greatest({self.count}, 1)), 1)"
        coin = f"hash(_position + {salt}) <= ({share} * 1.8446744073709e19)::UBIGINT"
        found = f"FROM {self.rows} WHERE {coin} AND {gate} {self.packing(size)}"
        return f"SELECT {self.columns} FROM ({found})"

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
        """SQL for the list in `among`, in a type that compares as in `id IN (…)`."""
        type, given = self.id_type, self.among_type or "VARCHAR"
        if not given.endswith("]"):
            return f"NULL::{type}[]"
        if not (given.startswith(("VARCHAR", '"NULL"')) or type == "VARCHAR"):
            return "_among"
        return f"{'try_cast' if type.startswith('ENUM') else 'cast'}(_among AS {type}[])"

    def collated(self, id: str) -> str:
        """`id` with the id column's collation, under which 'a' and 'A' may be one id."""
        if self.id_type != "VARCHAR":
            return id
        return f"cast_to_type({id}, (SELECT _id FROM {self.rows}))"

    def restored(self, id: str) -> str:
        return ids.restored(id, self.id_type, self._collation, self.rows)

    @property
    def rows(self) -> str:
        position = "row_number() OVER () - 1" if self.ordered else "0"
        if self.relation.has_rowids:
            position = "rowid"
        id = f"_t.{quoting.name(self.id)}" if self.id else "NULL::BIGINT"
        columns = f"{position} AS _position, {id} AS _id, _t.{quoting.name(self.series)} AS _series"
        if self.label:
            columns += f", _t.{quoting.name(self.label)} AS _label"
        return f"(SELECT {columns} FROM {self.relation.sql} AS _t)"

    @property
    def columns(self) -> str:
        id, type = (
            ids.sent("_id", self.id_type, self._collation),
            self.relation.columns[self.series],
        )
        element = "FLOAT" if type.startswith("FLOAT") else "DOUBLE"
        series, misfit = f"_series::{element}{type[type.index('[') :]}", "NULL"
        steps = self.preparation
        if type.count("[") == type.count("[]") == 1 and steps and not steps.resample:
            # An ARRAY reaches Arrow twice as fast. Lists of another length come beside it.
            d = steps.d
            series = f"try_cast(_series AS {element}[{d}])"
            misfit = f"CASE WHEN len(_series) <> {d} THEN _series::{element}[] END"
        if self.label:
            key = "hex(create_sort_key(_label, 'ASC NULLS LAST'))"
            id = f"{{'id': {id}, 'label': CASE WHEN _label IS NOT NULL THEN {key} END}}"
        return f"_position::BIGINT AS position, {id} AS id, {series} AS series, {misfit} AS misfit"
