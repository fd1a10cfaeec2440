"""A session's indexes: which there are, when one is worth making, and how much they may hold."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from drop_sql.catalog.names import Entry

PAYBACK = 3  # searches that an index must serve before bringing it up to date has paid


class Contents(Protocol):
    """An index, with what its route keeps beside it."""

    @property
    def nbytes(self) -> Any:
        """The memory that it takes."""


@dataclass
class Slot[Kept: Contents]:
    """The place for one index. Its `contents` are replaced whole, so reading takes no lock."""

    contents: Kept | None = None
    models: set[Entry] = field(default_factory=set)  # that have used it
    served: int = PAYBACK  # searches since the last large piece of work
    patience: int = 1  # scans of an unchanged source that must come before the next
    _scanned: tuple[object, int] = (None, 0)  # the state that was scanned last, and how often
    _working: threading.Lock = field(default_factory=threading.Lock)

    def note_scan(self, state: object) -> None:
        """A search has scanned the source in this state."""
        last, count = self._scanned
        self._scanned = state, 1 + count * (state == last)

    def is_due(self, state: object, factor: int = 1) -> bool:
        """Whether the source has stayed in this state long enough to spend a few scans on it."""
        return self._scanned[0] == state and self._scanned[1] >= factor * self.patience

    @contextmanager
    def working(self) -> Iterator[bool]:
        """Whether the caller may do that work. While another is at it, searches scan."""
        if not self._working.acquire(blocking=False):
            yield False
            return
        try:
            self.patience = 1 if self.served >= PAYBACK else min(2 * self.patience, 64)
            self.served, self._scanned = 0, (None, 0)
            yield True
        finally:
            self._working.release()


@dataclass
class Indexes:
    """The slots, the most recently used last."""

    slots: dict[Hashable, Slot] = field(default_factory=dict)
    inexact: set[Entry] = field(default_factory=set)  # models whose last search had exact := false
    served: int = 0  # searches that an index has answered
    lock: threading.RLock = field(default_factory=threading.RLock)

    def slot(self, model: Entry, key: Hashable) -> Slot:
        """The slot that has this key, which `model` is about to use."""
        with self.lock:
            slot = self.slots[key] = self.slots.pop(key, Slot())
            slot.models.add(model)
        return slot

    def make_room(self, slot: Slot, needed: int, room: int) -> bool:
        """Drop the least recently used indexes until `needed` bytes fit in `slot`, if they can."""
        with self.lock:
            others = [other for other in self.slots.values() if other is not slot]
            held = sum(other.contents.nbytes for other in others if other.contents)
            for other in others:
                if other.contents and held + needed * (needed <= room) > room:
                    held, other.contents = held - other.contents.nbytes, None
            if needed > room:
                slot.contents = None
        return needed <= room

    def forget(self, entries: list[Entry]) -> None:
        """Free the indexes that only these models have used."""
        with self.lock:
            for slot in self.slots.values():
                slot.models.difference_update(entries)
            self.slots = {key: slot for key, slot in self.slots.items() if slot.models}
