"""Rebuilds a stored run's graph from today's plan, and finds where the two no longer fit."""

from __future__ import annotations

import math
from collections.abc import Iterable

from agentic.engine.node import End, Node, end_of
from agentic.engine.parameters import NotReady
from agentic.engine.rules.versions import upgrade_inputs
from agentic.engine.scheduler import Scheduler
from agentic.engine.steps.group import Group
from agentic.engine.steps.sub_plan import Root
from agentic.errors import PlanChanged, Problem
from agentic.journal import changes, names
from agentic.plans.step import Edge
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, RUNNING


class Restorer:
    """Walks the plan in order and settles what the stored changes have ended. It only stages."""

    # Whether to walk a run that has no history yet.
    _looks_ahead = False

    def __init__(self, root: Root) -> None:
        self._root = root
        self._run = root.run
        self._scheduler = root.scheduler
        self.conflicts: dict[str, str] = {}
        self.had_failed = root.run.status == "failed" or root.run.is_resumed
        self.had_rested = root.run.status == "waiting"

    def restore(self) -> None:
        root, run, blueprint = self._root, self._run, self._root.blueprint
        has_history = run.changes > 0
        if run.outline.declared != blueprint.outline:
            root.journal.stage_for_run(names.RUN_OUTLINE, blueprint.outline)
        root.values = upgrade_inputs(blueprint, run)
        if (version := blueprint.plan.version) != run.version:
            upgrade = {"inputs": root.values, "version": version}
            root.journal.stage_for_run(names.RUN_UPGRADE, upgrade)
        root.add_members()
        if not has_history and not self._looks_ahead:
            return
        self._restore_members(root)
        self._go_on([root, *self._scheduler.nodes.values()], run.tasks.values(), self.had_failed)
        if run.sent:
            self._scheduler.sort_agenda(_listening_since)

    def take_up(self, call: Node, *, is_revived: bool) -> None:
        """Restore a stored call that a flow has made again."""
        stored = list(self._run.walk(call.state))
        self._restore(call)
        nodes = [call]
        for node in nodes:
            nodes += node.members or ()
        self._go_on(nodes, stored, is_revived)
        self.require_fit()

    def _go_on(self, nodes: list[Node], stored: Iterable[TaskState], is_revived: bool) -> None:
        # A flow's function answers for its calls when it is replayed.
        flows = (node.state for node in nodes if node.finds_members)
        calls = (
            task
            for flow in flows
            for id in flow.members or ()
            if (task := self._run.tasks[id]).call
        )
        known = {task.id for call in calls for task in (call, *self._run.walk(call))}
        for task in stored:
            if task.is_touched and task.id not in self._scheduler.nodes and task.id not in known:
                self.conflicts[task.id] = (
                    "has started, finished or asked, but the plan no longer has it"
                )
        for node in nodes:
            if node.state.status in RUNNING and node.id not in self.conflicts:
                node.cut_off()
        if is_revived:
            self._revive([node for node in nodes if node.id])

    def require_fit(self) -> None:
        if self.conflicts:
            raise PlanChanged(
                f"the plan no longer fits run {self._run.run_id!r}, so nothing was run. "
                "Put the code back, or start from its outputs with fork(run_id, redo=[...])",
                [Problem(id, why) for id, why in self.conflicts.items()],
            )

    def _restore_members(self, group: Group) -> None:
        for member in group.members or ():
            self._restore(member)

    def _restore(self, node: Node) -> None:
        state = node.state
        if state.group is not None:
            self._restore_group(node)
        elif isinstance(node, Group) and state.is_touched:
            why = "has begun as one task, but is now a fan-out, loop or sub-plan"
            self.conflicts[node.id] = why
            return
        elif state.status == "completed":
            self._compare(node, state)
        if state.status in ENDED:
            self._scheduler.settle(node, end_of(state))
        elif state.status == "pending" and node.members is None and node.verdict() is End.BLOCKED:
            self._scheduler.settle(node, End.BLOCKED)
        elif state.status != "pending":
            node.is_inherited = True
            self._scheduler.look_at(node)
        node.restore()

    def _compare(self, node: Node, stored: TaskState) -> None:
        if stored.basis is None or (self._run.has_refreshed and node.is_outdated):
            return
        try:
            is_same, why = node.matches(stored), "but would now get different parameters"
        except NotReady as source:
            is_same, why = False, f"but now reads {source}, which has not"
        except Exception as error:
            is_same, why = False, f"but its parameters now raise {error!r}"
        if not is_same:
            self.conflicts[node.id] = f"has completed, {why}"

    def _restore_group(self, node: Node) -> None:
        stored = node.state.snapshot()
        try:
            if not isinstance(node, Group):
                raise NotReady(node.id)
            node.open_as_stored()
        except Exception:
            # Members that have begun now count as gone. If none has, it is opened afresh.
            node.record(changes.unopened())
            return
        self.conflicts |= node.moved_members(stored)
        self._restore_members(node)
        # Else it is left to its visit, which handles a predicate that raises.
        if node.state.status == "pending" and not node.unended and node.can_close_unvisited:
            node.close()

    def _revive(self, nodes: list[Node]) -> None:
        """Give failed tasks fresh attempts, unless something has acted on their failure."""
        used = _outcomes_used(nodes)
        for node in nodes:
            if node.state.status == "failed" and node not in used:
                node.revive()
            elif node.state.status == "cancelled" and node.parent.is_in_flow:
                node.reopen(changes.pending())


def _listening_since(node: Node) -> float:
    """An event goes to the task that has waited longest for it."""
    state = node.state
    return state.updated_ms if state.awaits and state.status == "waiting" else math.inf


def failures_acted_on(scheduler: Scheduler) -> list[str]:
    """Of the tasks that fail the run, those that a resume would leave as they are."""
    used = _outcomes_used(list(scheduler.nodes.values()))
    return [node.id for node in scheduler.failed if node in used]


def _outcomes_used(nodes: list[Node]) -> set[Node]:
    """The nodes whose end a later task has acted on, directly or through what it caused."""
    stack = [
        node
        for node in nodes
        if node.end and any(_has_acted(reader) for reader in node.outcome_readers())
    ]
    used: set[Node] = set()
    while stack:
        if (node := stack.pop()) not in used and node.end:
            used.add(node)
            stack += node.members or ()
            if node.end in (End.BLOCKED, End.LOST):
                stack += [need for need, edge in node.needs if edge is not Edge.OUTCOME]
    return used


def _has_acted(reader: Node) -> bool:
    return reader.state.is_touched or reader.members is not None or reader.end is End.LEFT_OUT
