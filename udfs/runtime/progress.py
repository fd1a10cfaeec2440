"""A progress bar for calls that run long, shown only to a person."""

import sys
import threading
import time
from typing import Any

DELAY = 2.0  # seconds before a call counts as long


class Progress:
    """One line on standard error. Any thread may `show` and `clear` it."""

    def __init__(self, label: str, delay: float = DELAY) -> None:
        self.done: float | None = None  # the share of the current stage, if it is known
        self._label, self._delay, self._began = label, delay, time.time()
        self._bar: Any = None
        self._lock, self._closed = threading.RLock(), False

    def show(self) -> None:
        """Draw the bar, if the call has run long and someone is watching."""
        with self._lock:
            if self._closed or time.time() - self._began < self._delay or not _watched():
                return
            done = self.done
            share = "" if done is None else "{bar:30}| {percentage:3.0f}%"
            layout = f"{{desc}} |{share} {{elapsed}}"
            if self._bar is None:
                from tqdm import tqdm

                threadless = type("Bar", (tqdm,), {"monitor_interval": 0})
                self._bar = threadless(desc=self._label, total=1, leave=False, bar_format=layout)
            self._bar.n, self._bar.bar_format, self._bar.start_t = done or 0, layout, self._began
            self._bar.refresh()

    def clear(self, for_good: bool = False) -> None:
        """Erase the bar."""
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar, self._closed = None, self._closed or for_good


def _watched() -> bool:
    """Whether standard error is a terminal, or a notebook's cell."""
    stream = sys.stderr
    return stream is not None and (stream.isatty() or "ipykernel" in type(stream).__module__)
