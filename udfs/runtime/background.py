"""Long work on a thread of its own, because DuckDB cannot interrupt a running UDF."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from drop_sql import threads

from .job import WAIT, Read, Work

POLL = 0.1  # seconds between chances for DuckDB to notice an interrupt
PATIENCE = 0.3  # work pauses when nobody has polled it for this long

# Python joins thread pools before `atexit` runs, so paused work would hold up the exit for good.
# This is the hook that the pools use, and later ones run first.
_exiting = threading.Event()
threading._register_atexit(_exiting.set)  # type: ignore[attr-defined]


class _Abandoned(BaseException):
    """The statement is over."""


def in_background(label: str, work: Callable[[Callable[[Read], None]], Any]) -> Work:
    """Run `work(read)` as part of a job. `read` blocks until the SQL has done that read.

    Work that is not polled pauses and does not end: an interrupted statement looks just like one
    whose rows are being fetched slowly.
    """
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    changed = threading.Condition()
    over, reading, last_poll, progress = False, False, time.monotonic(), None

    def watch(done: float | None) -> None:
        nonlocal progress
        progress = done
        with changed:
            while not over and (reading or time.monotonic() - last_poll > PATIENCE):
                if not changed.wait(PATIENCE) and _exiting.is_set():
                    raise _Abandoned
        if over:
            raise _Abandoned

    def read(request: Read) -> None:
        nonlocal reading
        reading = True
        events.put(("read", request))
        watch(None)

    def run() -> None:
        threads.watcher.set(watch)
        try:
            with threads.one_blas_thread():
                events.put(("result", work(read)))
        except BaseException as error:
            events.put(("error", error))

    # Not a daemon: BLAS must not be unloaded under it at exit.
    threading.Thread(target=run, name=label, daemon=False).start()
    try:
        while True:
            threads.pulse(progress)
            try:
                kind, value = events.get(timeout=POLL)
            except queue.Empty:
                kind, value = "wait", WAIT
            if kind == "result":
                return value
            if kind == "error":
                raise value
            yield value
            with changed:
                last_poll = time.monotonic()
                if kind == "read":
                    reading = False
                changed.notify_all()
    finally:
        with changed:
            over = True
            changed.notify_all()
