"""The sizes at which DuckDB's side changes its way of reading. Tests pass tiny ones."""

from dataclasses import dataclass, field

from drop_sql.search.sizes import Sizes


@dataclass(frozen=True)
class ReadSizes:
    """No result depends on these."""

    large: int = 2**21  # numbers in a table; a smaller one is scanned as fast as it is looked up
    tiny: int = 2**18  # numbers in a table; a smaller one is scanned as fast as it is checked
    rest: int = 16  # scans of an unchanged table between those sizes, after which it is held
    small: int = 2**29  # bytes of points, up to which a table's index holds them too
    sparse: int = 16  # rows scanned for each one kept, past which it pays to pack the kept ones
    few_members: int = 2_048  # rows of `among` that are read without asking an index
    many_rows: int = 65_536  # more than these are picked out of a scan, as packing sorts them
    streamed: int = 4_096  # queries; for more, it pays to hold the source and sort it into leaves
    prefiltered: int = 4_096  # rows; in fewer, no bound is found soon enough to drop rows by
    search: Sizes = field(default_factory=Sizes)
