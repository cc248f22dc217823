"""A new run that starts from another's outputs."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from agentic.engine.flows.forks import Source
from agentic.engine.node import End, Node
from agentic.engine.resume import Restorer
from agentic.engine.rules.family import shape, twin_of
from agentic.engine.steps.group import Group
from agentic.engine.steps.sub_plan import Root
from agentic.errors import PlanChanged, PlanError, Problem
from agentic.journal import changes
from agentic.journal.names import step_path
from agentic.journal.state import RunState
from agentic.plans.blueprint import Blueprint
from agentic.tasks.state import Change, TaskState
from agentic.text import suggest


def describe_fork(blueprint: Blueprint, source: RunState, redo: Collection[str]) -> dict[str, Any]:
    """What the new run stores of its source: the tasks that may start only on a person's word."""
    steps = dict(blueprint.walk())
    called = {
        name
        for task in source.tasks.values()
        if task.call and not task.undoes
        for name in (task.call["name"], step_path(task.id))
    }
    if problems := [
        Problem(str(id), f"is no step of the plan; {suggest(str(id), [*steps, *called])}")
        for id in redo
        if id not in steps and id not in source.tasks and id not in called
    ]:
        raise PlanError(f"redo names something that run {source.run_id!r} does not have", problems)
    ask = dict(source.fork["ask"]) if source.fork else {}
    shapes = dict(source.fork["shapes"]) if source.fork else {}
    old, new = source.outline.steps, blueprint.outline["graph"]
    for task in source.tasks.values():
        if task.undoes:
            continue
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

    def __init__(self, root: Root, source: Source, redo: Collection[str]) -> None:
        super().__init__(root)
        self._kept_from = source
        self._source = source.run
        self._redo = set(redo)

    def require_fit(self) -> None:
        if self.conflicts:
            raise PlanChanged(
                f"the plan no longer fits the outputs of run {self._source.run_id!r}, so no fork "
                "was made. Name these in redo",
                [Problem(id, why) for id, why in self.conflicts.items()],
            )

    def _restore(self, node: Node) -> None:
        prior = self._source.tasks.get(node.id)
        if prior is None or node.unmet or not self._redo.isdisjoint((node.id, step_path(node.id))):
            return
        if isinstance(node, Group) and prior.group == node.kind:
            self._adopt_group(node, prior)
        elif not isinstance(node, Group) and prior.status == "completed":
            self._adopt_output(node, prior)
        elif prior.status == "skipped" and not prior.lost and self._is_left_out(node, prior):
            change: Change = {**changes.skipped(), "by_person": prior.by_person, "note": prior.note}
            node.record(change | changes.decided_as(prior), [prior.record])

    @staticmethod
    def _is_left_out(node: Node, prior: TaskState) -> bool:
        with suppress(Exception):
            return prior.by_person or node.verdict() is End.LEFT_OUT or not node.conditions_hold()
        return False

    def _adopt_output(self, node: Node, prior: TaskState) -> None:
        if not self._kept_from.given_up.isdisjoint(shared := self._kept_from.shared([prior])):
            return
        self._compare(node, prior)
        if self._source.has_refreshed:
            # The source may have kept an output whose inputs it later refreshed.
            self.conflicts.pop(node.id, None)
        change = changes.kept_from(prior) | changes.decided_as(prior)
        if shared:
            change["kept_outputs"] = shared
        with suppress(Exception):
            change["basis"] = prior.basis and node.resolve().basis
        node.record(change, [prior.record, *node.sources()])

    def _adopt_group(self, group: Group, prior: TaskState) -> None:
        try:
            group.open(prior)
        except Exception:
            return  # The visit meets the same error, and fails the step with it.
        self._restore_members(group)
        if group.follow(prior, self._restore) and not group.unended:
            with suppress(Exception):
                group.close()
