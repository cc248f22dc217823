"""Follows a run's `once` functions, so that the end of each is stored even if no turn stores it."""

from __future__ import annotations

import logging
from concurrent.futures import Executor
from functools import partial
from typing import Any

from agentic.engine.failures import Late
from agentic.engine.start import Start
from agentic.errors import AgenticError
from agentic.executors.execution import Execution, ends_with_process
from agentic.intervention import first_start, liveness
from agentic.stores import StoreLike
from agentic.stores.borrowing import borrowed
from agentic.tasks.state import TaskState

logger = logging.getLogger("agentic")


def result_of(call: Execution) -> Late:
    if not call.is_over or call.is_lost:
        return None
    if (outcome := call.outcome) is None:
        return {}
    return {"failure": outcome.failure.to_dict()} if outcome.failure else {"output": outcome.output}


def _note_end(place: liveness.Place, call: Execution) -> None:
    if not call.is_lost:
        liveness.end(place)


class OnceCalls:
    def __init__(self, store: StoreLike, run_id: str, executor: Executor | None) -> None:
        # By its location, if it has one: a function that hangs must keep no connection open.
        self._location = store
        self._run_id = run_id
        self._executor = executor
        self._unlaunched: dict[str, dict[str, Any]] = {}
        # Those that have ended, each with its task as it was started.
        self._uncommitted: list[tuple[TaskState, Execution]] = []
        self._abandoned: list[tuple[TaskState, Execution]] = []

    def place(self, start: Start) -> None:
        """Have the start say where its function runs, if that is here."""
        place = liveness.begin() if ends_with_process(self._executor) else None
        start.entry.change["place"] = place
        if place is not None:
            self._unlaunched[start.node.id] = {
                "attempt": start.entry.change["attempt"],
                "place": place,
            }

    def launched(self, task: TaskState) -> None:
        self._unlaunched.pop(task.id, None)

    def forget_unlaunched(self) -> None:
        while self._unlaunched:
            liveness.end(self._unlaunched.popitem()[1]["place"])

    def attempt_over(self, task: TaskState, call: Execution, *, is_recorded: bool) -> None:
        task = task.snapshot()
        if call.is_over:
            (self._uncommitted if is_recorded else self._abandoned).append((task, call))
        else:
            call.then(partial(self._store_late, task, call))
        if task.place is not None:
            call.then(partial(_note_end, task.place, call))

    def committed(self) -> None:
        self._uncommitted.clear()

    def close(self) -> None:
        """As the driver leaves. Only one of them waits for a store that is down."""
        never_called = [*self._unlaunched.items()]
        self.forget_unlaunched()
        if all(self._store_late(*ended) for ended in (*self._abandoned, *self._uncommitted)):
            all(self._store(task_id, call, {}) for task_id, call in never_called)

    def _store_late(self, task: TaskState, call: Execution) -> bool:
        late = result_of(call)
        return late is None or self._store(task.id, first_start.call_of(task), late)

    def _store(self, task_id: str, call: dict[str, Any], late: dict[str, Any]) -> bool:
        try:
            with borrowed(self._location, create=False) as store:
                first_start.store_late(store, self._run_id, task_id, call, late)
        except AgenticError as error:
            logger.error("Cannot store the late result of task %r: %s", task_id, error)
            return False
        return True
