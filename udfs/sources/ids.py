"""Ids of any type on their way through Python, which only has to sort them."""

import re

import pyarrow as pa

from ..runtime import quoting

# Whole numbers travel as they are; any other id as text that sorts as the id does.
ID = "STRUCT(number BIGINT, text VARCHAR)"

_COLLATIONS = {"nocase": "lower", "noaccent": "strip_accents", "nfc": "nfc_normalize"}


def are_whole(type: str) -> bool:
    return bool(re.fullmatch("U?(TINYINT|SMALLINT|INTEGER)|BIGINT", type))


def sent(id: str, type: str, collation: str | None = "") -> str:
    """SQL for an id on its way in: a sort key, a space and its text. None: an unknown collation."""
    if are_whole(type):
        return f"{id}::BIGINT"
    order = f"variant_comparator({id})" if type == "VARIANT" else id
    if type == "VARCHAR":
        order = _collated(id, collation)
    # Ids that sort alike, such as 'a' and 'A' under NOCASE, are then told apart by their bytes.
    keys = "".join(f"{key}, 'ASC NULLS LAST', " for key in dict.fromkeys([order, id]))
    return f"concat_ws(' ', hex(create_sort_key({keys[:-2]})), {id}::VARCHAR)"


def id_column(ids: pa.Array) -> pa.Array:
    """Ids as they were `sent`, in type `ID`."""
    whole = pa.types.is_integer(ids.type)
    number = ids if whole else pa.nulls(len(ids), pa.int64())
    text = pa.nulls(len(ids), pa.string()) if whole else ids.cast(pa.string())
    return pa.StructArray.from_arrays([number, text], ["number", "text"])


def restored(id: str, type: str, collation: str | None, rows: str) -> str:
    """SQL for an id of type `ID`, back in its own type. `rows` has them all, as `_id`."""
    if are_whole(type):
        return f"({id}.number)::{type}"
    if re.search(r"\b(UNION|VARIANT)\b", type):  # their text does not tell what type they hold
        same = f"encode({sent('_id', type, collation)}) = encode({id}.text)"
        return f"(SELECT any_value(_id) FROM {rows} WHERE {same})"
    text = f"CASE WHEN ' ' IN {id}.text THEN {id}.text[strpos({id}.text, ' ') + 1:] END"
    if collation:
        return f"({text}) COLLATE {quoting.name(*collation.split('.'))}"
    return f"({text})::{type}"


def _collated(id: str, collation: str | None) -> str:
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
