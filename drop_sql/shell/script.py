"""Cutting text into statements and dot commands, with DuckDB's tokenizer."""

from collections.abc import Iterable, Iterator

import duckdb


def split(text: str) -> tuple[list[str], str]:
    """The statements that end in a semicolon, and the unfinished rest, or "" if there is none."""
    data = text.encode()  # the tokenizer counts bytes
    statements: list[str] = []
    start, blank = 0, True
    # The added semicolon is a token unless a string or a comment is still open.
    for at, kind in duckdb.tokenize(text + "\n;"):
        if at > len(data):
            return statements, "" if blank else data[start:].decode()
        if data[at : at + 1] == b";":
            if not blank:
                statements.append(data[start : at + 1].decode().strip())
            start, blank = at + 1, True
        elif kind != duckdb.token_type.comment:
            blank = False
    return statements, data[start:].decode()


def commands(lines: Iterable[str]) -> Iterator[str | list[str]]:
    """Each statement, and each dot command as its name and argument, as soon as it is complete."""
    pending: list[str] = []
    for line in lines:
        dotted = line.lstrip().startswith(".")
        if not dotted:
            pending.append(line)
        if dotted or ";" in line:
            statements, rest = split("".join(pending))
            yield from statements
            pending = [rest]
            if dotted and not rest:
                yield line.strip().removesuffix(";").split(maxsplit=1)
            elif dotted:
                pending.append(line)
    statements, rest = split("".join(pending))
    yield from statements
    if rest:
        yield rest.strip()


def complete(text: str) -> bool:
    """Whether Enter should run the text, or start another line of it."""
    *_, last = None, *commands(text.splitlines(keepends=True))
    return not isinstance(last, str) or not split(last)[1]
