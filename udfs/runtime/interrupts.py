"""Watching a statement's jobs: their progress bar, and Ctrl-C."""

import faulthandler
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from drop_sql import threads

from .progress import Meter

TICK = 0.1  # seconds; a statement that is over by then gets no thread
SILENCE = 0.5  # DuckDB does not say when it gives a statement up; it only stops calling


class Watch:
    """Made in a statement's first UDF call: for a job, at bind time on the caller's thread."""

    def __init__(self, jobs: list[Any]) -> None:
        self._jobs = jobs
        self._on_main_thread = threading.current_thread() is threading.main_thread()
        self._meter, self._lock = Meter(), threading.Lock()
        self._began = self._last_call = time.monotonic()
        self._calls = 0  # in progress
        self._label = ""
        self._done: float | None = None
        self._over: threading.Event | None = None  # ends the thread, if there is one
        self._cancelled = False

    @contextmanager
    def call(self) -> Iterator[None]:
        """Surround one UDF call."""

        def running() -> str | None:
            return next((job.function for job in reversed(self._jobs) if job.running), None)

        def pulse(done: float | None) -> None:
            self._done = done
            if self._cancelled:
                raise KeyboardInterrupt
            if self._jobs and time.monotonic() - self._began > TICK:
                self._start(running() or self._label or self._jobs[-1].function)

        token = threads.watcher.set(pulse)
        try:
            with self._lock:
                self._calls += 1
            if running():
                pulse(self._done)
            yield
        except BaseException:
            for job in self._jobs:
                job.abandon()
            raise
        finally:
            threads.watcher.reset(token)
            with self._lock:
                self._calls -= 1
                self._last_call, self._done = time.monotonic(), None
                if self._over and not running():
                    self._stop()

    def _start(self, label: str) -> None:
        with self._lock:
            self._label = label
            if self._over is None:
                self._over = threading.Event()
                threading.Thread(target=self._attend, args=[self._over], daemon=False).start()

    def _stop(self, late: bool = False) -> None:
        if self._over:
            self._over.set()
        self._over = None
        self._meter.clear(late)

    def _attend(self, over: threading.Event) -> None:
        with _ctrl_c(self._on_main_thread) as pressed:
            while not over.wait(TICK):
                self._cancelled |= pressed()
                with self._lock:
                    if over.is_set() or not threading.main_thread().is_alive():
                        return
                    if self._calls:  # only then is the statement sure to be running
                        self._meter.show(self._label, self._done)
                    elif time.monotonic() - self._last_call > SILENCE:
                        self._stop(late=True)


_listening = threading.Lock()


@contextmanager
def _ctrl_c(wanted: bool) -> Iterator[Callable[[], bool]]:
    """Give a test for whether Ctrl-C has been pressed, where it raises KeyboardInterrupt.

    On Ctrl-C, DuckDB waits for its worker threads to finish their tasks, and one task may be our
    whole job. Only the main thread can set a Python handler; faulthandler can listen from any
    thread, and passes the signal on.
    """
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (wanted and usual and hasattr(faulthandler, "register")):  # Windows has none
        yield lambda: False
        return
    heard, told = os.pipe()
    os.set_blocking(told, False)
    poll = select.poll()
    poll.register(heard, select.POLLIN)
    with _listening, open(heard), open(told, "w"):
        faulthandler.register(signal.SIGINT, told, all_threads=False, chain=True)
        try:
            yield lambda: bool(poll.poll(0))
        finally:
            faulthandler.unregister(signal.SIGINT)
