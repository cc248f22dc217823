"""A new run that starts from another's outputs."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from agentic.engine.live import LiveRun, sources_of
from agentic.engine.node import End, Node
from agentic.engine.parameters import Resolved, conditions_hold
from agentic.engine.resume import Restorer
from agentic.engine.rules.family import shape, twin_of
from agentic.engine.steps import group as groups
from agentic.errors import PlanError, Problem
from agentic.journal.names import step_path
from agentic.journal.state import RunState
from agentic.plans.blueprint import Blueprint
from agentic.tasks.state import TaskState
from agentic.text import suggest


def describe_fork(blueprint: Blueprint, source: RunState, redo: Collection[str]) -> dict[str, Any]:
    """What the new run stores of its source: the tasks that may start only on a person's word."""
    steps = dict(blueprint.walk())
    if problems := [
        Problem(str(id), f"is no step of the plan; {suggest(str(id), steps)}")
        for id in redo
        if id not in steps and id not in source.tasks
    ]:
        raise PlanError("redo names something that the run does not have", problems)
    ask = dict(source.fork["ask"]) if source.fork else {}
    shapes = dict(source.fork["shapes"]) if source.fork else {}
    old, new = source.outline["graph"], blueprint.outline["graph"]
    for task in source.tasks.values():
        path = step_path(task.id)
        is_once = task.once or (path in steps and steps[path].has_once and task.tool is None)
        is_refused = task.approvers and task.status != "completed"
        if (is_once and task.attempt) or is_refused:
            ask |= {task.id: True, twin_of(task.id, task.basis): True}
            shapes[path] = shape(old, path)
    suspects = set(source.fork["suspects"]) if source.fork else set()
    if any(shape(new, path) != was for path, was in shapes.items()):
        # Such a step is gone, and any new one may be the same effect under another id.
        suspects.update(path for path in new if shape(new, path) != shape(old, path))
    guards = {"ask": ask, "shapes": shapes, "suspects": sorted(suspects)}
    return {"source": source.run_id, "redo": list(redo), **guards}


class Forker(Restorer):
    """Restores a new run as if it had done what its source did."""

    _looks_ahead = True

    def __init__(self, run: LiveRun, source: RunState, redo: Collection[str]) -> None:
        super().__init__(run)
        self._source = source
        self._redo = set(redo)

    def _restore(self, node: Node) -> None:
        prior = self._source.tasks.get(node.id)
        if prior is None or node.unmet or not self._redo.isdisjoint((node.id, step_path(node.id))):
            return
        if node.layer != "task" and prior.group == node.layer:
            self._adopt_group(node, prior)
        elif node.layer == "task" and prior.status == "completed":
            self._adopt_output(node, prior)
        elif prior.status == "skipped" and not prior.lost and self._is_left_out(node, prior):
            change = {"status": "skipped", "by_person": prior.by_person, "note": prior.note}
            self._run.change(node, change, [prior.record])

    @staticmethod
    def _is_left_out(node: Node, prior: TaskState) -> bool:
        with suppress(Exception):
            return prior.by_person or node.verdict() is End.LEFT_OUT or not conditions_hold(node)
        return False

    def _adopt_output(self, node: Node, prior: TaskState) -> None:
        self._compare(node, prior)
        if self._source.has_refreshed:
            # The source may have kept an output whose inputs it later refreshed.
            self.conflicts.pop(node.id, None)
        kept = (
            "output",
            "parameters",
            "produced_ms",
            "by_person",
            "once",
            "note",
            "tool",
            "version",
        )
        change = {name: getattr(prior, name) for name in kept if name in vars(prior)}
        packed = None
        with suppress(Exception):
            resolved = Resolved(self._run, node)
            packed = resolved.packed(prior.parameters)
            change["basis"] = prior.basis and resolved.basis
        sources = [prior.record, *sources_of(node)]
        self._run.change(node, {"status": "completed", **change}, sources, packed)

    def _adopt_group(self, node: Node, prior: TaskState) -> None:
        try:
            groups.open_group(self._run, node)
        except Exception:
            return  # The visit meets the same error, and fails the step with it.
        self._restore_members(node)
        if node.layer == "until":
            for _ in (prior.members or ())[1:]:
                if node.unended:
                    break
                self._restore(groups.add_round(self._run, node))
        if not node.unended and (node.layer != "until" or prior.ended):
            with suppress(Exception):
                groups.close_group(self._run, node)
