"""What the names of a file's or a table's columns say about them."""

import re
from collections import Counter
from collections.abc import Sequence

_LABEL = r"(.* )?(label|class)|target|category|classval|class val"
_ID = r"(.* )?(id|idx|index|key)|id .*|unnamed:? 0|row|no\.?|nr\.?|rownames|#|"
_TIME = r"(.* )?(time|timestamp|date|datetime|step)|time .*|t|ts|day|pos|position|sample|i"


def _words(name: str) -> str:
    """'patientID' and 'Patient_Id' are both 'patient id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\s_-]+", " ", spaced).strip().lower()


def is_label(name: str) -> bool:
    """Whether the name is one that a column of classes would have."""
    return bool(re.fullmatch(_LABEL, _words(name)))


def is_id(name: str) -> bool:
    """Whether the name is one that a column of keys or row numbers would have."""
    return bool(re.fullmatch(_ID, _words(name)))


def is_time(name: str) -> bool:
    """Whether the name is one that a column of times or positions would have."""
    return bool(re.fullmatch(_TIME, _words(name)))


def stem(name: str) -> str:
    """The name with 0 for each number, date or time in it, so that t1 and t2 share a stem."""
    return re.sub(r"-?\d+([.,:/-]\d+)*", "0", name.strip().lower())


def numbered(names: Sequence[str]) -> list[int]:
    """The positions of names like t0, t1, t2, if they are most of those that may be samples."""
    stems = {p: stem(name) for p, name in enumerate(names) if not (is_id(name) or is_label(name))}
    counts = Counter(stems.values())
    found = [p for p, shared in stems.items() if "0" in shared and counts[shared] > 1]
    return found if 2 * len(found) > len(stems) else []


def samples(names: Sequence[str], numeric: Sequence[bool]) -> list[int]:
    """The positions of the columns that hold samples, going by their names and types."""
    return numbered(names) or [
        position
        for position, name in enumerate(names)
        if numeric[position] and not (is_id(name) or is_label(name))
    ]
