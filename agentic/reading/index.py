"""Where things are in a trace. It is read through once in a process, and then only its news."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self
from weakref import WeakKeyDictionary

from agentic.stores import Record, StoreProtocol

_MOST_INDEXES = 32
_PAGE = 200

# For each store: a function that gives the index of a class and a trace.
_kept: WeakKeyDictionary[StoreProtocol, Any] = WeakKeyDictionary()


class Index:
    """A subclass notes what it wants of each record, and keeps none of its values."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self._lock = threading.Lock()
        self._last: Record | None = None
        self.clear()

    def clear(self) -> None:
        raise NotImplementedError

    def note(self, record: Record) -> None:
        raise NotImplementedError

    @classmethod
    @contextmanager
    def of(cls, store: StoreProtocol, trace_id: str) -> Iterator[Self]:
        """Up to date, and this thread's alone inside the block."""
        find = _kept.setdefault(store, lru_cache(_MOST_INDEXES)(lambda kind, id: kind(id)))
        index: Self = find(cls, trace_id)
        with index._lock:
            index._catch_up(store)
            yield index

    def _catch_up(self, store: StoreProtocol) -> None:
        if self._last is not None and store.get(self._last.id) != self._last:
            # The run was pruned, and its id may be another's now.
            self._last = None
            self.clear()
        while records := store.read(self.trace_id, self._last.seq if self._last else 0, _PAGE):
            for record in records:
                self.note(record)
                self._last = record
