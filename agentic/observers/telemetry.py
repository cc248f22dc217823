"""`OpenTelemetryObserver`: a run as one trace, whichever processes drive it."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from agentic.clock import as_ms
from agentic.errors import PlanError
from agentic.extras import needs_extra
from agentic.journal import names
from agentic.observers.inside import run_state, state_of
from agentic.tasks.status import ENDED, FINISHED_RUNS, RUNNING

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from agentic.journal.request import Request
    from agentic.journal.result import RunResult
    from agentic.tasks.failure import Failure
    from agentic.tasks.task import Task


class OpenTelemetryObserver:
    """Sends spans to `tracer_provider`, or to the global one.

    They hold no parameters, outputs or notes, and exceptions' messages only with `messages=True`.
    """

    def __init__(
        self, tracer_provider: TracerProvider | None = None, *, messages: bool = False
    ) -> None:
        try:
            from agentic.observers.spans import Spans
        except ImportError as error:
            raise PlanError(needs_extra("OpenTelemetryObserver", "otel")) from error
        self._spans = Spans(tracer_provider)
        self._tells_messages = messages
        # Between a failure and the change of status that comes with it.
        self._failures: dict[tuple[int, str], Failure] = {}

    def trace_id(self, run: RunResult) -> str:
        """The run's trace, as the 32 hexadecimal digits that a viewer searches by."""
        from agentic.observers.spans import trace_id_of

        return f"{trace_id_of(run_state(run)):032x}"

    def prepare_attempt(self, task: Task) -> None:
        """Internal: make the attempt's span the current one."""
        self._spans.enter(run_state(task), _attempt_key(task))

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: send the spans of a task's attempts and waits."""
        key = id(run_state(task)), task.id
        match event_type, args:
            case "failure_occurred", (failure,):
                self._failures[key] = failure
            case "status_change", (old, new):
                failure = self._failures.pop(key, None)
                if old in RUNNING and new not in RUNNING:
                    self._attempt_ended(task, failure)
                elif new in ENDED:
                    self._ended_without_attempt(task, failure)
            # After an edit that others must approve, the same wait goes on under a new id.
            case "intervention_resolved", (request,) if request.resolution["action"] != "edit":
                self._wait_ended(task, request)

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """As an observer: send the run's spans."""
        state = run_state(run)
        if old == "queued":
            # The one moment that every run has exactly once: a failed run can end again, and a
            # waiting one may never end where an observer hears it.
            self._spans.send_root(state)
        if new == "waiting" or new in FINISHED_RUNS:
            self._spans.send(
                state,
                ("rest", new, state.updated_ms, state.changes),
                f"run {run.plan}: {new}",
                (state.updated_ms if new == "waiting" else state.created_ms, state.updated_ms),
                {"agentic.run.status": str(new)},
                error="RunFailed" if new == "failed" else None,
            )

    def _attempt_ended(self, task: Task, failure: Failure | None) -> None:
        state, error = state_of(task), failure.type if failure else None
        if failure is None and task.status not in ("completed", "cancelled"):
            error = "CutOff"
        # Nobody knows when a cut-off attempt ended, and the time until the resume was no work.
        times = state.started_ms, state.started_ms if error == "CutOff" else state.updated_ms
        attributes = self._about(task, failure) | {"agentic.task.attempt": task.attempt}
        name = names.step_path(task.id)
        self._spans.send(run_state(task), _attempt_key(task), name, times, attributes, error)

    def _ended_without_attempt(self, task: Task, failure: Failure | None) -> None:
        at = state_of(task).updated_ms
        self._spans.send(
            run_state(task),
            ("end", task.id, task.status, task.attempt, at),
            f"{names.step_path(task.id)}: {task.status}",
            (at, at),
            self._about(task, failure),
            failure.type if failure else None,
        )

    def _wait_ended(self, task: Task, request: Request) -> None:
        assert request.resolution is not None
        times = request.created_at, datetime.fromisoformat(request.resolution["at"])
        self._spans.send(
            run_state(task),
            ("request", request.id),
            f"{names.step_path(task.id)}: wait for a person",
            (as_ms(times[0]), as_ms(times[1])),
            {
                "agentic.task.id": task.id,
                "agentic.request.id": request.id,
                "agentic.request.kind": request.kind,
                "agentic.request.action": request.resolution["action"],
                "agentic.request.by": request.resolution["by"],
            },
        )

    def _about(self, task: Task, failure: Failure | None) -> dict[str, Any]:
        return {
            "agentic.task.id": task.id,
            "agentic.task.status": str(task.status),
            "exception.message": failure.message if failure and self._tells_messages else None,
        }


def _attempt_key(task: Task) -> tuple[object, ...]:
    return "attempt", task.id, task.attempt, state_of(task).started_ms
