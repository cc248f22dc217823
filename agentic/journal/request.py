"""`Request`: something that a person must decide."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentic import strict_json
from agentic.clock import as_datetime
from agentic.tasks.failure import Failure

ACTIONS = {
    "approval": ("approve", "reject"),
    "budget": ("approve", "reject"),
    "question": ("answer", "reject"),
    "failure": ("retry", "answer", "skip"),
    "unknown": ("retry", "answer", "skip"),
}


def effect_of(decision: dict[str, Any] | None) -> str | None:
    """Its action, or for an expiry the action that it stands for."""
    if decision is None:
        return None
    if decision["action"] != "expire":
        return str(decision["action"])
    return "answer" if "value" in decision else "approve" if decision.get("approved") else "reject"


def allows_retry(body: dict[str, Any]) -> bool:
    return bool(body.get("may_retry", not body.get("run_cancelled")))


def actions_for(kind: str, may_retry: bool, may_skip: bool) -> tuple[str, ...]:
    if not may_retry:
        return "answer", "skip"
    return tuple(action for action in ACTIONS[kind] if may_skip or action != "skip")


@dataclass(frozen=True, repr=False)
class Request:
    id: str
    run_id: str
    task_id: str
    plan: str
    kind: str
    question: str
    parameters: dict[str, Any]
    # What an edit must meet; for a question, what the answer must meet.
    schema: Any
    # What `answer` must meet.
    answer_schema: Any
    failure: Failure | None
    # If the kernel refused the start: the records behind that, as they stood.
    evidence: list[dict[str, Any]]
    created_at: datetime
    expires_at: datetime | None
    count: int
    # Each with `by`, `note` and `at`, and any `groups`.
    approvals: list[dict[str, Any]]
    # Once it is closed: `action`, `by`, `note` and `at`, and any `edits` or `value`.
    resolution: dict[str, Any] | None
    # For `unknown`: the start was not known to have ended when the request opened.
    may_be_running: bool = False
    # The `output` or `failure` that it gave after the run had given up on it.
    late: dict[str, Any] | None = None
    run_cancelled: bool = False
    # Who alone may decide, who may not, and what they may change. None sets no limit.
    to: list[str] | None = None
    not_by: list[str] | None = None
    editable: list[str] | None = None
    # Who may decide too, and from when. `escalated` is true once they have been told.
    escalate_to: list[str] | None = None
    escalates_at: datetime | None = None
    escalated: bool = False
    # How often observers have heard `intervention_reminded` for it.
    reminders: int = 0
    # For a question: what fills the form. It answers nothing.
    suggestion: Any = None
    # For an approval: its question warns of something, such as a second start.
    warns: bool = False
    # False for a flow's call whose output cannot be None.
    may_skip: bool = True
    # False for a task of a run that is cancelled or being undone.
    may_retry: bool = True
    # For a failure: the `output` that a check refused. `answer` may give it all the same.
    refused: dict[str, Any] | None = None

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Request:
        body = strict_json.copy(stored)
        failure, expires_ms = body.get("failure"), body.get("expires_ms")
        routing = body.get("routing", {})
        escalate_ms = routing.get("escalate_ms")
        # Requests from before `warns` was stored have only their words to tell by.
        is_unusual = not body["question"].startswith("Approve ")
        return cls(
            id=body["id"],
            run_id=body["run_id"],
            task_id=body["task_id"],
            plan=body["plan"],
            kind=body["kind"],
            question=body["question"],
            parameters=body["parameters"],
            schema=body.get("answer_schema" if body["kind"] == "question" else "schema"),
            answer_schema=body.get("answer_schema"),
            failure=failure and Failure(**failure),
            evidence=body.get("evidence", []),
            created_at=as_datetime(body["created_ms"]),
            expires_at=expires_ms and as_datetime(expires_ms),
            count=body.get("count", 1),
            approvals=body.get("approvals", []),
            resolution=body.get("resolution"),
            may_be_running="call" in body,
            late=body.get("late"),
            refused=body.get("refused"),
            may_skip=body.get("may_skip", True),
            may_retry=allows_retry(body),
            run_cancelled=body.get("run_cancelled", False),
            to=routing.get("to"),
            not_by=routing.get("not_by"),
            editable=routing.get("editable"),
            escalate_to=routing.get("escalate_to"),
            escalates_at=escalate_ms and as_datetime(escalate_ms),
            escalated=body.get("escalated", False),
            reminders=body.get("reminders", 0),
            suggestion=body.get("suggestion"),
            warns=body["kind"] == "approval" and body.get("warns", is_unusual),
        )

    @property
    def actions(self) -> tuple[str, ...]:
        """The portal's methods that resolve it."""
        return actions_for(self.kind, self.may_retry, self.may_skip)

    def to_dict(self) -> dict[str, Any]:
        return {
            **strict_json.copy(vars(self)),
            "failure": self.failure and self.failure.to_dict(),
            "created_at": self.created_at.isoformat(),
            "expires_at": self.expires_at and self.expires_at.isoformat(),
            "escalates_at": self.escalates_at and self.escalates_at.isoformat(),
        }

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Request {self.id} {self.kind} for {self.task_id!r} in run {self.run_id!r}>"
