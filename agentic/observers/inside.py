"""What our own observers and the CLI know of a task beyond its public face. Only this reads it."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, cast

from agentic.journal.result import RunResult
from agentic.tasks.task import Task

if TYPE_CHECKING:
    from agentic.journal.state import RunState
    from agentic.tasks.state import TaskState


def state_of(task: Task) -> TaskState:
    return task._state


def run_state(of: Task | RunResult) -> RunState:
    return of._state if isinstance(of, RunResult) else cast("RunState", of._state.run)


def frozen_task(task: Task) -> Task:
    """A task made by hand goes on changing after its event."""
    return Task._showing(task._state.snapshot())


def frozen_run(run: RunResult) -> RunResult:
    """A result reads its tasks on first use, and by then the driver will have moved on."""
    state = copy.copy(run._state)
    state.root = state.root.snapshot()
    state.tasks = {id: task.snapshot() for id, task in state.tasks.items()}
    for task in state.tasks.values():
        if task.members:
            task.members = list(task.members)
    return RunResult.of(state, run.status)
