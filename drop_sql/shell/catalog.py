"""The texts for help and the words for completion, which are read from the database."""

import textwrap

import duckdb

from ..errors import BadArgument

_FUNCTIONS = """
    SELECT function_name, any_value(comment),
           list(DISTINCT if(function_type = 'table_macro', 'FROM ', 'SELECT ') || function_name
                         || '(' || coalesce(array_to_string(parameters, ', '), '') || ')')
    FROM duckdb_functions() WHERE function_name ^@ 'drop_' AND NOT internal
    GROUP BY ALL ORDER BY ALL ASC NULLS LAST"""

TABLES = """
    SELECT table_catalog AS database, table_schema AS schema, table_name AS name
    FROM information_schema.tables ORDER BY ALL ASC NULLS LAST"""

_WORDS = """
    WITH ours AS (FROM duckdb_functions() WHERE function_name ^@ 'drop_' AND NOT internal),
    names(name) AS (
        SELECT unnest([table_name, column_name]) FROM duckdb_columns() WHERE NOT internal),
    keywords AS (FROM duckdb_keywords() WHERE keyword_category = 'reserved')
    SELECT function_name FROM ours
    UNION SELECT unnest(parameters) FROM ours
    UNION SELECT upper(keyword_name) FROM duckdb_keywords()
    UNION SELECT if(regexp_full_match(name, '[\\pL_][\\pL\\d_]*')
                    AND lower(name) NOT IN (SELECT keyword_name FROM keywords),
                    name, '"' || replace(name, '"', '""') || '"') FROM names"""


def function_list(con: duckdb.DuckDBPyConnection) -> str:
    """Every drop_* function with its description, for `.help`."""
    return "\n".join(
        textwrap.fill(f"{name:20}{comment}", 100, subsequent_indent=" " * 20)
        for name, comment, _ in con.execute(_FUNCTIONS).fetchall()
    )


def function_help(con: duckdb.DuckDBPyConnection, wanted: str) -> str:
    """The ways to call one function, and its description. The prefix drop_ may be left out."""
    for name, comment, calls in con.execute(_FUNCTIONS).fetchall():
        if wanted.lower() in (name, name.removeprefix("drop_")):
            lines = [textwrap.fill(call, 100, subsequent_indent="    ") for call in sorted(calls)]
            return "\n".join([*lines, comment or ""])
    raise BadArgument(f"there is no help for '{wanted}'; .help lists the functions")


def words(con: duckdb.DuckDBPyConnection) -> list[str]:
    """Our functions and their parameters, tables and columns as SQL spells them, then keywords."""
    found = [word for (word,) in con.execute(_WORDS).fetchall()]
    return sorted(found, key=lambda word: (word.isupper(), word))
