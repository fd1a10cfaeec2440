"""A program on a pseudo-terminal, driven as a person would drive it."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

PATIENCE = 60  # seconds; only a hang takes this long
CTRL_C, CTRL_D = "\x03", "\x04"

# Makes the terminal the controlling one, so that Ctrl-C is a signal, then becomes the program.
_LOGIN = (
    "import os, signal, sys; os.login_tty(0); signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
)


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._unread = process, keyboard, b""

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, pattern):
        """All output up to the end of the next match."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern.encode(), self._unread)):
            ready = select.select([self._keyboard], [], [], max(deadline - time.monotonic(), 0))[0]
            assert ready, f"no {pattern!r} in {self._unread[-2000:]!r}"
            self._unread += os.read(self._keyboard, 65536)
        seen, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return seen.decode()

    def exit_code(self):
        return self.process.wait(PATIENCE)


@contextmanager
def python(*arguments, home):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    keyboard, screen = pty.openpty()
    termios.tcsetwinsize(screen, (40, 100))
    modes = termios.tcgetattr(screen)
    modes[3] &= ~termios.ECHOCTL & ~termios.ECHO  # the echo of ^C races the program's output
    modes[3] |= termios.NOFLSH  # or Ctrl-C may discard that output
    termios.tcsetattr(screen, termios.TCSANOW, modes)
    env = os.environ | {"HOME": str(home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    env.pop("PYTHONUNBUFFERED", None)
    process = subprocess.Popen([sys.executable, "-c", _LOGIN, *arguments], stdin=screen, env=env)
    try:
        yield Terminal(process, keyboard)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(screen)


def last_line(output):
    """What a terminal shows on its last line after this output."""
    line, column = [], 0
    for key in re.findall(r"\x1b\[K|[^\n]", output.rsplit("\n", 1)[-1]):
        if key == "\r":
            column = 0
        elif key == "\x1b[K":
            del line[column:]
        else:
            line[column : column + 1], column = [key], column + 1
    return "".join(line).rstrip()
