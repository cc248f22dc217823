"""The statuses of tasks and runs, and the one table of a task's legal moves."""

from enum import StrEnum


class _Status(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class TaskStatus(_Status):
    """Where a task stands."""

    PENDING = "pending"
    """It has not started."""
    WAITING = "waiting"
    """It waits for something outside the run, such as a person, a timer or an event."""
    IN_PROGRESS = "in_progress"
    """An attempt has started."""
    VERIFYING = "verifying"
    """Its output is being checked."""
    RETRYING = "retrying"
    """An attempt failed, and another will follow."""
    COMPLETED = "completed"
    """It has an output."""
    FAILED = "failed"
    """It failed, with nothing left to try."""
    SKIPPED = "skipped"
    """It was left out."""
    REJECTED = "rejected"
    """Its request was rejected, or expired."""
    CANCELLED = "cancelled"
    """It was cancelled before it could end."""


class RunStatus(_Status):
    """Where a run stands."""

    QUEUED = "queued"
    """It is stored, and has not started."""
    RUNNING = "running"
    """It has started, and was not waiting when it was last stored."""
    WAITING = "waiting"
    """It waits for something outside it, such as a person, a timer or an event."""
    UNDOING = "undoing"
    """It did not complete, and its undos are under way."""
    COMPLETED = "completed"
    """It ended well."""
    FAILED = "failed"
    """It ended with a failure. Running it again resumes it."""
    REJECTED = "rejected"
    """It ended because a request was rejected or expired."""
    CANCELLED = "cancelled"
    """It was cancelled, or its deadline passed."""


_MOVES = {
    "pending": "in_progress waiting completed failed skipped cancelled",
    "waiting": "in_progress completed failed skipped rejected cancelled pending",
    "in_progress": "verifying completed retrying failed waiting cancelled",
    "verifying": "completed retrying failed waiting cancelled",
    "retrying": "in_progress waiting failed skipped cancelled pending",
    # Resuming a failed run tries again, or asks.
    "failed": "retrying waiting pending",
    # What it was skipped for is being produced again.
    "skipped": "pending",
    # Only for fresh evidence.
    "completed": "pending",
    "rejected": "",
    # A flow's call, when the failure that cancelled it is tried again.
    "cancelled": "pending",
}
TRANSITIONS = {
    TaskStatus(old): frozenset(map(TaskStatus, new.split())) for old, new in _MOVES.items()
}

ENDED = frozenset({"completed", "failed", "skipped", "rejected", "cancelled"})
RUNNING = frozenset({"in_progress", "verifying"})
# A failed run is finished, but a resume takes it up again, unless it has had undos.
FINAL_RUNS = frozenset({"completed", "rejected", "cancelled"})
FINISHED_RUNS = FINAL_RUNS | {"failed"}
# A driver may leave a run so, until a person, an event or the time wakes it.
RESTING_RUNS = frozenset({"waiting", "undoing"})
