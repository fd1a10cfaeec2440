"""A file's lines, from DuckDB's CSV reader.

The reader is asked for whole lines, and not for a column a sample. It sets aside 32 kB for each
column, which is 2 GB at 65,536 samples, and its sniffer misjudges titles, padding with spaces and
decimal commas.
"""

import re
from dataclasses import dataclass
from pathlib import PurePath

import duckdb

from ..runtime.quoting import literal

HEAD = 40  # The number of lines by which a file is judged, not counting tags and comments.
LONGEST = 32_000_000  # The most bytes in a line.
UNUSED = "\x1f"  # A character that text does not hold.

_COMMENTS = {".arff": "%", ".tsf": "#", ".ts": "#"}


@dataclass(frozen=True)
class File:
    """One file, and a cursor with which to look at it."""

    cursor: duckdb.DuckDBPyConnection
    name: str
    pattern: str  # A glob that matches only this file.

    @property
    def suffix(self) -> str:
        """The extension in lower case, apart from that of a compression."""
        return PurePath(re.sub(r"\.(gz|zst)$", "", self.name.lower())).suffix

    def reader(self, skip: int, stop: str = UNUSED) -> str:
        """A table function that gives each `line` after the first `skip`, cut at `stop`."""
        # One thread keeps the lines in order under any setting. The reader is not strict, so that
        # line endings may be mixed.
        return f"""read_csv({literal(self.pattern)}, columns = {{'line': 'VARCHAR'}}, skip = {skip},
            delim = '{stop}', quote = '', escape = '', header = false, auto_detect = false,
            strict_mode = false, hive_partitioning = false, parallel = false,
            max_line_size = {LONGEST}, buffer_size = {LONGEST})"""

    def head(self) -> dict[int, str]:
        """The first lines that hold anything, by their numbers from 1."""
        # The archives' comments are often not UTF-8, so they are cut off before they are decoded.
        self.cursor.execute(f"FROM {self.reader(0, _COMMENTS.get(self.suffix, UNUSED))}")
        head: dict[int, str] = {}
        wanted, most = HEAD, 100_000 if self.suffix in _COMMENTS else 500
        for number, (line,) in enumerate(iter(self.cursor.fetchone, None), 1):
            if line and line.strip('\t ;,|"'):
                head[number] = line
                wanted -= not line.lstrip().startswith(("@", "#", "%"))
            if not wanted or len(head) == most:
                break
        return head


def complaint(error: duckdb.Error) -> str:
    """The cause of an error of the reader, whose own message runs to many lines."""
    cause = str(error).split("\nPossible")[0].strip().splitlines()[-1][:200]
    line = re.search(r"on Line: (\d+)", str(error))
    return f"{f'line {line[1]}' if line else 'it'} cannot be read as UTF-8 text ({cause})"
