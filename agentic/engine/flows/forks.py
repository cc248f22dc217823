"""In a fork, each new call of a flow keeps the output of the source's call that it matches."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Set

from agentic.engine.flows.history import Key, key_of
from agentic.engine.rules.family import start_key
from agentic.journal import changes, names, undoing
from agentic.journal.state import RunState
from agentic.stores.chain import EMPTY, Head
from agentic.tasks.state import Change, TaskState


class Source:
    def __init__(
        self,
        run: RunState,
        redo: Collection[str],
        given_up: Set[str] = frozenset(),
        head: Head = EMPTY,
    ) -> None:
        self.run = run
        # Of its chain, just before it was read.
        self.head = head
        self.given_up = given_up
        self._redo = set(redo)

    def calls_of(
        self, prior: TaskState | None, own: list[TaskState]
    ) -> dict[Key, deque[TaskState]]:
        """Those of the source's function that this run's own calls have not matched yet."""
        calls: dict[Key, deque[TaskState]] = {}
        for id in (prior.members or ()) if prior is not None else ():
            if (task := self.run.tasks[id]).call is not None:
                calls.setdefault(key_of(task), deque()).append(task)
        for task in own:
            if equal := calls.get(key_of(task)):
                equal.popleft()
        return calls

    def is_redone(self, task: TaskState) -> bool:
        path = names.step_path(task.id)
        return not self._redo.isdisjoint((task.id, path, path.rpartition("/")[2]))

    def shared(self, tasks: list[TaskState]) -> list[str]:
        """Their outputs that have an undo."""
        run = self.run
        return [
            output
            for task in (tasks if run.may_undo else ())
            if task.kept_outputs or (task.status == "completed" and undoing.has_undo(run, task))
            for output in undoing.outputs_of(task)
        ]

    def kept(self, prior: TaskState) -> Change | None:
        """The change that keeps its result, unless it or a part of it is to be done again."""
        tasks = [prior, *self.run.walk(prior)]
        if any(map(self.is_redone, tasks)):
            return None
        if not self.given_up.isdisjoint(shared := self.shared(tasks)):
            return None
        if shared and prior.group == "flow" and prior.call and prior.members:
            return None  # A sub-flow's calls are kept one by one, so that each can be undone.
        if prior.status == "skipped" and prior.by_person:
            change = changes.skipped_by_person()
        elif not prior.is_complete:
            return None
        elif prior.group is None:
            change = changes.kept_from(prior)
        else:
            opened = changes.opened(prior.group, prior.parameters, [])
            change = {**opened, **changes.function_returned(prior.output)}
        change["basis"] = prior.basis
        if shared:
            change["kept_outputs"] = shared
        change |= changes.decided_as(prior)
        own = [start_key(self.run.run_id, task) for task in tasks if task.once and task.attempt]
        if starts := [*own, *(key for task in tasks for key in task.kept)]:
            change["kept"] = starts
        return change
