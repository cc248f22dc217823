"""A transaction that outlives its connection.

Writes wait here, and go with the next read or with the commit. If the connection drops, all of
it is sent again on a new one, and stands if every read gives what it gave before.

A driver's turn may assume the head instead of locking it. If it only adds records, one call
checks that and commits. Anything else takes the lock, and checks, before it goes to the server.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from secrets import randbits
from typing import NamedTuple

from agentic.errors import StoreError
from agentic.stores.chain import EMPTY, Entry, Head
from agentic.stores.claims import claim_lost
from agentic.stores.fleet import TransactionLost
from agentic.stores.postgres.connection import Connection, Interrupted, Rows, Statement
from agentic.stores.postgres.format import key_of
from agentic.stores.postgres.pool import Pool

Fence = tuple[str, int, int]

_ENTER = "SELECT * FROM enter(%s, %s, %s, %s, %s)"
_ADD = "SELECT add_records(%s, %s, %s, %s)"
PUT_RUN = "SELECT put_run(%s, %s, %s, %s, %s, %s, %s)"
_COMMIT_TURN = f"SELECT commit_turn({', '.join(['%s'] * 20)})"
_FIND_RECEIPT = "SELECT 1 FROM receipts WHERE connection = %s AND token = %s"
_NO_RUN = (None,) * 6
_NO_FENCE = (None, None, None)
_BATCH_CHARACTERS = 8_000_000


def as_head(length: int, digest: bytes, counts: str) -> Head:
    return Head(length, digest, tuple(map(int, counts[1:-1].split(",")))) if length else EMPTY


def _as_values(head: Head) -> tuple[int, str, str]:
    return head.length, head.hash.hex(), f"{{{','.join(map(str, head.counts))}}}"


class _Assumed(NamedTuple):
    trace_id: str
    fence: Fence
    head: Head
    revision: str

    @property
    def entering(self) -> tuple[object, ...]:
        return self.fence[0], self.trace_id, *self.fence


class Transaction:
    def __init__(self, pool: Pool) -> None:
        # Of the traces that it has locked.
        self.heads: dict[str, Head] = {}
        self.revision = ""
        # The entry last written or looked up by id, which the kernel often asks for next.
        self.recent: Entry | None = None
        # The keys of the runs that it has news for.
        self.wakes: set[str] = set()
        self.is_claimed = False
        self._pool = pool
        self._pid = os.getpid()
        self._connection: Connection | None = None
        self._sent: list[tuple[list[Statement], Rows]] = []
        self._unsent: list[Statement] = []
        self._batch: list[Entry] = []
        self._batch_characters = 0
        self._moved: set[str] = set()
        self._fences: set[Fence] = set()
        self._has_written = False
        self._has_failed = False
        self._receipt: tuple[int, int] | None = None
        self._assumed: _Assumed | None = None

    def assume(self, trace_id: str, fence: Fence, head: Head, revision: str) -> None:
        """In place of the first `enter`. If it proves wrong, `TransactionLost` is raised."""
        self._assumed = _Assumed(trace_id, fence, head, revision)
        self.heads[trace_id], self.revision, self.is_claimed = head, revision, True
        self._fences.add(fence)

    def _confirm(self) -> None:
        assumed, self._assumed = self._assumed, None
        if assumed is not None:
            statements: list[Statement] = [("BEGIN", ()), (_ENTER, assumed.entering)]
            [(*head, revision, holds)] = rows = self._send(statements, is_commit=False)
            self._sent.append((statements, rows))
            if not holds or (as_head(*head), revision) != (assumed.head, assumed.revision):
                self._has_failed = True
                raise self._overtaken()

    def _overtaken(self) -> TransactionLost:
        return TransactionLost(
            f"another writer got ahead of a transaction on {self._pool.name}; "
            "none of it was stored, so try again"
        )

    def enter(self, trace_id: str, fence: Fence | None) -> None:
        """Lock the trace, and check the claim."""
        if trace_id in self.heads and (fence is None or fence in self._fences):
            return
        values = (key_of(trace_id), trace_id, *(fence or _NO_FENCE))
        [(*head, revision, holds)] = self.rows(_ENTER, values)
        if not holds:
            raise claim_lost()
        if not self.heads:
            self.revision = revision
        self.heads.setdefault(trace_id, as_head(*head))
        if fence is not None:
            self._fences.add(fence)
            self.is_claimed = True

    def write(self, sql: str, *values: object) -> None:
        self._end_batch()
        self._unsent.append((sql, values))
        self._has_written = True

    def add(self, entry: Entry) -> None:
        if self._batch and (
            self._batch[0].trace_id != entry.trace_id or self._batch_characters > _BATCH_CHARACTERS
        ):
            self._end_batch()
        self._batch.append(entry)
        self._batch_characters += len(entry.payload)
        self.recent, self._has_written = entry, True

    def move_head(self, trace_id: str, head: Head) -> None:
        """It is saved once, at the commit."""
        self.heads[trace_id] = head
        self._moved.add(trace_id)

    def _end_batch(self) -> None:
        if batch := self._batch:
            records = [(*entry[1:-1], entry.hash.hex()) for entry in batch]
            text = json.dumps(records, ensure_ascii=False, check_circular=False)
            values = (key_of(batch[0].trace_id), batch[0].seq, batch[-1].seq, text)
            self._unsent.append((_ADD, values))
            self._batch, self._batch_characters = [], 0

    def rows(self, sql: str, values: tuple[object, ...]) -> Rows:
        self._confirm()
        self._end_batch()
        statements = [*([] if self._sent else [("BEGIN", ())]), *self._unsent, (sql, values)]
        rows = self._send(statements, is_commit=False)
        self._sent.append((statements, rows))
        self._unsent = []
        return rows

    def commit(self) -> None:
        self._end_batch()
        if self._assumed and [sql for sql, _ in self._unsent] in ([_ADD], [_ADD, PUT_RUN]):
            self._commit_turn(self._assumed)
            return
        self._confirm()
        if not self._has_written:
            return
        for trace_id, head in self.heads.items():
            if not head.length:
                self.write("DELETE FROM traces WHERE key = %s", key_of(trace_id))
            elif trace_id in self._moved:
                self.write("SELECT move_head(%s, %s, %s, %s)", key_of(trace_id), *_as_values(head))
        self._send(self._unsent, is_commit=True)

    def _commit_turn(self, assumed: _Assumed) -> None:
        (_, first, _, records), *run = (values for _, values in self._unsent)
        turn = (*assumed.entering, assumed.head.hash.hex(), assumed.revision, first, records)
        head, row = _as_values(self.heads[assumed.trace_id]), run[0][1:] if run else _NO_RUN
        receipts: list[tuple[int, int]] = []

        def attempt() -> Rows:
            connection = self._pool.borrow()
            try:
                receipts.append(receipt := (connection.id, randbits(63)))
                if connection.run([(_COMMIT_TURN, (*turn, *head, *receipt, *row))])[0][0]:
                    return [receipt]
                # What overtook it may be an earlier try whose reply was lost. None can land later.
                return [r for r in receipts[:-1] if connection.run([(_FIND_RECEIPT, r)])]
            finally:
                self._pool.give_back(connection)

        if not self._patiently(attempt):
            raise self._overtaken()

    def end(self) -> None:
        """Undo what is not committed."""
        if self._connection is not None and self._pid == os.getpid():
            try:
                if not self._connection.is_idle:
                    with suppress(StoreError):
                        self._connection.run([("ROLLBACK", ())])
            finally:
                self._let_go()

    def _let_go(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            self._pool.give_back(connection)

    def _send(self, statements: list[Statement], is_commit: bool) -> Rows:
        return self._patiently(lambda: self._try(statements, is_commit))

    def _patiently(self, attempt: Callable[[], Rows]) -> Rows:
        if self._has_failed or self._pid != os.getpid():
            raise StoreError(
                f"an earlier error or a fork undid this transaction on {self._pool.name}; "
                "start it again"
            )
        self._has_failed = True
        rows = self._pool.patiently(attempt)
        self._has_failed = False
        return rows

    def _try(self, statements: list[Statement], is_commit: bool) -> Rows:
        try:
            if (connection := self._connection) is None:
                connection = self._connection = self._pool.borrow()
                if self._has_landed(connection):
                    return []
                self._replay(connection)
            return connection.run(
                statements + self._ending(connection) if is_commit else statements
            )
        except Interrupted:
            self._let_go()
            raise

    def _ending(self, connection: Connection) -> list[Statement]:
        self._receipt = (connection.id, randbits(63))
        # After the commit, since NOTIFY takes a lock that would queue all commits behind its own.
        wakes = [("SELECT pg_notify('agentic', %s)", (key,)) for key in self.wakes]
        return [("SELECT sign(%s, %s); COMMIT", self._receipt), *wakes]

    def _has_landed(self, connection: Connection) -> bool:
        if self._receipt is None:
            return False
        # The first lock is not to be had until the old connection has committed or given up.
        find = (_FIND_RECEIPT, self._receipt)
        has_landed = bool(connection.run([*self._sent[0][0], find]))
        connection.run([("ROLLBACK", ())])
        return has_landed

    def _replay(self, connection: Connection) -> None:
        for statements, before in self._sent:
            if (rows := connection.run(statements)) == before:
                continue
            if statements[-1][0] == _ENTER and not rows[0][-1]:
                raise claim_lost()
            raise TransactionLost(
                f"a transaction on {self._pool.name} was cut off, and another writer changed what "
                "it had read; none of it was stored, so try again"
            )
