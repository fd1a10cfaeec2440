"""A relation as a source of series: the reads that a plan can offer its job."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from drop_sql.fitting.sample import with_surplus
from drop_sql.preparation import Preparation

from ..runtime import quoting
from ..runtime.driver import job_of
from ..runtime.job import Gate, Job, Read
from ..runtime.rows import select
from ..runtime.session import Statement
from ..runtime.udf import Udf
from . import among
from .ids import ID, IdType, id_column
from .relations import Relation
from .sizes import ReadSizes

# DuckDB scans a batch before it sees that a join's other side is empty, but skips the whole table
# if that side holds just a rowid that no row has.
NO_ROW = -1
MARK = "hash(_series, len(_series))"  # hash alone ignores leading zeros


@dataclass(frozen=True)
class SqlSource:
    """A relation, and which of its columns to read."""

    relation: Relation
    series: str
    id: str | None
    sizes: ReadSizes
    preparation: Preparation | None = None  # that the series will go through, if it is known
    ordered: bool = True  # positions matter; numbering a view's rows keeps it to one thread
    label: str | None = None  # the column of classes
    grouped: bool = False  # send that as text, and not as a key to sort by
    marks: bool = False
    keys: tuple[str, ...] = ()  # SQL over `_t` for what filters compare; it is sent with the ids

    @property
    def ids(self) -> IdType:
        """The type of the id column."""
        if self.id is None:
            return IdType("BIGINT")
        collations = self.relation.collations
        return IdType(
            self.relation.columns[self.id],
            None if collations is None else collations.get(self.id, ""),
        )

    @property
    def count(self) -> str:
        """SQL for the number of rows."""
        size = self.relation.size
        return f"(SELECT count(*) FROM {self.relation.sql})" if size is None else str(size)

    @property
    def rows(self) -> str:
        """A subquery of `_position, _id, _series, _label`. A table's positions are its rowids."""
        return self._rows()

    def _rows(self, where: str = "") -> str:
        position = "row_number() OVER () - 1" if self.ordered else "0"
        position = "rowid" if self.relation.has_rowids else position
        id, series, label = (
            f"_t.{quoting.name(column)}" if column else "NULL::BIGINT"
            for column in (self.id, self.series, self.label)
        )
        keys = "".join(f", {key} AS _key_{n}" for n, key in enumerate(self.keys))
        return (
            f"(SELECT {position} AS _position, {id} AS _id, "
            f"{series} AS _series, {label} AS _label{keys} FROM {self.relation.sql} AS _t{where})"
        )

    @property
    def labels(self) -> object:
        """Equal for sources that send the same ids and keys; None if the time zone counts."""
        return None if "TIME ZONE" in "".join(self.keys) else (self.id, self.ids, self.keys)

    def restored(self, id: str) -> str:
        """SQL for a result's `ID` column, back in the type of this source's ids."""
        return self.ids.restored(id, self.rows)

    def details(self, id: str, prefix: str = "") -> str:
        """More columns for a result, each after a comma, that tell of the row with this `ID`."""
        return ""

    def returned(self, job: Job, ids: pa.Array) -> pa.Array:
        """The `ID`s of the rows that Python knows by these ids."""
        return id_column(ids)

    def lists_are_ids(self, element: IdType) -> bool:
        """Whether Python can compare ids with such a list. Otherwise only DuckDB knows how."""
        return element.is_whole and self.ids.is_whole

    def sent(self, id: bool = True) -> str:
        """SQL for a row's id or, if there are keys, a struct of that and them. See `unpacked`."""
        sent = self.ids.sent("_id") if id else "0::BIGINT"
        keys = "".join(f", _key_{n}" for n in range(len(self.keys)))
        return f"struct_pack(_sent := {sent}{keys})" if keys else sent

    def marked(self) -> SqlSource:
        """The same source, whose reads label each row with a digest of its series."""
        return replace(self, marks=True)

    def scan(self, seldom: bool = False) -> Read:
        """Every row. A scan that is `seldom` wanted is made cheaper to skip, and dearer to run."""

        def sql(gate: Gate) -> str:
            if not (seldom and self.relation.has_rowids):
                return self._select(gate.passing(self.rows))
            last = f"SELECT if(_open, {2**62}, {NO_ROW}) AS _last FROM {gate.rows}"
            return self._select(f"{self.rows} JOIN ({last}) ON _position <= _last")

        return Read(sql)

    def scan_near(self) -> Read:
        """Every row, but for those that DuckDB finds beyond the request's radius from its key.

        For one query, that costs less than sending them. A row that is at all odd passes.
        """
        steps, type = self.preparation, self.relation.columns[self.series]
        assert steps
        as_stored = steps.normalize == "none" and steps.missing != "interpolate"
        plain = as_stored and not (steps.resample or steps.channels)
        few = self.relation.size is not None and self.relation.size < self.sizes.prefiltered
        if few or not (plain and re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", type)):
            return self.scan()
        function = "list_distance" if type.endswith("[]") else "array_distance"

        def sql(gate: Gate) -> str:
            # With no key it must be NULL: an empty list would make `try` go row by row.
            key = _QUERY.call(gate.statement, gate.plan, "_open")
            query = f"try_cast({key} AS {type.partition('[')[0]}[{steps.d}])::{type}"
            # `_open` is constant within a batch, so the radius is asked for once in each.
            radius = _RADIUS.call(gate.statement, gate.plan, "_open")
            return self._select(
                f"{self.rows}, (SELECT _open, {query} AS _query FROM {gate.rows} WHERE _open) "
                f"WHERE (try({function}(_series, _query)) BETWEEN {radius} AND 1e38) IS NOT TRUE"
            )

        return Read(sql)

    def sample(self, size: int, seed: int) -> Read:
        """A uniform sample of `size` rows and a few more, by a seeded coin for each position.

        DuckDB's own samples are not uniform: system sampling takes whole vectors, and a reservoir
        favours early rows where chunks are thin.
        """
        salt = int(np.random.default_rng(seed).integers(2**61))
        share = f"least(divide({with_surplus(size)}::DOUBLE, greatest({self.count}, 1)), 1)"
        most = f"({share} * 1.8446744073709e19)::UBIGINT"  # the factor is just below 2⁶⁴
        rows = f"(FROM {self.rows} WHERE hash(xor(_position, {salt})) <= {most})"
        if self.relation.has_rowids:  # only so does DuckDB toss the coin before it reads the series
            rows = self._rows(f" WHERE hash(xor(rowid, {salt})) <= {most}")
        return Read(lambda gate: self._select(gate.passing(rows), size))

    def fetch(self, expected: int) -> Read:
        """A table's rows whose rowids are the keys, of which there may be about `expected`."""

        def sql(gate: Gate) -> str:
            keys = _ROWIDS.call(gate.statement, gate.plan, "_open")
            wanted = f"SELECT unnest(if(_open, {keys}, [{NO_ROW}])) AS _wanted FROM {gate.rows}"
            return self._select(f"{self.rows} JOIN ({wanted}) ON _position = _wanted", expected)

        return Read(sql)

    def among(self, element: IdType, expected: int | None = None) -> Read:
        """The rows whose ids are in the keys (see `Lists.keys`), labelled with each such list."""
        return Read(lambda gate: self._select(self._among(element, gate), expected, label="_list"))

    def members(self, element: IdType, rowids: bool) -> Read:
        """For each such list, a row whose position is its number and whose id lists its members."""
        member = "_position" if rowids else self.ids.sent("_id")
        lists = select(f"list({member})", position="_list")
        return Read(lambda gate: f"{lists} FROM {self._among(element, gate)} GROUP BY _list")

    def of_ids(self, ranked: str) -> Read:
        """The rows whose ids are a `_key` of `ranked`, each with its `_rank` as position."""
        joined = f"{self.rows} JOIN {ranked} ON _id = _key"
        rows = f"(SELECT _rank AS _position, _id, _series FROM {joined})"
        return Read(lambda gate: self._select(gate.passing(rows)))

    def _among(self, element: IdType, gate: Gate) -> str:
        id, wanted = among.comparison("_key.id", element, self.ids, self.rows)
        pairs = (
            f"SELECT DISTINCT _key.list AS _list, {wanted} AS _wanted FROM ({listed_keys(gate)})"
        )
        return f"{self.rows} JOIN ({pairs}) ON {id} = _wanted"

    def _select(self, rows: str, expected: int | None = None, label: str = "NULL::BIGINT") -> str:
        """The SQL of a `Read`, from a FROM clause that keeps about `expected` of `rows`."""
        size = self.relation.size
        if expected is not None and (size is None or size > self.sizes.sparse * expected):
            # DuckDB calls a UDF for each 2,048 rows that it scans. A sort packs the few that pass.
            rows = f"(FROM {rows} ORDER BY _position ASC OFFSET 0)"
        if self.label:
            label = "if(_label IS NULL, NULL, hex(create_sort_key(_label, 'ASC NULLS LAST')))"
            label = "_label::VARCHAR" if self.grouped else label
        label = MARK if self.marks else label
        values, misfit = self._values()
        return f"{select(self.sent(), '_position::BIGINT', values, misfit, label)} FROM {rows}"

    def _values(self) -> tuple[str, str]:
        """An ARRAY reaches Arrow twice as fast as a LIST. Lists of another length go beside it."""
        steps, type = self.preparation, self.relation.columns[self.series]
        element, shape = "FLOAT" if type.startswith("FLOAT") else "DOUBLE", type[type.index("[") :]
        if shape != "[]" or not steps or steps.resample:
            return f"_series::{element}{shape}", "NULL"
        misfit = f"CASE WHEN len(_series) <> {steps.d} THEN _series::{element}[] END"
        return f"try_cast(_series AS {element}[{steps.d}])", misfit


def listed_keys(gate: Gate) -> str:
    """A query for the request's `Lists.keys`, each as `_key`."""
    keys = _LISTS.call(gate.statement, gate.plan, "_open")
    return f"SELECT unnest({keys}) AS _key FROM {gate.rows} WHERE _open"


def _keys(statement: Statement, plans: pa.Array, _open: pa.Array) -> pa.Array:
    request = job_of(statement, plans[0].as_py()).request
    keys = request.keys if request and request.keys is not None else pa.nulls(0)
    return pa.ListArray.from_arrays([0, len(keys)], keys)


def _radius(statement: Statement, plan: int, _open: bool) -> float | None:
    request = job_of(statement, plan).request
    return request.radius() if request else None


_ROWIDS = Udf("_drop_rowids", _keys, "BIGINT[]", arrow=True)
_QUERY = Udf("_drop_query", _keys, "DOUBLE[]", arrow=True)
_LISTS = Udf("_drop_lists", _keys, f"STRUCT(list BIGINT, id {ID})[]", arrow=True)
_RADIUS = Udf("_drop_radius", _radius, "DOUBLE", pure=True)
UDFS = [_ROWIDS, _QUERY, _LISTS, _RADIUS]
