"""A flow: a group whose members are the calls that its function makes."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from agentic.engine.flows import errors
from agentic.engine.flows.ending import Ending, ending_of
from agentic.engine.flows.function import Function, Made
from agentic.engine.flows.history import FIXES, Earlier, History
from agentic.engine.flows.sync_function import SyncFunction
from agentic.engine.node import End, Node
from agentic.engine.steps.sub_plan import Root, SubPlan
from agentic.errors import PlanChanged, Rejected, TaskFailed, is_interrupt
from agentic.inputs import traits
from agentic.journal import changes, names
from agentic.journal.entries import TaskEntry
from agentic.plans.blueprint import Placement
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.tasks.exceptions import leaves
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, RunStatus

if TYPE_CHECKING:
    from agentic.plans.flow import Flow

# Calls that follow more results than this cite the first of them, which cites those.
_MOST_CITED = 8

# For as long as any run has one. The ids are of objects that it keeps alive.
_in_use: WeakValueDictionary[tuple[int, str, int, int], Placement] = WeakValueDictionary()


def _placement_of(flow: Flow[..., Any], name: str, work: Any) -> Placement:
    used = flow.stand_in(name, work)
    inner = used.blueprint() if isinstance(used, Plan) else None
    key = id(flow), name, id(used), id(inner)
    return _in_use.get(key) or _in_use.setdefault(key, Placement(Step(flow, name, used, {}), inner))


class FlowStep(SubPlan, kind="flow"):
    function: Function
    # Its counterpart in the source of a fork.
    prior: TaskState | None = None
    _output: Any = None

    @cached_property
    def flow(self) -> Flow[..., Any]:
        return cast("Flow[..., Any]", self.blueprint.plan)

    @cached_property
    def flow_names(self) -> list[str]:
        """Its own, and those of the flows around it."""
        lineage = self.lineage()
        around = [*lineage, lineage[-1].parent] if lineage else [self]
        return [node.flow.name for node in around if isinstance(node, FlowStep)]

    # Running the function

    def plan_members(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        return values, list(self.state.members or () if self.state.group == self.kind else ())

    def add_members(self) -> None:
        self.has_secrets = self.is_in_flow = self.finds_members = True
        self.escalated |= self.flow.escalate
        if self.state.status == "pending" and not self.state.ended:
            self.functions.to_begin[self] = None

    def revive(self) -> None:
        super().revive()
        if self.members is not None:
            self.functions.to_begin[self] = None

    def begin(self) -> None:
        run, functions = self.run, self.functions
        stored = [task for id in self.state.members or () if (task := run.tasks[id]).call]
        prefix = f"{self.id}/" if self.id else ""
        earlier = (Earlier(task, self._standing(task), self._has_begun(task)) for task in stored)
        history = History(earlier, prefix)
        self._given: dict[str, dict[str, Any]] = {}
        self._placements: dict[tuple[str, int], tuple[Any, Placement]] = {}
        self._ended: dict[Node, None] = {}
        self._new: list[tuple[str, dict[str, Any]]] = []
        self._rests_on: dict[str, list[TaskState]] = {}
        self._latest: list[TaskState] = []
        self._last_id = ""
        self._first_with: dict[int, TaskState] = {}
        self._follow_source(stored)
        kind: type[Function] = SyncFunction
        if self.flow.is_async:
            from agentic.engine.flows.async_function import AsyncFunction

            kind = AsyncFunction
        self.function = kind(self, history, run.kept_values.get(self.id, {}))
        functions.running[self] = None
        if self.flow.name in self.flow_names[1:]:
            functions.recursive[self] = None
        if history.left:
            functions.replaying[self] = None
        self.function.begin()

    def _standing(self, task: TaskState) -> Ending | None:
        """After a failure, a call is tried again unless the function went on from its end."""
        ending = ending_of(self.run, task)
        is_open = ending and (ending.status in ("failed", "cancelled") or task.ignored)
        return None if is_open and self._is_revived(task) else ending

    def _has_begun(self, call: TaskState) -> bool:
        return call.is_complete or any(
            task.attempt or task.asked or (task.is_touched and not task.hold)
            for task in (call, *self.run.walk(call))
        )

    def _is_revived(self, task: TaskState) -> bool:
        return self.functions.restorer.had_failed and task.id not in self.run.handled

    def _follow_source(self, stored: list[TaskState]) -> None:
        self.inherited: dict[str, deque[Any]] = {}
        self._of_source: dict[tuple[str, str], deque[TaskState]] = {}
        if (source := self.functions.source) is None:
            return
        if self.state.call is None:
            self.prior = source.run.tasks.get(self.id) if self.id else source.run.root
        elif (id := self.state.call.get("prior")) is not None:
            self.prior = source.run.tasks.get(id)
        if self.prior is None or (self.id and source.is_redone(self.prior)):
            return
        self._of_source, own = (
            source.calls_of(self.prior, stored),
            self.run.kept_values.get(self.id, {}),
        )
        for name, values in source.run.kept_values.get(self.prior.id, {}).items():
            self.inherited[name] = deque(values[len(own.get(name, ())) :])

    def drop(self) -> None:
        self.function.drop()
        self._leave_running()
        self.functions.dropped.append(self.function)

    def unlink(self) -> None:
        super().unlink()
        vars(self).pop("function", None)

    def _leave_running(self) -> None:
        self.functions.running.pop(self, None)
        self.functions.recursive.pop(self, None)
        self.functions.replaying.pop(self, None)

    def changed(self) -> PlanChanged:
        return PlanChanged(
            f"flow {self.flow.name!r} no longer fits run {self.run.run_id!r}, so nothing was run. "
            + FIXES,
            self.function.history.problems(self._new),
        )

    def called(self, id: str, name: str, work: Any) -> None:
        """On the function's own thread, for every call: new, stored or ended."""

    # What the function posts

    def take_call(self, made: Made) -> None:
        if self not in self.functions.running:
            return
        placed, run = self._placement(made), self.run
        self._given[made.id] = made.wanted.parameters
        self._note_heard(made)
        if not made.is_new:
            self._take_up(self.add(made.id, placed, 0))
            return
        if self in self.functions.replaying:
            self._new.append((made.key[0], made.wanted.parameters))
        prior = equal.popleft() if (equal := self._of_source.get(made.key)) else None
        run.add_call(made.id, self._description(made, placed, prior))
        self.scheduler.look_at(node := self.add(made.id, placed, 0))
        self._keep_from(prior, node)

    def _placement(self, made: Made) -> Placement:
        work, name = made.wanted.work, made.key[0]
        if (key := (name, id(work))) not in self._placements:
            # With the work, whose id must not pass to another.
            self._placements[key] = work, _placement_of(self.flow, name, work)
        return self._placements[key][1]

    def _description(
        self, made: Made, placed: Placement, prior: TaskState | None
    ) -> dict[str, Any]:
        call: dict[str, Any] = {"in": self.id, "name": made.key[0], "key": made.key[1]}
        step = {key: value for key, value in placed.outline.items() if value != made.key[0]}
        rests_on = self._rests_on[made.id][:_MOST_CITED]
        if after := sorted({task.call["name"] for task in rests_on if task.call} - {made.key[0]}):
            step["after"] = after
        if step:
            call["step"] = step
        if made.wanted.talk is not None:
            call["talk"] = made.wanted.talk
        if placed.inner is not None and placed.inner.outline["graph"]:
            call["graph"] = placed.inner.outline["graph"]
        if prior is not None and placed.inner is not None:
            call["prior"] = prior.id
        return call

    def _note_heard(self, made: Made) -> None:
        """A call rests on the results before it, and a failure before it has been dealt with."""
        tasks, earlier = self.run.tasks, self._latest
        if heard := [tasks[item.call.id] for item in made.heard if isinstance(item, Ending)]:
            follows = not earlier or any(self._rests_on.get(task.id) is earlier for task in heard)
            self._latest = heard if follows else [*heard, tasks[self._last_id]]
        self._rests_on[made.id], self._last_id = self._latest, made.id
        handled = [
            item if isinstance(item, str) else item.call.id
            for item in made.heard
            if isinstance(item, str) or item.status in ("failed", "cancelled")
        ]
        if made.is_new and handled:
            self.note({"handled": handled})

    def _take_up(self, node: Node) -> None:
        state = node.state
        if (is_revived := self._is_revived(state)) and state.ignored:
            node.record({"ignored": False})
        node.is_withdrawn = state.ignored
        if is_revived and state.group == self.kind and state.ended:
            node.record(changes.group_ended(None))
        self.functions.restorer.take_up(node, is_revived=is_revived)
        self.scheduler.look_at(node)

    def _keep_from(self, prior: TaskState | None, node: Node) -> None:
        source = self.functions.source
        if prior is not None and source is not None and (change := source.kept(prior)):
            node.record(change, [prior.record, *node.sources()])
            if "ended" in change:
                self.scheduler.settle(node, End.COMPLETED)

    def caught_up(self) -> None:
        self.functions.replaying.pop(self, None)

    def note(self, what: dict[str, Any]) -> None:
        self.journal.stage_for_run(names.RUN_FLOW, {"in": self.id, **what})

    def cancel_call(self, id: str) -> None:
        if (node := self.scheduler.nodes.get(id)) is None:
            return
        if not (node.state.is_new or node.state.ignored):
            node.record({"ignored": True})
        node.is_withdrawn = True
        self._look_below(node)

    def _look_below(self, node: Node) -> None:
        if node.end is None:
            self.scheduler.look_at(node)
            for member in node.members or ():
                self._look_below(member)

    def function_ended(self, output: Any, error: BaseException | None) -> None:
        if self not in self.functions.running:
            return
        if error is not None and is_interrupt(error):
            raise error
        if self.function.history.left:
            raise self.changed() from error
        for call in self.function.history.unmade():
            for task in (call.task, *self.run.walk(call.task)):
                if task.is_task and task.status not in ENDED:
                    self.journal.stage(TaskEntry(task, changes.cancelled()))
        self._leave_running()
        self.has_returned, self._output, self.error = True, output, error
        self._look_below(self)

    # For its members

    def parameters_of(self, member: Node) -> dict[str, Any]:
        given: dict[str, Any] = traits.shallow_copy(self._given[member.id])
        return given

    def rests_on(self, member: Node) -> list[TaskState]:
        tasks = self._rests_on[member.id]
        first = self._first_with.setdefault(id(tasks), member.state)
        is_cited = len(tasks) > _MOST_CITED and first is not member.state and first.record
        return [*([] if self.id else [self.state]), *([first] if is_cited else tasks)]

    def member_ended(self, member: Node) -> bool:
        if self in self.functions.running:
            self._ended[member] = self.functions.with_results[self] = None
        return not self.unended

    def deliver(self) -> None:
        ended, self._ended = self._ended, {}
        endings = [
            ending
            for node in ended
            if node.end is not None and (ending := ending_of(self.run, node.state))
        ]
        for ending in endings:
            del self._given[ending.call.id]
        if self in self.functions.running:
            self.function.deliver(endings)

    # Its end

    def visit(self) -> bool:
        if self.members is None or self.state.status != "pending":
            return super().visit()
        if not (self.has_returned or self.state.ended) and self.is_cancelled_call:
            self.functions.to_begin.pop(self, None)
            if self in self.functions.running:
                self.drop()
            self.has_returned = True
        if not self.unended and (self.has_returned or self.state.ended):
            self.close()
        return False

    @property
    def can_close_unvisited(self) -> bool:
        return bool(self.state.ended)

    def follow(self, prior: TaskState, restore: Any) -> bool:
        if (source := self.functions.source) is None or not prior.is_complete:
            return False
        is_same = self.state.basis == prior.basis and self.state.basis is not None
        if change := source.kept(prior) if is_same else None:
            self.functions.to_begin.pop(self, None)
            self.record(change, [prior.record])
        return bool(change)

    @property
    def stands(self) -> bool:
        return self.members is not None or super().stands

    def close(self) -> None:
        if not self.state.ended:
            self.record(self._ending(), [m.state for m in (self.members or ())[-_MOST_CITED:]])
        if self.state.ended:
            self.scheduler.settle(self, End[self.state.ended.upper()])

    def _ending(self) -> Change:
        is_cancel = type(self.error).__name__ == "CancelledError" and self.is_left_behind
        if self.is_cancelled_call or is_cancel:
            return changes.group_ended("lost")
        self.error = error = self.error or self._unheard_failure()
        if error is None:
            return changes.function_returned(self._output)
        if all(isinstance(leaf, Rejected) for leaf in leaves(error)):
            refusal = cast(Rejected, leaves(error)[0])
            action = "expire" if refusal.expired else "reject"
            return changes.function_rejected(
                {"action": action, "by": refusal.by, "note": refusal.note, "edits": {}}
            )
        failure = error.failure if isinstance(error, TaskFailed) else Failure.of(error)
        return {
            **changes.attempt_failed(failure),
            "error": errors.describe(error),
            **changes.failed(),
        }

    def _unheard_failure(self) -> BaseException | None:
        tasks = (self.run.tasks[id] for id in list(self.function.unheard))
        endings = (ending_of(self.run, task) for task in tasks)
        failed = [e for e in endings if e and e.status == "failed" and not e.cause.tolerated]
        return min(failed, key=lambda ending: ending.order).error() if failed else None

    def outcome(self) -> Any:
        note = (self.state.decided or {}).get("note")
        return {**Node.outcome(self), "note": note}


class FlowRoot(FlowStep, Root):
    """A run of a flow. Its calls are the run's own tasks."""

    def add_members(self) -> None:
        super().add_members()
        if self.run.status in ("queued", "failed"):
            self.journal.mark_running()

    def visit(self) -> bool:
        if self.has_returned and not self.unended:
            if self.error and all(isinstance(leaf, TaskFailed) for leaf in leaves(self.error)):
                # A task group's wrapping would read as a fault of the flow's own code.
                self.error = leaves(self.error)[0]
            change = self._ending()
            told = {name: value for name, value in change.items() if name in _OF_A_RESULT}
            self.journal.mark_running()
            self.journal.stage_for_run(names.RUN_RESULT, told)
            self.end = End[(change.get("ended") or "failed").upper()]
        return False

    def final_status(self) -> RunStatus:
        return RunStatus.WAITING if self.end is None else RunStatus(self.end.name.lower())

    def why_failed(self) -> tuple[str, BaseException | None]:
        error, failure = self.error, Failure(**(self.state.failure or {}))
        if not isinstance(error, TaskFailed):
            return f"in the flow's own code: {failure}", error
        node = self.scheduler.nodes.get(error.task_id)
        return f"at task {error.task_id!r}: {failure}", (node and node.error) or error


_OF_A_RESULT = ("output", "failure", "error", "decided")
