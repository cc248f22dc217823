"""One SQLite connection that waits out other processes, and fails only with StoreError."""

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
_KEPT = "another writer has kept it for a minute; end or continue that process, then try again"

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = "it is damaged or was edited by hand; restore it from a backup"
_ACCESS = "check that the file and its folder exist and that you may write to both"
_FIXES = {
    sqlite3.SQLITE_BUSY: _KEPT,
    sqlite3.SQLITE_FULL: "free some disk space, then try again",
    sqlite3.SQLITE_IOERR: "check the disk's health, free space and file size limit, then try again",
    sqlite3.SQLITE_READONLY: _ACCESS,
    sqlite3.SQLITE_CANTOPEN: _ACCESS,
    sqlite3.SQLITE_PERM: _ACCESS,
    sqlite3.SQLITE_NOTADB: "give the store another path, or restore it from a backup",
    sqlite3.SQLITE_TOOBIG: "write the data to a file and store its path",
}


def busy(path: Path) -> StoreError:
    return StoreError(f"cannot use the store {path}: {_KEPT}")


def closed(name: object) -> StoreError:
    return StoreError(f"the store {name} is closed; open it again")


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

    def __init__(self, path: Path | None, *, takes_locks: bool = True) -> None:
        self.name = str(path or ":memory:")
        # SQLite may undo a whole transaction on an error; what follows must not be committed.
        self.failed = False
        options = "mode=rw" if takes_locks else "mode=rw&vfs=unix-none"
        try:
            self._raw = sqlite3.connect(
                f"{path.as_uri()}?{options}" if path else ":memory:",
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
            # Checkpoints are ours to make, under locks that no task can drop.
            self.rows("PRAGMA wal_autocheckpoint = 0")
        except BaseException:
            self.close()
            raise

    def run(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        """`sql` may number its parameters. The cursor is good until the next statement."""
        if self.failed:
            raise self._undone()
        sql, order = _unnumbered(sql)
        if order:
            parameters = [parameters[n] for n in order]
        waiting = None
        while True:
            try:
                return self._cursor.execute(sql, parameters)
            except sqlite3.Error as error:
                waiting = waiting or pauses(PATIENCE_SECONDS)
                if _code(error) not in _BUSY or next(waiting, "over"):
                    raise self._failure(error) from error

    @property
    def changes(self) -> int:
        """How many rows it has ever changed."""
        return self._raw.total_changes

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self.run(sql, parameters).fetchall()
        except UnicodeEncodeError:
            return []  # No stored name has a lone surrogate.
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> Generator[Any, None, None]:
        try:
            cursor, self._cursor = self.run(sql, parameters), self._raw.cursor()
            with closing(cursor):
                yield from cursor
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def reset(self) -> bool:
        """Undo what is not committed. False if the connection is of no more use."""
        try:
            if self.failed or self._raw.in_transaction or self._cursor.description:
                # A cursor keeps its last statement, and with it a snapshot, and the file past
                # `close`.
                self._cursor = self._raw.cursor()
                self._raw.rollback()
            self.failed = False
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


def peek(path: Path, sql: str) -> list[Any]:
    """Read the database file alone, leaving its log untouched. Nothing if it cannot answer."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as raw:
            # After half a checkpoint the file is shorter than its header says. This allows that.
            raw.execute("PRAGMA writable_schema = ON")
            return raw.execute(sql).fetchall()
    except sqlite3.Error as error:
        if _code(error) in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return []
        fix = _FIXES.get(_code(error), _DAMAGED)
        raise StoreError(f"cannot use the store {path}: {error}; {fix}") from error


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
