"""What a resume would do, without doing it."""

from __future__ import annotations

from contextlib import suppress

from agentic.engine.node import End, Node
from agentic.engine.parameters import conditions_hold
from agentic.engine.resume import Restorer
from agentic.engine.rules.approval import approval_question
from agentic.engine.start import Candidate
from agentic.engine.steps import group as groups
from agentic.plans.builtins import Ask
from agentic.tasks.status import ENDED


class Previewer(Restorer):
    """Restores as a resume does, and also opens the groups whose members can be known."""

    _looks_ahead = True

    def labels(self) -> dict[str, str]:
        self.restore()
        nodes = (self._scheduler.nodes.get(task.id) for task in self._run.state.walk())
        labels = {node.id: self._label(node) for node in nodes if node and node.state.is_task}
        return labels | dict.fromkeys(self.conflicts, "conflict")

    def _restore(self, node: Node) -> None:
        state = node.state
        is_unopened = node.layer != "task" and state.group is None and state.status == "pending"
        if is_unopened and node.verdict() is End.COMPLETED:
            with suppress(Exception):
                if conditions_hold(node):
                    groups.open_group(self._run, node)
                    self._restore_members(node)
                    return
        super()._restore(node)

    def _label(self, node: Node) -> str:
        state, action = node.state, (node.state.decision or {}).get("action")
        if state.status in ENDED or action in ("reject", "expire", "skip", "answer"):
            return "keep"
        if state.request is not None or isinstance(node.placed.step.work, Ask):
            return "ask"
        candidate = Candidate(self._run, node)
        if node.layer == "task" and node.placed.step.definitions:
            with suppress(Exception):
                candidate.prepare()
                return "run" if approval_question(candidate) is None else "ask"
        # Its parameters are not known yet, so a predicate may go either way.
        may_ask = any(definition.options.approval for definition in node.placed.step.definitions)
        return "ask" if may_ask else "run"
