"""A progress bar for calls that run long, shown only to a person."""

import shutil
import sys
import time

DELAY = 2.0  # seconds
CELLS = 30
ERASE_RIGHT = "\x1b[K"


def bar(label: str, done: float | None, seconds: float) -> str:
    """`done` is the share of the current stage; where that is unknown, a block goes to and fro."""
    if done is None:
        cells, share = " " * abs(int(10 * seconds) % (2 * CELLS - 6) - CELLS + 3) + "███", ""
    else:
        cells, share = "█" * int(done * CELLS), f"{int(100 * done)}%"
    return f"{label} |{cells:{CELLS}}| {share:>4} {int(seconds) // 60}:{int(seconds) % 60:02}"


class Meter:
    """One line on standard error. The cursor stays at its start, so other output replaces it."""

    def __init__(self) -> None:
        self._began, self._width = time.monotonic(), 0

    def show(self, label: str, done: float | None) -> None:
        seconds = time.monotonic() - self._began
        if seconds >= DELAY and _watched():
            line = bar(label, done, seconds)[: shutil.get_terminal_size().columns - 1]
            self._width = max(self._width, len(line))
            _write(f"\r{line:{self._width}}\r")
            if sys.stderr.isatty() and not getattr(sys.stderr, "write_through", True):
                sys.stderr.write(ERASE_RIGHT)  # waits in the buffer for the next text

    def clear(self, late: bool = False) -> None:
        """If it is `late`, a prompt may be on the line by now, and must be left alone."""
        if self._width:
            _write(ERASE_RIGHT if late and sys.stderr.isatty() else f"\r{' ' * self._width}\r")
            self._width = 0


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def _watched() -> bool:
    """Standard error is a terminal, or a notebook's cell."""
    stream = sys.stderr
    return stream is not None and (stream.isatty() or "ipykernel" in type(stream).__module__)
