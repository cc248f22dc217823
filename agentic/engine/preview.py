"""What a resume would do, without doing it."""

from __future__ import annotations

from contextlib import suppress

from agentic.engine.needs import Needs
from agentic.engine.node import End, Node
from agentic.engine.resume import Restorer
from agentic.engine.steps.group import Group
from agentic.errors import PlanChanged
from agentic.journal.request import effect_of
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, FINAL_RUNS


class Previewer(Restorer):
    """Restores as a resume does, and also opens the groups whose members can be known."""

    _looks_ahead = True
    changed: PlanChanged | None = None

    def labels(self, to_the_end: bool) -> Needs[dict[str, str]]:
        """Flows are replayed up to their first wait, or else only past their stored calls."""
        functions = self._root.functions
        if self._run.status == "undoing" or self._run.has_undos:
            return {task.id: _undo_label(task) for task in self._run.walk() if task.is_task}
        self.restore()
        try:
            if self._run.status not in FINAL_RUNS and not self.conflicts:
                yield from functions.replay(lambda: False, to_the_end=to_the_end)
        except PlanChanged as changed:
            self.changed = changed
            self.conflicts |= {problem.path: problem.message for problem in changed.problems}
        finally:
            functions.drop()
        yield from functions.let_unwind()
        labels = {}
        for task in self._run.walk():
            if task.is_task and (node := self._scheduler.nodes.get(task.id)):
                labels[task.id] = _label(node)
            elif task.is_task and task.status in ENDED:
                labels[task.id] = "keep"
        return labels | dict.fromkeys(self.conflicts, "conflict")

    def require_fit(self) -> None:
        if self.changed is not None:
            raise self.changed
        super().require_fit()

    def _restore(self, node: Node) -> None:
        is_unopened = node.state.group is None and node.state.status == "pending"
        if isinstance(node, Group) and is_unopened and node.verdict() is End.COMPLETED:
            with suppress(Exception):
                if node.conditions_hold():
                    node.open()
                    self._restore_members(node)
                    return
        super()._restore(node)


def _undo_label(task: TaskState) -> str:
    if task.request is not None:
        return "ask"
    return "run" if task.undoes and task.status not in ENDED else "keep"


def _label(node: Node) -> str:
    state, action = node.state, effect_of(node.state.decision)
    if state.status in ENDED or action in ("reject", "skip", "answer"):
        return "keep"
    return "ask" if state.request is not None else node.preview()
