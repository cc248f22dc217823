"""The rules for beliefs and actions, over plain payloads. They read no store."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentic.blackboard.payloads import PROPOSALS, names


@dataclass
class ValidationResult:
    """The verdict of the kernel or of a validator."""

    ok: bool
    """Whether it passed."""
    code: str
    """The verdict's name, such as `STALE_EVIDENCE`."""
    detail: str
    """The reason, in words."""
    context: dict[str, Any] = field(default_factory=dict)
    """What it rests on or made, such as `records` or `record_id`."""


def refusal(code: str, detail: str, **context: Any) -> ValidationResult:
    return ValidationResult(False, code, detail, context)


def _committed(slot: Mapping[str, Any], kind: str) -> Any:
    return None if kind == PROPOSALS else slot.get(kind)


class EvidenceValidator:
    """Whether the percepts that a belief depends on are there, fresh and undisputed."""

    def validate_belief_commit(
        self, belief_payload: Mapping[str, Any], percepts: Mapping[str, Any]
    ) -> ValidationResult:
        """Judge a belief's `depends_on` against the `percepts` slot of a view."""
        for kind in names(belief_payload, "depends_on"):
            percept = _committed(percepts, kind)
            if percept is None:
                code, problem = "MISSING_EVIDENCE", "is absent"
            elif percept.get("stale"):
                code, problem = "STALE_EVIDENCE", "is stale"
            elif percept.get("conflict"):
                code, problem = "CONFLICTING_EVIDENCE", "has a conflict"
            else:
                continue
            return refusal(code, f"percept {kind!r} {problem}", percept_key=kind)
        return ValidationResult(True, "OK", "the evidence supports the belief")


class SymbolicValidator:
    """Whether an action's beliefs hold, and no constraint blocks it."""

    def validate_action(
        self,
        action: Mapping[str, Any],
        committed_beliefs: Mapping[str, Any],
        constraints: Mapping[str, Any],
    ) -> ValidationResult:
        """Judge an action against the `beliefs` and `constraints` slots of a view."""
        for kind in names(action, "requires_beliefs"):
            belief = _committed(committed_beliefs, kind)
            if belief is None:
                detail = f"belief {kind!r} is not committed"
                return refusal("NO_COMMITTED_BELIEF", detail, belief=kind)
            if not belief.get("value"):
                return refusal("BELIEF_NOT_SATISFIED", f"belief {kind!r} is false", belief=kind)
        for kind, constraint in constraints.items():
            if kind != PROPOSALS and (blocked := blocking(kind, constraint, action)):
                return blocked
        return ValidationResult(True, "OK", "the action is allowed")


def blocking(
    kind: str, constraint: Mapping[str, Any], action: Mapping[str, Any]
) -> ValidationResult | None:
    """The refusal, if this constraint blocks the action."""
    blocked = constraint.get("blocks_field")
    if constraint.get("enabled") and isinstance(blocked, str) and action.get(blocked):
        detail = f"constraint {kind!r} blocks actions that set {blocked!r}"
        return refusal(f"{kind.upper()}_BLOCKED", detail, constraint=kind)
    return None
