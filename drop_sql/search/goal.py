"""What a search is to find, and the rules by which rows count for a query."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from .. import arguments, limits


class Rule(Enum):
    """What a row's key must be, beside the query's. A NULL on either side fails a comparison."""

    SAME = auto()
    DIFFERENT = auto()
    BEFORE = auto()  # less than it
    OTHER = auto()  # different, where no two rows have one key: a row is not its own neighbour
    APART = auto()  # a whole number that is more than the goal's `zone` away from it
    ONE_PER = auto()  # not that of a nearer result, unless it is NULL; queries have no such key


def named_columns(filters: Mapping[str, Any]) -> Iterator[tuple[Rule, str]]:
    """From arguments such as `same`, each column that they name, with its rule."""
    for name, value in filters.items():
        rule = Rule[name.upper()]
        several = isinstance(value, list | tuple) and rule is not Rule.ONE_PER
        for column in value if several and value else [value]:
            if not isinstance(column, str):
                allowed = "a column's name in quotes" + ", or a list of them" * (name != "one_per")
                raise arguments.refuse(name, allowed, value)
            yield rule, column


@dataclass(frozen=True)
class Goal:
    """What a search is to find for each query."""

    k: int | None = None  # None: all rows within radius
    exclude: int | None = None  # a row within so many ids of a nearer result is passed over
    rules: tuple[Rule, ...] = ()
    most_held: int = limits.PAIRS  # neighbours of all queries together
    zone: int | None = None  # see `Rule.APART`; in a self-join, it is around the query too

    @classmethod
    def checked(cls, k: object, exclude: object = None, rules: tuple[Rule, ...] = ()) -> Goal:
        """A goal from a user's arguments, which are checked."""
        most = arguments.whole("k", k, 1, limits.NEIGHBOURS)
        return replace(cls.within(exclude, rules), k=most)

    @classmethod
    def within(cls, exclude: object = None, rules: tuple[Rule, ...] = ()) -> Goal:
        """The same for all rows within a radius."""
        if exclude is None:
            return cls(rules=rules)
        zone = arguments.whole("exclude", exclude, 0, 2**40)
        return cls(None, zone, rules, zone=zone)

    def adding(self, *rules: Rule) -> Goal:
        """The same goal with more rules, whose keys come last."""
        return replace(self, rules=(*self.rules, *rules))

    def require_room(self, pairs: int) -> None:
        """Refuse a search that would hold too many neighbours at once."""
        remedy = "lower k, exclude or radius, send fewer queries at a time, or allow more memory"
        limits.require("the number of neighbours to hold", pairs, self.most_held, remedy)

    @property
    def one_per(self) -> int | None:
        """The index of the key that results may not share, if there is one."""
        return self.rules.index(Rule.ONE_PER) if Rule.ONE_PER in self.rules else None

    @property
    def count(self) -> int:
        """The last result is no further away than any so many rows that share no group.

        A group is a value of `one_per`, or a run of 2 × exclude + 1 ids. A result rules out at
        most one of the first and two of the second, so one of these rows is always left.
        """
        runs = 0 if self.exclude is None else 2 if self.exclude else 1
        return ((self.k - 1) * max(runs + (self.one_per is not None), 1) + 1) if self.k else 0

    @property
    def depth(self) -> int:
        """Without `one_per`, the results lie among this many nearest ids."""
        return ((self.k - 1) * (2 * (self.exclude or 0) + 1) + 1) if self.k else 0
