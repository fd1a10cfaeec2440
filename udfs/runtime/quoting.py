"""Users' text inside the SQL that we write."""


def name(*parts: str) -> str:
    """A quoted identifier, qualified if there are several parts."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(text: str) -> str:
    """A quoted string."""
    return "'" + text.replace("'", "''") + "'"
