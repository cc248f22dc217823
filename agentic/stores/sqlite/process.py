"""All of a process's pools, and what they do at a fork, at exit and when a store is collected."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from agentic.posix import at_fork
from agentic.stores.sqlite.locks import Identity, drop_inherited, guard

if TYPE_CHECKING:
    from agentic.stores.sqlite.pool import FilePool

_FORK_SECONDS = 5.0
_FINALIZER_SECONDS = 1.0


class _Process:
    """SQLite notes its locks per process, and a child inherits the notes without the locks.

    Using the file in that child could lose commits, even through a new connection. So a fork
    waits for connections in use, and closes them all; parent and child then open their own.
    """

    def __init__(self) -> None:
        self.pools: dict[Identity, FilePool] = {}
        self.changed = threading.Condition(guard)
        self.forks = 0
        self.forgotten: list[Callable[[], None]] = []

    def close_forgotten(self) -> None:
        with suppress(IndexError):
            while True:
                self.forgotten.pop()()

    def before_fork(self) -> None:
        guard.acquire()
        self.forks += 1
        me = threading.get_ident()
        self.changed.wait_for(
            lambda: all(user == me for pool in self.pools.values() for user in pool.lent.values()),
            _FORK_SECONDS,
        )
        for pool in self.pools.values():
            pool.close_idle()

    def in_parent(self) -> None:
        self.forks -= 1
        self.changed.notify_all()
        guard.release()

    def in_child(self) -> None:
        self.forks = 0
        self.changed = threading.Condition(guard)
        drop_inherited()
        for pool in self.pools.values():
            pool.in_child()
        guard.release()

    def at_exit(self) -> None:
        with guard:
            for pool in self.pools.values():
                pool.at_exit()


def close_from_finalizer(close: Callable[[], None]) -> None:
    """The collector may have interrupted the holder of `guard`, or a thread that it waits for."""
    if sys.is_finalizing():
        return
    if guard._is_owned() or not guard.acquire(timeout=_FINALIZER_SECONDS):  # type: ignore[attr-defined]
        process.forgotten.append(close)
    else:
        guard.release()
        close()


process = _Process()
atexit.register(process.at_exit)
at_fork(
    before=process.before_fork,
    after_in_parent=process.in_parent,
    after_in_child=process.in_child,
)
