"""A process's connections to one database: lent to threads, and closed before a fork."""

import atexit
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentic.errors import StoreError
from agentic.posix import at_fork
from agentic.stores.sqlite import connection as waits
from agentic.stores.sqlite.checkpoints import IdleWatch, checkpoint
from agentic.stores.sqlite.connection import Connection, busy, closed
from agentic.stores.sqlite.files import (
    LOG_PAGES,
    Files,
    cannot_use,
    in_use_otherwise,
    refuse_second_name,
)
from agentic.stores.sqlite.format import ensure_file, migrate
from agentic.stores.sqlite.locks import Identity, drop_inherited, guard, identity_of
from agentic.stores.sqlite.upgrade import is_ready, make_ready
from agentic.stores.sqlite.writer import Writer

_FORK_SECONDS = 5.0
# How long emptying the log waits for another writer, who would do it later.
_YIELD_SECONDS = 1.0
# A log that nobody has written or emptied for this long is a killed process's.
LEFTOVER_SECONDS = 1.0
# A store that has been written this often will likely be written enough to repay a longer log.
_BUSY_WRITES = 20


class _Queue:
    """Whoever is first in line keeps that place, so the last thread cannot slip back in."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._first_in_line = threading.Lock()
        self._served = threading.Lock()

    def enter(self) -> None:
        with self._first_in_line:
            if not self.try_enter(waits.PATIENCE_SECONDS):
                raise StoreError(
                    f"another writer in this process has kept a transaction on the store "
                    f"{self._name} open for a minute; do slow work outside transactions"
                )

    def try_enter(self, seconds: float) -> bool:
        return self._served.acquire(True, seconds)

    def leave(self) -> None:
        self._served.release()


class MemoryPool:
    """A database in memory has one connection, which readers queue for too."""

    def __init__(self) -> None:
        self._writer = Writer(Connection(None))
        migrate(self._writer.connection)
        self._queue = _Queue(":memory:")
        self._is_closed = False

    def borrow(self) -> Connection:
        self._queue.enter()
        if self._is_closed:
            self._queue.leave()
            raise closed(":memory:")
        return self._writer.connection

    def give_back(self, connection: Connection) -> None:
        try:
            connection.reset()
            if self._is_closed:
                connection.close()
        finally:
            self._queue.leave()

    def begin(self) -> Writer:
        connection = self.borrow()
        try:
            self._writer.begin()
        except BaseException:
            self.give_back(connection)
            raise
        return self._writer

    def end(self, writer: Writer, *, commits: bool) -> None:
        try:
            if commits:
                writer.commit()
        finally:
            self.give_back(writer.connection)

    def leave(self) -> None:
        self._is_closed = True
        if self._queue.try_enter(0):
            self.give_back(self._writer.connection)


class FilePool:
    """Shared by all of a process's store objects on one file."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self.path = path
        self._identity = identity
        self._stores = 0
        self._idle: list[Connection] = []
        self._writer: Writer | None = None
        self._is_stranded = False
        self._start_in_process()

    def _start_in_process(self) -> None:
        self.files: Files | None = None
        self.lent: dict[Connection, int] = {}
        self._queue = _Queue(self.path)
        self._watch = IdleWatch(self._empty_log)
        self._writes = self._pages = 0

    @staticmethod
    def join(path: Path, *, upgrades: bool = True) -> "FilePool":
        """Each call needs its `leave`. A pool that has not upgraded the file is only to read."""
        _process.close_forgotten()
        with guard:
            identity = identity_of(ensure_file(path))
            pool = _process.pools.get(identity) or FilePool(path, identity)
            if pool.path != path:
                refuse_second_name(path, pool.path)
                if not pool.path.exists():
                    raise in_use_otherwise(path)
            pool._stores += 1
            _process.pools[identity] = pool
        try:
            if upgrades:
                pool._prepare()
        except BaseException:
            pool.leave()
            raise
        return pool

    def _prepare(self) -> None:
        """A store that is as it should be is only read."""
        connection = self.borrow()
        try:
            if is_ready(connection, self.path, self._identity[1]):
                return
        finally:
            self.give_back(connection)
        self._queue.enter()
        files, writer = self._lend_writer()
        try:
            if not files.access.begin_write(waits.PATIENCE_SECONDS):
                raise busy(self.path)
            make_ready(writer.connection, self.path, self._identity[1])
            # A hard link is refused by what the file itself says.
            if not checkpoint(files, writer.connection, empties_log=True):
                self._watch.note_commit()
        except OSError as error:
            raise cannot_use(self.path, error) from error
        finally:
            self._end_write(files, writer)

    def leave(self) -> None:
        """A connection that is in use closes when it comes back."""
        with guard:
            if self._stores > 1:
                self._stores -= 1
                return
        try:
            self._watch.finish()
        finally:
            with guard:
                self._stores -= 1
                self._close_if_unused()

    def held_files(self) -> Files:
        """Under `guard`. A forked child takes its own hold on them."""
        while _process.forks:
            _process.changed.wait()
        if self._is_stranded:
            raise StoreError(
                f"this process was forked during a transaction on the store {self.path}, so "
                "it cannot use that file safely; fork outside transactions, or use 'spawn'"
            )
        if self.files is None:
            if not self._stores:
                raise closed(self.path)
            try:
                self.files = Files(self.path, self._identity)
            except OSError as error:
                raise cannot_use(self.path, error) from error
            self._idle.append(self.files.first_connection)
        return self.files

    def _lend(self, *, writes: bool) -> tuple[Files, Connection]:
        with guard:
            files = self.held_files()
            # The writer keeps its connection, and so what it has read.
            if writes and self._writer is not None:
                connection = self._writer.connection
            else:
                connection = self._idle.pop() if self._idle else files.connect()
                if writes:
                    self._writer = Writer(connection)
            self.lent[connection] = threading.get_ident()
            return files, connection

    def _take_back(self, connection: Connection, unlock: Callable[[], None] | None) -> None:
        """Whatever the connection has not committed is undone."""
        is_usable = False
        try:
            is_usable = connection.reset()
        finally:
            if unlock is not None:
                unlock()
            with guard:
                del self.lent[connection]
                is_writer = self._writer is not None and self._writer.connection is connection
                if not is_usable:
                    connection.close()
                    self._writer = None if is_writer else self._writer
                elif not is_writer:
                    self._idle.append(connection)
                self._close_if_unused()
                if _process.forks:
                    _process.changed.notify_all()

    def borrow(self) -> Connection:
        """A connection to read with."""
        files, connection = self._lend(writes=False)
        unlock = None
        try:
            if not files.access.begin_read(waits.PATIENCE_SECONDS):
                raise busy(self.path)
            unlock = files.access.end_read
            files.check()
            log = files.log_status()
            if log.st_size and abs(time.time() - log.st_mtime) > LEFTOVER_SECONDS:
                self._watch.note_leftovers()
        except BaseException as error:
            self._take_back(connection, unlock)
            if isinstance(error, OSError):
                raise cannot_use(self.path, error) from error
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection in self.lent:  # Or a fork has stranded it.
            assert self.files is not None
            self._take_back(connection, self.files.access.end_read)

    def begin(self) -> Writer:
        """A transaction that holds the write lock. It needs its `end`."""
        self._queue.enter()
        files, writer = self._lend_writer()
        try:
            if not files.access.begin_write(waits.PATIENCE_SECONDS):
                raise busy(self.path)
            files.check(with_index=True)
            writer.begin()
        except BaseException as error:
            self._end_write(files, writer)
            if isinstance(error, OSError):
                raise cannot_use(self.path, error) from error
            raise
        return writer

    def _lend_writer(self) -> tuple[Files, Writer]:
        """For the thread that the queue serves."""
        try:
            files, _ = self._lend(writes=True)
        except BaseException:
            self._queue.leave()
            raise
        assert self._writer is not None
        return files, self._writer

    def _end_write(self, files: Files, writer: Writer) -> None:
        try:
            self._take_back(writer.connection, files.access.end_write)
        finally:
            self._queue.leave()

    def end(self, writer: Writer, *, commits: bool) -> None:
        if (files := self.files) is None:
            # A fork has stranded it, so committing fails.
            if commits:
                writer.commit()
            return
        try:
            if commits and (pages := writer.commit()):
                is_watched = self._stores > 0 and self._watch.note_commit()
                # The files may have gone since the transaction began.
                files.check()
                files.locks.confirm()
                self._tend_log(files, writer.connection, pages, is_watched)
        except OSError as error:
            raise cannot_use(self.path, error) from error
        finally:
            self._end_write(files, writer)

    def _tend_log(self, files: Files, connection: Connection, pages: int, is_watched: bool) -> None:
        self._writes += 1
        self._pages += pages
        if self._pages >= LOG_PAGES or not is_watched:
            # The commit is stored, whatever happens here.
            with suppress(StoreError, OSError):
                self._pages = 0
                checkpoint(files, connection, empties_log=not is_watched)
        elif self._writes % _BUSY_WRITES == 0:
            files.lengthen_log()

    def _empty_log(self) -> bool:
        if not self._queue.try_enter(_YIELD_SECONDS):
            return False
        files, writer = self._lend_writer()
        try:
            self._writes = self._pages = 0
            return files.access.begin_write(_YIELD_SECONDS) and checkpoint(
                files, writer.connection, empties_log=True
            )
        finally:
            self._end_write(files, writer)

    def close_idle(self) -> None:
        if self._writer is not None and self._writer.connection not in self.lent:
            self._idle.append(self._writer.connection)
            self._writer = None
        while self._idle:
            self._idle.pop().close()

    def _close_if_unused(self) -> None:
        if not (self._stores or self.lent or self._is_stranded):
            self._close_files()
            if _process.pools.get(self._identity) is self:
                del _process.pools[self._identity]

    def _close_files(self) -> None:
        files, self.files = self.files, None
        if files is not None:
            files.close(self.close_idle)

    def at_exit(self) -> None:
        """A later exit handler that uses the store opens the files again."""
        if self.files is not None and not self.lent:
            if self.files.is_lost or not self.files.claimed:
                self._close_files()
            self.close_idle()

    def in_child(self) -> None:
        for connection in self.lent:
            connection.abandon()
            self._is_stranded = True
        if self.files is not None:
            self.files.drop()
        self._start_in_process()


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
    if guard._is_owned() or not guard.acquire(timeout=_YIELD_SECONDS):  # type: ignore[attr-defined]
        _process.forgotten.append(close)
    else:
        guard.release()
        close()


_process = _Process()
atexit.register(_process.at_exit)
at_fork(
    before=_process.before_fork,
    after_in_parent=_process.in_parent,
    after_in_child=_process.in_child,
)
