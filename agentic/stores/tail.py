"""New records, checked, numbered and hashed onto the end of a chain."""

from collections.abc import Sequence
from typing import Any

from agentic.stores import checks
from agentic.stores.chain import MODES, SCOPES, SLOTS, Entry, Head, link
from agentic.stores.record import Scope, Slot, WriteMode
from agentic.strict_json import dumps

_SLOT_INDEX = {slot: index for index, slot in enumerate(SLOTS)}
# Twice as quick as calling a named tuple's class.
_make = tuple.__new__


class Tail:
    """New records, numbered and hashed for the end of a chain.

    For `store.extend`, in the transaction that read the head.
    """

    __slots__ = ("_hash", "counts", "entries", "has_constraints", "length", "trace_id")

    def __init__(self, trace_id: str, head: Head) -> None:
        self.trace_id = trace_id
        """The trace that it extends."""
        self.start_at(head)

    def start_at(self, head: Head) -> None:
        """Drop the entries, and go on from this head."""
        self.length, self._hash, counts = head
        self.counts = list(counts)
        self.has_constraints = False
        self.entries: list[Entry] = []

    def head(self) -> Head:
        """Where the chain ends, with these entries."""
        return _make(Head, (self.length, self._hash, tuple(self.counts)))

    def add(
        self,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        writer_id: str,
        ts_ms: int,
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        ttl_ms: int | None = None,
        confidence: float | None = None,
        scope: Scope = "episode",
    ) -> str:
        """Gives the record's id."""
        checks.check_name(kind, "the kind")
        checks.check_name(writer_id, "the writer id")
        if not (slot in SLOTS and mode in MODES and scope in SCOPES):
            checks.check_choice(slot, SLOTS, "slot")
            checks.check_choice(mode, MODES, "mode")
            checks.check_choice(scope, SCOPES, "scope")
        if confidence is not None:
            confidence = checks.checked_confidence(confidence)
        if ttl_ms is not None:
            checks.check_whole(ttl_ms, "ttl_ms")
        checks.check_whole(ts_ms, "ts_ms")
        inputs, evidence = (
            _encoded(input_refs, "input_refs"),
            _encoded(evidence_refs, "evidence_refs"),
        )
        text = checks.encode_object(payload, "a payload")
        index, trace_id = _SLOT_INDEX[slot], self.trace_id
        self.counts[index] = n = self.counts[index] + 1
        self.length = seq = self.length + 1
        fields = (
            trace_id, seq, slot, n, mode, kind, scope, writer_id, ts_ms,
            ttl_ms, confidence, inputs, evidence, text,
        )  # fmt: skip
        self._hash = digest = link(self._hash, fields)
        self.entries.append(_make(Entry, fields + ("ACTIVE", None, digest)))  # noqa: RUF005
        if slot == "constraints":
            self.has_constraints = True
        return f"{slot}:{trace_id}:{n}"


def _encoded(refs: Sequence[str], what: str) -> str:
    return "[]" if refs in ((), []) else dumps(checks.checked_refs(refs, what))
