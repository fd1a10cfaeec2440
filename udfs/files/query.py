"""From the layouts of some files to the one query that reads them all."""

from dataclasses import dataclass, field
from itertools import accumulate, groupby

from drop_sql.errors import BadSource

from ..runtime import quoting
from . import cells
from .lines import File

_OPTIMIZED = "SELECT current_setting('enable_optimizer')"


@dataclass(frozen=True)
class Column:
    """A column of the result: its type, and SQL over a line's `cells`."""

    type: str
    sql: str


@dataclass(frozen=True)
class Layout:
    """How to read a file. Equal layouts share their SQL, so a query of many files stays small."""

    file: File = field(compare=False)
    skip: int  # The number of lines before the first series.
    wanted: str  # A regular expression that finds the lines with a series.
    split: str  # SQL for the `cells` of a `line`.
    checks: dict[str, str]  # SQL for what can be wrong with the cells, and for its message.
    samples: str  # SQL for the cells that are samples, in order.
    label: Column | None
    extras: list[tuple[str, Column]]  # The other columns, with their names in the file.
    names: tuple[str, ...] = ()  # The samples' names, if they have any.
    channels: bool = False  # Whether `samples` has a list for each channel.
    unpadded: str = "samples"  # SQL for `samples` without the padding at their end.
    decimal: str = "."
    advice: str = ""  # A further remedy for text among the samples.
    count: int = field(default=0, compare=False)  # The number of series in the file.

    def lines(self, first_id: int) -> str:
        """SQL for `id, filename, number, line` of each series in the file."""
        # Without its optimizer DuckDB does not stream windows, and one may shuffle the next's rows.
        [(streams,)] = self.file.cursor.execute(_OPTIMIZED).fetchall()
        order = "" if streams else "ORDER BY number ASC"
        # Lines that were added since the count are left out, so that no id repeats.
        return f"""SELECT *, {quoting.literal(self.file.name)} AS filename FROM (
            SELECT row_number() OVER ({order}) + {first_id - 1} AS id, * FROM (
                SELECT row_number() OVER () + {self.skip} AS number, line
                FROM {self.file.reader(self.skip)})
            WHERE regexp_matches(line, {quoting.literal(self.wanted)}))
            WHERE id < {first_id + self.count}"""

    def scan(self, measures: str) -> tuple[int, ...]:
        """Aggregates of `line` and `cells` over the whole file. Raises if a line is not text."""
        return self.file.cursor.execute(f"""SELECT {measures} FROM (
            SELECT line, {self.split} AS cells FROM {self.file.reader(self.skip)}
            WHERE regexp_matches(line, {quoting.literal(self.wanted)}))""").fetchall()[0]

    def columns(self) -> dict[str, Column]:
        """The columns that the file gives, under names that clash with no other."""
        number = cells.number("c", self.decimal, self.advice)
        type, flat, slow = "DOUBLE[]", "numbers", f"[{number} FOR c IN {self.unpadded}]"
        if self.channels:
            type, flat = "DOUBLE[][]", "flatten(numbers)"
            slow = f"[[{number} FOR c IN channel] FOR channel IN samples]"
        # One cast reads a line of plain numbers. Only the other lines are read cell by cell.
        plain = f"list_count({flat}) = len({flat}) AND NOT list_contains({flat}, 'NaN'::DOUBLE)"
        columns = {"label": self.label} if self.label else {}
        columns["series"] = Column(type, f"CASE WHEN {plain} THEN numbers ELSE {slow} END")
        for name, column in self.extras:
            if name.lower() in ("", "id", "label", "series", "filename"):
                name = f"file_{name or 'id'}"
            while name.lower() in map(str.lower, columns):
                name += "_1"
            columns[name] = column
        return columns


def joined(layouts: list[Layout]) -> str:
    """SQL for the series of all the files, in order. A column that a file lacks is NULL."""
    names = _shared_columns(layouts)
    # Each file numbers its own series, as DuckDB may read the parts of a union in any order.
    first_ids = accumulate((layout.count for layout in layouts), initial=0)
    selects = []
    for layout, alike in groupby(zip(layouts, first_ids), key=lambda pair: pair[0]):
        lines = " UNION ALL ".join(each.lines(first_id) for each, first_id in alike)
        own = {name.lower(): column for name, column in layout.columns().items()}
        columns = [
            f"{own[key].sql if key in own else 'NULL'} AS {quoting.name(name)}"
            for key, name in names.items()
        ]
        checks = [f"WHEN {bad} THEN {cells.error(why)}" for bad, why in layout.checks.items()]
        text = f"[{cells.pointed('c', ',')} FOR c IN samples]" if layout.decimal == "," else None
        selects.append(f"""
            SELECT id, {", ".join(columns)}, filename FROM (
                SELECT *, TRY_CAST({text or "samples"} AS {own["series"].type}) AS numbers FROM (
                    SELECT *, CASE {" ".join(checks)} ELSE {layout.samples} END AS samples
                    FROM (SELECT *, {layout.split} AS cells FROM ({lines}))))""")
    label = "label" if any(layout.label for layout in layouts) else "NULL::VARCHAR"
    return f"SELECT * REPLACE ({label} AS label) FROM ({' UNION ALL '.join(selects)})"


def _shared_columns(layouts: list[Layout]) -> dict[str, str]:
    """The names of all the files' columns, by their lower case. Refuses files that disagree."""
    names = {"label": "label"}
    first: dict[object, tuple[str, str]] = {}
    for layout in layouts:
        facts: dict[object, str] = {frozenset(layout.names): f"samples {', '.join(layout.names)}"}
        for name, column in layout.columns().items():
            facts[name.lower()] = f"{names.setdefault(name.lower(), name)} {column.type}"
        for subject, fact in facts.items():
            file, expected = first.setdefault(subject, (layout.file.name, fact))
            if fact != expected:
                raise BadSource(
                    f"'{file}' has {expected:.60}, but '{layout.file.name}' has {fact:.60}; "
                    "read them in separate calls"
                )
    return names
