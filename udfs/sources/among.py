"""The lists of ids in `among` and `without`, which may be subqueries or lateral columns.

The macro `_drop_list` hands each list to Python once, however many queries use it, and a number
stands for it from then on. A read that needs the ids gets them back as its keys.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from drop_sql.catalog.names import LEFT_OUT
from drop_sql.errors import BadArgument

from ..runtime.binding import NULL, Given
from ..runtime.session import Statement
from ..runtime.udf import Udf
from .ids import IdType, id_column

_NOT_A_LIST = "{} must be a list of ids, such as [1, 2] or (SELECT list(id) FROM t)"


@dataclass
class Lists:
    """A statement's distinct lists, as whole numbers or as text."""

    ids: list[pa.Array] = field(default_factory=list)
    _numbers: dict[object, int] = field(default_factory=dict)

    def number(self, ids: pa.Array) -> int:
        """Equal lists get one number, so that their rows are read once."""
        ids = ids.drop_null()
        if not pa.types.is_integer(ids.type):
            ids = ids.cast(pa.string())
        key = ids.to_numpy().tobytes() if ids.type != pa.string() else tuple(ids.to_pylist())
        if (number := self._numbers.setdefault(key, len(self.ids))) == len(self.ids):
            self.ids.append(ids)
        return number

    def keys(self, numbers: Iterable[int]) -> pa.Array:
        """The ids of these lists, each beside its list's number."""
        numbers = list(numbers)
        ids = pa.concat_arrays([id_column(self.ids[number]) for number in numbers])
        labels = np.repeat(numbers, [len(self.ids[number]) for number in numbers])
        return pa.StructArray.from_arrays([labels, ids], ["list", "id"])


def element_types(given: Given) -> tuple[IdType | None, IdType | None]:
    """The type of the ids in `among` and `without`; None where one is left out."""

    def element(parameter: str, type: str, default: str) -> IdType | None:
        if type == default:
            return None
        if not (type.endswith("]") or type == NULL):
            raise BadArgument(_NOT_A_LIST.format(parameter))
        return IdType(type if type == NULL else type[: type.rindex("[")])

    return element("among", given.among, "VARCHAR"), element("without", given.without, NULL)


def number_in(options: dict[str, Any]) -> int | None:
    """The number of one caller's `among`; None if that was left out."""
    if (given := options["among"]) == LEFT_OUT:
        return None
    if not isinstance(given, int):
        raise BadArgument(_NOT_A_LIST.format("among"))
    return given


def comparison(key: str, element: IdType, ids: IdType, rows: str) -> tuple[str, str]:
    """SQL for `_id` and for an `ID` of a list, which are equal where `id IN (…)` would hold."""
    if element.is_tagged:  # `_drop_list` sends these as JSON
        return "to_json(_id)::VARCHAR", f"{key}.text"
    value = f"{key}.{'number' if element.is_whole else 'text'}"
    if ids.name == "VARCHAR":  # with the column's collation
        return "_id", f"cast_to_type({value}::VARCHAR, (SELECT _id FROM {rows}))"
    if element.name in ("VARCHAR", NULL):  # as literals are
        return (
            "_id",
            f"{'try_cast' if ids.name.startswith('ENUM') else 'cast'}({value} AS {ids.name})",
        )
    return "_id", f"{value}::{element.name}"


def _keep(statement: Statement, numbers: pa.Array, texts: pa.Array) -> pa.Array:
    with statement.lock:
        lists, nothing = statement.state(Lists), pa.array([], pa.int64())
        given = (whole.values or text.values or nothing for whole, text in zip(numbers, texts))
        return pa.array(list(map(lists.number, given)), pa.int64())


UDFS = [Udf("_drop_keep", _keep, "BIGINT", arrow=True, pure=True)]
