"""Rebuilds a stored run's graph from today's plan, and finds where the two no longer fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentic import strict_json
from agentic.engine.failures import FRESH_ATTEMPTS, ask_about_failure, cut_off, is_once
from agentic.engine.live import LiveRun, definition_of
from agentic.engine.node import End, Node, end_of
from agentic.engine.opening import inputs_record
from agentic.engine.parameters import NotReady, Resolved
from agentic.engine.rules.fresh_evidence import is_outdated
from agentic.engine.rules.versions import is_same_once_upgraded, upgrade_inputs
from agentic.engine.steps import group as groups
from agentic.errors import PlanChanged, Problem
from agentic.inputs.references import with_secrets_at
from agentic.journal import names
from agentic.plans.builtins import Builtin, Choose
from agentic.plans.step import Edge
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, RUNNING


class Restorer:
    """Walks the plan in order and settles what the stored changes have ended. It only stages."""

    # Whether to walk a run that has no history yet.
    _looks_ahead = False

    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._scheduler = run.scheduler
        self.conflicts: dict[str, str] = {}

    def restore(self) -> None:
        run, root = self._run, self._scheduler.root
        has_history, had_failed = run.state.changes > 0, run.state.status == "failed"
        if run.state.outline != run.blueprint.outline:
            run.journal.stage_for_run(names.RUN_OUTLINE, run.blueprint.outline)
        root.values = upgrade_inputs(run.blueprint, run.state)
        if (version := run.blueprint.plan.version) != run.state.version:
            run.journal.stage_for_run(
                names.RUN_UPGRADE, {**inputs_record(root.values), "version": version}
            )
        self._scheduler.add_steps(root, run.blueprint)
        if not has_history and not self._looks_ahead:
            return
        self._restore_members(root)
        for id, task in run.state.tasks.items():
            if id not in self._scheduler.nodes and task.is_touched:
                self.conflicts[id] = "has started, finished or asked, but the plan no longer has it"
        for node in list(self._scheduler.nodes.values()):
            if node.state.status in RUNNING and node.id not in self.conflicts:
                cut_off(run, node)
        if had_failed:
            self._revive()

    def require_fit(self) -> None:
        if self.conflicts:
            raise PlanChanged(
                f"the plan no longer fits run {self._run.state.run_id!r}, so nothing was run. "
                "Put the code back, or start from its outputs with fork(run_id, redo=[...])",
                [Problem(id, why) for id, why in self.conflicts.items()],
            )

    def _restore_members(self, group: Node) -> None:
        for member in group.members or ():
            self._restore(member)

    def _restore(self, node: Node) -> None:
        state = node.state
        if state.group is not None:
            self._restore_group(node)
        elif node.layer != "task" and state.is_touched:
            self.conflicts[node.id] = (
                "has begun as one task, but is now a fan-out, loop or sub-plan"
            )
            return
        elif state.status == "completed":
            self._compare(node, state)
        if state.status in ENDED:
            self._scheduler.settle(node, end_of(state))
        elif state.status == "pending" and node.members is None and node.verdict() is End.BLOCKED:
            self._scheduler.settle(node, End.BLOCKED)
        elif state.status != "pending":
            node.is_inherited = True
            self._scheduler.agenda.append(node)
        if state.started_ms and (definition := definition_of(node)):
            self._scheduler.slots.recall_start(node, definition.options, state.started_ms)

    def _compare(self, node: Node, stored: TaskState) -> None:
        if stored.basis is None or (self._run.state.has_refreshed and is_outdated(node)):
            return
        try:
            resolved, definition = Resolved(self._run, node), definition_of(node)
            is_same = resolved.basis == stored.basis or (
                definition is not None and is_same_once_upgraded(definition, stored, resolved)
            )
            why = "has completed, but would now get different parameters"
        except NotReady as source:
            is_same, why = False, f"has completed, but now reads {source}, which has not"
        except Exception as error:
            is_same, why = False, f"has completed, but its parameters now raise {error!r}"
        if not is_same:
            self.conflicts[node.id] = why

    def _restore_group(self, node: Node) -> None:
        run, state = self._run, node.state
        stored, ids = state.parameters, state.members or []
        try:
            if state.group != node.layer:
                raise NotReady(node.id)
            if run.state.has_refreshed and (state.dropped or state.retired or is_outdated(node)):
                groups.build(run, node, with_secrets_at(state.parameters, state.secrets))
            else:
                groups.open_group(run, node)
        except Exception:
            # Members that have begun now count as gone. If none has, it is opened afresh.
            run.change(node, {"group": None, "members": []})
            return
        if node.layer == "each" and state.parameters is not stored:
            self._compare_items(node, stored, ids)
        self._restore_members(node)
        # A loop that has not ended is left to its visit, which handles a predicate that raises.
        is_closable = node.layer != "until" or state.ended == "completed" or node.worst_member()
        if state.status == "pending" and not node.unended and is_closable:
            groups.close_group(run, node)

    def _compare_items(self, group: Node, stored: Mapping[str, Any], ids: list[str]) -> None:
        """An item that moves to another id would leave its start, request or rejection behind."""
        name, text = group.placed.step.fanned or "", strict_json.canonical
        if not isinstance(old := stored.get(name), list):
            return
        was = dict(zip(ids, map(text, old), strict=False))
        now = dict(zip(group.state.members or (), map(text, group.values[name]), strict=False))
        arrived = {item for id, item in now.items() if was.get(id) != item}
        for id, item in was.items():
            if item in arrived and now.get(id) != item and self._is_guarded(id):
                self.conflicts[id] = (
                    "has started or asked, but its item would now have another id; "
                    'in new runs, tell items apart by a field, as in each(items, key="id")'
                )

    def _is_guarded(self, id: str) -> bool:
        state = self._run.state
        task = state.tasks.get(id)
        return task is not None and any(t.once or t.approvers for t in (task, *state.walk(task)))

    def _revive(self) -> None:
        """Give failed tasks fresh attempts, unless something has acted on their failure."""
        run, used = self._run, self._outcomes_used()
        failed = [node for node in self._scheduler.nodes.values() if node.state.status == "failed"]
        for node in failed:
            if node in used or node.state.status != "failed":
                continue
            work = node.placed.step.work
            if node.layer != "task" or (isinstance(work, Builtin) and not isinstance(work, Choose)):
                run.reopen(node, {"status": "pending", "failure": None, "tolerated": False})
            elif node.state.attempt and is_once(node):
                run.reopen(node, {"status": "waiting"})
                ask_about_failure(run, node, "failure", node.state.failure, {"tolerated": False})
            else:
                run.reopen(node, {"status": "retrying", **FRESH_ATTEMPTS})

    def _outcomes_used(self) -> set[Node]:
        """The nodes whose end a later task has acted on, directly or through what it caused."""
        stack = [
            node
            for node in self._scheduler.nodes.values()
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
