"""One share of progress for work that is done in several stages."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..threads import watcher


@contextmanager
def stage(start: float, stop: float) -> Iterator[None]:
    """Report the progress of the work inside as going from the share `start` to `stop`."""
    watch, highest = watcher.get(), 0.0

    def scaled(done: float | None) -> None:
        nonlocal highest
        highest = max(highest, done or 0)
        watch(None if done is None else start + highest * (stop - start))

    token = watcher.set(scaled)
    try:
        yield
    finally:
        watcher.reset(token)
