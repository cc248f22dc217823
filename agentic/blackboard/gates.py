"""The checks of the four pipelines, against a trace's current records. They write nothing.

Every result lists record ids in `context["records"]`: all that were checked if it passes, and
those behind the refusal if it does not.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from agentic.blackboard.constraints import Constraints
from agentic.blackboard.payloads import names, steps
from agentic.blackboard.validators import (
    EvidenceValidator,
    SymbolicValidator,
    ValidationResult,
    blocking,
    refusal,
)
from agentic.stores import Record, StoreProtocol
from agentic.stores.checks import is_number

_PLAN_CODES = {"NO_COMMITTED_BELIEF": "MISSING_BELIEF"}


def _passed(checked: Iterable[Record], **context: Any) -> ValidationResult:
    records = [record.id for record in checked]
    return ValidationResult(True, "OK", "every check passed", {"records": records, **context})


def _because(result: ValidationResult, record: Record | None) -> ValidationResult:
    result.context["records"] = [record.id] if record else []
    return result


class Gates:
    def __init__(
        self, store: StoreProtocol, min_confidence: float, conflict_confidence_threshold: float
    ) -> None:
        self._store = store
        self.constraints = Constraints(store)
        self.min_confidence = min_confidence
        self.conflict_confidence_threshold = conflict_confidence_threshold

    def belief(self, payload: Mapping[str, Any], trace_id: str) -> ValidationResult:
        kinds = names(payload, "depends_on")
        return self.support({k: self._store.latest(trace_id, k, "percepts") for k in kinds})

    def support(self, percepts: Mapping[str, Record | None]) -> ValidationResult:
        """Whether these, the newest percepts of their kinds, can carry a belief."""
        active = {k: p for k, p in percepts.items() if p is not None and p.status == "ACTIVE"}
        for kind, percept in percepts.items():
            # One at a time, so that excusing a conflict hides nothing after it.
            result = EvidenceValidator().validate_belief_commit(
                {"depends_on": [kind]}, {kind: active[kind].payload} if kind in active else {}
            )
            if result.code == "CONFLICTING_EVIDENCE":
                confidence = active[kind].prov.confidence
                if confidence is not None and confidence >= self.conflict_confidence_threshold:
                    continue
                result.code = "UNRESOLVED_CONFLICT"
            if not result.ok:
                return _because(result, percept)
        confidences = {k: c for k, p in active.items() if (c := p.prov.confidence) is not None}
        for kind, confidence in confidences.items():
            if confidence < self.min_confidence:
                detail = (
                    f"percept {kind!r} has confidence {confidence}, below {self.min_confidence}"
                )
                return _because(refusal("LOW_CONFIDENCE", detail, percept_key=kind), active[kind])
        checks = ["existence", "staleness", "conflict", *(["confidence"] if confidences else [])]
        return _passed(active.values(), checks=checks)

    def holds(self, belief: Record) -> bool:
        """Whether the belief is active and has not lapsed with one of its percepts."""
        if belief.status != "ACTIVE":
            return False
        percepts = {
            kind: percept
            for kind in names(belief.payload, "depends_on")
            if (percept := self._store.latest(belief.prov.trace_id, kind, "percepts"))
        }
        return self.support(percepts).ok

    def plan(self, payload: Mapping[str, Any], trace_id: str) -> ValidationResult:
        for number, step in enumerate(steps(payload), 1):
            result = self._allowed(step, trace_id, [])
            if not result.ok:
                result.code = f"PLAN_{_PLAN_CODES.get(result.code, result.code)}"
                result.detail = f"step {number}: {result.detail}"
                return result
        return _passed([])

    def prediction(self, payload: Mapping[str, Any], trace_id: str) -> ValidationResult:
        newest, holding = self._beliefs(payload, trace_id)
        for kind, belief in newest.items():
            if kind not in holding:
                detail = f"belief {kind!r} is not committed"
                return _because(refusal("PREDICTION_MISSING_BELIEF", detail, belief=kind), belief)
        return _passed(holding.values())

    def action(
        self,
        kind: str,
        payload: Mapping[str, Any],
        trace_id: str,
        require_prediction: bool,
        *,
        recheck_predictions: bool = False,
    ) -> ValidationResult:
        if not require_prediction:
            return self._allowed(payload, trace_id, []) if payload else _passed([])
        action_type = payload.get("type", kind)
        predictions = [
            record
            for record in self._store.newest_by_kind(trace_id, "predictions")
            if record.status == "ACTIVE"
            and "action_type" in record.payload
            and record.payload["action_type"] == action_type
        ]
        if not predictions:
            return _because(refusal("NO_PREDICTION", f"nothing predicts {action_type!r}"), None)
        for prediction in predictions:
            outcome = prediction.payload.get("expected_outcome")
            if not (is_number(outcome) and outcome >= 0):
                detail = f"prediction {prediction.kind!r} expects no outcome of 0 or more"
                return _because(refusal("NEGATIVE_PREDICTION", detail), prediction)
        result = self._allowed(payload, trace_id, predictions)
        for prediction in predictions if recheck_predictions and result.ok else ():
            if not (basis := self.prediction(prediction.payload, trace_id)).ok:
                basis.detail = f"prediction {prediction.kind!r} has lost its basis: {basis.detail}"
                basis.context["records"].append(prediction.id)
                return basis
        return result

    def _allowed(
        self, action: Mapping[str, Any], trace_id: str, checked: list[Record]
    ) -> ValidationResult:
        if action.get("requires_beliefs") is not None:
            newest, holding = self._beliefs(action, trace_id)
            payloads = {kind: belief.payload for kind, belief in holding.items()}
            result = SymbolicValidator().validate_action(action, payloads, {})
            if not result.ok:
                return _because(result, newest[result.context["belief"]])
            checked = [*checked, *holding.values()]
        constraints = self.constraints.in_force(trace_id)
        for constraint in constraints:
            if blocked := blocking(constraint.kind, constraint.payload, action):
                return _because(blocked, constraint)
        return _passed(checked + constraints)

    def _beliefs(
        self, payload: Mapping[str, Any], trace_id: str
    ) -> tuple[dict[str, Record | None], dict[str, Record]]:
        """Each required belief's newest record, and those of them that hold."""
        kinds = names(payload, "requires_beliefs")
        newest = {kind: self._store.latest(trace_id, kind, "beliefs") for kind in kinds}
        return newest, {k: belief for k, belief in newest.items() if belief and self.holds(belief)}
