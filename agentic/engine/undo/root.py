"""The graph of a run that is being undone: the tasks in doubt, and then a chain of undos."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any, TypeVar

from agentic.engine.needs import Needs
from agentic.engine.node import Node, end_of
from agentic.engine.steps.sub_plan import Root
from agentic.engine.undo.finding import Finder
from agentic.engine.undo.sharing import Sharers
from agentic.engine.undo.steps import InDoubt, Undo
from agentic.inputs.references import with_secrets_at
from agentic.intervention.cancel import end_tasks
from agentic.journal import changes, names, undoing
from agentic.journal.writer import IdleStatus
from agentic.plans.blueprint import Placement
from agentic.plans.step import Edge, Step
from agentic.tasks.definition import AnyDefinition, as_definition
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, RUNNING, RunStatus

N = TypeVar("N", bound=Node)


def _unknown(**parameters: Any) -> None:
    pass


# Holds the place of an undo that today's code does not have. It never starts.
_MISSING = as_definition(_unknown)


class UndoRoot(Root):
    """It is built from the stored tasks, so the rest of the plan need not fit them any more."""

    _has_undos = False

    def prepare(self, is_stopped: Callable[[], bool]) -> Needs[bool]:
        """Gives False if the run was stopped first."""
        run = self.run
        self.values, self.has_secrets = {}, True
        self.family = Sharers(self.journal.store, run)
        self._placements: dict[int, Placement] = {}
        # The tasks in doubt that the undos wait for, and then the undos.
        self._open: set[Node] = set()
        ids = [t.id for t in run.tasks.values() if t.is_touched and undoing.has_undo(run, t)]
        finder = Finder(self, ids, is_stopped)
        yield from finder.search()
        if is_stopped():
            return False
        self._definitions = finder.found
        if not run.is_undoing:
            if run.is_cancelled:
                end_tasks(self.journal)
            self.journal.stage_for_run(names.RUN_UNDO, {})
            if run.quotas:
                self.journal.stage_for_run(names.RUN_QUOTAS, {"tags": [], "left": run.quotas})
        for task in list(run.walk()):
            is_asking = task.is_task and task.status == "waiting" and not task.undoes
            if is_asking or undoing.is_in_doubt(task):
                node = self._add(InDoubt, task, _MISSING)
                node.definition = self._definitions.get(task.id)
                if undoing.has_undo(run, task):
                    self._open.add(node)
                self.scheduler.look_at(node)
        self.scheduler.look_at(self)
        return True

    def _add(self, kind: type[N], task: TaskState, work: AnyDefinition) -> N:
        if id(work) not in self._placements:
            step = Step(self.blueprint.plan, work.name, work, {})
            self._placements[id(work)] = Placement(step, None)
        node = kind(task, self._placements[id(work)], self, 0)
        self.scheduler.add(node)
        return node

    def member_ended(self, member: Node) -> bool:
        self._open.discard(member)
        return not (self._open or self._has_undos)

    def visit(self) -> bool:
        if not (self._open or self._has_undos):
            self._has_undos = True
            self._add_undos()
        return False

    def _add_undos(self) -> None:
        undos = [self._add_undo(task) for task in undoing.completed(self.run)]
        self._open.update(undos)
        for previous, node in pairwise(undos):
            previous.dependents, node.needs = [(node, Edge.OUTCOME)], [(previous, Edge.OUTCOME)]
            node.unmet = 1
        for node in undos:
            state = node.state
            if state.is_new:
                node.record(self._first_change(node), [node.subject])
            node.restore()
            if state.status in ENDED:
                self.scheduler.settle(node, end_of(state))
            elif state.status in RUNNING:
                node.cut_off()
            else:
                node.is_inherited = state.request is not None
                self.scheduler.look_at(node)

    def _add_undo(self, task: TaskState) -> Undo:
        definition, id = self._definitions.get(task.id), task.id + names.UNDO
        undo = definition and definition.undo
        if id not in self.run.tasks:
            step: dict[str, Any] = {"description": f"Undoes {names.step_path(task.id)}"}
            step |= {"task": undo.name, **undo.options.summary()} if undo else {}
            call = {"in": "", "name": names.step_path(id), "key": "", "step": step}
            self.run.add_call(id, {**call, "undoes": task.id})
        node = self._add(Undo, self.run.tasks[id], undo or _MISSING)
        node.is_missing = undo is None
        return node

    @staticmethod
    def _first_change(node: Undo) -> Change:
        change, declared = changes.pending(), node.declared
        if node.inherited_routing:
            change["routing"] = node.inherited_routing
        if declared is not None and declared.options.version != 1:
            change["version"] = declared.options.version
        return change

    def parameters_of(self, member: Node) -> dict[str, Any]:
        assert isinstance(member, Undo) and member.declared is not None
        task, hints = member.subject, member.declared.function.hints
        offered = {**with_secrets_at(task.parameters, task.secrets), "output": task.output}
        return {k: v for k, v in offered.items() if hints.takes_extra or k in hints.names}

    def rests_on(self, member: Node) -> list[TaskState]:
        return [member.subject] if isinstance(member, Undo) else []

    def final_status(self) -> RunStatus:
        return RunStatus.WAITING if self._open else RunStatus.COMPLETED

    def idle_as(self, status: RunStatus, due_ms: int | None, held: Collection[str]) -> IdleStatus:
        if status is RunStatus.WAITING:
            return IdleStatus(RunStatus.UNDOING, due_ms, held)
        told = dict(self.run.ending)
        return IdleStatus(RunStatus(told.pop("then")), None, (), told)
