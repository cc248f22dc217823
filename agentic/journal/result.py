"""`RunResult`: a run as its caller sees it."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

from agentic import strict_json
from agentic.clock import as_datetime
from agentic.journal.request import Request
from agentic.journal.state import RunState
from agentic.journal.terms import Terms
from agentic.stores import RunRow
from agentic.tasks.amounts import as_numbers
from agentic.tasks.failure import Failure
from agentic.tasks.options import PRIORITIES
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, RunStatus, TaskStatus
from agentic.tasks.task import Task


class QueueReader(Protocol):
    """What the store tells of a run, without a reading of all its records."""

    def stuck(self, row: RunRow) -> str | None: ...

    def waits_for(self, row: RunRow) -> str | None: ...

    def terms(self, row: RunRow) -> Terms: ...


class RunResult:
    """A run as it stood: its status, output, tasks and open requests.

    The tasks are read on first use, so that a long list of runs is cheap.
    """

    def __init__(
        self, row: RunRow, load: Callable[[], RunState], queue: QueueReader | None = None
    ) -> None:
        self.run_id = row.run_id
        """The run's id."""
        self.plan = row.plan
        """The name of its plan or flow."""
        self.status = RunStatus(row.status)
        """Where the run stands."""
        self._row = row
        self._load = load
        self._queue = queue

    @classmethod
    def of(
        cls, state: RunState, status: RunStatus | None = None, queue: QueueReader | None = None
    ) -> RunResult:
        """Internal: the result of a run in this state."""
        plan, status = state.plan or "", status or state.status
        times = state.created_ms, state.updated_ms, None
        row = RunRow(state.run_id, plan, status, *times, None, *state.terms.for_row())
        result = cls(row, lambda: state)
        if queue is not None:
            # Now, so that the result needs no store.
            vars(result).update(stuck=queue.stuck(row), waits_for=queue.waits_for(row))
        return result

    @property
    def created_at(self) -> datetime:
        """When the run was first stored, in UTC."""
        return as_datetime(self._row.created_ms)

    @property
    def updated_at(self) -> datetime:
        """When the run last changed, in UTC."""
        return as_datetime(self._row.updated_ms)

    @property
    def priority(self) -> str:
        """`high`, `normal` or `low`."""
        return PRIORITIES[self._row.priority]

    @property
    def order_key(self) -> str | None:
        """Runs with the same key go one at a time, in order."""
        return self._row.order_key

    @property
    def labels(self) -> dict[str, str]:
        """The texts that the run can be found by."""
        return dict(json.loads(self._row.labels or "{}"))

    @property
    def not_before(self) -> datetime | None:
        """The earliest time at which the run may start, in UTC."""
        return None if (ms := self._terms.not_before_ms) is None else as_datetime(ms)

    @property
    def deadline(self) -> datetime | None:
        """When the run is cancelled if it has not ended, in UTC."""
        return None if (ms := self._terms.deadline_ms) is None else as_datetime(ms)

    @cached_property
    def stuck(self) -> str | None:
        """Why a due run stands still. Only `Runs` can tell."""
        return self._queue.stuck(self._row) if self._queue else None

    @cached_property
    def waits_for(self) -> str | None:
        """What it waits for: its time, its turn, a quota or its planner's resume."""
        return self._queue.waits_for(self._row) if self._queue else None

    @cached_property
    def _terms(self) -> Terms:
        return self._queue.terms(self._row) if self._queue else self._state.terms

    @property
    def _acted_on(self) -> list[str]:
        """The failed tasks that no resume retries."""
        state = self._state
        left_flow = (state.root.error or {}).get("task")
        return [*state.acted_on, *([left_flow] if left_flow in state.handled else [])]

    @cached_property
    def _state(self) -> RunState:
        return self._load()

    @property
    def inputs(self) -> dict[str, Any]:
        """A copy of the run's inputs."""
        inputs: dict[str, Any] = strict_json.copy(self._state.root.parameters)
        return inputs

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """Each completed step's output, in JSON form."""
        steps = (self._state.tasks[id] for id in self._state.root.members or ())
        done = (step for step in steps if step.is_complete)
        return {step.id: strict_json.copy(step.output) for step in done if not step.undoes}

    @property
    def spent(self) -> dict[str, float]:
        """The sums of `Context.spend`, over all attempts of all tasks."""
        return as_numbers(self._state.spent)

    @property
    def budget(self) -> dict[str, float]:
        """The limits in force."""
        return dict(self._state.budget.limits)

    @cached_property
    def output(self) -> Any:
        """What a flow's function returned, in JSON form. For a graph, `outputs`."""
        if not self._state.outline.declared.get("flow"):
            return self.outputs
        return strict_json.copy(self._state.root.output)

    @property
    def failure(self) -> Failure | None:
        """The error that left a flow's function, while its run is failed or undone for that."""
        status = self._state.outcome if self.status == "undoing" else self.status
        stored = self._state.root.failure if status == "failed" else None
        return None if stored is None else Failure(**stored)

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """By id, each after those that it depends on."""
        states = {task.id: task for task in self._state.walk()}
        states |= {id: task for id, task in self._state.tasks.items() if task.is_touched}
        return {id: Task._showing(self._shown(task)) for id, task in states.items() if task.is_task}

    def _shown(self, task: TaskState) -> TaskState:
        task = task.snapshot()
        # A cancelled run's driver may have died before it wrote this down.
        if self._state.is_cancelled and task.status not in ENDED:
            task.status = TaskStatus.WAITING if self._is_asking(task) else TaskStatus.CANCELLED
        return task

    @cached_property
    def requests(self) -> list[Request]:
        """The open ones."""
        is_cancelled, budget = self._state.is_cancelled, self._state.budget.request
        own = [Request.of(budget)] if budget and not is_cancelled else []
        if not self._state.waiting and not is_cancelled:
            return own
        return own + [
            Request.of(t.request) for t in self._state.walk() if t.request and self._is_asking(t)
        ]

    def _is_asking(self, task: TaskState) -> bool:
        """A cancel leaves only unknown outcomes open."""
        if not self._state.is_cancelled:
            return task.request is not None
        return task.status not in ENDED and bool((task.request or {}).get("run_cancelled"))

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy has the run's state with it, and needs no store."""
        return (
            _with_state,
            (self._row, self._state),
            {"stuck": self.stuck, "waits_for": self.waits_for},
        )

    def _repr_html_(self) -> str:
        from agentic.journal.notebook import run_html

        return run_html(self)

    def __repr__(self) -> str:
        return f"<RunResult {self.run_id!r} of {self.plan!r}: {self.status}>"


def _with_state(row: RunRow, state: RunState) -> RunResult:
    return RunResult(row, lambda: state)
