"""A connection's write transactions: what they know of the store, and the rows that they add.

Records, heads and runs wait here until a read or the commit, and then go in many to a statement:
each statement gives up the interpreter's lock, and may wait long to get it back.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentic.stores.chain import EMPTY, SLOTS, Entry, Head
from agentic.stores.record import RunRow
from agentic.stores.sqlite.connection import Connection

HEAD = f"SELECT last_seq, hash, {', '.join(SLOTS)}, id FROM traces WHERE name = ?"
# One row, however many traces.
_HEADS = f"""
    SELECT json_group_array(json_array(name, last_seq, hex(hash), {", ".join(SLOTS)}, id))
    FROM traces WHERE name IN (SELECT value FROM json_each(?))"""
_LAST_POS = "max(last_removed_pos, coalesce((SELECT max(pos) FROM records), 0))"
_STORE = f"""
    SELECT {_LAST_POS}, coalesce((SELECT max(id) FROM traces), 0), constraints_revision
    FROM store"""
_HEAD_COLUMNS = ("last_seq", "hash", *SLOTS)
_MOST_HEADS = 20_000
_LONGEST_KEPT = 65_536
_MOST_ROWS = 512
_PAGE_BYTES = 2048


class _Insert:
    """A statement for each power of two, so that few have to be compiled."""

    def __init__(self, start: str, row: str, end: str = "") -> None:
        self._width = row.count("?")
        self._statements = [
            f"{start} VALUES {', '.join([row] * 2**n)} {end}"
            for n in range(_MOST_ROWS.bit_length())
        ]

    def run(self, connection: Connection, values: list[Any]) -> bool:
        """`values` has those of each row in turn. False if a row changed nothing."""
        done = changed = 0
        while rows_left := (len(values) - done) // self._width:
            power = min(rows_left, _MOST_ROWS).bit_length() - 1
            start, done = done, done + (self._width << power)
            changed += connection.run(self._statements[power], values[start:done]).rowcount
        return changed * self._width == done


_RECORDS = _Insert(
    """INSERT INTO records (
        pos, trace, seq, slot, n, mode, kind, scope, writer_id, ts_ms,
        ttl_ms, confidence, input_refs, evidence_refs, payload, status, hash)""",
    "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, -1), nullif(?, -1), ?, ?, ?, 'ACTIVE', ?)",
)
_TRACES = _Insert(
    "INSERT INTO traces",
    f"(?, ?{', ?' * len(_HEAD_COLUMNS)})",
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _HEAD_COLUMNS)}",
)
_RUN_ROW = "(?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''))"
# The usual change leaves the index by age untouched.
_RUNS = _Insert(
    "INSERT INTO runs",
    _RUN_ROW,
    """ON CONFLICT DO UPDATE SET status = excluded.status, updated_ms = excluded.updated_ms,
        wake_ms = excluded.wake_ms, held_under = excluded.held_under
    WHERE plan = excluded.plan AND created_ms = excluded.created_ms
        AND priority = excluded.priority AND order_key IS excluded.order_key
        AND labels IS excluded.labels""",
)


class Writer:
    """What one transaction has read holds for the next, until another connection commits."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.revision = ""
        # The entry last written or looked up by id, which the kernel often asks for next.
        self.recent: Entry | None = None
        self._version: object = None
        self._known_version: object = None
        self._last_pos = self._last_key = self._changes = self._bytes = 0
        self._heads: dict[str, Head] = {}
        self._keys: dict[str, int] = {}
        self._records: list[Any] = []
        self._moved: dict[str, Head] = {}
        self._runs: dict[str, RunRow] = {}

    def begin(self) -> None:
        connection = self.connection
        connection.run("BEGIN IMMEDIATE")
        self._version = connection.run("PRAGMA data_version").fetchone()
        if self._version != self._known_version or len(self._heads) > _MOST_HEADS:
            self._heads, self._keys, self.recent = {}, {}, None
            self._records, self._moved, self._runs = [], {}, {}
            [(self._last_pos, self._last_key, self.revision)] = connection.rows(_STORE)
        # A transaction that is undone leaves nothing to go by.
        self._known_version = None
        self._changes, self._bytes = connection.changes, 0

    def commit(self) -> int:
        """Gives a rough count of the pages that it added to the log; 0 if it changed nothing."""
        self.flushed().run("COMMIT")
        self._known_version = self._version
        if self.recent and len(self.recent.payload) > _LONGEST_KEPT:
            self.recent = None
        rows = self.connection.changes - self._changes
        return rows and 5 + rows // 2 + self._bytes // _PAGE_BYTES

    def flushed(self) -> Connection:
        """The connection, once it has every row that was added."""
        connection = self.connection
        try:
            if self._records:
                _RECORDS.run(connection, self._records)
                self._records = []
            if self._moved:
                values: list[Any] = []
                for name, (length, digest, counts) in self._moved.items():
                    values += (self._keys[name], name, length, bytearray(digest), *counts)
                _TRACES.run(connection, values)
                self._moved = {}
            if self._runs:
                values = []
                for row in self._runs.values():
                    values += (row.run_id, row.plan, row.status, row.created_ms, row.updated_ms)
                    values += (row.wake_ms, row.held_under, row.priority)
                    values += (row.order_key or "", row.labels or "")
                if not _RUNS.run(connection, values):
                    # REPLACE would pass over the trigger that removes their labels.
                    for run_id in self._runs:
                        connection.run("DELETE FROM runs WHERE run_id = ?", (run_id,))
                    _RUNS.run(connection, values)
                self._runs = {}
        except BaseException:
            # Only some of the rows are in.
            connection.failed = True
            raise
        return connection

    def head(self, trace_id: str) -> Head:
        if (head := self._heads.get(trace_id)) is None:
            if rows := self.connection.rows(HEAD, (trace_id,)):
                self._keys[trace_id] = rows[0][-1]
            head = self._heads[trace_id] = as_head(rows)
        return head

    def load_heads(self, trace_ids: Iterable[str]) -> None:
        """With one query, so that `head` needs none."""
        if missing := [id for id in trace_ids if id not in self._heads]:
            found = read_heads(self.connection.rows, missing)
            for id in missing:
                if id in found:
                    self._heads[id], self._keys[id] = found[id]
                else:
                    self._heads[id] = EMPTY

    def revise_constraints(self, revision: str) -> None:
        self.revision = revision
        self.connection.run("UPDATE store SET constraints_revision = ?", (revision,))

    def add(self, entries: Sequence[Entry], head: Head) -> None:
        key, pos, values = self.move_head(entries[0].trace_id, head), self._last_pos, self._records
        for (
            _, seq, slot, n, mode, kind, scope, writer_id, ts_ms, ttl_ms, confidence,
            input_refs, evidence_refs, payload, _, _, digest,
        ) in entries:  # fmt: skip
            pos += 1
            self._bytes += len(payload)
            # sqlite3 seeks an adapter for each None and `bytes`, which takes as long as the insert.
            values += (
                pos, key, seq, slot, n, mode, kind, scope, writer_id, ts_ms,
                -1 if ttl_ms is None else ttl_ms, -1 if confidence is None else confidence,
                input_refs, evidence_refs, payload, bytearray(digest),
            )  # fmt: skip
        self._last_pos, self.recent = pos, entries[-1]

    def move_head(self, trace_id: str, head: Head) -> int:
        """Gives the trace's key."""
        self.head(trace_id)
        self._heads[trace_id] = self._moved[trace_id] = head
        if (key := self._keys.get(trace_id)) is None:
            key = self._keys[trace_id] = self._last_key = self._last_key + 1
        return key

    def count_bytes(self, size: int) -> None:
        """Of a row that was written past this class."""
        self._bytes += size

    def put_run(self, row: RunRow) -> None:
        self._runs[row.run_id] = row

    def remove(self, trace_id: str) -> None:
        run, self.recent = self.flushed().run, None
        if self.head(trace_id).length:
            run(f"UPDATE store SET last_removed_pos = {_LAST_POS}")
            key = self._keys.pop(trace_id)
            run("DELETE FROM traces WHERE id = ?", (key,))
            run("DELETE FROM records WHERE trace = ?", (key,))
            run("DELETE FROM invalidations WHERE trace = ?", (key,))
            self._heads[trace_id] = EMPTY


def as_head(rows: list[Any]) -> Head:
    """From what the query `HEAD` gave."""
    return Head(rows[0][0], rows[0][1], rows[0][2:-1]) if rows else EMPTY


def read_heads(
    query: Callable[[str, Sequence[object]], list[Any]], trace_ids: Iterable[str]
) -> dict[str, tuple[Head, int]]:
    """The head and key of each of these traces that exists."""
    # A lone surrogate, which no stored name has, must not spoil the query for the others.
    names = json.dumps(list(trace_ids), ensure_ascii=False).encode(errors="replace").decode()
    [(found,)] = query(_HEADS, (names,))
    return {
        name: (Head(length, bytes.fromhex(digest), tuple(counts)), key)
        for name, length, digest, *counts, key in json.loads(found)
    }
