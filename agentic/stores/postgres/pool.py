"""A store's connections: set up alike, bounded, and replaced when they drop."""

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agentic.clock import Clock
from agentic.errors import StoreError
from agentic.posix import at_fork
from agentic.stores.postgres.connection import Connection, Interrupted, Rows, Statement
from agentic.stores.postgres.poolers import require_own_session
from agentic.stores.url import Url, malformed

# How long to keep trying a server that has answered before.
PATIENCE_SECONDS = 60.0
_CLOCK_SECONDS = 30.0

T = TypeVar("T")

# Every hot query has an index, which a plan made while its table was empty must use too,
# and in order: a bitmap scan would read every match before a LIMIT.
# Without keepalives, a vanished host's idle connections would keep their slots for two hours.
# `synchronous_commit` is always set, so that reloading the server's settings cannot turn it off.
_SETTINGS = """
    SET search_path = agentic; SET extra_float_digits = 3;
    SET jit = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = %s;
    SET idle_in_transaction_session_timeout = %s; SET tcp_user_timeout = %s;
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10;
    SELECT set_config('synchronous_commit', replace(chosen, 'off', 'on'), false)
    FROM current_setting('synchronous_commit') chosen"""


class ServerClock(Clock):
    """The server's time, carried forward between readings by this host's steady clock."""

    def __init__(self) -> None:
        self._offset_ms = 0.0
        self.read_at = 0.0

    def now_ms(self) -> int:
        return int(time.monotonic() * 1000 + self._offset_ms)

    def read(self, connection: Connection) -> None:
        before = time.monotonic() * 1000
        [(now_ms,)] = connection.run(
            [("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::float8", ())]
        )
        after = time.monotonic() * 1000
        # Only a reading that proves the offset wrong moves it, so that time does not jitter.
        self._offset_ms = min(max(self._offset_ms, now_ms - after), now_ms - before)
        self.read_at = time.time()


class _Places:
    """A place for each thread, so that one in a transaction never waits for a second connection."""

    def __init__(self, size: int) -> None:
        self._free = threading.Semaphore(size)
        self._thread = threading.local()

    def acquire(self) -> None:
        if not (depth := getattr(self._thread, "depth", 0)):
            self._free.acquire()
        self._thread.depth = depth + 1

    def release(self) -> None:
        self._thread.depth -= 1
        if not self._thread.depth:
            self._free.release()


class Pool:
    def __init__(self, url: Url, size: int, lease_seconds: float) -> None:
        self.name = url.shown
        self.clock = ServerClock()
        self.is_closed = False
        self._size = size
        self._lease_ms = round(lease_seconds * 1000)
        self._options = {
            "connect_timeout": 10,
            "keepalives_idle": 5,
            "keepalives_interval": 2,
            "tcp_user_timeout": 15_000,
            "fallback_application_name": "agentic",
            **_options_of(url),
            "client_encoding": "UTF8",
        }
        self._has_answered = False
        self.start_afresh()
        _pools.add(self)

    def start_afresh(self) -> None:
        self._idle: deque[Connection] = deque()
        self._places = _Places(self._size)
        self._checking = threading.Lock()
        self._is_checked = False

    def check_open(self) -> None:
        if self.is_closed:
            raise StoreError(f"the store {self.name} is closed; open it again")

    def connect(self) -> Connection:
        """A new connection, outside the pool's bound."""
        connection, lease_ms = self._dial(), self._lease_ms
        try:
            # Before the settings, which a pooler would hand to its other clients.
            with self._checking:
                if not self._is_checked:
                    require_own_session(connection, self._dial)
                    self._is_checked = True
            lock_ms = round(PATIENCE_SECONDS * 1000) + lease_ms
            connection.run([(_SETTINGS, (lock_ms, lease_ms, lease_ms))])
        except BaseException:
            connection.close()
            raise
        self._has_answered = True
        return connection

    def _dial(self) -> Connection:
        return Connection(self._options, self.name)

    def note_drop(self) -> None:
        """What dropped one connection has probably dropped the rest, and may come back changed."""
        self._is_checked = False
        self._close_idle()

    def borrow(self) -> Connection:
        self.check_open()
        self._places.acquire()
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self.connect()
            # By the wall clock, since the steady one stands still while a host sleeps.
            if abs(time.time() - self.clock.read_at) > _CLOCK_SECONDS:
                self.clock.read(connection)
        except BaseException:
            if connection is not None:
                connection.close()
            self._places.release()
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection.is_idle:
            self._idle.append(connection)
        else:
            connection.close()
        self._places.release()
        if self.is_closed:
            self._close_idle()

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Call it until it is not interrupted. A server that never answered gets one try."""
        give_up_at, pause = None, 0.0
        while True:
            try:
                return attempt()
            except Interrupted as failure:
                give_up_at = give_up_at or time.monotonic() + PATIENCE_SECONDS
                # "...starting up", or "...shutting down": libpq gives no code for these.
                self._has_answered |= "the database system is" in str(failure)
                if not self._has_answered or time.monotonic() >= give_up_at:
                    raise StoreError(str(failure)) from None
            self.note_drop()
            self.check_open()
            time.sleep(pause)
            pause = min(pause + 0.01, 0.25)

    def run(self, statements: Sequence[Statement]) -> Rows:
        """For statements that may safely run twice."""
        return self.patiently(lambda: self.run_once(statements))

    def run_once(self, statements: Sequence[Statement]) -> Rows:
        connection = self.borrow()
        try:
            return connection.run(statements)
        finally:
            self.give_back(connection)

    def close(self) -> None:
        self.is_closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _options_of(url: Url) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):
        return conninfo_to_dict(url.for_libpq)
    raise malformed()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _start_afresh() -> None:
    for pool in _pools:
        pool.start_afresh()


at_fork(after_in_child=_start_afresh)
