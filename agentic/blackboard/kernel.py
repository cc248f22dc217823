"""The kernel: the one way onto the blackboard."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentic.blackboard.batch import Batch, union
from agentic.blackboard.gates import Gates
from agentic.blackboard.payloads import PROPOSALS
from agentic.blackboard.permissions import Role
from agentic.blackboard.validators import ValidationResult
from agentic.stores import MemoryStore, Record, Scope, Slot, StoreLike, WriteMode, open_store
from agentic.stores.base import unknown_record
from agentic.stores.chain import SLOTS
from agentic.stores.checks import (
    MAX_NAME,
    checked_confidence,
)


class Kernel:
    """Enforces permissions, and commits a proposal only if the trace's records support it.

    It keeps no state of its own, so any number of kernels may share a store. Every call joins
    the calling thread's open `store.transaction`, if there is one.
    """

    def __init__(
        self,
        min_confidence: float = 0.5,
        conflict_confidence_threshold: float = 0.7,
        store: StoreLike = None,
    ) -> None:
        minimum = checked_confidence(min_confidence, "min_confidence")
        threshold = checked_confidence(
            conflict_confidence_threshold, "conflict_confidence_threshold"
        )
        self.store = MemoryStore() if store is None else open_store(store)
        """The store that holds its records."""
        self._gates = Gates(self.store, minimum, threshold)

    @property
    def min_confidence(self) -> float:
        """The least confidence of a percept that supports a belief."""
        return self._gates.min_confidence

    @property
    def conflict_confidence_threshold(self) -> float:
        """The confidence that a percept with `conflict` needs to support a belief."""
        return self._gates.conflict_confidence_threshold

    def write(
        self,
        role: Role,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        trace_id: str,
        input_refs: Sequence[str] | None = None,
        confidence: float | None = None,
        ttl_ms: int | None = None,
        evidence_refs: Sequence[str] | None = None,
        scope: Scope = "episode",
    ) -> Record:
        """Add a record, and give a copy of it. Raises `PermissionError` if the role may not."""
        with self.store.transaction(trace_id):
            record_id = self.append(
                role,
                slot,
                mode,
                kind,
                payload,
                trace_id,
                input_refs=() if input_refs is None else input_refs,
                evidence_refs=() if evidence_refs is None else evidence_refs,
                confidence=confidence,
                ttl_ms=ttl_ms,
                scope=scope,
            )
            return self._get(record_id)

    def append(
        self,
        role: Role,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        trace_id: str,
        *,
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        confidence: float | None = None,
        ttl_ms: int | None = None,
        scope: Scope = "episode",
        ts_ms: int | None = None,
    ) -> str:
        """As `write`, but gives only the id."""
        with self.store.transaction(trace_id), self.batch(trace_id) as batch:
            return batch.append(
                role,
                slot,
                mode,
                kind,
                payload,
                input_refs,
                evidence_refs,
                ts_ms,
                ttl_ms,
                confidence,
                scope,
            )

    def batch(self, trace_id: str) -> Batch:
        """For many writes to one trace, inside a transaction on it: one insert for them all."""
        return Batch(self.store, self._gates, trace_id)

    def invalidate(self, record_id: str, reason: str) -> None:
        """Make the record INVALIDATED. If it is already, the first reason stands."""
        self.store.invalidate(record_id, reason)

    def current_view(
        self, trace_id: str, include_persistent: bool = False
    ) -> dict[str, dict[str, Any]]:
        """For each slot: the current payload of each kind, and any open `_proposals`."""
        read = self.store.read_with_persistent if include_persistent else self.store.read
        return self.view_of(read(trace_id))

    def view_of(self, records: Iterable[Record]) -> dict[str, dict[str, Any]]:
        """The view that these records give. They come oldest first."""
        view: dict[str, dict[str, Any]] = {slot: {} for slot in SLOTS}
        newest: dict[tuple[Slot, str], Record] = {}
        for record in records:
            if record.mode == "COMMIT":
                newest[record.slot, record.kind] = record
            elif record.status == "ACTIVE":
                proposal = {"id": record.id, "kind": record.kind, "payload": record.payload}
                view[record.slot].setdefault(PROPOSALS, []).append(proposal)
        for (slot, kind), record in newest.items():
            if self._gates.holds(record) if slot == "beliefs" else record.status == "ACTIVE":
                view[slot][kind] = record.payload
        return view

    def constraints_in_force(self, trace_id: str | None = None) -> list[Record]:
        """The enabled constraints that bind the trace; with None, those that bind every trace."""
        return copy.deepcopy(self._gates.constraints.in_force(trace_id))

    def commit_belief_from_proposal(self, proposal_id: str, trace_id: str) -> tuple[bool, str]:
        """Commit the belief if its percepts are present, fresh, undisputed and confident."""
        return self._settle(
            proposal_id,
            trace_id,
            "beliefs",
            "INVALID_PROPOSAL",
            lambda proposal: self._gates.belief(proposal.payload, trace_id),
        )

    def validate_plan(self, proposal_id: str, trace_id: str) -> tuple[bool, str]:
        """Check each step as an action. A feasible plan stays an open proposal."""
        return self._settle(
            proposal_id,
            trace_id,
            "plans",
            "INVALID_PLAN_PROPOSAL",
            lambda proposal: self._gates.plan(proposal.payload, trace_id),
        )

    def commit_prediction(self, proposal_id: str, trace_id: str) -> tuple[bool, str]:
        """Commit the prediction if the beliefs that it requires are committed."""
        return self._settle(
            proposal_id,
            trace_id,
            "predictions",
            "INVALID_PREDICTION_PROPOSAL",
            lambda proposal: self._gates.prediction(proposal.payload, trace_id),
        )

    def commit_action_from_proposal(
        self, proposal_id: str, trace_id: str, require_prediction: bool = False
    ) -> tuple[bool, str]:
        """Commit the action if its beliefs hold and no constraint blocks it."""
        return self._settle(
            proposal_id,
            trace_id,
            "actions",
            "INVALID_ACTION_PROPOSAL",
            lambda proposal: self._gates.action(
                proposal.kind, proposal.payload, trace_id, require_prediction
            ),
        )

    def commit_action(
        self,
        kind: str,
        action: dict[str, Any],
        trace_id: str,
        *,
        detail: dict[str, Any],
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        require_prediction: bool = False,
        ts_ms: int | None = None,
    ) -> ValidationResult:
        """Check `action` and commit it, with the unchecked `detail`, as one record.

        A refusal writes nothing. `context["record_id"]` is the commit's id. Such an action may
        have waited for days, so the beliefs that its predictions require must still hold.
        """
        with self.store.transaction(trace_id), self.batch(trace_id) as batch:
            return batch.commit_action(
                kind, action, detail, input_refs, evidence_refs, ts_ms, require_prediction
            )

    def _settle(
        self,
        proposal_id: str,
        trace_id: str,
        slot: Slot,
        invalid_code: str,
        check: Callable[[Record], ValidationResult],
    ) -> tuple[bool, str]:
        with self.store.transaction(trace_id):
            proposal = self.store.get(proposal_id)
            if proposal is None or (
                (proposal.slot, proposal.mode, proposal.status, proposal.prov.trace_id)
                != (slot, "PROPOSE", "ACTIVE", trace_id)
            ):
                return False, invalid_code
            result = check(proposal)
            if not result.ok:
                self.store.invalidate(proposal_id, f"{result.code}: {result.detail}")
                return False, result.code
            if slot == "plans":
                return True, "PLAN_FEASIBLE"
            self._commit(proposal, result)
        return True, "COMMITTED"

    def _commit(self, proposal: Record, result: ValidationResult) -> None:
        trace_id, kind, cited = proposal.prov.trace_id, proposal.kind, result.context["records"]
        if proposal.slot == "beliefs":
            report = {"belief": kind, "result": "pass", "checks": result.context["checks"]}
            evidence_id = self.store.append(
                trace_id,
                "evidence",
                "COMMIT",
                f"validation_{kind}"[:MAX_NAME],
                report,
                writer_id="evidence_validator",
                input_refs=cited,
            )
            cited = [evidence_id]
        self.store.invalidate(proposal.id, "SUPERSEDED_BY_COMMIT")
        self.store.append(
            trace_id,
            proposal.slot,
            "COMMIT",
            kind,
            proposal.payload,
            "kernel",
            input_refs=proposal.prov.input_refs,
            evidence_refs=union(cited, proposal.evidence_refs),
            confidence=proposal.prov.confidence,
            ttl_ms=proposal.prov.ttl_ms,
        )

    def why(self, record_id: str) -> list[Record]:
        """The record, then once each all that it rests on, nearest first.

        A reference to something that the store does not hold is passed over.
        """
        found = [self._get(record_id)]
        seen = {record_id}
        for record in found:
            for ref in (*record.prov.input_refs, *record.evidence_refs):
                if ref not in seen:
                    seen.add(ref)
                    if cited := self.store.get(ref):
                        found.append(cited)
        return found

    def verify(self, trace_id: str) -> ValidationResult:
        """Check the trace's hash chain. Keep `context["head"]` elsewhere to expose a rewrite."""
        head, problem, seq, record_id = self.store.audit(trace_id)
        if problem:
            context = {"record_id": record_id, "seq": seq}
            return ValidationResult(False, "CHAIN_BROKEN", problem, context)
        context = {"head": head.hash.hex(), "length": head.length}
        return ValidationResult(True, "OK", f"the chain of {head.length} is intact", context)

    def _get(self, record_id: str) -> Record:
        record = self.store.get(record_id)
        if record is None:
            raise unknown_record(record_id)
        return record
