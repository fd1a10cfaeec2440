"""Running statements and dot commands on one connection."""

import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import duckdb

from ..errors import BadArgument, DropError
from . import catalog, output, script

ERASE_RIGHT = "\x1b[K"  # from the cursor to the end of the line
UDF_PREFIX = "Python exception occurred while executing the UDF: DropError: "  # by DuckDB
FAILURES = (duckdb.Error, DropError, OSError, UnicodeError, KeyboardInterrupt)

DOT_COMMANDS = {
    ".help [FUNCTION]": "List the commands and functions, or describe one function.",
    ".tables": "List the tables and views.",
    ".read FILE": "Run a script.",
    f".mode [{'|'.join(output.MODES)}]": "Show or set how rows are printed.",
    ".timer on|off": "Print how long each statement takes.",
    ".quit": "Leave, as .exit and Ctrl-D do.",
}


class Quit(Exception):
    """The user asked to leave."""


def report(error: BaseException) -> None:
    """Print over any progress bar that the statement left."""
    if isinstance(error, KeyboardInterrupt):
        message = "Interrupted"
    else:
        message = str(error) if isinstance(error, duckdb.Error) else f"Error: {error}"
        message = message.replace(UDF_PREFIX, "")
    print(f"\r{ERASE_RIGHT}" * sys.stderr.isatty() + message, file=sys.stderr)


class Shell:
    """Runs scripts on a connection, and prints their results in one of the `output.MODES`."""

    def __init__(self, con: duckdb.DuckDBPyConnection, mode: str) -> None:
        self.con, self._mode, self._timer = con, mode, False
        self._reading: set[Path] = set()
        self._worker = ThreadPoolExecutor(1)
        con.execute("SET python_enable_replacements = false").fetchall()
        # DuckDB's own bar goes to standard output.
        con.execute(f"SET enable_progress_bar = {sys.stdout.isatty()}").fetchall()

    def run(self, lines: Iterable[str]) -> None:
        """Run a script up to its first error."""
        for command in script.commands(lines):
            if isinstance(command, str):
                self._statement(command)
            else:
                self._dot(*command)
            sys.stdout.flush()

    def read(self, path: Path) -> None:
        """Run the script in a file."""
        resolved = path.resolve()
        if resolved in self._reading:
            raise BadArgument(f"{path} reads itself")
        self._reading.add(resolved)
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                self.run(file)
        finally:
            self._reading.remove(resolved)

    def _statement(self, sql: str) -> None:
        began = time.perf_counter()
        pieces = output.results(self.con, sql, self._mode)
        while (piece := self._interruptibly(lambda: next(pieces, None))) is not None:
            sys.stdout.write(piece)
        if self._timer:
            sys.stdout.flush()
            print(f"Run Time (s): real {time.perf_counter() - began:.3f}", file=sys.stderr)

    def _interruptibly[Result](self, work: Callable[[], Result]) -> Result:
        """On Ctrl-C alone, DuckDB lets its tasks finish; only `interrupt` stops them."""
        future = self._worker.submit(work)
        try:
            return future.result()
        except KeyboardInterrupt:
            while not future.done():
                with suppress(KeyboardInterrupt):
                    self.con.interrupt()
                    wait([future], timeout=0.05)
            raise

    def _dot(self, name: str, argument: str = "") -> None:
        match name, argument:
            case ".help", "":
                print("\n".join(f"{usage:26}{text}" for usage, text in DOT_COMMANDS.items()))
                print(f"\n{self._interruptibly(lambda: catalog.function_list(self.con))}")
            case ".help", _:
                print(self._interruptibly(lambda: catalog.function_help(self.con, argument)))
            case ".tables", "":
                self._statement(catalog.TABLES)
            case ".read", _ if argument:
                self.read(Path(argument.strip("'\"")).expanduser())
            case ".mode", "":
                print(f"current output mode: {self._mode}")
            case ".mode", _ if argument in output.MODES:
                self._mode = argument
            case ".timer", "on" | "off":
                self._timer = argument == "on"
            case ".quit" | ".exit" | ".q", "":
                raise Quit
            case _:
                usage = next((usage for usage in DOT_COMMANDS if usage.split()[0] == name), None)
                raise BadArgument(f"usage: {usage}" if usage else f"no command {name}; try .help")
