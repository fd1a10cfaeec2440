"""Ids of any type on their way through Python, which only has to sort them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..runtime import quoting

# The type in which ids come back from Python. For a window it is its `per`, and its two times.
ID = "STRUCT(number BIGINT, text VARCHAR, start BIGINT, stop BIGINT)"

_COLLATIONS = {"nocase": "lower", "noaccent": "strip_accents", "nfc": "nfc_normalize"}


@dataclass(frozen=True)
class IdType:
    """Whole numbers travel as they are. Any other id is sent as text that sorts as the id does."""

    name: str
    collation: str | None = ""  # None if it is unknown

    @property
    def is_whole(self) -> bool:
        """Whether BIGINT holds every value."""
        return bool(re.fullmatch("U?(TINYINT|SMALLINT|INTEGER)|BIGINT", self.name))

    @property
    def is_tagged(self) -> bool:
        """Whether values differ in type, which their text does not tell."""
        return bool(re.search("UNION|VARIANT", self.name))

    def sent(self, id: str) -> str:
        """SQL for an id on its way in: a number, or a sort key, a space and the id as text."""
        if self.is_whole:
            return f"{id}::BIGINT"
        order = f"variant_comparator({id})" if self.name == "VARIANT" else id
        if self.name == "VARCHAR":
            order = collated(id, self.collation)
        # Ids that sort alike, such as 'a' and 'A' under NOCASE, are then told apart by their bytes.
        keys = ", ".join(f"{key}, 'ASC NULLS LAST'" for key in dict.fromkeys([order, id]))
        return f"concat_ws(' ', hex(create_sort_key({keys})), {id}::VARCHAR)"

    def restored(self, id: str, rows: str) -> str:
        """SQL for an `ID`, back in this type. `rows` has all the ids, as `_id`."""
        if self.is_whole:
            return f"({id}.number)::{self.name}"
        if self.is_tagged:
            same = f"encode({self.sent('_id')}) = encode({id}.text)"
            return f"(SELECT any_value(_id) FROM {rows} WHERE {same})"
        text = f"CASE WHEN ' ' IN {id}.text THEN {id}.text[strpos({id}.text, ' ') + 1:] END"
        if self.collation:
            return f"({text}) COLLATE {quoting.name(*self.collation.split('.'))}"
        return f"({text})::{self.name}"


def id_column(ids: pa.Array, times: Iterable[np.ndarray] | None = None) -> pa.Array:
    """Ids as they were sent, in the type `ID`."""
    whole = pa.types.is_integer(ids.type)
    number = ids if whole else pa.nulls(len(ids), pa.int64())
    text = pa.nulls(len(ids), pa.string()) if whole else ids.cast(pa.string())
    ends = [pa.nulls(len(ids), pa.int64())] * 2 if times is None else times
    return pa.StructArray.from_arrays([number, text, *ends], ["number", "text", "start", "stop"])


def collated(id: str, collation: str | None) -> str:
    """SQL for text whose bytes sort as `id` does. A sort key alone ignores the collation."""
    if collation is None:
        plain = f"if(cast_to_type('é', {id}) = 'e', strip_accents({id}), {id})"
        return f"if(cast_to_type('a', {id}) = 'A', lower({plain}), {plain})"
    for name in sorted(
        filter(None, collation.lower().split(".")), key=lambda n: n not in _COLLATIONS
    ):
        if name in _COLLATIONS:
            id = f"{_COLLATIONS[name]}({id})"
        elif name not in ("binary", "c", "posix"):
            id = f"{quoting.name('icu_collate_' + name)}({id})"
    return id
