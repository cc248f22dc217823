"""Stores that are named by a path or a URL. A process opens each once, for all who use it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from agentic.posix import at_fork
from agentic.stores.opening import DEFAULT_PATH, StoreLike, open_store
from agentic.stores.protocol import StoreProtocol
from agentic.stores.sqlite import resolve
from agentic.stores.url import is_meant_for_postgres


class _Shared:
    def __init__(self, location: str) -> None:
        self.location = location
        self.store: StoreProtocol | None = None
        self.users = 0
        self.opening = threading.Lock()


_by_location: dict[str, _Shared] = {}
_lock = threading.Lock()


def locate(store: StoreLike) -> StoreLike:
    """The same store, named so that no later change of directory or environment matters."""
    if store is None:
        store = os.environ.get("AGENTIC_STORE") or DEFAULT_PATH
    if not isinstance(store, str | os.PathLike):
        return store
    name = os.fsdecode(store)
    return name if is_meant_for_postgres(name) else str(resolve(name) or name)


@contextmanager
def borrowed(store: StoreLike, *, create: bool = True) -> Iterator[StoreProtocol]:
    """The store, closed after its last user unless it is the caller's own object."""
    location = locate(store)
    if not isinstance(location, str):
        yield open_store(location)
        return
    with _lock:
        shared = _Shared(location)
        if location != ":memory:":
            shared = _by_location.setdefault(location, shared)
        shared.users += 1
    try:
        with shared.opening:
            if shared.store is None:
                shared.store = open_store(location, create=create)
        yield shared.store
    finally:
        _give_back(shared)


def keep_open(store: StoreProtocol) -> Callable[[], None]:
    """Count as one more user of a borrowed store, until the function that this gives is called."""
    with _lock:
        for shared in _by_location.values():
            if shared.store is store:
                shared.users += 1
                return partial(_give_back, shared)
    return lambda: None


def _give_back(shared: _Shared) -> None:
    with _lock:
        shared.users -= 1
        if shared.users:
            return
        if _by_location.get(shared.location) is shared:
            del _by_location[shared.location]
    if shared.store is not None:
        shared.store.close()


def _start_afresh() -> None:
    global _lock
    _lock = threading.Lock()
    _by_location.clear()


at_fork(after_in_child=_start_afresh)
