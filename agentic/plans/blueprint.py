"""A checked plan in the form that runs use. It is made once and shared by them all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.references import names_secret, secret_paths
from agentic.inputs.values import json_problems
from agentic.plans.builtins import Builtin, Choose
from agentic.plans.check import PlanChecker
from agentic.plans.resolver import DependencyResolver
from agentic.plans.step import Edge, Step
from agentic.tasks.definition import TaskDefinition
from agentic.text import closest

if TYPE_CHECKING:
    from agentic.plans.plan import Plan

# Plans are checked, run and read by recursion, for which Python has little room.
MAX_DEPTH = 50
_TOO_DEEP = f"sub-plans nest at most {MAX_DEPTH} deep; chain them as steps, or repeat with until()"


class Placement:
    """A step with its place in the graph."""

    def __init__(self, step: Step, inner: Blueprint | None) -> None:
        self.step = step
        self.inner = inner
        self.edges: dict[str, Edge] = {}
        self.outcomes_read: set[str] = set()
        self.reads_input = False
        self.references = list(step.references())
        for reference, edge in self.references:
            if reference.field == "input":
                self.reads_input = True
                continue
            self.edges[reference.source] = max(edge, self.edges.get(reference.source, edge))
            if edge is Edge.OUTCOME:
                self.outcomes_read.add(reference.source)
        # From the outside in: a fan-out of loops of sub-plans has all three.
        self.layers = (
            *(["each"] if step.fanned else []),
            *(["until"] if step.loop else []),
            inner.plan.kind if inner else "task",
        )
        innermost = step.work.kind if isinstance(step.work, Builtin) else self.layers[-1]
        # The engine's class for each layer.
        self.kinds = (*self.layers[:-1], innermost)

    @cached_property
    def has_once(self) -> bool:
        if self.inner is not None:
            return self.inner.has_once
        return any(definition.options.once for definition in self.step.definitions)

    @cached_property
    def has_effect(self) -> bool:
        """It has a task with `once` or an undo, which fresh evidence must not repeat."""
        if self.inner is not None:
            return self.has_once or any(p.has_effect for p in self.inner.placements.values())
        return any(definition.options.has_effect for definition in self.step.definitions)

    @cached_property
    def outline(self) -> dict[str, Any]:
        step = self.step
        entry = {
            "task": step.task_name,
            "after": list(self.edges),
            "description": step.description,
            "layers": list(self.layers) if self.layers != ("task",) else None,
        }
        if isinstance(step.work, Choose):
            tools = step.work.tools.values()
            entry["tool_tags"] = sorted({tag for tool in tools for tag in tool.options.tags})
        options = step.work.options.summary() if isinstance(step.work, TaskDefinition) else {}
        return {key: value for key, value in entry.items() if value} | options


class Blueprint:
    def __init__(
        self, plan: Plan, enclosing: tuple[Plan, ...] = (), *, check_parameters: bool = True
    ) -> None:
        self.plan = plan
        self._revision = plan.revision
        problems: list[Problem] = []
        placements = {
            step.id: Placement(step, self._inner(step, (*enclosing, plan), problems))
            for step in plan.steps.values()
        }
        resolver = DependencyResolver({id: placed.edges for id, placed in placements.items()})
        try:
            order = resolver.order()
        except PlanError as error:
            problems += error.problems
            order = list(placements)
        self.placements = {id: placements[id] for id in order}
        self._inners = [placed.inner for placed in placements.values() if placed.inner]
        self.depth: int = max((inner.depth + 1 for inner in self._inners), default=0)
        checker = PlanChecker(self)
        problems += checker.problems(parameters=check_parameters)
        # What is stored of the plan, so that its runs can be read without the code.
        graph = {path: placed.outline for path, placed in self.walk()}
        self.outline: dict[str, Any] = {"goal": plan.goal, "graph": graph}
        if plan.kind == "flow":
            self.outline["flow"] = True
        problems += json_problems(self.outline)
        if problems:
            raise PlanError(f"plan {plan.name!r} is not valid", dict.fromkeys(problems))
        self.output_shape = checker.output_shape()
        self.input_shapes = checker.input_shapes
        self.secret_inputs = checker.secret_inputs()
        self.plans: list[Plan] = [plan, *(p for inner in self._inners for p in inner.plans)]
        everything = [placed.step for _, placed in self.walk()]
        templates = [step.template for step in everything]
        self.has_secrets = bool(self.secret_inputs) or any(map(names_secret, templates))
        definitions = [d for step in everything for d in step.definitions]
        # What a flow will call is not known.
        self.has_flow = any(each.kind == "flow" for each in self.plans)
        self.has_once = self.has_flow or any(d.options.once for d in definitions)
        self.has_ttl = any(d.options.ttl for d in definitions)

    @staticmethod
    def _inner(
        step: Step, enclosing: tuple[Plan, ...], problems: list[Problem]
    ) -> Blueprint | None:
        if isinstance(step.work, TaskDefinition | Builtin):
            return None
        if step.work in enclosing:
            problems.append(Problem(step.id, "a plan cannot contain itself; repeat with until()"))
            return None
        try:
            if len(enclosing) <= MAX_DEPTH:
                # One that was checked before has not counted these plans around it.
                inner = step.work.blueprint(enclosing)
                if len(enclosing) + inner.depth <= MAX_DEPTH:
                    return inner
        except PlanError as error:
            problems += [Problem(f"{step.id}/{p.path}", p.message) for p in error.problems]
            return None
        problems.append(Problem(step.id, _TOO_DEEP))
        return None

    @property
    def is_current(self) -> bool:
        return self._revision == self.plan.revision and all(b.is_current for b in self._inners)

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Placement]]:
        """Every step at every depth, with its path, such as `deploy/probe`."""
        for id, placed in self.placements.items():
            yield prefix + id, placed
            if placed.inner:
                yield from placed.inner.walk(f"{prefix}{id}/")

    @cached_property
    def needed_inputs(self) -> dict[str, str]:
        """The inputs that steps read whatever happens, each with the first such step."""
        needed: dict[str, str] = {}
        conditional: set[str] = set()
        for id, placed in self.placements.items():
            if placed.step.conditions or not conditional.isdisjoint(placed.edges):
                conditional.add(id)
                continue
            for reference, edge in placed.references:
                if reference.field == "input" and edge is Edge.REQUIRED and reference.leading_keys:
                    needed.setdefault(str(reference.leading_keys[0]), id)
        return needed

    def validate_inputs(self, inputs: dict[str, Any]) -> Any:
        what = f"the input of plan {self.plan.name!r}"
        if problems := self.secret_inputs.problems(inputs):
            raise InputError(f"{what} is not valid", problems)
        if self.plan.input_validator is not None:
            inputs = self.plan.input_validator.accept(inputs, what=what, skip=secret_paths(inputs))
        unused = [name for name in inputs if name not in self.needed_inputs]
        problems = [
            Problem(name, f"is missing, and step {step!r} reads it{_mistyped(name, unused)}")
            for name, step in self.needed_inputs.items()
            if name not in inputs
        ]
        if problems:
            raise InputError(f"{what} is not valid", problems)
        return inputs


def _mistyped(name: str, given: list[str]) -> str:
    close = closest(name, given)
    return "" if close is None else f"; is {close!r} a misspelling of it?"
