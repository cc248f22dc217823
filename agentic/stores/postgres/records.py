"""The log of a `PostgresStore`: transactions, records and their chains."""

import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from agentic.clock import Clock
from agentic.stores import chain, checks
from agentic.stores.chain import EMPTY, SLOTS, STATUSES, Audit, Entry, Head, Invalidation
from agentic.stores.postgres.claims import Claims, PostgresClaim
from agentic.stores.postgres.connection import Prepared, Rows
from agentic.stores.postgres.format import key_of, keys_of
from agentic.stores.postgres.pool import Pool
from agentic.stores.postgres.transaction import Fence, Transaction, as_head, as_json
from agentic.stores.protocol import Claim
from agentic.stores.record import GateSlot, Record, RecordStatus, Slot
from agentic.stores.tables import Tables
from agentic.strict_json import dumps

_COLUMNS = ", ".join(f"r.{field}" for field in Entry._fields[1:])
_ENTRY = f"(SELECT name FROM traces WHERE key = r.trace), {_COLUMNS}"
_SELECT = f"SELECT {_ENTRY} FROM records r"
_IN_TRACE = f"SELECT {_COLUMNS} FROM records r WHERE trace = %s"
_OF_KIND = "mode = 'COMMIT' AND hashtextextended(kind, 0) = hashtextextended(%s, 0) AND kind = %s"
# These repeat the conditions of the partial indexes.
_GATE_COMMITS = (
    "trace = %s AND slot = %s AND mode = 'COMMIT'"
    " AND slot IN ('beliefs', 'constraints', 'predictions')"
)
_PERSISTENT_COMMITS = "scope = 'persistent' AND slot = %s AND mode = 'COMMIT'"
_FEED = f"""
    SELECT place - last_seq + seq, {_ENTRY} FROM batches b, LATERAL (
        SELECT * FROM records WHERE trace = b.trace
        AND seq BETWEEN greatest(first_seq, %s + 1 - place + last_seq) AND last_seq
        ORDER BY seq LIMIT %s
    ) r WHERE place > %s ORDER BY place, seq LIMIT %s"""
_HEAD = Prepared("SELECT length, hash, counts::text FROM traces WHERE key = %s")
_LENGTHS = Prepared("""
    SELECT ARRAY(
        SELECT coalesce((SELECT length FROM traces WHERE key = k), 0) FROM unnest(%s::uuid[]) k
    )""")
# Held until the commit, so that persistent records are numbered in the order that they appear.
_ONE_AT_A_TIME = "SELECT FROM store FOR UPDATE"
# As subqueries, so that the planner does not weigh each item.
_KEYS = "ARRAY(SELECT unnest(%s::uuid[]))"
_NAMES = "ARRAY(SELECT json_array_elements_text(%s::json))"
_AUDIT_PAGE = 2000
_JOINED = nullcontext()


def _newest_by_kind(commits: str) -> str:
    """Hop from kind to kind in the index, so that replaced records cost nothing."""
    last = "ORDER BY md5(kind) DESC, pos DESC LIMIT 1"
    return f"""
        WITH RECURSIVE newest AS (
            (SELECT * FROM records WHERE {commits} {last})
            UNION ALL
            SELECT next.* FROM newest, LATERAL (
                SELECT * FROM records WHERE {commits} AND md5(kind) < md5(newest.kind) {last}
            ) next
        ) SELECT {_ENTRY} FROM newest r ORDER BY pos"""


def _can_be_stored(value: object) -> bool:
    if not isinstance(value, str) or value.isprintable():
        return True
    return "\0" not in value and not any("\ud800" <= letter <= "\udfff" for letter in value)


def _fences(held: Mapping[str, PostgresClaim | None]) -> dict[str, Fence | None]:
    return {trace_id: claim.fence if claim else None for trace_id, claim in held.items()}


class _PerThread(threading.local):
    transaction: Transaction | None = None


class PostgresRecords(Tables):
    _AMONG = "= ANY (ARRAY(SELECT json_array_elements_text(?::json)))"

    def __init__(self, pool: Pool, claims: Claims, clock: Clock | None) -> None:
        super().__init__(pool.clock if clock is None else clock)
        self.real_clock = pool.clock
        self._pool = pool
        self._claims = claims
        self._thread = _PerThread()
        self._constraints: tuple[str | None, list[Entry]] = (None, [])

    def close(self) -> None:
        self._claims.close()

    def transaction(
        self, trace_id: str, claim: Claim | None = None
    ) -> AbstractContextManager[None]:
        transaction = self._thread.transaction
        if transaction is not None and claim is None and trace_id in transaction.heads:
            return _JOINED
        return self._enter({trace_id: claim})

    def shared_transaction(
        self, claims: Mapping[str, Claim | None]
    ) -> AbstractContextManager[None]:
        return self._enter(claims) if claims else _JOINED

    @property
    def in_transaction(self) -> bool:
        return self._thread.transaction is not None

    def _enter(self, claims: Mapping[str, Claim | None]) -> AbstractContextManager[None]:
        self._pool.check_open()
        held = {}
        for trace_id, claim in claims.items():
            checks.check_name(trace_id, "the trace id")
            held[trace_id] = None if claim is None else self._claims.checked(claim)
        if (transaction := self._thread.transaction) is None:
            return self._begin(held)
        transaction.enter(_fences(held))
        return _JOINED

    @contextmanager
    def _begin(self, held: Mapping[str, PostgresClaim | None]) -> Iterator[None]:
        claims, is_committed = self._claims, False
        transaction = Transaction(self._pool, claims.owner)
        guesses = {
            trace_id: (claim.fence, head)
            for trace_id, claim in held.items()
            if claim and claim.takes_turns and claim.run_id == trace_id
            if (head := claim.head.get())
        }
        try:
            self._thread.transaction = transaction
            if len(guesses) == len(held) and (revision := claims.revision.get()) is not None:
                transaction.guess(guesses, revision)
            else:
                transaction.enter(_fences(held))
            yield
            transaction.commit()
            is_committed = True
        finally:
            self._thread.transaction = None
            claims.learn_from(transaction, is_committed)
            transaction.end()

    @property
    def _open(self) -> Transaction:
        assert self._thread.transaction is not None
        return self._thread.transaction

    def _rows(self, sql: str, *values: object) -> Rows:
        if not all(map(_can_be_stored, values)):
            return []
        if transaction := self._thread.transaction:
            return transaction.rows(sql, values)
        return self._pool.run([(sql, values)])

    def _execute(self, trace_id: str, sql: str, *values: object) -> None:
        with self.transaction(trace_id):
            self._open.write(sql.replace("?", "%s"), *values)

    def _query(self, sql: str, values: list[object]) -> list[Any]:
        return self._rows(sql.replace("?", "%s"), *values)

    def _entries(self, sql: str, *values: object) -> list[Entry]:
        return [Entry._make(row) for row in self._rows(sql, *values)]

    def _in_trace(self, trace_id: str, rest: str, *values: object) -> list[Entry]:
        rows = self._rows(f"{_IN_TRACE} AND {rest}", key_of(trace_id), *values)
        return [Entry(trace_id, *row) for row in rows]

    def head(self, trace_id: str) -> Head:
        transaction = self._thread.transaction
        if transaction and trace_id in transaction.heads:
            return transaction.heads[trace_id]
        head = self._stored_head(trace_id)
        self._claims.note_length(trace_id, head.length)
        return head

    def _stored_head(self, trace_id: str) -> Head:
        rows = self._rows(_HEAD, key_of(trace_id))
        return as_head(*rows[0]) if rows else EMPTY

    def last_seqs(self, trace_ids: Sequence[str]) -> list[int]:
        [(lengths,)] = self._rows(_LENGTHS, keys_of(trace_ids))
        stored = list(zip(trace_ids, lengths, strict=True))
        for trace_id, length in stored:
            self._claims.note_length(trace_id, length)
        own = self._open.heads if self.in_transaction else {}
        return [own[id].length if id in own else length for id, length in stored]

    def _entry(self, trace_id: str, slot: str, n: int) -> Entry | None:
        transaction = self._thread.transaction
        entry = transaction.recent if transaction else None
        if entry is None or (entry.trace_id, entry.slot, entry.n) != (trace_id, slot, n):
            entry = next(iter(self._in_trace(trace_id, "slot = %s AND n = %s", slot, n)), None)
            if transaction and trace_id in transaction.heads:
                transaction.recent = entry
        return entry

    def traces_with(
        self, trace_ids: Sequence[str], kinds: Collection[str], keys: Collection[str]
    ) -> list[str]:
        texts = [dumps(key) for key in keys]
        condition = f"kind = ANY (%s::text[]){' OR strpos(payload, %s) > 0' * len(texts)}"
        return self._with_a_record(trace_ids, condition, list(kinds), *texts)

    def _maybe_persistent(self, trace_ids: Sequence[str]) -> Sequence[str]:
        # As an expression, or the planner might read every trace's persistent records.
        return self._with_a_record(trace_ids, "scope || '' = 'persistent'")

    def _with_a_record(self, trace_ids: Sequence[str], where: str, *values: object) -> list[str]:
        rows = self._rows(
            "SELECT place FROM unnest(%s::uuid[]) WITH ORDINALITY given (key, place)"
            f" WHERE (SELECT true FROM records WHERE trace = key AND ({where}) LIMIT 1)",
            *(keys_of(trace_ids), *values),
        )
        return [trace_ids[place - 1] for (place,) in rows]

    def _persistent_entries(self, trace_id: str) -> list[Entry]:
        if entries := self._in_trace(trace_id, "scope = 'persistent' ORDER BY seq"):
            self._open.write(_ONE_AT_A_TIME)
        return entries

    def _newest_persistent(self, slot: Slot, kind: str) -> Entry | None:
        sql = f"{_SELECT} WHERE {_PERSISTENT_COMMITS} AND md5(kind) = md5(%s) ORDER BY pos DESC"
        return next(iter(self._entries(f"{sql} LIMIT 1", slot, kind)), None)

    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        transaction = self._open
        for entry in entries:
            if entry.scope == "persistent":
                transaction.write(_ONE_AT_A_TIME)
                if entry.slot == "constraints":
                    transaction.wakes.add("")
            transaction.add(entry)
        transaction.move_head(entries[0].trace_id, head)

    def _end(self, entry: Entry, invalidation: Invalidation, head: Head) -> None:
        transaction, key = self._open, key_of(entry.trace_id)
        transaction.write(
            "INSERT INTO invalidations VALUES (%s, %s, %s, %s, %s, %s)", key, *invalidation
        )
        transaction.write(
            "UPDATE records SET status = 'INVALIDATED', reason = %s WHERE trace = %s AND seq = %s",
            *(invalidation.reason, key, entry.seq),
        )
        transaction.recent = None
        transaction.move_head(entry.trace_id, head)

    def _remove(self, trace_id: str) -> None:
        self._remove_many([trace_id])

    def _remove_many(self, trace_ids: Sequence[str]) -> None:
        transaction, keys, names = self._open, keys_of(trace_ids), as_json(list(trace_ids))
        for table in ("records", "invalidations", "batches", "summaries"):
            transaction.write(f"DELETE FROM {table} WHERE trace = ANY ({_KEYS})", keys)
        for table in ("runs", "requests", "lines"):
            transaction.write(f"DELETE FROM {table} WHERE run_id = ANY ({_NAMES})", names)
        transaction.recent = None
        for trace_id in trace_ids:
            transaction.move_head(trace_id, EMPTY)

    def _revise_constraints(self) -> None:
        # Random, because a counter would repeat itself after a rollback.
        self._open.revision = revision = os.urandom(8).hex()
        self._open.write("UPDATE store SET constraints_revision = %s", revision)

    def constraints_revision(self) -> str:
        if transaction := self._thread.transaction:
            return transaction.revision
        return str(self._rows("SELECT constraints_revision FROM store")[0][0])

    def read(self, trace_id: str, after: int = 0, limit: int | None = None) -> list[Record]:
        rest = "seq > %s ORDER BY seq LIMIT %s"
        if entries := self._in_trace(trace_id, rest, after, checks.checked_limit(limit)):
            self._claims.note_length(trace_id, entries[-1].seq)
        return self._decode(entries)

    def read_kind(self, trace_id: str, kind: str) -> list[Record]:
        return self._decode(self._in_trace(trace_id, f"{_OF_KIND} ORDER BY pos", kind, kind))

    def read_with_persistent(self, trace_id: str) -> list[Record]:
        sql = (
            f"SELECT {_ENTRY} FROM (SELECT * FROM records WHERE scope = 'persistent' UNION ALL"
            " SELECT * FROM records WHERE trace = %s AND scope <> 'persistent') r ORDER BY pos"
        )
        return self._decode(self._entries(sql, key_of(trace_id)))

    def latest(self, trace_id: str, kind: str, slot: Slot | None = None) -> Record | None:
        in_slot = f"{_IN_TRACE} AND {_OF_KIND} AND slot = wanted ORDER BY seq DESC LIMIT 1"
        rows = self._rows(
            f"SELECT newest.* FROM unnest(%s::text[]) wanted, LATERAL ({in_slot}) newest"
            " ORDER BY seq DESC LIMIT 1",
            *(list(SLOTS) if slot is None else [slot], key_of(trace_id), kind, kind),
        )
        return Entry(trace_id, *rows[0]).decode(self.clock.now_ms()) if rows else None

    def newest_by_kind(self, trace_id: str | None, slot: GateSlot) -> list[Record]:
        if trace_id is not None:
            values = (key_of(trace_id), slot) * 2
            return self._decode(self._entries(_newest_by_kind(_GATE_COMMITS), *values))
        # Every run's first start asks for these.
        transaction = self._thread.transaction if slot == "constraints" else None
        revision, entries = self._constraints
        if transaction is None or transaction.revision != revision:
            entries = self._entries(_newest_by_kind(_PERSISTENT_COMMITS), slot, slot)
            if transaction is not None:
                self._constraints = transaction.revision, entries
        return self._decode(entries)

    def list_slot(self, slot: Slot) -> list[Record]:
        checks.check_choice(slot, SLOTS, "slot")
        return self._decode(self._entries(f"{_SELECT} WHERE slot = %s ORDER BY pos", slot))

    def list_by_status(self, status: RecordStatus) -> list[Record]:
        checks.check_choice(status, STATUSES, "status")
        now_ms = self.clock.now_ms()
        sql = (
            f"{_SELECT} WHERE CASE WHEN status = 'ACTIVE' AND ttl_ms <= %s - ts_ms"
            " THEN 'EXPIRED' ELSE status END = %s ORDER BY pos"
        )
        return [entry.decode(now_ms) for entry in self._entries(sql, now_ms, status)]

    def list_persistent(self, slot: Slot | None = None) -> list[Record]:
        if slot is not None:
            checks.check_choice(slot, SLOTS, "slot")
        sql = f"{_SELECT} WHERE scope = 'persistent' AND slot = ANY (%s) ORDER BY pos"
        return self._decode(self._entries(sql, list(SLOTS) if slot is None else [slot]))

    def feed(self, cursor: str | None, limit: int) -> list[tuple[str, Record]]:
        after, limit = checks.feed_position(cursor), checks.checked_limit(limit)
        statements = [
            # Committed at once, so that a reader that stalls on its page holds no lock.
            ("BEGIN; SELECT place_batches(%s); COMMIT", (max(limit, 1000),)),
            (_FEED, (after, limit, after, limit)),
        ]
        # A place is never undone, so it is not given inside the caller's transaction.
        rows, now_ms = self._pool.run(statements), self.clock.now_ms()
        return [(str(row[0]), Entry._make(row[1:]).decode(now_ms)) for row in rows]

    def audit(self, trace_id: str, kept: bytes | None = None) -> Audit:
        """It keeps the trace's writers waiting only if a look without the lock finds fault."""
        checks.check_name(trace_id, "the trace id")
        if (found := self._audit(trace_id, kept)).problem is None:
            return found
        with self.transaction(trace_id):
            return self._audit(trace_id, kept)

    def _audit(self, trace_id: str, kept: bytes | None) -> Audit:
        head, ends = self.head(trace_id), self._invalidations(trace_id)
        return chain.audit(trace_id, head, self._all_entries(trace_id), ends, kept)

    def _invalidations(self, trace_id: str) -> list[Invalidation]:
        sql = f"SELECT {', '.join(Invalidation._fields)} FROM invalidations WHERE trace = %s"
        return [Invalidation._make(row) for row in self._rows(sql, key_of(trace_id))]

    def _all_entries(self, trace_id: str) -> Iterator[Entry]:
        after = -(2**63)
        while True:
            page = self._in_trace(trace_id, "seq > %s ORDER BY seq LIMIT %s", after, _AUDIT_PAGE)
            yield from page
            if len(page) < _AUDIT_PAGE:
                return
            after = page[-1].seq
