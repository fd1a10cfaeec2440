"""Errors, named for the mistake. Each message is one line: the cause, then what to do."""


class DropError(ValueError):
    """Any mistake that drop-sql reports."""


class BadArgument(DropError):
    """A parameter outside its allowed values."""


class BadSeries(DropError):
    """Series of the wrong type, length or number."""


class BadSource(DropError):
    """A relation or file that is missing, or lacks the columns needed."""


class NoModel(DropError):
    """A name that picks no model, or more than one."""


class DamagedModel(DropError):
    """A stored model that this release cannot trust."""


class OverLimit(DropError):
    """A job past one of the limits in `limits`."""
