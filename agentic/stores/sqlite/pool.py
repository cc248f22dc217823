"""Connections to one database: lent to threads, fair to writers, and closed before a fork."""

import os
import threading
import weakref
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.sqlite import connection as sqlite_connection
from agentic.stores.sqlite.connection import Connection
from agentic.stores.sqlite.write_lock import Turns
from agentic.stores.sqlite.writer import Writer

_FORK_SECONDS = 5.0
# A store that has been written this often will likely be written enough to repay a longer log.
_BUSY_WRITES = 20


class _Process:
    """SQLite notes its locks per process, and a child inherits the notes without the locks.

    Using the file in that child could lose commits, even through a new connection. So a fork
    waits for connections in use, and closes them all; parent and child then open their own.
    """

    def __init__(self) -> None:
        self.pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.forks = 0
        # Files with a connection that crossed a fork all the same.
        self.stranded: set[Path] = set()

    def before_fork(self) -> None:
        self.lock.acquire()
        self.forks += 1
        me = threading.get_ident()
        pools = [pool for pool in self.pools if pool.path]
        self.changed.wait_for(
            lambda: all(user == me for pool in pools for user in pool.lent.values()), _FORK_SECONDS
        )
        for pool in pools:
            pool.close_idle()

    def in_parent(self) -> None:
        self.forks -= 1
        self.changed.notify_all()
        self.lock.release()

    def in_child(self) -> None:
        self.forks = 0
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        for pool in self.pools:
            pool.new_queue()
            if pool.path and pool.lent:
                self.stranded.add(pool.path)
                for connection in pool.lent:
                    connection.abandon()
                pool.lent.clear()


_process = _Process()
os.register_at_fork(
    before=_process.before_fork,
    after_in_parent=_process.in_parent,
    after_in_child=_process.in_child,
)


class Pool:
    """A database in memory (`path` None) has one connection, which readers queue for too."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.lent: dict[Connection, int] = {}
        self._idle: list[Connection] = []
        self._closed = False
        self._turns = Turns(path) if path else None
        self._last_writer: Writer | None = None
        self._writes = 0
        self.new_queue()
        with _process.lock:
            _process.pools.add(self)

    def __del__(self) -> None:
        self.close_idle()
        self._close_lock_files()

    def new_queue(self) -> None:
        self._first_in_line = threading.Lock()
        self._writing = threading.Lock()
        self._writer: Connection | None = None

    def check_open(self) -> None:
        if self._closed:
            raise StoreError(f"the store {self.path or ':memory:'} is closed; open it again")

    def borrow(self) -> Connection:
        return self._lend() if self.path else self._lend_alone()

    def begin(self) -> Writer:
        """A connection in a transaction that holds the write lock."""
        connection, writer = self._lend_alone(), self._last_writer
        try:
            if self._turns is not None:
                self._turns.take()
            if writer is None or writer.connection is not connection:
                writer = self._last_writer = Writer(connection)
            writer.begin()
            self._writes += 1
            if self._writes == _BUSY_WRITES and self.path:
                connection.lengthen_log()
        except BaseException:
            self.give_back(connection)
            raise
        return writer

    def _lend_alone(self) -> Connection:
        # Whoever is first in line keeps that place until it writes, so the last writer cannot
        # slip back in ahead of it.
        with self._first_in_line:
            if not self._writing.acquire(True, sqlite_connection.PATIENCE_SECONDS):
                raise StoreError(
                    f"another thread has kept a transaction on the store {self.path} open for "
                    "a minute; do slow work outside transactions"
                )
        try:
            self._writer = connection = self._lend()
        except BaseException:
            self._writing.release()
            raise
        return connection

    def give_back(self, connection: Connection, *, has_committed: bool = False) -> None:
        """Whatever the connection has not committed is undone."""
        if connection not in self.lent:
            return  # Stranded by a fork.
        usable = False
        try:
            usable = has_committed or connection.reset()
        finally:
            with _process.lock:
                del self.lent[connection]
                if usable and not self._closed:
                    self._idle.append(connection)
                else:
                    connection.close()
                if connection is self._writer:
                    if self._turns is not None:
                        self._turns.end()
                    self._writer = None
                    self._writing.release()
                if self._closed and not self.lent:
                    self._close_lock_files()
                if _process.forks:
                    _process.changed.notify_all()

    def close(self) -> None:
        """A connection that is in use closes when it comes back."""
        with _process.lock:
            self._closed = True
            self.close_idle()
            if not self.lent:
                self._close_lock_files()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _close_lock_files(self) -> None:
        if self._turns is not None:
            self._turns.close()

    def _lend(self) -> Connection:
        with _process.lock:
            while _process.forks:
                _process.changed.wait()
            self.check_open()
            if _process.stranded and self.path in _process.stranded:
                raise StoreError(
                    f"this process was forked during a transaction on the store {self.path}, so "
                    "it cannot use that file safely; fork outside transactions, or use 'spawn'"
                )
            connection = self._idle.pop() if self._idle else Connection(self.path)
            self.lent[connection] = threading.get_ident()
            return connection
