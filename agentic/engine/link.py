"""The way from a running attempt back to its run, for `Context`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from agentic import strict_json
from agentic.blackboard import Kernel
from agentic.executors.remote import RemoteLink, no_output
from agentic.journal.names import scope_of
from agentic.journal.state import RunState
from agentic.tasks.state import TaskState


class LocalLink:
    cancelled = False

    def __init__(
        self,
        run: RunState,
        task: TaskState,
        resources: Mapping[str, Any],
        tell: Callable[[str, dict[str, Any]], None],
        kernel: Kernel,
    ) -> None:
        self.kernel = kernel
        self.resources = resources
        self.tell = tell
        self._run = run
        self._task = task.snapshot()

    def envelope(self) -> dict[str, Any]:
        return self._run.envelope(self._task)

    def output_of(self, task_id: str) -> Any:
        # Within a sub-plan, a sibling goes by the id that its own plan gave it.
        tasks = self._run.tasks
        task = tasks.get(scope_of(self._task.id) + task_id) or tasks.get(task_id)
        if task is None or not task.has_output:
            raise no_output(task_id)
        return strict_json.copy(task.output)

    def __reduce__(self) -> tuple[Any, ...]:
        scope = scope_of(self._task.id)
        needs = [task for task in self._run.dependencies(self._task) if task.has_output]
        outputs = {id: task.output for task in needs for id in (task.id, task.id[len(scope) :])}
        return RemoteLink, (list(map(str, self.resources)), self.envelope(), outputs)
