"""The latest `context.progress` of each running task, stored on the trace of its run's stream."""

from __future__ import annotations

import math
import time
from typing import Any

from agentic.journal import names
from agentic.stores import StoreProtocol
from agentic.tasks.state import TaskState
from agentic.tasks.status import RUNNING

PROGRESS = "progress"

# The pause grows with the time since the first report, so that hours of work store little.
_SHORTEST_PAUSE = 0.5
_LONGEST_PAUSE = 10.0
_MOST_TASKS = 100
_LARGEST = 2**53


class Reports:
    """Each record has every running task's, so a reader needs only the last."""

    # By `time.monotonic`.
    due_at = math.inf

    def __init__(self) -> None:
        self._latest: dict[str, tuple[TaskState, int, float, float | None]] = {}
        self._first_at = math.inf

    def take(self, task: TaskState, done: float, total: float | None) -> None:
        # Also false for NaN, which JSON cannot hold.
        if not (abs(done) < _LARGEST and abs(total or 0) < _LARGEST):
            return
        self._latest[task.id] = task, task.attempt, float(done), total and float(total)
        if self.due_at == math.inf:
            self._first_at = min(self._first_at, now := time.monotonic())
            self.due_at = now + min(_SHORTEST_PAUSE + (now - self._first_at) / 100, _LONGEST_PAUSE)

    @property
    def is_due(self) -> bool:
        return self.due_at != math.inf and time.monotonic() >= self.due_at

    def write(self, store: StoreProtocol, run_id: str) -> None:
        """If the transaction is lost, so are these; the next report makes up for that."""
        self.due_at = math.inf
        self._latest = {
            id: report
            for id, report in self._latest.items()
            if report[0].status in RUNNING and report[0].attempt == report[1]
        }
        if rows := [[id, *report[1:]] for id, report in self._latest.items()][:_MOST_TASKS]:
            trace = names.stream_trace(run_id)
            store.append(trace, "percepts", "COMMIT", PROGRESS, {PROGRESS: rows}, "tool")


def latest(store: StoreProtocol, run_id: str) -> dict[str, dict[str, Any]]:
    """By task: `attempt`, `done` and `total`. Some of these attempts may have ended since."""
    record = store.latest(names.stream_trace(run_id), PROGRESS)
    return {
        id: {"attempt": attempt, "done": done, "total": total}
        for id, attempt, done, total in (record.payload[PROGRESS] if record else ())
    }
