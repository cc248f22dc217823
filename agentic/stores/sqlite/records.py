"""Transactions and records on SQLite."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from agentic.clock import Clock
from agentic.stores import chain, checks
from agentic.stores.chain import SLOTS, STATUSES, Audit, Entry, Head, Invalidation
from agentic.stores.claims import LocalClaims
from agentic.stores.protocol import Claim
from agentic.stores.record import GateSlot, Record, RecordStatus, Slot
from agentic.stores.sqlite.claims import FileClaims
from agentic.stores.sqlite.connection import Connection, closed
from agentic.stores.sqlite.locks import guard
from agentic.stores.sqlite.memory_pool import MemoryPool
from agentic.stores.sqlite.pool import FilePool
from agentic.stores.sqlite.process import close_from_finalizer
from agentic.stores.sqlite.writer import HEAD, Writer, as_head, read_heads
from agentic.stores.tables import Tables

_ENTRY = ", ".join(["traces.name", *(f"records.{field}" for field in Entry._fields[1:])])
# CROSS JOIN fixes the order of the join, so a trace's name is looked up last.
_FROM = "FROM records CROSS JOIN traces ON traces.id = records.trace"
_SELECT = f"SELECT {_ENTRY} {_FROM}"
_KEY = "(SELECT id FROM traces WHERE name = ?1)"
_TRACE = f"trace = {_KEY}"
_BY_ID = f"{_SELECT} WHERE {_TRACE} AND slot = ?2 AND n = ?3"
_OF_KIND = f"records INDEXED BY records_by_kind WHERE {_TRACE} AND kind = ?2 AND mode = 'COMMIT'"
# Looks in the index for each trace, in place of reading every record of the store.
_IN_SLOT = f"""
    SELECT {_ENTRY} FROM traces CROSS JOIN records INDEXED BY records_by_id
    WHERE trace = traces.id AND slot = ? ORDER BY pos"""
_LATEST = f"{_SELECT} WHERE pos = (SELECT max(pos) FROM {_OF_KIND} AND slot = ?3)"
_LATEST_IN_ANY_SLOT = f"""
    WITH slots (name) AS (VALUES {", ".join(f"({slot!r})" for slot in SLOTS)})
    {_SELECT} WHERE pos = (
        SELECT max((SELECT max(pos) FROM {_OF_KIND} AND slot = slots.name)) FROM slots)"""
# These repeat the conditions of the partial indexes, word for word, or SQLite would not use them.
_GATE_COMMITS = (
    f"records INDEXED BY records_for_gates WHERE {_TRACE} AND slot = ?2"
    " AND mode = 'COMMIT' AND (slot = 'beliefs' OR slot = 'constraints' OR slot = 'predictions')"
)
_PERSISTENT = "records INDEXED BY records_persistent WHERE scope = 'persistent'"
_PERSISTENT_COMMITS = f"{_PERSISTENT} AND slot = ?2 AND mode = 'COMMIT'"
_JOINED = nullcontext()


def _newest_by_kind(commits: str) -> str:
    """Hop from kind to kind in the index, so that replaced records cost nothing."""
    return f"""
        WITH RECURSIVE kinds (name) AS (
            SELECT (SELECT min(kind) FROM {commits})
            UNION ALL
            SELECT (SELECT min(kind) FROM {commits} AND kind > kinds.name)
            FROM kinds WHERE kinds.name IS NOT NULL
        )
        {_SELECT} WHERE pos IN (
            SELECT (SELECT max(pos) FROM {commits} AND kind = kinds.name) FROM kinds
        ) ORDER BY pos"""


class _PerThread(threading.local):
    transaction: Writer | None = None


class _Transaction:
    """A thread's outermost one. A class, as `contextmanager` costs three times as much."""

    __slots__ = ("_claims", "_store", "_writer")

    def __init__(self, store: "SqliteRecords", claims: Mapping[str, Claim | None]) -> None:
        self._store = store
        self._claims = claims

    def __enter__(self) -> None:
        store = self._store
        store._check_open()
        self._writer = writer = store._pool.begin()
        try:
            store._join(writer, self._claims)
            store._thread.transaction = writer
        except BaseException:
            store._pool.end(writer, commits=False)
            raise

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        self._store._thread.transaction = None
        self._store._pool.end(self._writer, commits=error_type is None)


class SqliteRecords(Tables):
    """The log of a `SqliteStore`, which adds the indexes of runs, requests and cursors."""

    _AMONG = "IN (SELECT value FROM json_each(?))"
    _is_open = False

    def __init__(self, path: Path | None, clock: Clock | None) -> None:
        super().__init__(clock)
        self.path = str(path or ":memory:")
        """The database file, or `:memory:`."""
        self._thread = _PerThread()
        self._pool = pool = FilePool.join(path) if path else MemoryPool()
        self._claims = FileClaims(pool) if isinstance(pool, FilePool) else LocalClaims()
        self._is_open = True

    def __del__(self) -> None:
        if self._is_open:
            close_from_finalizer(self.close)

    def close(self) -> None:
        with guard:
            was_open, self._is_open = self._is_open, False
        if was_open:
            self._claims.release_all()
            self._pool.leave()

    def _check_open(self) -> None:
        if not self._is_open:
            raise closed(self.path)

    def claim(self, run_id: str) -> Claim | None:
        checks.check_name(run_id, "the run id")
        with guard:
            self._check_open()
            if isinstance(self._claims, FileClaims):
                return self._claims.take(run_id, self)
            return self._claims.take(run_id)

    def count_claimed(self, names: Sequence[str]) -> int:
        self._check_open()
        return sum(map(self._claims.is_held, names))

    def shared_transaction(
        self, claims: Mapping[str, Claim | None]
    ) -> AbstractContextManager[None]:
        if self._thread.transaction is None:
            return _Transaction(self, claims)
        self._join(self._thread.transaction, claims)
        return _JOINED

    def _join(self, writer: Writer, claims: Mapping[str, Claim | None]) -> None:
        """Under the write lock, so that a new holder's writes come after ours."""
        if claims:
            for claim in claims.values():
                if claim is not None:
                    self._claims.check(claim)
            writer.load_heads(claims)

    def transaction(
        self, trace_id: str, claim: Claim | None = None
    ) -> AbstractContextManager[None]:
        return self.shared_transaction({} if claim is None else {trace_id: claim})

    @property
    def in_transaction(self) -> bool:
        return self._thread.transaction is not None

    @property
    def _open(self) -> Writer:
        assert self._thread.transaction is not None
        return self._thread.transaction

    @contextmanager
    def _snapshot(self) -> Iterator[Connection]:
        if transaction := self._thread.transaction:
            yield transaction.flushed()
            return
        self._check_open()
        connection = self._pool.borrow()
        try:
            connection.run("BEGIN")
            yield connection
        finally:
            self._pool.give_back(connection)

    def _rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        if transaction := self._thread.transaction:
            return transaction.flushed().rows(sql, parameters)
        self._check_open()
        connection = self._pool.borrow()
        try:
            return connection.rows(sql, parameters)
        finally:
            self._pool.give_back(connection)

    def _execute(self, trace_id: str, sql: str, *values: object) -> None:
        with self.transaction(trace_id):
            self._open.connection.run(sql, values)

    def _query(self, sql: str, values: list[object]) -> list[Any]:
        return self._rows(sql, values)

    def _records(self, sql: str, *parameters: object) -> list[Record]:
        return self._decode(map(Entry._make, self._rows(sql, parameters)))

    def _one(self, sql: str, *parameters: object) -> Entry | None:
        rows = self._rows(sql, parameters)
        return Entry._make(rows[0]) if rows else None

    def head(self, trace_id: str) -> Head:
        if transaction := self._thread.transaction:
            return transaction.head(trace_id)
        return as_head(self._rows(HEAD, (trace_id,)))

    def last_seqs(self, trace_ids: Sequence[str]) -> list[int]:
        if transaction := self._thread.transaction:
            transaction.load_heads(trace_ids)
            return [transaction.head(id).length for id in trace_ids]
        found = read_heads(self._rows, trace_ids)
        return [found[id][0].length if id in found else 0 for id in trace_ids]

    def _entry(self, trace_id: str, slot: str, n: int) -> Entry | None:
        transaction = self._thread.transaction
        entry = transaction.recent if transaction else None
        if entry is None or (entry.trace_id, entry.slot, entry.n) != (trace_id, slot, n):
            entry = self._one(_BY_ID, trace_id, slot, n)
            if transaction:
                transaction.recent = entry
        return entry

    def _persistent_entries(self, trace_id: str) -> list[Entry]:
        sql = f"{_SELECT} WHERE {_TRACE} AND scope = 'persistent' ORDER BY seq"
        return [Entry._make(row) for row in self._rows(sql, (trace_id,))]

    def _newest_persistent(self, slot: Slot, kind: str) -> Entry | None:
        newest = f"SELECT max(pos) FROM {_PERSISTENT_COMMITS} AND kind = ?1"
        return self._one(f"{_SELECT} WHERE pos = ({newest})", kind, slot)

    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        self._open.add(entries, head)

    def _end(self, entry: Entry, invalidation: Invalidation, head: Head) -> None:
        run, self._open.recent = self._open.flushed().run, None
        key = self._open.move_head(entry.trace_id, head)
        run("INSERT INTO invalidations VALUES (?, ?, ?, ?, ?, ?)", (key, *invalidation))
        run(
            "UPDATE records SET status = 'INVALIDATED', reason = ? WHERE trace = ? AND seq = ?",
            (invalidation.reason, key, entry.seq),
        )

    def _remove(self, trace_id: str) -> None:
        self._open.remove(trace_id)

    def _revise_constraints(self) -> None:
        # Random, because a counter would repeat itself after a rollback.
        self._open.revise_constraints(os.urandom(8).hex())

    def constraints_revision(self) -> str:
        if transaction := self._thread.transaction:
            return transaction.revision
        return str(self._rows("SELECT constraints_revision FROM store")[0][0])

    def read(self, trace_id: str, after: int = 0, limit: int | None = None) -> list[Record]:
        sql = f"{_SELECT} WHERE {_TRACE} AND seq > ?2 ORDER BY seq LIMIT ?3"
        return self._records(sql, trace_id, after, checks.checked_limit(limit))

    def read_kind(self, trace_id: str, kind: str) -> list[Record]:
        sql = f"{_SELECT} WHERE pos IN (SELECT pos FROM {_OF_KIND}) ORDER BY pos"
        return self._records(sql, trace_id, kind)

    def read_with_persistent(self, trace_id: str) -> list[Record]:
        both = f"SELECT pos FROM records WHERE {_TRACE} UNION ALL SELECT pos FROM {_PERSISTENT}"
        return self._records(f"{_SELECT} WHERE pos IN ({both}) ORDER BY pos", trace_id)

    def latest(self, trace_id: str, kind: str, slot: Slot | None = None) -> Record | None:
        if slot is None:
            entry = self._one(_LATEST_IN_ANY_SLOT, trace_id, kind)
        else:
            entry = self._one(_LATEST, trace_id, kind, slot)
        return entry.decode(self.clock.now_ms()) if entry else None

    def newest_by_kind(self, trace_id: str | None, slot: GateSlot) -> list[Record]:
        commits = _PERSISTENT_COMMITS if trace_id is None else _GATE_COMMITS
        return self._records(_newest_by_kind(commits), trace_id, slot)

    def list_slot(self, slot: Slot) -> list[Record]:
        checks.check_choice(slot, SLOTS, "slot")
        return self._records(_IN_SLOT, slot)

    def list_by_status(self, status: RecordStatus) -> list[Record]:
        checks.check_choice(status, STATUSES, "status")
        now_ms = self.clock.now_ms()
        rows = self._rows(
            f"{_SELECT} WHERE iif(status = 'ACTIVE' AND ts_ms + ttl_ms <= ?, 'EXPIRED', status) = ?"
            " ORDER BY pos",
            (now_ms, status),
        )
        return [Entry._make(row).decode(now_ms) for row in rows]

    def list_persistent(self, slot: Slot | None = None) -> list[Record]:
        sql = f"{_SELECT} WHERE pos IN (SELECT pos FROM {_PERSISTENT} %s) ORDER BY pos"
        if slot is None:
            return self._records(sql % "")
        checks.check_choice(slot, SLOTS, "slot")
        return self._records(sql % "AND slot = ?", slot)

    def last_position(self) -> int:
        """It changes with each record that any process adds, and is cheap to ask for."""
        return self._rows("SELECT max(pos) FROM records")[0][0] or 0

    def feed(self, cursor: str | None, limit: int) -> list[tuple[str, Record]]:
        rows = self._rows(
            f"SELECT pos, {_ENTRY} {_FROM} WHERE pos > ? ORDER BY pos LIMIT ?",
            (checks.feed_position(cursor), checks.checked_limit(limit)),
        )
        now_ms = self.clock.now_ms()
        return [(str(row[0]), Entry._make(row[1:]).decode(now_ms)) for row in rows]

    def audit(self, trace_id: str, kept: bytes | None = None) -> Audit:
        checks.check_name(trace_id, "the trace id")
        name = (trace_id,)
        with self._snapshot() as connection:
            head = as_head(connection.rows(HEAD, name))
            ends = connection.rows(
                f"SELECT {', '.join(Invalidation._fields)} FROM invalidations WHERE {_TRACE}", name
            )
            # By position, so that a record moved in the feed is out of place too.
            in_trace = f"SELECT pos FROM records WHERE {_TRACE}"
            columns = _ENTRY.replace("records.payload", "CAST(payload AS BLOB)")
            sql = f"SELECT {columns} {_FROM} WHERE pos IN ({in_trace}) ORDER BY pos"
            with closing(connection.stream(sql, name)) as rows:
                entries = map(_with_payload_read, map(Entry._make, rows))
                return chain.audit(trace_id, head, entries, map(Invalidation._make, ends), kept)


def _with_payload_read(entry: Any) -> Any:
    """Bytes that are no text must fail their record's hash, and not the whole audit."""
    try:
        return entry._replace(payload=entry.payload.decode())
    except UnicodeDecodeError:
        return entry._replace(payload="\0")
