"""A model in a Parquet file of one row: how it travels between databases, and to Spark."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from .. import arguments
from ..errors import BadSource, DamagedModel
from .record import Record

COMMON_COLUMNS = {"format", "model", "version", "components", "checksum"}  # in every format


def location(path: object) -> Path:
    """The absolute path of an export, which must be a local file that ends in .parquet.

    The ending keeps us from opening a database's file, which would release DuckDB's lock on it.
    """
    text = arguments.text("path", os.fspath(path) if isinstance(path, os.PathLike) else path)
    if not text.lower().endswith(".parquet") or "://" in text:
        raise arguments.refuse("path", "a local file that ends in .parquet", text)
    return Path(os.path.realpath(os.path.expanduser(text)))


def write(record: Record, path: Path) -> None:
    """Export a model. The file appears whole or not at all, and replaces only another export."""
    import pyarrow.parquet as pq

    if path.exists() and not _is_export(path):
        raise BadSource(f"'{path}' exists and is not an exported model; choose another path")
    if not path.parent.is_dir():
        raise BadSource(f"there is no folder '{path.parent}'; create it first")
    with tempfile.TemporaryDirectory(prefix=".drop-sql-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            pq.write_table(record.to_arrow(), file, write_page_checksum=True)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read(path: Path) -> Record:
    """The model in an exported file, checked for damage."""
    import pyarrow.parquet as pq

    if not path.exists():
        raise BadSource(f"there is no file '{path}'; write one with drop_export")
    if not _is_export(path):
        raise BadSource(f"'{path}' is not an exported model; write one with drop_export")
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
    except pa.ArrowException, OSError:
        raise DamagedModel(f"'{path}' was damaged; export the model again") from None
    return Record.from_arrow(table, f"'{path}'")


def rehomed(record: Record, has_schema: Callable[[str], bool], default: str | None) -> Record:
    """An imported model, pointed at the table of the same name in the database that imports it.

    Where that database lacks the table's schema, the `default` schema takes its place.
    """
    origin = replace(record.origin, source_database=None)
    if origin.source_schema is not None and not has_schema(origin.source_schema):
        origin = replace(origin, source_schema=default, source_parents=None)
    return replace(record, origin=origin)


def _is_export(path: Path) -> bool:
    """Whether a file is an export. Only its footer is read, as it may be a large table."""
    import pyarrow.parquet as pq

    if not path.is_file():
        return False
    with path.open("rb") as file:
        try:
            footer = pq.read_metadata(file)
        except pa.ArrowException, OSError:
            return False
    return footer.num_rows == 1 and COMMON_COLUMNS.issubset(footer.schema.to_arrow_schema().names)
