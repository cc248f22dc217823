"""The `once` functions that are running. Unlike a claim, such a mark does not end with the lease.

A mark is a row, which stands while its store is connected, and a locked file, which shows the
process to its own host when it has lost its connections too.
"""

import fcntl
import os
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.claims import claim_lost
from agentic.stores.file_locks import LockFile
from agentic.stores.fleet import CallState
from agentic.stores.postgres.connection import Statement
from agentic.stores.postgres.format import key_of
from agentic.stores.postgres.pool import Pool

# The lock keeps the claim from being taken until the mark can be seen.
_BEGIN = """
    INSERT INTO calls SELECT trace, %s, owner, %s, false FROM claims
    WHERE trace = %s AND owner = %s AND token = %s FOR SHARE
    ON CONFLICT (trace, name) DO UPDATE SET owner = excluded.owner, number = excluded.number
    RETURNING true"""
_GIVE_UP = "UPDATE calls SET is_given_up = true WHERE owner = %s AND number = %s"
_END = "SET LOCAL synchronous_commit = off; DELETE FROM calls WHERE owner = %s AND number = %s"
_DROP_STRAYS = """
    DELETE FROM calls WHERE owner = %s AND number <= %s AND number <> ALL (%s::bigint[])"""
# Trying the owner's lock would not do: another process that was trying it would pass for it.
_LOOK = """
    SELECT owner, number, is_given_up, EXISTS (
        SELECT FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1
        AND (classid::bigint << 32 | objid::bigint) = owner
    ) FROM calls WHERE trace = %s AND name = %s"""


class Calls:
    def __init__(self, pool: Pool, owner: int) -> None:
        self._pool = pool
        self.owner = owner
        self._lock = threading.Lock()
        self._last_number = 0
        self._running: set[int] = set()
        self._is_unreachable = False

    def begin(self, fence: tuple[str, int, int], name: str) -> "Mark":
        with self._lock:
            self._last_number = number = self._last_number + 1
            self._running.add(number)
        mark = Mark(self, number)
        try:
            if not self._pool.run([(_BEGIN, (key_of(name), number, *fence))]):
                raise claim_lost()
        except BaseException:
            mark.end()
            raise
        return mark

    def tell(self, sql: str, number: int) -> None:
        """Only one of a driver's marks waits for a server that is down."""
        send = self._pool.run_once if self._is_unreachable else self._pool.run
        try:
            send([(sql, (self.owner, number))])
        except StoreError:
            self._is_unreachable = True
        else:
            self._is_unreachable = False

    def forget(self, number: int) -> None:
        with self._lock:
            self._running.discard(number)

    def dropping_strays(self) -> Statement:
        """For the marks whose end did not reach the server."""
        with self._lock:
            return _DROP_STRAYS, (self.owner, self._last_number, list(self._running))

    def state(self, run_id: str, name: str) -> CallState:
        look = (_LOOK, (key_of(run_id), key_of(name)))
        before = None
        while rows := self._pool.run([look]):
            [(owner, number, is_given_up, is_connected)] = rows
            if is_connected or _is_locked(_path_of(owner, number)):
                return "running"
            # It may have ended between the look at its row and that at its file.
            if rows == before:
                return "ended" if is_given_up else "killed"
            before = rows
        return "ended"


class Mark:
    def __init__(self, calls: Calls, number: int) -> None:
        self._calls = calls
        self._number = number
        self._file: LockFile | None = None
        # A host with no temporary folder to write in has the row alone.
        with suppress(OSError):
            self._path = _path_of(calls.owner, number)
            self._file = LockFile(self._path)
            self._file.lock()
            self._path.chmod(0o644)

    def give_up(self) -> None:
        self._calls.tell(_GIVE_UP, self._number)

    def end(self) -> None:
        self._calls.forget(self._number)
        self._calls.tell(_END, self._number)
        if self._file is not None:
            with closing(self._file), suppress(OSError):
                self._path.unlink()


def _path_of(owner: int, number: int) -> Path:
    return Path(tempfile.gettempdir(), f"agentic-call-{owner:x}-{number}")


def _is_locked(path: Path) -> bool:
    with suppress(OSError), closing(LockFile(path, os.O_RDONLY)) as file:
        if not file.lock(fcntl.LOCK_SH | fcntl.LOCK_NB):
            return True
        path.unlink()
    return False
