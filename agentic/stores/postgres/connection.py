"""One connection to PostgreSQL, which is never shared with a fork."""

import os
import socket
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from secrets import randbits
from typing import Any

import psycopg

from agentic.errors import StoreError
from agentic.posix import at_fork

Statement = tuple[str, Sequence[object]]
Rows = list[Any]

_FIXES = {
    "25006": "connect to the primary server, with a role that may write",
    "42501": "grant the role CREATE on the database, or the use of its schema `agentic`; "
    "after an upgrade, open the store once as the owner of its tables",
    "53100": "free some disk space on the server, then try again",
    "54000": "use a shorter name, or write the data to a file and store its path",
    "55P03": "another writer has kept the trace too long; end that process, then try again",
}


class Prepared(str):
    """SQL that is sent so often, and alone, that each connection has it planned once."""


class Interrupted(StoreError):
    """The connection dropped, or the server undid the transaction to end a deadlock."""


class Connection:
    """Used by one thread at a time. Its errors carry nothing of psycopg's, which hold passwords."""

    def __init__(self, options: dict[str, Any], name: str) -> None:
        self.id = randbits(63)
        self._commits = count()
        self.name = name
        try:
            self.raw = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
        except (psycopg.Error, UnicodeError) as error:
            cause = " ".join(str(error).split())
        else:
            self._cursor = psycopg.ClientCursor(self.raw)
            self._preparing = psycopg.Cursor(self.raw)
            self.socket = self.raw.fileno()
            _connections.add(self)
            return
        raise Interrupted(
            f"cannot reach the store {name}: {cause}; check the URL, and that the server is up"
        )

    def run(self, statements: Sequence[Statement]) -> Rows:
        """One round trip. Gives the last statement's rows."""
        sql = ";".join([text for text, _ in statements])
        values = [value for _, values in statements for value in values]
        is_prepared = len(statements) == 1 and isinstance(statements[0][0], Prepared)
        # None keeps psycopg from remembering the text of every other statement.
        self.raw.prepare_threshold = 0 if is_prepared else None
        try:
            cursor = (self._preparing if is_prepared else self._cursor).execute(sql, values or None)
            while cursor.nextset():
                pass
            has_rows = cursor.pgresult is not None and cursor.pgresult.nfields
            return cursor.fetchall() if has_rows else []
        except psycopg.Error as error:
            failure = self._failure(error)
        raise failure

    def next_receipt(self) -> tuple[int, int]:
        """Stored with a commit, it tells whether that landed if the reply is lost."""
        return self.id, next(self._commits)

    @contextmanager
    def dropped_after(self, seconds: float) -> Iterator[threading.Event]:
        """Drop the connection if the block takes longer. The event says whether it did."""

        def drop() -> None:
            is_late.set()
            with suppress(OSError):
                same.shutdown(socket.SHUT_RDWR)

        is_late = threading.Event()
        with socket.socket(fileno=os.dup(self.socket)) as same:
            timer = threading.Timer(seconds, drop)
            timer.start()
            try:
                yield is_late
            finally:
                timer.cancel()
                timer.join()

    def notices(self) -> list[str]:
        """The payloads of the notifications that have arrived."""
        try:
            return [notice.payload for notice in self.raw.notifies(timeout=0)]
        except psycopg.Error as error:
            failure = self._failure(error)
        raise failure

    def _failure(self, error: psycopg.Error) -> StoreError:
        code = error.sqlstate or ""
        cause = error.diag.message_primary or " ".join(str(error).split())
        is_dropped = self.raw.closed or (not code and isinstance(error, psycopg.OperationalError))
        kind = Interrupted if is_dropped or code in ("40P01", "57P01", "57P02") else StoreError
        fix = _FIXES.get(code, "check the server and its log, then try again")
        return kind(f"cannot use the store {self.name}: {cause}; {fix}")

    @property
    def is_idle(self) -> bool:
        return self.raw.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE

    def close(self) -> None:
        _connections.discard(self)
        self.raw.close()


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """Drop the sockets in silence. Kept open, they would hide the parent's death."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for connection in list(_connections):
        if not connection.raw.closed:
            os.dup2(nothing, connection.socket, inheritable=False)
    os.close(nothing)
    _connections.clear()


at_fork(after_in_child=_leave_to_parent)
