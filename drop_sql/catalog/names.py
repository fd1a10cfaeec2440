"""Which version of which model a name means, in DuckDB and in Spark alike."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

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
    group: str | None = None  # for a model of one group, the value that its name ends with

    @classmethod
    def of(cls, record: Record, database: str = "") -> Entry:
        """The entry of a record that `database` holds."""
        k, steps = record.model.k, record.model.preparation
        shape = k, steps.d, steps.resample, steps.channels
        return cls(database, record.name, record.version, *shape, record.origin.group_value)

    @property
    def family(self) -> str | None:
        """For a model called 'beats/207' because it is of the group 207, 'beats'."""
        named = self.group is not None and self.name.endswith(f"/{self.group}")
        return self.name[: -1 - len(self.group or "")] if named else None

    @property
    def key(self) -> str:
        """Equal for the versions of one model. A group's value keeps its case."""
        return folded(self.name) if self.family is None else f"{folded(self.family)}/{self.group}"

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
        near = {folded(text), folded(text.rpartition("@")[0])}
        if found := matching([e for name in near for e in self._entries.get(name, [])], text):
            return found
        if matching(self.deleted, text):
            raise self._deleted(text)
        if others := versions(self.entries, text.rpartition("@")[0]):
            refs = _listed(entry.ref for entry in others)
            raise NoModel(f"there is no '{shown(text)}'; the versions are {refs}")
        known = f"the models are {_listed(e.name for e in self.entries)}; " if self.entries else ""
        raise NoModel(f"there is no model '{shown(text)}'; {known}{self.advice}")

    def versions(self, name: str) -> list[Entry]:
        """Those of the model called `name`."""
        return versions(self._entries.get(folded(name), []), name)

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
            own = self._ever(entry)
            others = [e for e in self.issued if e not in own]
            if rivals := [e.ref for e in others if e.k == length]:
                raise NoModel(
                    f"{_listed(rivals)} gave {length} coordinates too; name the version that "
                    f"made the projection, such as '{entry.ref}', as the second argument"
                )
        if len(ever := self._ever(entry)) > 1:
            raise NoModel(
                f"model '{entry.name}' has {len(ever)} versions, counting any that were deleted; "
                f"name the one that made the projection, from '{ever[0].ref}' to '{ever[-1].ref}'"
            )
        return entry

    def numbered(self, record: Record) -> Record:
        """`record` as its name's next version."""
        if (entry := Entry.of(record)).family is None:
            self._require_distinct(record.name)
        earlier = [e for e in self.versions(record.name) if e.name.endswith(entry.group or "")]
        used = max((other.version for other in self._ever(entry)), default=0)
        # An imported model keeps its number if it can, as its stored projections go by that.
        number = max(used + 1, record.version)
        return replace(record, name=earlier[-1].name if earlier else record.name, version=number)

    def adding(self, new: list[Entry]) -> Catalog:
        """A copy of the catalog with versions that were just stored."""
        return replace(
            self, entries=in_order(self.entries + new), issued=in_order(self.issued + new)
        )

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        return _by_name(self.entries)

    @cached_property
    def _issued(self) -> dict[str, list[Entry]]:
        return _by_name(self.issued)

    def _ever(self, entry: Entry) -> list[Entry]:
        """All the versions that its model has had. Those issued do not know their groups."""
        alike = self._issued.get(folded(entry.name), [])
        return (
            alike
            if entry.family is None
            else [e for e in alike if e.name.endswith(f"/{entry.group}")]
        )

    def _newest(self) -> list[Entry]:
        if self.entries:
            return list({entry.key: entry for entry in self.entries}.values())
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
    return sorted(entries, key=lambda entry: (entry.key, entry.version))


def versions(entries: Iterable[Entry], name: str) -> list[Entry]:
    """The entries of the model called `name`."""
    alike = [entry for entry in entries if folded(entry.name) == folded(name)]
    own = [e for e in alike if e.family is not None and name.endswith(f"/{e.group}")]
    return own or [entry for entry in alike if entry.family is None]


def covered(entries: list[Entry], ref: str) -> list[Entry]:
    """What a delete or a restore of `ref` means: `matching`, and a name's groups."""
    groups = [e for e in entries if e.family is not None and folded(e.family) == folded(ref)]
    return matching(entries, ref) + groups


def matching(entries: list[Entry], ref: str) -> list[Entry]:
    """All the versions of 'name', or the one 'name@1'."""
    if found := versions(entries, ref):
        return found
    split = re.fullmatch(r"(?s)(.+)@([0-9]{1,10})", ref)
    return [e for e in versions(entries, split[1]) if e.version == int(split[2])] if split else []


def _by_name(entries: list[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in entries:
        found[folded(entry.name)].append(entry)
    return found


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
