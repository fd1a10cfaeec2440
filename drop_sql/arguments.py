"""Checks on users' arguments. Each returns the value in its plain Python type."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from .errors import BadArgument, shown


def refuse(name: str, allowed: str, value: object) -> BadArgument:
    """The error to raise when the argument `name` is `value` and not what is `allowed`."""
    given = "NULL" if value is None else shown(repr(value))
    return BadArgument(f"{name} must be {allowed}, not {given}")


def is_number(value: Any) -> bool:
    """Whether `value` is a real number. Booleans and NaN are not."""
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """A whole number from `least` to `most`."""
    if not (is_number(value) and least <= value <= most and value == int(value)):
        raise refuse(name, f"a whole number from {least:,} to {most:,}", value)
    return int(value)


def fraction(name: str, value: Any, *, or_one: bool) -> float:
    """A number above 0 and below 1, or equal to 1 if `or_one`."""
    if not (is_number(value) and (0 < value < 1 or (or_one and value == 1))):
        top = "at most 1" if or_one else "below 1"
        raise refuse(name, f"above 0 and {top}, such as 0.98", value)
    return float(value)


def distance(name: str, value: Any) -> float:
    """A number that is 0 or more."""
    if not (is_number(value) and value >= 0):
        raise refuse(name, "a distance of 0 or more", value)
    return float(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    """One of the `allowed` words, in any case. It is returned in lower case."""
    if not (isinstance(value, str) and value.lower() in allowed):
        raise refuse(name, "one of " + ", ".join(map(repr, allowed)), value)
    return value.lower()


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool):
        raise refuse(name, "true or false", value)
    return value


def text(name: str, value: Any) -> str:
    """A string that is not empty and has no NUL character."""
    if not (isinstance(value, str) and value and "\0" not in value):
        raise refuse(name, "a name in quotes", value)
    return value
