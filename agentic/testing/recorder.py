"""An observer that keeps all that it hears."""

from __future__ import annotations

from typing import Any, NamedTuple

from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.observers.inside import frozen_task
from agentic.tasks.task import Task


class Recorded(NamedTuple):
    """One event that a `Recorder` heard."""

    type: str
    """The event's name, such as `status_change`."""
    task: Task
    """A snapshot of the task at that moment."""
    args: tuple[Any, ...]
    """The event's own arguments."""


class Recorder:
    """An observer that keeps all that it hears.

    `events` are the tasks'; `run_changes` are `(run id, old, new)`.
    """

    def __init__(self) -> None:
        self.events: list[Recorded] = []
        """The tasks' events, in order."""
        self.run_changes: list[tuple[str, str, str]] = []
        """Each change of a run's status, as `(run id, old, new)`."""

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: keep a task's event."""
        self.events.append(Recorded(event_type, frozen_task(task), args))

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """As an observer: keep a change of the run's status."""
        self.run_changes.append((run.run_id, str(old), str(new)))

    def of(self, task_id: str | None = None, type: str | None = None) -> list[Recorded]:
        """The events of one task, or of one type, or both."""
        return [e for e in self.events if task_id in (None, e.task.id) and type in (None, e.type)]

    def statuses(self, task_id: str) -> list[str]:
        """Each status that the task moved to."""
        return [str(event.args[1]) for event in self.of(task_id, "status_change")]

    @property
    def requests(self) -> list[Request]:
        """The requests that opened, in order."""
        return [event.args[0] for event in self.of(type="intervention_requested")]
