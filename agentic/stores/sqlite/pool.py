"""A process's connections to one database: lent to threads, and closed before a fork."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentic.errors import StoreError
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
from agentic.stores.sqlite.format import ensure_file
from agentic.stores.sqlite.locks import Identity, guard, identity_of
from agentic.stores.sqlite.process import process
from agentic.stores.sqlite.queue import Queue
from agentic.stores.sqlite.upgrade import is_ready, make_ready
from agentic.stores.sqlite.writer import Writer

# How long emptying the log waits for another writer, who would do it later.
_YIELD_SECONDS = 1.0
# A log that nobody has written or emptied for this long is a killed process's.
LEFTOVER_SECONDS = 1.0
# A store that has been written this often will likely be written enough to repay a longer log.
_BUSY_WRITES = 3
# Each holds its own cache of pages. More are opened as they are needed.
MOST_IDLE = 8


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
        self._queue = Queue(self.path)
        self._watch = IdleWatch(self._empty_log)
        self._writes = self._pages = 0

    @staticmethod
    def join(path: Path, *, upgrades: bool = True) -> "FilePool":
        """Each call needs its `leave`. A pool that has not upgraded the file is only to read."""
        process.close_forgotten()
        with guard:
            identity = identity_of(ensure_file(path))
            pool = process.pools.get(identity) or FilePool(path, identity)
            if pool.path != path:
                refuse_second_name(path, pool.path)
                if not pool.path.exists():
                    raise in_use_otherwise(path)
            pool._stores += 1
            process.pools[identity] = pool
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
        while process.forks:
            process.changed.wait()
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
                if not is_usable or (len(self._idle) >= MOST_IDLE and not is_writer):
                    connection.close()
                    self._writer = None if is_writer else self._writer
                elif not is_writer:
                    self._idle.append(connection)
                self._close_if_unused()
                if process.forks:
                    process.changed.notify_all()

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
        elif self._writes >= _BUSY_WRITES:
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
            if process.pools.get(self._identity) is self:
                del process.pools[self._identity]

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
