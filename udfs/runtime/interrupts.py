"""Ctrl-C during a statement.

Python's own handler raises wherever the main thread is, which may be in the middle of an import.
And if that is in DuckDB, it waits for the threads that are polling a job, which never hear of it.
So while a statement of ours runs, a handler marks it as interrupted, and each of its UDFs raises.
"""

import signal
import threading

from .session import Statement

_statement: Statement | None = None  # the main thread's, while our handler is installed
_depth = 0  # UDF calls in progress on the main thread


def enter(statement: Statement) -> bool:
    """A UDF call begins. Gives whether it is guarded, and so must `leave`."""
    global _statement, _depth
    if threading.current_thread() is not threading.main_thread():
        return False
    if (handler := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle)
    elif handler is not _handle:  # the program has a handler of its own
        return False
    _statement, _depth = statement, _depth + 1
    return True


def leave(statement: Statement) -> None:
    """A guarded UDF call ends."""
    global _depth
    _depth -= 1
    if not statement.running:
        restore()


def restore() -> None:
    """Put Python's handler back, which only the main thread can do."""
    global _statement
    if threading.current_thread() is threading.main_thread() and not _depth:
        _statement = None
        if signal.getsignal(signal.SIGINT) is _handle:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _handle(_number: int, _frame: object) -> None:
    deferred = _depth and _statement and not _statement.interrupted  # a second press is urgent
    if _statement:
        _statement.interrupted = True
    if not deferred:
        restore()
        raise KeyboardInterrupt
