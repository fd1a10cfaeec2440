"""Users' text inside the SQL that we write."""

from drop_sql.names import LEFT_OUT as LEFT_OUT
from drop_sql.names import folded as folded


def name(*parts: str) -> str:
    """A quoted identifier, qualified if there are several parts."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
