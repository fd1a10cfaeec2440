"""Ids of any type on their way through Python, which only has to sort them."""

import re

import pyarrow as pa

# Whole numbers travel as they are; any other id as text that sorts as the id does.
ID = "STRUCT(number BIGINT, text VARCHAR)"


def are_whole(type: str) -> bool:
    return bool(re.fullmatch("U?(TINYINT|SMALLINT|INTEGER)|BIGINT", type))


def sent(id: str, type: str) -> str:
    """SQL for an id on its way in."""
    if are_whole(type):
        return f"{id}::BIGINT"
    return f"concat_ws(' ', hex(create_sort_key({id}, 'ASC NULLS LAST')), {id}::VARCHAR)"


def id_column(ids: pa.Array) -> pa.Array:
    """Ids as they were `sent`, in type `ID`."""
    whole = pa.types.is_integer(ids.type)
    number = ids if whole else pa.nulls(len(ids), pa.int64())
    text = pa.nulls(len(ids), pa.string()) if whole else ids.cast(pa.string())
    return pa.StructArray.from_arrays([number, text], ["number", "text"])


def restored(id: str, type: str) -> str:
    """SQL for an id of type `ID`, back in its own type."""
    text = f"CASE WHEN ' ' IN {id}.text THEN {id}.text[strpos({id}.text, ' ') + 1:] END"
    return f"({id}.number)::{type}" if are_whole(type) else f"({text})::{type}"
