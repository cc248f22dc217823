"""An observer that keeps all that it hears."""

from __future__ import annotations

from typing import Any, NamedTuple

from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.observers.inside import frozen_task
from agentic.tasks.task import Task


class Recorded(NamedTuple):
    type: str
    task: Task
    args: tuple[Any, ...]


class Recorder:
    """`events` are the tasks'; `run_changes` are `(run id, old, new)`."""

    def __init__(self) -> None:
        self.events: list[Recorded] = []
        self.run_changes: list[tuple[str, str, str]] = []

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        self.events.append(Recorded(event_type, frozen_task(task), args))

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        self.run_changes.append((run.run_id, str(old), str(new)))

    def of(self, task_id: str | None = None, type: str | None = None) -> list[Recorded]:
        """The events of one task, or of one type, or both."""
        return [e for e in self.events if task_id in (None, e.task.id) and type in (None, e.type)]

    def statuses(self, task_id: str) -> list[str]:
        """Each status that the task moved to."""
        return [str(event.args[1]) for event in self.of(task_id, "status_change")]

    @property
    def requests(self) -> list[Request]:
        return [event.args[0] for event in self.of(type="intervention_requested")]
