"""Users' text inside the SQL that we write."""

import string

LEFT_OUT = "*"  # the macros' default where NULL must not stand in for a missing argument

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def name(*parts: str) -> str:
    """A quoted identifier, qualified if there are several parts."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def folded(text: str) -> str:
    """Names compare as DuckDB's do: it ignores the case of ASCII letters only."""
    return text.translate(_LOWER)
