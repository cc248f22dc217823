"""One SQLite connection that waits out other processes, and fails only with StoreError."""

import os
import re
import sqlite3
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from agentic.errors import StoreError

PATIENCE_SECONDS = 60.0
KEPT = "another writer has kept it for a minute; end or continue that process, then try again"

# SQLite starts the log over after 1,000 pages, each with a header.
_LOG_PAGES = 1024
_PIECE_BYTES = 65536
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = "it is damaged or was edited by hand; restore it from a backup"
_ACCESS = "check that the file and its folder exist and that you may write to both"
_FIXES = {
    sqlite3.SQLITE_BUSY: KEPT,
    sqlite3.SQLITE_FULL: "free some disk space, then try again",
    sqlite3.SQLITE_IOERR: "check the disk's health, free space and file size limit, then try again",
    sqlite3.SQLITE_READONLY: _ACCESS,
    sqlite3.SQLITE_CANTOPEN: _ACCESS,
    sqlite3.SQLITE_PERM: _ACCESS,
    sqlite3.SQLITE_NOTADB: "give the store another path, or restore it from a backup",
    sqlite3.SQLITE_TOOBIG: "write the data to a file and store its path",
}


def pauses(seconds: float) -> Iterator[None]:
    """Sleep before each item, for at most that long in all.

    SQLite's own busy handler backs off to 100 ms, which lets newcomers overtake a waiter.
    """
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        time.sleep(0.0002 if waited < 0.005 else 0.001 if waited < 1 else 0.005)
        yield


class Connection:
    """Used by one thread at a time. `path` None is a database in memory."""

    def __init__(self, path: Path | None) -> None:
        self.name = str(path or ":memory:")
        # SQLite may undo a whole transaction on an error; what follows must not be committed.
        self.failed = False
        try:
            self._raw = sqlite3.connect(
                f"{path.as_uri()}?mode=rw" if path else ":memory:",
                uri=True,
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise self._failure(error) from error
        self._cursor = self._raw.cursor()
        try:
            self.run("PRAGMA synchronous = FULL")
            # On macOS a plain fsync leaves the commit in the drive's cache.
            self.run("PRAGMA fullfsync = ON")
            self.rows("PRAGMA journal_size_limit = 16777216")
        except BaseException:
            self.close()
            raise

    def run(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        """The cursor is good until the next statement."""
        if self.failed:
            raise self._undone()
        waiting = None
        while True:
            try:
                return self._cursor.execute(sql, parameters)
            except sqlite3.Error as error:
                waiting = waiting or pauses(PATIENCE_SECONDS)
                if _code(error) not in _BUSY or next(waiting, "over"):
                    raise self._failure(error) from error

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """For a connection that has the write lock, and so never waits."""
        if self.failed:
            raise self._undone()
        try:
            self._cursor.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._query(sql, parameters).fetchall()
        except UnicodeEncodeError:
            return []  # No stored name has a lone surrogate.
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> Generator[Any, None, None]:
        try:
            cursor, self._cursor = self._query(sql, parameters), self._raw.cursor()
            with closing(cursor):
                yield from cursor
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _query(self, sql: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        """A query may number its parameters."""
        sql, order = _unnumbered(sql)
        return self.run(sql, [parameters[n] for n in order] if order else parameters)

    def lengthen_log(self) -> None:
        """Give the write-ahead log its working size, in zeros, which SQLite takes for no frames.

        Syncing a write that lengthens a file takes twice as long. Needs the write lock.
        """
        [(page_bytes,)] = self.rows("PRAGMA page_size")
        with suppress(OSError), open(f"{self.name}-wal", "r+b", buffering=0) as log:  # noqa: PTH123
            # Linux caches one long write as one block, and then goes through it all at each commit.
            while (end := log.seek(0, os.SEEK_END)) < _LOG_PAGES * page_bytes:
                log.write(bytes(_PIECE_BYTES - end % _PIECE_BYTES))

    def reset(self) -> bool:
        """Undo what is not committed. False if the connection is of no more use."""
        self.failed = False
        try:
            # A cursor keeps its last statement, and with it a snapshot, and the file past `close`.
            self._cursor = self._raw.cursor()
            self._raw.rollback()
        except sqlite3.Error:
            return False
        return True

    def close(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # It is closed already.
            self._cursor.close()
        self._raw.close()

    def abandon(self) -> None:
        """Never use or close it, even at exit: that would undo the parent's transaction."""
        import ctypes

        self.failed = True
        # The cursor holds the connection.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._cursor))

    def _undone(self) -> StoreError:
        return StoreError(
            f"an earlier error on the store {self.name} undid this transaction; start it again"
        )

    def _failure(self, error: sqlite3.Error) -> StoreError:
        self.failed = True
        fix = _FIXES.get(_code(error), _DAMAGED)
        # Without a code the error is Python's, and its text may quote stored data.
        cause = error if _code(error) else "a value cannot be converted"
        return StoreError(f"cannot use the store {self.name}: {cause}; {fix}")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@lru_cache(maxsize=512)
def _unnumbered(sql: str) -> tuple[str, tuple[int, ...]]:
    """The statement with a plain `?` for each `?N`, and which parameter each then takes.

    Python 3.12.0 to 3.12.3 warn of every `?N`, which `-W error` turns into a failure.
    """
    numbers = re.findall(r"\?(\d*)", sql)
    if not any(numbers):
        return sql, ()
    order: list[int] = []
    for number in numbers:
        order.append(int(number) - 1 if number else max(order, default=-1) + 1)
    return re.sub(r"\?\d+", "?", sql), tuple(order)
