"""A progress bar for calls that run long, shown only to a person."""

import sys
import time
from typing import Any

DELAY = 2.0  # seconds


class Meter:
    def __init__(self, label: str) -> None:
        self._label, self._began = label, time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: float | None) -> None:
        """`done` is the share of the current stage, or None where that is unknown."""
        if self._bar is None:
            if time.monotonic() - self._began < DELAY or not _watched():
                return
            from tqdm import tqdm

            layout = "{desc} |{bar:30}| {percentage:3.0f}% {elapsed}"
            self._bar = tqdm(desc=self._label, total=1, leave=False, miniters=0, bar_format=layout)
            self._bar.start_t -= DELAY
        self._bar.update(0 if done is None else done - self._bar.n)


def _watched() -> bool:
    """Standard error is a terminal, or a notebook's cell."""
    stream = sys.stderr
    return stream is not None and (stream.isatty() or "ipykernel" in type(stream).__module__)
