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
    """Something that a person must decide."""

    id: str
    """What the portal's methods take."""
    run_id: str
    """The run that asks."""
    task_id: str
    """The task that waits for it."""
    plan: str
    """The name of the run's plan."""
    kind: str
    """`approval`, `question`, `failure`, `unknown` or `budget`."""
    question: str
    """The words that the person reads."""
    parameters: dict[str, Any]
    """The task's parameters."""
    schema: Any
    """What an edit must meet; for a question, what the answer must meet."""
    answer_schema: Any
    """What `answer` must meet."""
    failure: Failure | None
    """For `failure` and `unknown`: what went wrong."""
    evidence: list[dict[str, Any]]
    """If the kernel refused the start: the records behind that, as they stood."""
    created_at: datetime
    """When it opened, in UTC."""
    expires_at: datetime | None
    """When it expires, in UTC."""
    count: int
    """How many different people must approve."""
    approvals: list[dict[str, Any]]
    """Who has approved so far: each with `by`, `note` and `at`, and any `groups`."""
    resolution: dict[str, Any] | None
    """Once it is closed: `action`, `by`, `note` and `at`, and any `edits` or `value`."""
    may_be_running: bool = False
    """For `unknown`: the start was not known to have ended when the request opened."""
    late: dict[str, Any] | None = None
    """The `output` or `failure` that it gave after the run had given up on it."""
    run_cancelled: bool = False
    """Whether its run is cancelled."""
    to: list[str] | None = None
    """The names and groups that alone may decide. None allows anyone."""
    not_by: list[str] | None = None
    """The names and groups that may not decide."""
    editable: list[str] | None = None
    """The parameters that may be changed. None allows all."""
    escalate_to: list[str] | None = None
    """Who may decide too, from `escalates_at` on."""
    escalates_at: datetime | None = None
    """When it escalates, in UTC."""
    escalated: bool = False
    """Whether people have been told of the escalation."""
    reminders: int = 0
    """How often observers have heard `intervention_reminded` for it."""
    suggestion: Any = None
    """For a question: what fills the form. It answers nothing."""
    warns: bool = False
    """For an approval: its question warns of something, such as a second start."""
    may_skip: bool = True
    """False for a flow's call whose output cannot be None."""
    may_retry: bool = True
    """False for a task of a run that is cancelled or being undone."""
    refused: dict[str, Any] | None = None
    """For a failure: the `output` that a check refused. `answer` may give it all the same."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Request:
        """Internal: read a stored request."""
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
        """The request as JSON values."""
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
