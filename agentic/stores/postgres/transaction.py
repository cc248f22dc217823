"""A transaction that outlives its connection.

Writes wait here, and go with the next read or with the commit. If the connection drops, all of
it is sent again on a new one, and stands if every read gives what it gave before.

A driver's turns may guess their heads instead of locking them. If they only add records and run
rows, one call checks the guesses and commits. Anything else takes the locks, and checks, first.
"""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress

from agentic.errors import StoreError
from agentic.stores.chain import EMPTY, Entry, Head
from agentic.stores.claims import claim_lost
from agentic.stores.fleet import TransactionLost
from agentic.stores.postgres.connection import Connection, Interrupted, Prepared, Rows, Statement
from agentic.stores.postgres.format import key_of, keys_of
from agentic.stores.postgres.pool import Pool
from agentic.stores.record import RunRow

# A claim as the server knows it: the run's key, and the token that it was taken with.
Fence = tuple[str, int]

_ENTER = "SELECT * FROM enter(%s, %s)"
_COMMIT_TURNS = Prepared("SELECT * FROM commit_turns(%s, %s, %s, %s, %s, %s, %s, %s)")
_FIND_RECEIPT = "SELECT 1 FROM receipts WHERE connection = %s AND token = %s"
_DROP_TRACES = "DELETE FROM traces WHERE key = ANY (ARRAY(SELECT unnest(%s::uuid[])))"
_NO_FENCE = (None, None)
_BATCH_CHARACTERS = 8_000_000

as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def as_head(length: int | None, digest: bytes, counts: str) -> Head:
    return Head(length, digest, tuple(map(int, counts[1:-1].split(",")))) if length else EMPTY


class Transaction:
    def __init__(self, pool: Pool, owner: int) -> None:
        # Of the traces that it has entered, with its own changes.
        self.heads: dict[str, Head] = {}
        self.revision = ""
        # The same, as the server gave them.
        self.found_heads: dict[str, Head] = {}
        self.found_revision: str | None = None
        # The entry last written or looked up by id, which the kernel often asks for next.
        self.recent: Entry | None = None
        # The keys of the runs that it has news for.
        self.wakes: set[str] = set()
        self._pool = pool
        self._owner = owner
        self._pid = os.getpid()
        self._connection: Connection | None = None
        self._sent: list[tuple[list[Statement], Rows]] = []
        self._unsent: list[Statement] = []
        # Gathered for one statement each.
        self._batches: list[list[Entry]] = []
        self._batch_characters = 0
        self._runs: dict[str, RunRow] = {}
        self._moved: set[str] = set()
        self._fences: set[Fence] = set()
        self._has_written = False
        self._has_failed = False
        self._why_lost: str | None = None
        self._receipt: tuple[int, int] | None = None
        self._guesses: dict[str, tuple[Fence, Head]] = {}
        self._guessed_revision = ""

    @property
    def is_claimed(self) -> bool:
        return bool(self._fences)

    def guess(self, guesses: Mapping[str, tuple[Fence, Head]], revision: str) -> None:
        """In place of the first `enter`. If one proves wrong, `TransactionLost` is raised."""
        self._guesses = dict(sorted(guesses.items()))
        self._guessed_revision = self.revision = revision
        for trace_id, (fence, head) in guesses.items():
            self.heads[trace_id] = head
            self._fences.add(fence)

    def enter(self, fences: Mapping[str, Fence | None]) -> None:
        """Lock the traces, and check their claims."""
        # In one order, so that two transactions never wait for each other.
        new = sorted(
            trace_id
            for trace_id, fence in fences.items()
            if trace_id not in self.heads or (fence is not None and fence not in self._fences)
        )
        if not new:
            return
        traces = [(key_of(id), id, *(fences[id] or _NO_FENCE)) for id in new]
        rows = self.rows(_ENTER, (as_json(traces), self._owner))
        _require_claims(rows)
        if not self.heads:
            self.revision = self.found_revision = rows[0][3]
        for trace_id, row in zip(new, rows, strict=True):
            if trace_id not in self.heads:
                self.heads[trace_id] = self.found_heads[trace_id] = as_head(*row[:3])
            if (fence := fences[trace_id]) is not None:
                self._fences.add(fence)

    def _guessed_traces(self) -> str:
        return as_json(
            [
                (fence[0], trace_id, *fence, head.hash.hex() if head.length else "")
                for trace_id, (fence, head) in self._guesses.items()
            ]
        )

    def _confirm(self) -> None:
        if self._guesses:
            enter = (_ENTER, (self._guessed_traces(), self._owner))
            statements: list[Statement] = [("BEGIN", ()), enter]
            rows = self._send(statements, is_commit=False)
            self._sent.append((statements, rows))
            self._judge_guesses(rows)

    def _judge_guesses(self, rows: Rows) -> None:
        guessed, self._guesses = {id: head for id, (_, head) in self._guesses.items()}, {}
        self.found_heads = {id: as_head(*row[:3]) for id, row in zip(guessed, rows, strict=True)}
        self.found_revision = rows[0][3]
        self._has_failed = True
        _require_claims(rows)
        if (self.found_heads, self.found_revision) != (guessed, self._guessed_revision):
            raise self._overtaken()
        self._has_failed = False

    def _overtaken(self) -> TransactionLost:
        return self._lose(f"another writer got ahead of a transaction on {self._pool.name}")

    def _lose(self, why: str) -> TransactionLost:
        self._why_lost = why
        return TransactionLost(f"{why}; none of it was stored, so try again")

    def write(self, sql: str, *values: object) -> None:
        self._queue_gathered()
        self._unsent.append((sql, values))
        self._has_written = True

    def add(self, entry: Entry) -> None:
        if self._batch_characters > _BATCH_CHARACTERS:
            self._queue_gathered()
        if self._batches and self._batches[-1][0].trace_id == entry.trace_id:
            self._batches[-1].append(entry)
        else:
            self._batches.append([entry])
        self._batch_characters += len(entry.payload)
        self.recent, self._has_written = entry, True

    def put_run(self, row: RunRow) -> None:
        self._runs[row.run_id], self._has_written = row, True

    def move_head(self, trace_id: str, head: Head) -> None:
        """It is saved once, at the commit."""
        self.heads[trace_id] = head
        self._moved.add(trace_id)

    def _queue_gathered(self) -> None:
        if self._batches:
            self._unsent.append(("SELECT add_records(%s)", (batches_as_json(self._batches),)))
            self._batches, self._batch_characters = [], 0
        if self._runs:
            self._unsent.append(("SELECT put_runs(%s)", (runs_as_json(self._runs),)))
            self._runs = {}

    def rows(self, sql: str, values: tuple[object, ...]) -> Rows:
        self._confirm()
        self._queue_gathered()
        statements = [*([] if self._sent else [("BEGIN", ())]), *self._unsent, (sql, values)]
        rows = self._send(statements, is_commit=False)
        self._sent.append((statements, rows))
        self._unsent = []
        return rows

    def commit(self) -> None:
        empty = [trace_id for trace_id, head in self.heads.items() if not head.length]
        if self._guesses and self._batches and not (self._unsent or empty):
            self._commit_turns()
            return
        self._confirm()
        if not self._has_written:
            return
        self._queue_gathered()
        self._moved.difference_update(empty)
        if self._moved:
            self.write("SELECT move_heads(%s)", self._moved_heads())
        if empty:
            self.write(_DROP_TRACES, keys_of(empty))
        self._send(self._unsent, is_commit=True)

    def _moved_heads(self) -> str:
        return heads_as_json({id: head for id, head in self.heads.items() if id in self._moved})

    def _commit_turns(self) -> None:
        turns = (
            *(self._guessed_traces(), self._owner, self._guessed_revision),
            *(batches_as_json(self._batches), self._moved_heads(), runs_as_json(self._runs)),
        )
        receipts: list[tuple[int, int]] = []

        def attempt() -> Rows:
            connection = self._pool.borrow()
            try:
                receipts.append(receipt := connection.next_receipt())
                found = connection.run([(_COMMIT_TURNS, (*turns, *receipt))])
                # What overtook it may be an earlier try whose reply was lost. None can land later.
                has_landed = any(connection.run([(_FIND_RECEIPT, r)]) for r in receipts[:-1])
                return [] if has_landed else found
            finally:
                self._pool.give_back(connection)

        if found := self._patiently(attempt):
            self._judge_guesses(found)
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
        if self._why_lost is not None:
            # Also to a retry in an inner block, so that the outermost one hears it and starts over.
            raise self._lose(self._why_lost)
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
        self._receipt = connection.next_receipt()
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
            if statements[-1][0] == _ENTER:
                _require_claims(rows)
            raise self._lose(
                f"a transaction on {self._pool.name} was cut off, and another writer changed what "
                "it had read"
            )


def _require_claims(entered: Rows) -> None:
    if not all(row[-1] for row in entered):
        raise claim_lost()


def batches_as_json(batches: list[list[Entry]]) -> str:
    return as_json(
        [
            (
                *(key_of(batch[0].trace_id), batch[0].seq, batch[-1].seq),
                [(*entry[1:-1], entry.hash.hex()) for entry in batch],
            )
            for batch in batches
        ]
    )


def runs_as_json(runs: Mapping[str, RunRow]) -> str:
    return as_json(
        [
            (
                *(id, r.plan, str(r.status), r.created_ms, r.updated_ms, r.wake_ms, r.held_under),
                *(r.priority, r.order_key, r.labels),
            )
            for id, r in runs.items()
        ]
    )


def heads_as_json(heads: Mapping[str, Head]) -> str:
    return as_json(
        [
            (key_of(id), head.length, head.hash.hex(), f"{{{','.join(map(str, head.counts))}}}")
            for id, head in heads.items()
        ]
    )
