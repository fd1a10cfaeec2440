"""Errors, named for the mistake. Each message is one line: the cause, then what to do."""

import re

import numpy as np

LONGEST = 100  # characters of a user's value that a message repeats
_ASSIGN = "\ue000"  # a private-use character, which stands for the sign in a keyword argument


def shown(value: object) -> str:
    """A user's value for a message: on one line, and cut short if it is long."""
    text = " ".join(str(value)[: LONGEST + 1].splitlines())
    return text if len(text) <= LONGEST else text[:LONGEST] + "…"


def keyword(name: str, value: str = "") -> str:
    """A keyword argument for a message, which `DropError.spelled` writes as `name=value`."""
    return f"{name}{_ASSIGN}{value}"


class DropError(ValueError):
    """Any mistake that drop-sql reports."""

    def __str__(self) -> str:
        return self.spelled("=")

    @property
    def message(self) -> str:
        """The text with its keywords not yet spelled. Use it to build one error from another."""
        return super().__str__()

    def spelled(self, assign: str) -> str:
        """The message, with `assign` between each `keyword` and its value."""
        without_value = f"{_ASSIGN}(?=[ ;,]|$)"
        return re.sub(without_value, assign.rstrip(), self.message).replace(_ASSIGN, assign)


class BadArgument(DropError):
    """A parameter outside its allowed values."""


class BadSeries(DropError):
    """Series of the wrong type, length or number."""


class TooFewSeries(BadSeries):
    """A fit has `found` fewer than two series."""

    found = 0


class BadRow(BadSeries):
    """The series at index `row` of a batch cannot be used.

    A caller that knows the row's id and the model's name gets a better message from `described`.
    """

    def __init__(self, row: int, *details: object) -> None:
        super().__init__(row, *details)
        self.row = row

    @property
    def message(self) -> str:
        """The text for a caller that has no better name for the row than its index."""
        return self.described("the model takes", f"row {self.row}")

    def described(self, subject: str, name: str | None, query: bool = False) -> str:
        """The message, with a `subject` such as "model 'ecg' takes" and a `name` such as "id 7".

        `query` says that the series is a query, and not a row of the table.
        """
        raise NotImplementedError


class WrongShape(BadRow):
    """A series of another length, or with other channels, than the model takes."""

    def __init__(self, row: int, wanted: str, found: str, length: int | None) -> None:
        super().__init__(row, wanted, found, length)
        self._wanted, self._found, self._length = wanted, found, length

    def described(self, subject: str, name: str | None, query: bool = False) -> str:
        """See `BadRow`."""
        remedy = f"fit with {keyword('length', str(self._length))} to resample"
        if self._length is None:
            remedy = "a series must be a LIST or ARRAY of numbers for each channel that was fitted"
        if query:
            remedy = f"the query may be the wrong one; if it is right, {remedy}"
        where = f" ({name})" if name else ""
        return f"{subject} {self._wanted}, not {self._found}{where}; {remedy}"


class Gap(BadRow):
    """A series with a missing value, or all zeros where it must be scaled to unit length."""

    def __init__(self, row: int, values: np.ndarray) -> None:
        super().__init__(row, values)
        self._values = values

    def described(self, subject: str, name: str | None, query: bool = False) -> str:
        """See `BadRow`."""
        gaps = np.flatnonzero(~np.isfinite(self._values))
        if len(gaps):
            cause = f"NULL, NaN or infinity at position {gaps[0] + 1}"
        else:
            cause = "all zeros, with no direction" if len(self._values) else "no values"
        start = ", ".join(f"{value:g}" for value in self._values[:4])
        name = f"({name})" if name else f"[{start}{', …' * (len(self._values) > 4)}]"
        skip, fill = keyword("missing", "'skip'"), keyword("missing", "'interpolate'")
        return (
            f"the {'query' if query else 'series'} {name} has a gap: {cause}; "
            f"fit with {skip} to leave such series out, or {fill} to fill gaps"
        )


class BadSource(DropError):
    """A relation or file that is missing, or lacks the columns needed."""


class NoModel(DropError):
    """A name that picks no model, or more than one."""


class DamagedModel(DropError):
    """A stored model that this release cannot trust."""


class OverLimit(DropError):
    """A job past one of the limits in `limits`."""
