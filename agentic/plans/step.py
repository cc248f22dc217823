"""`Step`: one node of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from agentic.arguments import is_count
from agentic.errors import InputError, PlanError, Problem
from agentic.files.references import PickledBytes, refuse_spelled_out
from agentic.inputs.references import (
    Carry,
    Each,
    Reference,
    as_template,
    find,
    has_placeholder,
)
from agentic.inputs.values import json_problems
from agentic.plans.builtins import Builtin, Choose
from agentic.strict_json import format_path
from agentic.tasks.definition import AnyDefinition, TaskDefinition

if TYPE_CHECKING:
    from agentic.plans.plan import Plan


class Edge(IntEnum):
    """How much a step needs of another. Of two edges between the same steps, the higher holds."""

    OUTCOME = 0  # that it has ended
    DEFAULTED = 1  # that it has completed, or was left out
    REQUIRED = 2  # that it has completed


@dataclass(frozen=True)
class Loop:
    predicate: Callable[[Any], Any]
    limit: int


class Step:
    """One node of a plan. Made by `plan.add`."""

    def __init__(
        self, plan: Plan, id: str, work: AnyDefinition | Plan | Builtin, parameters: dict[str, Any]
    ) -> None:
        self.plan = plan
        """The plan that it belongs to."""
        self.id = id
        """Its name in the plan."""
        self.work = work
        """Internal: what it runs."""
        self.description = work.description if isinstance(work, TaskDefinition) else ""
        """What it does, for people and planners."""
        # The parameters as JSON with references. `each` and `carry` are noted and unwrapped.
        self.template: dict[str, Any] = {}
        """Internal: its parameters, as JSON with references."""
        self.fanned: str | None = None
        """Internal: the parameter that `each` fills."""
        self.fan_key: str | None = None
        """Internal: the field that names each item."""
        self.carried: str | None = None
        """Internal: the parameter that `carry` fills."""
        self.loop: Loop | None = None
        """Internal: how it repeats."""
        self.is_optional = False
        """Internal: whether its sub-plan completes without it."""
        self.conditions: list[Reference] = []
        """Internal: the references in `when`."""
        self.predecessors: list[Reference] = []
        """Internal: the steps in `after`."""
        self.problems: list[Problem] = []
        """Internal: what is wrong with its definition."""
        if isinstance(work, Builtin):
            parameters = {**parameters, **work.arguments}
        for name, value in parameters.items():
            if not name.isascii() and json_problems(name):
                raise PlanError(f"step {id!r}: decode the parameter name {name!a} as valid Unicode")
            try:
                self.template[name] = self._as_template(name, value)
            except InputError as error:
                self.template[name] = None
                self.problems += [self._placed(name, problem) for problem in error.problems]
        self._bytes = PickledBytes.of(self.template)

    def _placed(self, name: str, problem: Problem) -> Problem:
        path = problem.path if problem.path.startswith(name) else f"{name} {problem.path}".strip()
        return Problem(f"{self.id}.{path}", problem.message)

    def _as_template(self, name: str, value: Any) -> Any:
        if isinstance(value, Each):
            if self.fanned is not None:
                raise InputError("a step takes one each(); for two, fan out over a sub-plan")
            self.fanned, self.fan_key = name, value.key
            if isinstance(value.items, list):
                return [self._as_value(name, item) for item in value.items]
            if not isinstance(value.items, Reference):
                kind = type(value.items).__name__
                raise InputError(f"each() takes a list or a reference to one, not a {kind}")
            return value.items
        if isinstance(value, Carry):
            if self.carried is not None:
                raise InputError("a step takes one carry(); carry a dict to pass on more")
            self.carried = name
            value = value.first
        return self._as_value(name, value)

    def _as_value(self, name: str, value: Any) -> Any:
        for path, found in find(value, Step | Each | Carry):
            fix = (
                f"is a step; for its result write {found.id}.output"
                if isinstance(found, Step)
                else "each() and carry() must be a whole parameter, not a part of one"
            )
            raise InputError(fix, [Problem(format_path((name, *path)), fix)])
        if isinstance(self.work, TaskDefinition) and not has_placeholder(value):
            dumped = self.work.function.hints.dump_parameter(name, value)
            refuse_spelled_out(dumped, name)
            return dumped
        return as_template(value, name)

    @property
    def output(self) -> Reference:
        """A reference to its output. Index it for a part."""
        return Reference(self.id, "output", plan=self.plan)

    @property
    def outcome(self) -> Reference:
        """`{status, output, failure, note}`, ready once the step has ended in any way."""
        return Reference(self.id, "outcome", plan=self.plan)

    @property
    def decision(self) -> Reference:
        """None, or a person's `{action, by, note, edits}`. It is ready when `outcome` is."""
        return Reference(self.id, "decision", plan=self.plan)

    def after(self, *steps: Step) -> Step:
        """Start only once these have completed."""
        for step in steps:
            if not isinstance(step, Step):
                raise PlanError(
                    f"step {self.id!r}: after() takes steps that plan.add returned, not "
                    f"{step!r}; for a list write after(*steps)"
                )
        self.predecessors += [step.output for step in steps]
        return self._changed()

    def when(self, condition: Reference) -> Step:
        """Run only if the value is truthy; otherwise the step is skipped."""
        if not isinstance(condition, Reference):
            raise PlanError(
                f"step {self.id!r}: when() takes a reference, as in "
                'when(order.output["total"].apply(lambda total: total > 100))'
            )
        self.conditions.append(condition)
        return self._changed()

    def until(self, predicate: Callable[[Any], Any], limit: int = 100) -> Step:
        """Repeat until `predicate(output)`. Reaching `limit` rounds without that fails."""
        if not callable(predicate) or iscoroutinefunction(predicate) or not is_count(limit):
            raise PlanError(
                f"step {self.id!r}: until() takes a sync function and a limit of 1 or "
                'more, as in until(lambda output: output["done"], limit=10)'
            )
        self.loop = Loop(predicate, limit)
        return self._changed()

    def optional(self) -> Step:
        """Its sub-plan completes without it after a rejection, skip or tolerated failure."""
        self.is_optional = True
        return self._changed()

    def _changed(self) -> Step:
        self.plan.revision += 1
        return self

    def __repr__(self) -> str:
        return f"<Step {self.id!r}>"

    @property
    def task_name(self) -> str:
        """The name of the task, sub-plan or built-in that it runs."""
        return self.work.kind if isinstance(self.work, Builtin) else self.work.name

    @property
    def definitions(self) -> list[AnyDefinition]:
        """The task definitions that it may call."""
        if isinstance(self.work, Choose):
            return list(self.work.tools.values())
        return [self.work] if isinstance(self.work, TaskDefinition) else []

    def references(self) -> Iterator[tuple[Reference, Edge]]:
        """Every reference in it, with the edge that it makes."""
        return _references([self.template, *self.conditions, *self.predecessors], Edge.REQUIRED)


def _references(template: Any, at_most: Edge) -> Iterator[tuple[Reference, Edge]]:
    for _, reference in find(template, Reference):
        edge = Edge.DEFAULTED if reference.has_default else at_most
        if reference.field == "value":
            yield from _references(reference.operations[0][1], edge)
        else:
            yield reference, Edge.OUTCOME if reference.field in ("outcome", "decision") else edge
        for name, argument in reference.operations:
            if name == "default":
                yield from _references(argument, Edge.DEFAULTED)
