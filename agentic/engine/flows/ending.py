"""How a call ended, from its stored state alone, so that it is the same live and on replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from agentic.engine.flows import errors
from agentic.errors import Rejected
from agentic.journal.state import RunState
from agentic.tasks.failure import Failure
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED

# By how a group ended.
_STATUSES = {
    "completed": "completed",
    "left_out": "skipped",
    "tolerated": "failed",
    "failed": "failed",
    "rejected": "rejected",
}


class Ending(NamedTuple):
    status: str
    # Both are snapshots. For a graph that failed or was rejected, `cause` is that task of it.
    call: TaskState
    cause: TaskState

    @property
    def order(self) -> int:
        return self.call.ended_at

    def result(self, load: Callable[[Any], Any]) -> Any:
        if self.status in ("completed", "skipped"):
            return load(self.call.output) if self.status == "completed" else None
        raise self.error()

    def error(self) -> BaseException:
        cause = self.cause
        if self.status == "failed":
            assert cause.failure is not None
            return errors.rebuild(Failure(**cause.failure), cause.error or {}, cause.id)
        if self.status == "rejected":
            return rejection(cause.decided or {}, cause.id)
        return cancellation(self.call.id)


def rejection(decided: dict[str, Any], task_id: str | None) -> Rejected:
    has_expired = decided.get("action") == "expire"
    return Rejected(decided.get("by"), decided.get("note"), has_expired, task_id)


def cancellation(call_id: str) -> BaseException:
    import asyncio

    return asyncio.CancelledError(f"the call {call_id} was cancelled")


def ending_of(run: RunState, task: TaskState) -> Ending | None:
    """None while it has not ended."""
    if task.status in ENDED:
        return Ending(task.status, task := task.snapshot(), task)
    if not task.ended:
        return None
    status, cause = _STATUSES.get(task.ended, "cancelled"), task
    if status in ("failed", "rejected") and task.decided is None:
        cause = next(inner for inner in run.walk(task) if inner.status == status)
    return Ending(status, task.snapshot(), cause.snapshot())
