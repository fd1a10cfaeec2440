"""What follows for a model's next version from those that it has."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .columns import Columns
from .errors import BadArgument
from .names import Entry, folded, versions
from .record import Record


def inherited(last: Record | None) -> dict[str, Any]:
    """A refit keeps the last version's preparation unless it names another."""
    if last is None:
        return {"normalize": "none", "missing": "skip", "length": None}
    old = last.model.preparation
    length = old.d if old.resample else None
    return {"normalize": old.normalize, "missing": old.missing, "length": length}


def columns(table: Columns, last: Record | None, series: Any, id: Any) -> tuple[str, str | None]:
    """A refit keeps the last version's series and id columns, where the table still has them."""
    if last:
        series = series or table.find(last.origin.series_column)
        id = id or (last.origin.id_column and table.find(last.origin.id_column))
    return table.series_column(series), table.id_column(id)


def following(
    record: Record, entries: list[Entry], deleted: Iterable[tuple[str, int]] = ()
) -> Record:
    """`record` as its name's next version, beside the `entries`."""
    _require_distinct(record.name, entries)
    earlier = versions(entries, record.name)
    used = [entry.version for entry in earlier]
    used += [version for name, version in deleted if folded(name) == folded(record.name)]
    # An imported model keeps its number if it can, as its stored projections go by that.
    number = max(max(used, default=0) + 1, record.version)
    return replace(record, name=earlier[-1].name if earlier else record.name, version=number)


def _require_distinct(name: str, entries: list[Entry]) -> None:
    """A model called 'ecg@1' would hide version 1 of 'ecg'."""
    for other in {entry.name for entry in entries if "@" in entry.name + name}:
        short, long = sorted(map(folded, (name, other)), key=len)
        if re.fullmatch(re.escape(short) + "@[0-9]+", long):
            raise BadArgument(
                f"a model called '{name}' would clash with the versions of '{other}'; "
                "choose another name with model :="
            )
