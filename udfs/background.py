"""Long work on a thread of its own, because DuckDB cannot interrupt a running UDF."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from drop_sql import threads
from drop_sql.meter import Meter

from .jobs import WAIT, Read, Work

POLL = 0.1  # seconds between chances for DuckDB to notice an interrupt
PATIENCE = 1.0  # work pauses when nobody has polled it for this long


class _Abandoned(BaseException):
    """The statement is over."""


def in_background(label: str, work: Callable[[Callable[[Read], None]], Any]) -> Work:
    """Run `work(read)` as part of a job. `read` blocks until the SQL has done that read."""
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    served, polled = threading.Semaphore(0), threading.Event()
    over, last_poll, progress = False, time.monotonic(), None

    def watch(done: float | None) -> None:
        nonlocal progress
        progress = done
        while not over and time.monotonic() - last_poll > PATIENCE:
            polled.wait()
            polled.clear()
        if over:
            raise _Abandoned

    def read(request: Read) -> None:
        events.put(("read", request))
        served.acquire()
        watch(None)

    def run() -> None:
        threads.watcher.set(watch)
        try:
            with threads.one_blas_thread():
                events.put(("result", work(read)))
        except BaseException as error:
            events.put(("error", error))

    threading.Thread(target=run, name="drop-sql", daemon=True).start()
    try:
        with Meter(label) as meter:
            while True:
                try:
                    kind, value = events.get(timeout=POLL)
                except queue.Empty:
                    kind, value = "wait", WAIT
                if kind == "result":
                    return value
                if kind == "error":
                    raise value
                meter.show(progress)
                yield value
                last_poll = time.monotonic()
                polled.set()
                if kind == "read":
                    served.release()
    finally:
        over = True
        polled.set()
        served.release()
