"""Who may write, read and checkpoint, among the processes that share a store.

SQLite has locks for each, but a task can drop those. And its write lock ends before a checkpoint:
before 3.51.3, it can lose commits if another connection writes during one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from agentic.stores.sqlite.connection import pauses
from agentic.stores.sqlite.locks import Locks, guard

# Bytes of `PATH-shm`, past those that SQLite locks. They are part of the format.
_QUEUE, _WRITE, _GATE, _READ = range(1024, 1028)
# How long a process that is suspended while first in line can delay each write.
_QUEUE_SECONDS = 5.0
# How long a checkpoint holds new reads back, for those under way to end.
_DRAIN_SECONDS = 0.05


class Access:
    def __init__(self, locks: Locks) -> None:
        self._locks = locks
        self._readers = 0
        self._is_gate_shut = False

    def begin_write(self, seconds: float) -> bool:
        """For one thread at a time."""
        locks = self._locks
        # Whoever is first in line holds the queue, so the last writer cannot slip back in.
        try:
            if locks.take("alone", _QUEUE, 2):
                return True
            locks.take("alone", _QUEUE, seconds=min(seconds, _QUEUE_SECONDS))
            return locks.take("alone", _WRITE, seconds=seconds)
        finally:
            locks.free(_QUEUE)

    def end_write(self) -> None:
        self._locks.free(_WRITE)

    def begin_read(self, seconds: float) -> bool:
        return self._pass_gate() or any(self._pass_gate() for _ in pauses(seconds))

    def _pass_gate(self) -> bool:
        with guard:
            if self._is_gate_shut or not self._locks.take("shared", _GATE, 2):
                return False
            self._locks.free(_GATE)
            self._readers += 1
            return True

    def end_read(self) -> None:
        with guard:
            self._readers -= 1
            if not self._readers:
                self._locks.free(_READ)

    @contextmanager
    def without_readers(self) -> Iterator[bool]:
        """For the writer. False if a long read is under way."""
        try:
            with guard:
                self._is_gate_shut = True
            yield self._locks.take("alone", _GATE, seconds=_DRAIN_SECONDS) and (
                self._is_drained() or any(self._is_drained() for _ in pauses(_DRAIN_SECONDS))
            )
        finally:
            with guard:
                self._locks.free(_GATE, 1 if self._readers else 2)
                self._is_gate_shut = False

    def _is_drained(self) -> bool:
        with guard:
            return not self._readers and self._locks.take("alone", _READ)
