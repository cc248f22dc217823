"""A plan as a group of its steps: a sub-plan, or the run's own."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentic.engine.flows.functions import Functions
from agentic.engine.node import End, Node
from agentic.engine.parameters import NotReady, Resolved
from agentic.engine.rules.family import Family
from agentic.engine.steps.group import Group
from agentic.inputs.references import Reference, secret_paths, with_secrets_at
from agentic.inputs.transformer import LEFT_OUT, InputTransformer
from agentic.journal import undoing
from agentic.journal.writer import IdleStatus
from agentic.plans.step import Edge
from agentic.strict_json import canonical
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import RunStatus

if TYPE_CHECKING:
    from agentic.engine.scheduler import Scheduler
    from agentic.journal.writer import Journal
    from agentic.plans.blueprint import Blueprint


def output_of(source: Node) -> Any:
    if source.end is End.COMPLETED:
        return source.state.output
    if source.end is End.LEFT_OUT:
        return LEFT_OUT
    raise NotReady(source.id)


class SubPlan(Group, kind="plan"):
    # Its members, by the ids that its own plan gave them.
    steps: dict[str, Node]

    @cached_property
    def blueprint(self) -> Blueprint:
        assert self.placed.inner is not None
        return self.placed.inner

    def plan_members(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        return values, [f"{self.id}/{id}" for id in self.blueprint.placements]

    def accept(self, resolved: Resolved, prior: TaskState) -> Change:
        """Given the same as before, it keeps what its type's validators and factories gave then."""
        given, validator = resolved.values, self.blueprint.plan.input_validator
        if validator is None:
            return {"parameters": self.blueprint.validate_inputs(given)}
        if prior.group == self.kind and prior.basis in (resolved.basis, None):
            stored = with_secrets_at(prior.parameters, prior.secrets)
            what, skip = f"the input of step {self.id!r}", secret_paths(given)
            # 0.1.0 stored no basis, and only what the schema made of the parameters.
            kept = validator.validate(stored if prior.basis else given, what=what, skip=skip)
            if prior.basis or canonical(kept) == canonical(stored):
                return {"parameters": kept, "basis": resolved.basis}
        return {"parameters": self.blueprint.validate_inputs(given), "basis": resolved.basis}

    def add_members(self) -> None:
        blueprint, prefix = self.blueprint, f"{self.id}/" if self.id else ""
        self.has_secrets |= blueprint.has_secrets
        self.has_ttl |= blueprint.has_ttl
        self.escalated |= blueprint.plan.escalate
        self.steps = steps = {}
        dependents: dict[str, list[tuple[Node, Edge]]] = {}
        for id, placed in blueprint.placements.items():
            node = steps[id] = self.add(prefix + id, placed, 0)
            node.dependents = dependents[id] = []
            node.needs = [(steps[need], edge) for need, edge in placed.edges.items()]
            node.unmet = len(placed.edges)
            for need, edge in placed.edges.items():
                dependents[need].append((node, edge))
            if not node.unmet:
                self.scheduler.look_at(node)

    def unlink(self) -> None:
        super().unlink()
        self.steps = {}

    def parameters_of(self, member: Node) -> dict[str, Any]:
        values: dict[str, Any] = self.evaluate(member.placed.step.template)
        return values

    def evaluate(self, template: Any) -> Any:
        return InputTransformer(self._look_up).transform(template)

    def _look_up(self, reference: Reference) -> Any:
        if reference.field == "input":
            return self.values
        source = self.steps[reference.source]
        if reference.field == "output":
            return output_of(source)
        if source.end is None:
            raise NotReady(source.id)
        return source.decision() if reference.field == "decision" else source.outcome()

    def decision(self) -> Any:
        """That of the task which it ended like, unless it completed."""
        return self.state.decided or self._worst_task().state.decided

    def member_ends(self) -> set[End]:
        ends = {
            member.end
            for member in self.deciding_members
            if member.end is not None
            and not (member.placed.step.is_optional and End.COMPLETED < member.end < End.BLOCKED)
        }
        if End.COMPLETED in ends and not self.state.dropped:
            # A branch not taken spoils a sub-plan no more than it does a run.
            ends.discard(End.LEFT_OUT)
        return ends


class Root(SubPlan):
    """The run's own steps. It has no place in a plan, and its parameters are the run's inputs."""

    def __init__(self, blueprint: Blueprint, journal: Journal, scheduler: Scheduler) -> None:
        self.blueprint, self.journal, self.scheduler = blueprint, journal, scheduler
        self.state, self.id, self.members = journal.state.root, "", []
        self.has_secrets, self.has_ttl, self.escalated = False, False, frozenset()
        self.family = Family(journal.store, journal.state)
        self.is_in_flow, self.functions = False, Functions(journal.state.patched)

    def member_ended(self, member: Node) -> bool:
        return False

    def unlink(self) -> None:
        super().unlink()
        self.scheduler.unlink()
        self.functions.unlink()

    def final_status(self) -> RunStatus:
        return self.scheduler.final_status(self)

    def idle_as(self, status: RunStatus, due_ms: int | None, held: Collection[str]) -> IdleStatus:
        """Where the run stands, if its steps come to this status."""
        if self.run.may_undo and status in (RunStatus.FAILED, RunStatus.REJECTED):
            told = {"where": self.why_failed()[0]} if status is RunStatus.FAILED else {}
            if "then" in (payload := undoing.ending(self.run, str(status), **told)):
                return IdleStatus(RunStatus.UNDOING, self.run.updated_ms, (), payload)
        return IdleStatus(status, due_ms, held)

    def why_failed(self) -> tuple[str, BaseException | None]:
        """Where the run failed, in words, and the exception behind that."""
        failed = [*self.scheduler.failed]
        first = next((node for node in failed if node.error), failed[0])
        others = f" ({len(failed) - 1} more failed too)" if failed[1:] else ""
        return f"at task {first.id!r}{others}: {Failure(**first.state.failure or {})}", first.error
