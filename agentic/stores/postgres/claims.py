"""A store's claims, and the one connection that shows it alive and listens for wake-ups."""

import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from secrets import randbits

from agentic.errors import StoreError
from agentic.posix import at_fork
from agentic.stores.chain import Head
from agentic.stores.claims import claim_lost
from agentic.stores.postgres.connection import Connection, Prepared, Rows, Statement
from agentic.stores.postgres.format import key_of, keys_of
from agentic.stores.postgres.guess import Guess
from agentic.stores.postgres.pool import Pool
from agentic.stores.postgres.transaction import Transaction, as_head, as_json
from agentic.stores.protocol import Claim
from agentic.stores.record import RunRow

# A dropped connection looks like a death. This is how long a live store has to show otherwise.
_GRACE = "500 milliseconds"
_PAUSE_SECONDS = 0.05
_SWEEP_SECONDS = 0.1

_TAKE = Prepared("SELECT * FROM take(%s, %s, %s, %s, %s, %s)")
_TAKE_DUE = Prepared("""
    SELECT (_run).*, _length, _hash, _counts, _revision
    FROM take_due(%s, %s, %s, %s, %s, %s, %s, %s)""")
# If a crash undoes one of these, the store's next renewal makes up for it.
_UNSYNCED = ("SET LOCAL synchronous_commit = off", ())
_RELEASE = Prepared("SELECT set_config('synchronous_commit', 'off', true), release(%s, %s)")
_TALLY = "SELECT count(*), coalesce(sum(token), 0) FROM claims WHERE owner = %s AND token < %s"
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
# It hops from owner to owner in the index, so that their claims cost nothing.
_SWEEP = """
    WITH RECURSIVE found (owner) AS (
        SELECT min(owner) FROM claims
        UNION ALL
        SELECT (SELECT min(owner) FROM claims WHERE owner > found.owner)
        FROM found WHERE owner IS NOT NULL
    ) SELECT bool_or(judge(owner, %s, %s)) FROM found WHERE owner <> %s"""

# A connected owner holds the advisory lock of its id.
COUNT_CLAIMED = """
    SELECT count(*) FROM claims WHERE trace = ANY (%s::uuid[])
    AND (SELECT expires FROM owners WHERE id = owner) > clock_timestamp()
    AND owner IN (
        SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1
    )"""


class PostgresClaim:
    def __init__(self, claims: "Claims", run_id: str, token: int) -> None:
        self._claims = claims
        self.run_id = run_id
        self.token = token
        self.fence = (key_of(run_id), token)
        # Its holder starts over at `TransactionLost`.
        self.takes_turns = False
        self.head: Guess[Head] = Guess()

    def release(self) -> None:
        self._claims.release([self])


class Claims:
    def __init__(self, pool: Pool, lease_seconds: float) -> None:
        self._pool = pool
        self._renew_seconds = lease_seconds / 5
        self._lease = f"{round(lease_seconds * 1000)} milliseconds"
        self.start_afresh()
        _all_claims.add(self)

    def start_afresh(self) -> None:
        self.owner = randbits(63)
        # Of the constraints.
        self.revision: Guess[str] = Guess()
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
        if not isinstance(claim, PostgresClaim) or self._held.get(claim.run_id) is not claim:
            raise claim_lost()
        return claim

    def note_length(self, trace_id: str, length: int) -> None:
        """If the trace has grown, the next turn locks first, and so is not made in vain."""
        claim = self._held.get(trace_id)
        if claim and (head := claim.head.last) and head.length < length:
            claim.head.last = None

    def learn_from(self, transaction: Transaction, is_committed: bool) -> None:
        for trace_id, head in transaction.heads.items():
            if claim := self._held.get(trace_id):
                if found := transaction.found_heads.get(trace_id):
                    claim.head.compare(found)
                if is_committed:
                    claim.head.last = head
        if transaction.found_revision is not None:
            self.revision.compare(transaction.found_revision)
            if is_committed:
                self.revision.last = transaction.revision

    def take(self, run_ids: Sequence[str], *, waits: bool) -> list[Claim | None]:
        """`waits` for the time that it takes to tell whether a holder has died."""
        with self._token() as token:
            claims = [PostgresClaim(self, run_id, token) for run_id in run_ids]
            wanted = [c for c in claims if self._held.setdefault(c.run_id, c) is c]
            taken = set()
            try:
                rows = self._try_taking(wanted, token) if wanted else []
                while waits and any(row[0] is None for row in rows):
                    time.sleep(_PAUSE_SECONDS)
                    rows = self._try_taking(wanted, token)
                for claim, (is_taken, *seen) in zip(wanted, rows, strict=True):
                    if is_taken:
                        self._note_taken(claim, *seen)
                        taken.add(claim)
            finally:
                self._forget(claim for claim in wanted if claim not in taken)
            return [claim if claim in taken else None for claim in claims]

    def _try_taking(self, claims: list[PostgresClaim], token: int) -> Rows:
        keys = keys_of(claim.run_id for claim in claims)
        with self._lock:
            in_flight = f"{{{','.join(map(str, self._tokens_in_flight))}}}"
        take = [(_TAKE, (keys, self.owner, token, in_flight, self._lease, _GRACE))]
        rows = self._pool.run(take)
        # One call frees what the next takes. To do both at once could deadlock.
        return self._pool.run(take) if any(row[0] is None for row in rows) else rows

    def _note_taken(
        self, claim: PostgresClaim, length: int | None, digest: bytes, counts: str, revision: str
    ) -> None:
        claim.head.last, self.revision.last = as_head(length, digest, counts), revision

    def take_due(
        self,
        plans: Collection[str],
        holds: str,
        now_ms: int,
        limit: int,
        but: Collection[str],
        favoured: int | None,
    ) -> list[tuple[RunRow, Claim]]:
        with self._token() as token:
            wanted = (list(set(plans)), holds, now_ms, limit, list(but), favoured)
            take = (_TAKE_DUE, (*wanted, self.owner, token))
            is_in_doubt = time.monotonic() >= self._sweep_at and self._sweep()
            while not (rows := self._pool.run([take])) and is_in_doubt:
                time.sleep(_PAUSE_SECONDS)
                is_in_doubt = self._sweep()
            return self._hold(rows, token)

    def _hold(self, rows: Rows, token: int) -> list[tuple[RunRow, Claim]]:
        held: list[tuple[RunRow, Claim]] = []
        wanted_by_another_thread = []
        for row in rows:
            claim = PostgresClaim(self, row[0], token)
            if self._held.setdefault(claim.run_id, claim) is claim:
                self._note_taken(claim, *row[-4:])
                held.append((RunRow(*row[:-4]), claim))
            else:
                wanted_by_another_thread.append(claim)
        self._end(wanted_by_another_thread)
        return held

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

    def release(self, claims: Iterable[Claim]) -> None:
        self._end(self._forget(claims))

    def _end(self, claims: list[PostgresClaim]) -> None:
        # In the order in which transactions lock them.
        if ended := sorted(claims, key=lambda claim: claim.run_id):
            fences = as_json([claim.fence for claim in ended])
            # If this fails, the next renewal drops the claims, or the lease ends.
            with suppress(StoreError):
                self._pool.run_once([(_RELEASE, (fences, self.owner))])

    def _forget(self, claims: Iterable[Claim]) -> list[PostgresClaim]:
        """Gives those that were held."""
        own = [claim for claim in claims if isinstance(claim, PostgresClaim)]
        with self._lock:
            held = self._held
            return [held.pop(c.run_id) for c in own if held.get(c.run_id) is c]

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
        if not key:
            self.revision.last = None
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
            self._renew(connection, [show, *more])
        except BaseException:
            connection.close()
            raise
        return connection

    def _renew(self, connection: Connection, more: list[Statement]) -> None:
        with self._lock:
            settled = min(self._tokens_in_flight, default=self._next_token)
            held = [claim for claim in list(self._held.values()) if claim.token < settled]
        renew = ("SELECT renew(%s, %s)", (self.owner, self._lease))
        [tally] = connection.run([_UNSYNCED, *more, renew, (_TALLY, (self.owner, settled))])
        # The server may have claims whose taking or release was cut off.
        if tally != (len(held), sum(claim.token for claim in held)):
            keys = keys_of(claim.run_id for claim in held)
            connection.run([_UNSYNCED, (_DROP_STRAYS, (self.owner, settled, keys))])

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
                    self._renew(connection, [])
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


at_fork(after_in_child=_leave_to_parent)
