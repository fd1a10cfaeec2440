"""`drop_read` and `drop_windows`, which need no job: they are SQL that DuckDB runs by itself."""

from typing import Any

from ..files import reader
from ..files.roles import Options
from ..recordings import windows
from ..recordings.recording import Recording
from ..runtime.binding import Call
from ..sources.relations import source_named


def plan_read(call: Call, path: Any, **options: Any) -> str:
    """A row for each series in the files."""
    with call.statement.cursor() as cursor:
        return reader.query_for(cursor, path, Options(**options))


def plan_windows(call: Call, source: Any, length: Any, step: Any, **columns: Any) -> str:
    """A row for each window of the recordings."""
    recording = Recording.checked(source_named(call, source), **columns)
    return windows.cut(recording, *recording.checked_window(length, step))


PLANNERS = {"drop_read": plan_read, "drop_windows": plan_windows}
