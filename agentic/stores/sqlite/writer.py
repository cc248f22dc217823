"""A connection's write transactions: what they know of the store, and the records that they add."""

from collections.abc import Sequence
from typing import Any

from agentic.stores.chain import EMPTY, SLOTS, Entry, Head
from agentic.stores.sqlite.connection import Connection
from agentic.stores.sqlite.format import UNFILED

# The trace's key and its head: the saved one, moved on by the few records since.
HEAD = f"""
    SELECT id, coalesce(max(seq), saved_length), coalesce(records.hash, traces.hash),
        {", ".join(f"{slot} + sum(slot IS '{slot}')" for slot in SLOTS)}
    FROM traces LEFT JOIN records ON trace = id AND seq > saved_length WHERE name = ? GROUP BY name
"""
_LAST_POS = "max(last_deleted_pos, coalesce((SELECT max(pos) FROM records), 0))"
_STORE = f"SELECT {_LAST_POS}, constraints_revision FROM store"
_HEAD_COLUMNS = ", ".join(("saved_length", "hash", *SLOTS))
_HEAD_VALUES = ", ".join("?" * (2 + len(SLOTS)))
_NEW_HEAD = f"INSERT INTO traces VALUES (NULL, ?, {_HEAD_VALUES})"
_SAVE_HEAD = f"UPDATE traces SET ({_HEAD_COLUMNS}) = ({_HEAD_VALUES}) WHERE id = ?"
_INSERT = """
    INSERT INTO records (
        pos, trace, filed, seq, slot, n, mode, kind, scope, writer_id, ts_ms,
        ttl_ms, confidence, input_refs, evidence_refs, payload, status, hash
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, -1), nullif(?, -1), ?, ?, ?, 'ACTIVE', ?)
"""
_FILE = "UPDATE records SET filed = 1 WHERE trace = ? AND seq > ? AND NOT filed"
_TOO_LARGE_TO_REWRITE = 2000
_MOST_HEADS = 256


class Writer:
    """What one transaction has read holds for the next, until another connection commits."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.revision = ""
        # The entry last written or looked up by id, which the kernel often asks for next.
        self.recent: Entry | None = None
        self.is_claimed = False
        self._version: object = None
        self._known_version: object = None
        self._last_pos = 0
        self._heads: dict[str, Head] = {}
        self._keys: dict[str, int] = {}
        self._unsaved: dict[int, Head] = {}

    def begin(self) -> None:
        connection = self.connection
        connection.run("BEGIN IMMEDIATE")
        self._version = connection.run("PRAGMA data_version").fetchone()
        if self._version != self._known_version or len(self._heads) > _MOST_HEADS:
            self._heads, self._keys, self._unsaved, self.recent = {}, {}, {}, None
            [(self._last_pos, self.revision)] = connection.rows(_STORE)
        # A transaction that is undone leaves nothing to go by.
        self._known_version = None

    def commit(self) -> None:
        while self._unsaved:
            key, (length, digest, counts) = self._unsaved.popitem()
            self.connection.run(_SAVE_HEAD, (length, bytearray(digest), *counts, key))
        self.connection.run("COMMIT")
        self._known_version, self.recent = self._version, None

    def head(self, trace_id: str) -> Head:
        if (head := self._heads.get(trace_id)) is None:
            if rows := self.connection.rows(HEAD, (trace_id,)):
                self._keys[trace_id] = rows[0][0]
            head = self._heads[trace_id] = as_head(rows)
        return head

    def revise_constraints(self, revision: str) -> None:
        self.revision = revision
        self.connection.run("UPDATE store SET constraints_revision = ?", (revision,))

    def add(self, entries: Sequence[Entry], head: Head) -> None:
        # A driver that starts a task will commit again. Leaving the head until then saves a page.
        may_lag = self.is_claimed and entries[-1].slot == "actions"
        key, filed = self.move_head(entries[0].trace_id, head, may_lag)
        pos = self._last_pos
        rows: list[Any] = []
        for (
            _, seq, slot, n, mode, kind, scope, writer_id, ts_ms, ttl_ms, confidence,
            input_refs, evidence_refs, payload, _, _, digest,
        ) in entries:  # fmt: skip
            pos += 1
            # sqlite3 seeks an adapter for each None and `bytes`, which takes as long as the insert.
            rows.append((
                pos, key, 1 if len(payload) > _TOO_LARGE_TO_REWRITE else filed,
                seq, slot, n, mode, kind, scope, writer_id, ts_ms,
                -1 if ttl_ms is None else ttl_ms, -1 if confidence is None else confidence,
                input_refs, evidence_refs, payload, bytearray(digest),
            ))  # fmt: skip
        self.connection.run_many(_INSERT, rows)
        self._last_pos, self.recent = pos, entries[-1]

    def move_head(self, trace_id: str, head: Head, may_lag: bool = False) -> tuple[int, int]:
        """Gives the trace's key, and 1 if its records are to be filed up to this head."""
        filed_to = self.head(trace_id).length // UNFILED * UNFILED
        filed = 1 if head.length >= filed_to + UNFILED else 0
        self._heads[trace_id] = head
        if (key := self._keys.get(trace_id)) is None:
            values = (trace_id, head.length, bytearray(head.hash), *head.counts)
            key = self._keys[trace_id] = self.connection.run(_NEW_HEAD, values).lastrowid or 0
            return key, filed
        if filed or not may_lag or key in self._unsaved:
            self._unsaved[key] = head
        if filed:
            self.connection.run(_FILE, (key, filed_to))
        return key, filed

    def remove(self, trace_id: str) -> None:
        run, self.recent = self.connection.run, None
        if self.head(trace_id).length:
            run(f"UPDATE store SET last_deleted_pos = {_LAST_POS}")
            key = self._keys.pop(trace_id)
            # First, so that no trigger saves its head.
            run("DELETE FROM traces WHERE id = ?", (key,))
            run("DELETE FROM records WHERE trace = ?", (key,))
            run("DELETE FROM invalidations WHERE trace = ?", (key,))
            self._heads[trace_id] = EMPTY
            self._unsaved.pop(key, None)


def as_head(rows: list[Any]) -> Head:
    """From what the query `HEAD` gave."""
    return Head(rows[0][1], rows[0][2], rows[0][3:]) if rows else EMPTY
