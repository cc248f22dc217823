"""What a resume would do, without doing it."""

from __future__ import annotations

from contextlib import suppress

from agentic.engine.node import End, Node
from agentic.engine.resume import Restorer
from agentic.engine.steps.group import Group
from agentic.journal.request import effect_of
from agentic.tasks.status import ENDED


class Previewer(Restorer):
    """Restores as a resume does, and also opens the groups whose members can be known."""

    _looks_ahead = True

    def labels(self) -> dict[str, str]:
        self.restore()
        nodes = (self._scheduler.nodes.get(task.id) for task in self._run.walk())
        labels = {node.id: _label(node) for node in nodes if node and node.state.is_task}
        return labels | dict.fromkeys(self.conflicts, "conflict")

    def _restore(self, node: Node) -> None:
        is_unopened = node.state.group is None and node.state.status == "pending"
        if isinstance(node, Group) and is_unopened and node.verdict() is End.COMPLETED:
            with suppress(Exception):
                if node.conditions_hold():
                    node.open()
                    self._restore_members(node)
                    return
        super()._restore(node)


def _label(node: Node) -> str:
    state, action = node.state, effect_of(node.state.decision)
    if state.status in ENDED or action in ("reject", "skip", "answer"):
        return "keep"
    return "ask" if state.request is not None else node.preview()
