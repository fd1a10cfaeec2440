"""Which version of which model a name means, in DuckDB and in Spark alike."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .. import arguments
from ..errors import BadArgument, NoModel, keyword, shown
from .record import Record

# Stands for an argument that the user left out, since NULL may be passed by mistake.
LEFT_OUT = "*"
LISTED = 12  # names in a message

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Entry:
    """A model's version, without its arrays. One that was purged may have only its number."""

    database: str
    name: str
    version: int
    k: int | None = None
    d: int | None = None
    resample: bool | None = None
    channels: int | None = None

    @classmethod
    def of(cls, record: Record, database: str = "") -> "Entry":
        """The entry of a record that `database` holds."""
        k, steps = record.model.k, record.model.preparation
        return cls(
            database, record.name, record.version, k, steps.d, steps.resample, steps.channels
        )

    @property
    def ref(self) -> str:
        """The name of this very version, as in 'ecg@1'."""
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class Catalog:
    """The models that a caller can name, each with its oldest version first."""

    entries: list[Entry] = field(default_factory=list)
    deleted: list[Entry] = field(default_factory=list)  # these can be restored
    issued: list[Entry] = field(default_factory=list)  # every version that there ever was
    # What errors tell the user to do, which differs between DuckDB and Spark.
    advice: str = "fit one first"  # when there is no such model
    restore: str = "restore {} first"  # when it was deleted; {} is its name, with the quotes

    def resolve(self, ref: object) -> list[Entry]:
        """The one version that 'name@1' means, or all the versions of 'name'. Raises `NoModel`."""
        text = arguments.text("model", ref)
        if found := matching(self.entries, text):
            return found
        if matching(self.deleted, text):
            raise self._deleted(text)
        if others := versions(self.entries, text.rpartition("@")[0]):
            refs = _listed(entry.ref for entry in others)
            raise NoModel(f"there is no '{shown(text)}'; the versions are {refs}")
        known = f"the models are {_listed(e.name for e in self.entries)}; " if self.entries else ""
        raise NoModel(f"there is no model '{shown(text)}'; {known}{self.advice}")

    def to_apply(self, ref: str, length: int) -> Entry:
        """The version that takes a series of this length: the named model's, else the only one."""
        if ref != LEFT_OUT:
            return self.resolve(ref)[-1]
        newest = self._newest()
        return _only(newest, [e for e in newest if e.resample or e.d == length], length)

    def to_invert(self, ref: str, length: int) -> Entry:
        """The version that made a projection of this length.

        A projection does not record its basis. So unless `ref` names a version, this refuses
        wherever another version, even a deleted one, could have made it.
        """
        if ref != LEFT_OUT:
            entry = self.resolve(ref)[-1]
            if folded(ref) != folded(entry.name):  # it names the version
                return entry
        else:
            newest = self._newest()
            entry = _only(newest, [e for e in newest if e.k == length], length)
            others = [e for e in self.issued if folded(e.name) != folded(entry.name)]
            if rivals := [e.ref for e in others if e.k == length]:
                raise NoModel(
                    f"{_listed(rivals)} gave {length} coordinates too; name the version that "
                    f"made the projection, such as '{entry.ref}', as the second argument"
                )
        if len(ever := versions(self.issued, entry.name)) > 1:
            raise NoModel(
                f"model '{entry.name}' has {len(ever)} versions, counting any that were deleted; "
                f"name the one that made the projection, from '{ever[0].ref}' to '{ever[-1].ref}'"
            )
        return entry

    def numbered(self, record: Record) -> Record:
        """`record` as its name's next version."""
        self._require_distinct(record.name)
        earlier = versions(self.entries, record.name)
        used = max((entry.version for entry in versions(self.issued, record.name)), default=0)
        # An imported model keeps its number if it can, as its stored projections go by that.
        number = max(used + 1, record.version)
        return replace(record, name=earlier[-1].name if earlier else record.name, version=number)

    def adding(self, entry: Entry) -> "Catalog":
        """A copy of the catalog with a version that was just stored."""
        entries, issued = in_order([*self.entries, entry]), in_order([*self.issued, entry])
        return replace(self, entries=entries, issued=issued)

    def _newest(self) -> list[Entry]:
        if self.entries:
            return list({folded(entry.name): entry for entry in self.entries}.values())
        if self.deleted:
            raise self._deleted(self.deleted[-1].name)
        raise NoModel(f"there is no model; {self.advice}")

    def _deleted(self, ref: str) -> NoModel:
        return NoModel(f"'{shown(ref)}' was deleted; {self.restore.format(quoted(shown(ref)))}")

    def _require_distinct(self, name: str) -> None:
        """Refuse names that clash, as a model called 'ecg@1' would hide version 1 of 'ecg'."""
        for other in {e.name for e in (*self.entries, *self.deleted) if "@" in e.name + name}:
            short, long = sorted(map(folded, (name, other)), key=len)
            if re.fullmatch(re.escape(short) + "@[0-9]+", long):
                raise BadArgument(
                    f"a model called '{name}' would clash with the versions of '{other}'; "
                    f"choose another name with {keyword('model')}"
                )


def folded(text: str) -> str:
    """A name in the form in which it is compared. As in DuckDB, only ASCII letters lose case."""
    return text.translate(_LOWER)


def quoted(text: str) -> str:
    """`text` in single quotes, with any inside it doubled, for a user to copy from a message."""
    return "'" + text.replace("'", "''") + "'"


def model_name(name: object) -> str:
    """Check the name of a new model."""
    if (text := arguments.text("model", name)) == LEFT_OUT:
        raise arguments.refuse("model", "a name", name)
    return text


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """The entries sorted by name, and then by version."""
    return sorted(entries, key=lambda entry: (folded(entry.name), entry.version))


def versions(entries: Iterable[Entry], name: str) -> list[Entry]:
    """The entries of the model called `name`."""
    return [entry for entry in entries if folded(entry.name) == folded(name)]


def matching(entries: list[Entry], ref: str) -> list[Entry]:
    """All the versions of 'name', or the one 'name@1'."""
    if found := versions(entries, ref):
        return found
    split = re.fullmatch(r"(?s)(.+)@([0-9]{1,10})", ref)
    return [e for e in versions(entries, split[1]) if e.version == int(split[2])] if split else []


def _only(newest: list[Entry], fitting: list[Entry], length: int) -> Entry:
    """For a call that names no model: the only one, or else the only one that fits."""
    if len(newest) == 1 or len(fitting) == 1:
        return (fitting or newest)[0]
    names = _listed(entry.name for entry in fitting or newest)
    count = f"{len(fitting)} models take" if fitting else "no model takes"
    raise NoModel(f"{count} length {length}; name one of {names} as the second argument")


def _listed(names: Iterable[str]) -> str:
    unique = [f"'{shown(name)}'" for name in dict.fromkeys(names)]
    return ", ".join(unique[:LISTED]) + ", …" * (len(unique) > LISTED)
