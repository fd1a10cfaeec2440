"""Which of a file's columns is the label, which are samples, and which are neither."""

import re
from dataclasses import dataclass
from typing import Any

from drop_sql import arguments
from drop_sql.errors import BadSource

from . import headings
from .order import in_order

KEYWORDS = ("auto", "first", "last", "none")

_UCR_NAME = r"(?is).*_(TRAIN|TEST)(\.(tsv|txt|csv|arff))?(\.(gz|zst))?"
_ASK = "pass label := 'first', 'last', 'none' or a name in the header"


@dataclass
class Options:
    """The arguments of `drop_read`, checked. None leaves a choice to be judged from the file."""

    label: str
    header: bool | None
    extra: Any
    decimal: str | None
    sort: bool | None

    def __post_init__(self) -> None:
        if arguments.text("label", self.label).lower() in KEYWORDS:
            self.label = self.label.lower()
        for name in ("header", "sort"):
            if getattr(self, name) is not None:
                arguments.flag(name, getattr(self, name))
        if self.decimal is not None:
            arguments.choice("decimal", self.decimal, (".", ","))
        if not isinstance(self.extra, list | None):
            self.extra = [self.extra]


@dataclass(frozen=True)
class Roles:
    """The positions of a file's columns, from 0."""

    label: int | None
    extras: list[int]
    samples: list[int]  # In the order of the series.

    def sample_cells(self, last: int | None = None) -> str:
        """SQL for the samples among a line's `cells`. `last` is -1 to run on to the line's end."""
        if self.samples != sorted(self.samples):
            return f"list_select(cells, '{[p + 1 for p in self.samples]}'::BIGINT[])"
        among = set(self.samples)
        starts = [p + 1 for p in self.samples if p - 1 not in among]
        ends = [p + 1 for p in self.samples if p + 1 not in among]
        ends[-1] = last or ends[-1]
        return " || ".join(f"cells[{start}:{end}]" for start, end in zip(starts, ends))


def assign(file: str, names: list[str], likely: list[int], headed: bool, options: Options) -> Roles:
    """The roles of the columns `names`, of which those at `likely` look like samples."""
    extras = others = sorted(set(range(len(names))).difference(likely))
    if options.extra is not None:
        extras = list(dict.fromkeys(_position("extra", column, names) for column in options.extra))
        others = [p for p in others if p not in extras]
    if options.label == "auto":
        label = _guess_label(file, names, others, headed)
    else:
        label = chosen_label(options.label, names)
    samples = sorted(set(range(len(names))) - {label, *extras})
    if not samples:
        raise BadSource("it has no column of samples")
    samples = in_order(samples, names, options.sort) if headed else samples
    return Roles(label, [p for p in extras if p != label], samples)


def chosen_label(label: str, names: list[str]) -> int | None:
    """The position that `label :=` stands for."""
    keywords = {"first": 0, "last": len(names) - 1, "none": None}
    return keywords[label] if label in keywords else _position("label", label, names)


def _position(parameter: str, column: Any, names: list[str]) -> int:
    """The position from 0 of a column that the user gave by name, or by position from 1."""
    if not isinstance(column, str):
        return arguments.whole(parameter, column, 1, len(names)) - 1
    found = [p for p, name in enumerate(names) if name.lower() == column.lower()]
    if len(found) != 1:
        shown = f"'{column:.40}' among {', '.join(names[:6]):.80}" + ", …" * (len(names) > 6)
        raise BadSource(f"it has {len(found) or 'no'} {parameter} columns {shown}")
    return found[0]


def _guess_label(file: str, names: list[str], others: list[int], headed: bool) -> int | None:
    """`others` are the columns that do not look like samples."""
    if not headed:
        if re.fullmatch(_UCR_NAME, file):
            return 0
        if others in ([0], [len(names) - 1]):
            return others[0]
        raise BadSource(f"it has no header to tell whether a column is a label; {_ASK}")
    named = [p for p in others if headings.is_label(names[p])]
    candidates = named or [p for p in others if not headings.is_id(names[p])]
    if len(candidates) > 1:
        raise BadSource(
            f"its label may be any of {[names[p][:20] for p in candidates[:6]]}; {_ASK}"
        )
    if not candidates and (re.fullmatch(_UCR_NAME, file) or not headings.numbered(names)):
        raise BadSource(f"its header does not tell whether a column is a label; {_ASK}")
    return candidates[0] if candidates else None
