"""Which columns hold series, and what to tell a user whose table has none."""

import re

from drop_sql.errors import BadSource

_NUMBER = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)"


def is_number(type: str) -> bool:
    return bool(re.fullmatch(_NUMBER, type))


def is_series(type: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_NUMBER})\[\d*\]", type))


def no_series(label: str, sql: str, columns: dict[str, str]) -> BadSource:
    return BadSource(f"'{label}' has no column that is a LIST or ARRAY of numbers")
