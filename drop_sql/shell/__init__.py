"""The `drop-sql` command: a SQL prompt with the functions loaded, in the DuckDB CLI's manner."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import drop_sql

from .runner import FAILURES, Quit, Shell, report


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    options = _parser().parse_intermixed_args(argv)
    inputs = options.inputs + ([] if options.sql is None else [options.sql])
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="strict", newline="")
    try:
        with drop_sql.connect(options.database, read_only=options.readonly) as con:
            _run(Shell(con, options.mode), inputs)
    except Quit:
        pass
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        # Shells report an end by a signal as 128 plus its number: SIGPIPE is 13, and SIGINT 2.
        return 141
    except FAILURES as error:
        report(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _run(shell: Shell, inputs: list[str | Path]) -> None:
    if inputs:
        for given in inputs:
            if isinstance(given, Path):
                shell.read(given)
            else:
                shell.run(io.StringIO(given, newline=""))
    elif sys.stdin.isatty():
        from .prompt import interact  # prompt_toolkit is slow to import

        interact(shell)
    else:
        shell.run(sys.stdin)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="drop-sql", description="A DuckDB shell with the drop_* functions.", allow_abbrev=False
    )
    add = parser.add_argument
    add("database", nargs="?", default=":memory:", help="a file, created if it is missing")
    add("sql", nargs="?", help="the same as -c")
    add("-c", "-s", dest="inputs", action="append", metavar="SQL", help="run this and exit")
    add("-f", dest="inputs", action="append", type=Path, metavar="FILE", help="run it and exit")
    add("-readonly", "--readonly", action="store_true", help="open the database read-only")
    for mode in ("csv", "json"):
        flags = f"-{mode}", f"--{mode}"
        add(*flags, dest="mode", action="store_const", const=mode, help=f"print {mode.upper()}")
    add("-help", action="help", help=argparse.SUPPRESS)
    parser.set_defaults(inputs=[], mode="duckbox")
    return parser
