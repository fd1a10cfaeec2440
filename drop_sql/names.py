"""Which version of which model a name means, in DuckDB and in Spark alike."""

import re
import string
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import arguments
from .errors import NoModel
from .record import Record

LEFT_OUT = "*"  # the default where NULL must not stand in for a missing argument
FIT = "fit one with CALL drop_fit(…) or con.execute, as con.sql('SELECT …') is lazy"

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Entry(NamedTuple):
    """A version, without its arrays."""

    database: str
    name: str
    version: int
    d: int
    k: int
    resample: bool

    @classmethod
    def of(cls, record: Record, database: str = "") -> "Entry":
        model = record.model
        return cls(
            database, record.name, record.version, model.d, model.k, model.preparation.resample
        )

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


def folded(text: str) -> str:
    """Names compare as DuckDB's do: it ignores the case of ASCII letters only."""
    return text.translate(_LOWER)


def model_name(name: object) -> str:
    """A name for a new model."""
    if (text := arguments.text("model", name)) == LEFT_OUT:
        raise arguments.refuse("model", "a name", name)
    return text


def versions(entries: Iterable[Entry], name: str) -> list[Entry]:
    return [entry for entry in entries if folded(entry.name) == folded(name)]


def meant(entries: list[Entry], ref: object, advice: str = FIT) -> list[Entry]:
    """The one version that 'name@1' means, or all the versions of 'name'."""
    text = arguments.text("model", ref)
    if found := versions(entries, text):
        return found
    if (split := re.fullmatch(r"(?s)(.+)@([0-9]+)", text)) and (
        found := versions(entries, split[1])
    ):
        if one := [entry for entry in found if entry.version == int(split[2])]:
            return one
        raise NoModel(f"there is no '{text}'; the versions are {_listed(e.ref for e in found)}")
    raise NoModel(f"there is no model '{text}'; {_known(entries)}{advice}")


def only(
    entries: list[Entry], takes: Callable[[Entry], bool], length: int, advice: str
) -> list[Entry]:
    """For a call that names no model: the versions of the only one, or the only one that fits."""
    newest = {folded(entry.name): entry for entry in entries}
    fitting = [entry for entry in newest.values() if len(newest) == 1 or takes(entry)]
    if len(fitting) == 1:
        return versions(entries, fitting[0].name)
    if not newest:
        raise NoModel(f"there is no model; {_known(entries)}{advice}")
    names = _listed(entry.name for entry in fitting or newest.values())
    count = f"{len(fitting)} models take" if fitting else "no model takes"
    raise NoModel(f"{count} length {length}; name one of {names} as the second argument")


def applied(function: str, entries: list[Entry], ref: str, length: int, advice: str = FIT) -> Entry:
    """The version through which a row function sends a list of this length."""
    inverse = function == "drop_reconstruct"
    if ref != LEFT_OUT:
        entries = meant(entries, ref, advice)
    elif inverse:
        entries = only(entries, lambda entry: entry.k == length, length, advice)
    else:
        entries = only(entries, lambda entry: entry.resample or entry.d == length, length, advice)
    if inverse and len(entries) > 1:
        raise NoModel(
            f"model '{entries[0].name}' has {len(entries)} versions; name the one that made "
            f"the projection, from '{entries[0].ref}' to '{entries[-1].ref}'"
        )
    return entries[-1]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in dict.fromkeys(names))


def _known(entries: list[Entry]) -> str:
    return f"the models are {_listed(entry.name for entry in entries)}; " if entries else ""
