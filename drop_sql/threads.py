"""Who uses the cores: our blocks in parallel, BLAS on one thread, and a pulse for watchers."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

CORES = os.process_cpu_count() or 1

# How many threads the work in this context may use. DuckDB's `threads` setting lowers it.
cores: ContextVar[int] = ContextVar("cores", default=CORES)
# Told the share of the current stage that is done, or None for no news. It may raise to cancel.
watcher: ContextVar[Callable[[float | None], None]] = ContextVar("watcher", default=lambda _: None)


def pulse(done: float | None = None) -> None:
    """Report progress, and give the watcher a chance to cancel."""
    watcher.get()(done)


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def parallel[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map in order, on all `cores`. The caller cuts the items, so no result depends on those."""
    watch, threads = watcher.get(), min(len(items), cores.get())

    def run(index: int) -> Result:
        watch(index / len(items))
        with one_blas_thread():
            return work(items[index])

    def set_up() -> None:
        cores.set(1)  # so that nested work starts no more threads
        watcher.set(lambda _: watch(None))  # an item can be cancelled, but knows no overall share

    if threads < 2:
        return [run(index) for index in range(len(items))]
    with ThreadPoolExecutor(threads, initializer=set_up) as pool:
        return list(pool.map(run, range(len(items))))


@cache
def _blas_libraries(_scipy_loaded: bool) -> list[tuple[Any, bool]]:
    """Each with whether its threads are the whole process's. SciPy brings one when it loads."""
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [(blas, getattr(blas, "threading_layer", None) == "pthreads") for blas in found]


def _set_threads(library: Any, count: int) -> None:
    # threadpoolctl heeds only the first thread that sets OpenBLAS's limit, and we run on many.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


_lock = threading.Lock()
_holders = 0
_shared: list[tuple[Any, int]] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads fight DuckDB's and ours, and their number changes the last bits of a basis.

    A process-wide setting is restored only when its last holder leaves.
    """
    global _holders
    mine: list[tuple[Any, int]] = []
    with _lock:
        for library, process_wide in _blas_libraries("scipy.linalg" in sys.modules):
            if (threads := library.get_num_threads()) != 1:
                (_shared if process_wide else mine).append((library, threads))
                _set_threads(library, 1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            while not _holders and _shared:
                mine.append(_shared.pop())
            for library, threads in mine:
                _set_threads(library, threads)
