"""The statuses of tasks and runs, and the one table of a task's legal moves."""

from enum import StrEnum


class _Status(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class TaskStatus(_Status):
    PENDING = "pending"
    WAITING = "waiting"
    IN_PROGRESS = "in_progress"
    VERIFYING = "verifying"
    RETRYING = "retrying"
    COMPLETED = "completed"
    FAILED = "failed"
    SKIPPED = "skipped"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class RunStatus(_Status):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    UNDOING = "undoing"
    COMPLETED = "completed"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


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
