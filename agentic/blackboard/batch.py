"""The kernel's writes. Each is checked as it is made, and all of a batch are inserted together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentic.blackboard.gates import Gates
from agentic.blackboard.payloads import check_kind, check_shape, names
from agentic.blackboard.permissions import Role, check_permission
from agentic.blackboard.validators import ValidationResult
from agentic.stores import Record, Scope, Slot, StoreProtocol, WriteMode
from agentic.stores.chain import SLOTS, Head
from agentic.stores.checks import check_name, check_object, checked_refs
from agentic.stores.tail import Tail

_BELIEFS = SLOTS.index("beliefs")


class Batch:
    """From `Kernel.batch`. Use it as a `with` block, inside a transaction on its trace."""

    __slots__ = ("_gates", "_store", "_tail", "trace_id")

    def __init__(self, store: StoreProtocol, gates: Gates, trace_id: str) -> None:
        self._store = store
        self._gates = gates
        self.trace_id = trace_id
        self._tail = Tail(trace_id, store.head(trace_id))

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, error_type: object, *exception: object) -> None:
        if error_type is None:
            self.flush()

    @property
    def length(self) -> int:
        """Of the chain, with what the batch has added."""
        return self._tail.length

    def head(self) -> Head:
        """Where the chain ends, with what the batch has added."""
        return self._tail.head()

    def flush(self) -> None:
        """Before anything reads the trace."""
        if self._tail.entries:
            self._store.extend(self._tail)
            self._tail.entries = []

    def append(
        self,
        role: Role,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        ts_ms: int | None = None,
        ttl_ms: int | None = None,
        confidence: float | None = None,
        scope: Scope = "episode",
    ) -> str:
        check_permission(role, slot, mode)
        check_kind(kind)
        check_shape(slot, mode, payload)
        has_beliefs = slot == "percepts" and self._tail.counts[_BELIEFS]
        lapsed = self._lapsed_with(kind) if has_beliefs else ()
        ts_ms = self._store.clock.now_ms() if ts_ms is None else ts_ms
        record_id = self._tail.add(
            slot,
            mode,
            kind,
            payload,
            role,
            ts_ms,
            input_refs,
            evidence_refs,
            ttl_ms,
            confidence,
            scope,
        )
        for belief in lapsed:
            self.invalidate(belief.id, f"BELIEF_LAPSED: with percept {kind!r}")
        return record_id

    def _lapsed_with(self, kind: str) -> Sequence[Record]:
        """The beliefs that lapsed with the current percept, which a new one must not revive."""
        check_name(kind, "the kind")
        self.flush()
        percept = self._store.latest(self.trace_id, kind, "percepts")
        if percept is None or self._gates.support({kind: percept}).ok:
            return ()
        return [
            belief
            for belief in self._store.newest_by_kind(self.trace_id, "beliefs")
            if belief.status == "ACTIVE" and kind in names(belief.payload, "depends_on")
        ]

    def invalidate(self, record_id: str, reason: str) -> None:
        self.flush()
        self._store.invalidate(record_id, reason)
        self._tail.start_at(self._store.head(self.trace_id))

    def commit_action(
        self,
        kind: str,
        action: dict[str, Any],
        detail: dict[str, Any],
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        ts_ms: int | None = None,
        require_prediction: bool = False,
    ) -> ValidationResult:
        check_object(action, "an action")
        check_object(detail, "an action's detail")
        if action or require_prediction:
            self.flush()  # The gates then read the trace.
        result = self._gates.action(
            kind, action, self.trace_id, require_prediction, recheck_predictions=True
        )
        if not result.ok:
            return result
        if checked := result.context["records"]:
            evidence_refs = union(checked_refs(evidence_refs, "evidence_refs"), checked)
        payload = {**detail, "action": action} if action else detail
        result.code = "COMMITTED"
        result.context["record_id"] = self.append(
            "kernel", "actions", "COMMIT", kind, payload, input_refs, evidence_refs, ts_ms
        )
        return result


def union(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
