"""A store's claims, and the one connection that shows it alive and listens for wake-ups."""

import os
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from secrets import randbits

from agentic.errors import StoreError
from agentic.stores.chain import EMPTY, Head
from agentic.stores.claims import claim_lost
from agentic.stores.postgres.calls import Calls
from agentic.stores.postgres.connection import Connection, Rows, Statement
from agentic.stores.postgres.format import key_of
from agentic.stores.postgres.pool import Pool
from agentic.stores.postgres.transaction import Fence
from agentic.stores.protocol import Claim
from agentic.stores.record import RunRow

# A dropped connection looks like a death. This is how long a live store has to show otherwise.
_GRACE = "500 milliseconds"
_PAUSE_SECONDS = 0.05
_SWEEP_SECONDS = 0.1

_TAKE = "SELECT * FROM take(%s, %s, %s, %s, %s)"
_TIDY = """
    DELETE FROM receipts WHERE connection IN (
        SELECT connection FROM receipts WHERE at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED
    );
    DELETE FROM owners WHERE id IN (
        SELECT id FROM owners WHERE expires < now() - interval '1 hour'
        AND NOT EXISTS (SELECT FROM claims WHERE owner = id) FOR UPDATE SKIP LOCKED
    )"""
_DROP_STRAYS = """
    DELETE FROM claims WHERE trace IN (
        SELECT trace FROM claims WHERE owner = %s AND token < %s AND trace <> ALL (%s::uuid[])
        FOR UPDATE SKIP LOCKED
    )"""
_SWEEP = """
    SELECT bool_or(judge(owner, %s, %s))
    FROM (SELECT DISTINCT owner FROM claims WHERE owner <> %s ORDER BY owner) others"""


class PostgresClaim:
    def __init__(self, claims: "Claims", key: str, token: int) -> None:
        self._claims = claims
        self.key = key
        self.fence = (key, claims.owner, token)
        # Its holder starts over at `TransactionLost`, and has not had to yet.
        self.takes_turns = False
        # The trace's head and the constraints' revision, unless either is known to have moved.
        self.last_seen: tuple[Head, str] | None = None

    def release(self) -> None:
        self._claims.release(self)


class Claims:
    def __init__(self, pool: Pool, lease_seconds: float) -> None:
        self._pool = pool
        self._renew_seconds = lease_seconds / 5
        self._lease = f"{round(lease_seconds * 1000)} milliseconds"
        self.start_afresh()
        _all_claims.add(self)

    def start_afresh(self) -> None:
        self.owner = randbits(63)
        self.calls = Calls(self._pool, self.owner)
        self._lock = threading.Lock()
        self._held: dict[str, PostgresClaim] = {}
        self._next_token = 1
        self._tokens_in_flight: set[int] = set()
        self._watchers: dict[str | None, list[Callable[[], None]]] = {}
        self._sweep_at = 0.0
        self._starting = threading.Lock()
        self._keeper: threading.Thread | None = None
        self._stopper: socket.socket | None = None

    def checked(self, claim: Claim) -> PostgresClaim:
        if not isinstance(claim, PostgresClaim) or self._held.get(claim.key) is not claim:
            raise claim_lost()
        return claim

    def fence_of(self, run_id: str) -> Fence:
        if (claim := self._held.get(key_of(run_id))) is None:
            raise claim_lost()
        return claim.fence

    def note_head(self, trace_id: str, head: Head) -> None:
        """If it has moved, the next turn locks first, and so is not made in vain."""
        claim = self._held.get(key_of(trace_id))
        if claim and (seen := claim.last_seen) and seen[0] != head:
            claim.last_seen = None

    def take(self, run_id: str) -> Claim | None:
        with self._token() as token:
            claim = PostgresClaim(self, key_of(run_id), token)
            if self._held.setdefault(claim.key, claim) is not claim:
                return None
            is_taken = False
            try:
                take = (_TAKE, (*claim.fence, self._lease, _GRACE))
                while (row := self._pool.run([take])[0])[0] is None:
                    time.sleep(_PAUSE_SECONDS)
                is_taken, revision = row
                claim.last_seen = None if revision is None else (EMPTY, revision)
            finally:
                if not is_taken:
                    self._forget(claim)
            return claim if is_taken else None

    def take_due(
        self, plans: Collection[str], holds: str, now_ms: int, limit: int, but: Collection[str]
    ) -> list[tuple[RunRow, Claim]]:
        with self._token() as token:
            values = (list(plans), holds, now_ms, limit, list(but), self.owner, token)
            take = ("SELECT * FROM take_due(%s, %s, %s, %s, %s, %s, %s)", values)
            is_in_doubt = time.monotonic() >= self._sweep_at and self._sweep()
            while not (rows := self._pool.run([take])) and is_in_doubt:
                time.sleep(_PAUSE_SECONDS)
                is_in_doubt = self._sweep()
            return list(self._hold(rows, token))

    def _hold(self, rows: Rows, token: int) -> Iterator[tuple[RunRow, Claim]]:
        for row in rows:
            claim = PostgresClaim(self, key_of(row[0]), token)
            if self._held.setdefault(claim.key, claim) is claim:
                yield RunRow(*row), claim

    def _sweep(self) -> bool:
        """Free the runs of those who are gone. True if it is too soon to tell of someone."""
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        return bool(self._pool.run([(_SWEEP, (self._lease, _GRACE, self.owner))])[0][0])

    @contextmanager
    def _token(self) -> Iterator[int]:
        self._start()
        with self._lock:
            token, self._next_token = self._next_token, self._next_token + 1
            self._tokens_in_flight.add(token)
        try:
            yield token
        finally:
            with self._lock:
                self._tokens_in_flight.discard(token)

    def release(self, claim: PostgresClaim) -> None:
        if self._forget(claim):
            # If this fails, the next renewal drops the claim, or the lease ends.
            with suppress(StoreError):
                self._pool.run_once([("SELECT release(%s, %s, %s)", claim.fence)])

    def _forget(self, claim: PostgresClaim) -> bool:
        with self._lock:
            return self._held.get(claim.key) is claim and bool(self._held.pop(claim.key))

    @contextmanager
    def watch(self, run_id: str | None, wake: Callable[[], None]) -> Iterator[None]:
        self._start()
        key = None if run_id is None else key_of(run_id)
        with self._lock:
            watchers = self._watchers
            watchers.setdefault(key, []).append(wake)
        try:
            yield
        finally:
            with self._lock:
                watchers[key].remove(wake)
                if not watchers[key]:
                    del watchers[key]

    def _wake(self, key: str) -> None:
        """An empty key is news for all."""
        with self._lock:
            keys = (key, None) if key else self._watchers
            wakes = [wake for each in keys for wake in self._watchers.get(each, ())]
        for wake in wakes:
            wake()

    def _start(self) -> None:
        self._pool.check_open()
        with self._starting:
            if self._keeper is None:
                connection = self._pool.patiently(lambda: self._attach([(_TIDY, ())]))
                self._stopper, stop = socket.socketpair()
                self._keeper = threading.Thread(
                    target=self._keep, args=(connection, stop), name="agentic-claims", daemon=True
                )
                self._keeper.start()

    def _attach(self, more: list[Statement]) -> Connection:
        connection = self._pool.connect()
        try:
            show = ("SELECT pg_advisory_lock_shared(%s); LISTEN agentic", (self.owner,))
            connection.run([show, *self._renewal(), *more])
        except BaseException:
            connection.close()
            raise
        return connection

    def _renewal(self) -> list[Statement]:
        with self._lock:
            settled = min(self._tokens_in_flight, default=self._next_token)
            held = list(self._held)
        return [
            ("SET LOCAL synchronous_commit = off; SELECT renew(%s, %s)", (self.owner, self._lease)),
            # Claims whose taking or release was cut off.
            (_DROP_STRAYS, (self.owner, settled, held)),
            self.calls.dropping_strays(),
        ]

    def _keep(self, connection: Connection | None, stop: socket.socket) -> None:
        with stop:
            while connection is not None or not self._pool.is_closed:
                try:
                    connection = connection or self._attach([])
                    self._listen(connection, stop)
                    connection.run([("DELETE FROM claims WHERE owner = %s", (self.owner,))])
                    connection.run([("DELETE FROM owners WHERE id = %s", (self.owner,))])
                except StoreError:
                    self._pool.note_drop()
                    if connection is None:
                        time.sleep(_PAUSE_SECONDS)
                finally:
                    if connection is not None:
                        connection.close()
                    connection = None

    def _listen(self, connection: Connection, stop: socket.socket) -> None:
        renew_at = time.monotonic() + self._renew_seconds
        with selectors.DefaultSelector() as selector:
            selector.register(connection.socket, selectors.EVENT_READ)
            selector.register(stop, selectors.EVENT_READ)
            while not self._pool.is_closed:
                if time.monotonic() >= renew_at:
                    connection.run(self._renewal())
                    renew_at = time.monotonic() + self._renew_seconds
                for key in set(connection.notices()):
                    self._wake(key)
                selector.select(renew_at - time.monotonic())

    def stop(self) -> None:
        """Close the pool, and have the claims released. It takes no lock: a finalizer calls it."""
        self._pool.close()
        self._held = {}
        stopper, self._stopper = self._stopper, None
        if stopper is not None:
            with stopper, suppress(OSError):
                stopper.send(b".")

    def close(self) -> None:
        self.stop()
        if self._keeper is not None:
            self._keeper.join()


_all_claims: weakref.WeakSet[Claims] = weakref.WeakSet()


def _leave_to_parent() -> None:
    for claims in _all_claims:
        claims.start_afresh()


os.register_at_fork(after_in_child=_leave_to_parent)
