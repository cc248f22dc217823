"""The one check for a model's draft, an approver's edit, and the plan that is about to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.references import Reference, find
from agentic.journal import names
from agentic.planner.conditions import COMPARISONS, comparisons_in, shape_of, why_not_comparable
from agentic.planner.wording import describe
from agentic.plans.builtins import wait_for
from agentic.plans.check import blanked
from agentic.plans.document_values import Findings, Values
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.tasks.definition import AnyDefinition, TaskDefinition

# The step that all others follow, and the event that it takes.
GATE = names.PLANNER_GATE
INVALID = "the plan is not valid"


@dataclass(frozen=True)
class Proposal:
    """A model's draft of a plan, which has passed validation."""

    goal: str
    """What the plan is to achieve."""
    document: dict[str, Any]
    """The plan document."""
    inputs: dict[str, Any]
    """The inputs that it will run with."""
    attempts: int
    """How many replies it took."""
    tokens: int
    """What all the replies cost together."""

    def __str__(self) -> str:
        return describe(self.document, self.inputs, {})


def checked_plan(
    document: dict[str, Any], inputs: dict[str, Any], catalog: Mapping[str, AnyDefinition]
) -> Plan:
    """The plan behind its gate. Raises `PlanError` with every problem."""
    plan = Plan.from_document(strict_json.copy(document), catalog, trusted=False)
    steps = list(plan.steps.values())
    gate = plan.add(GATE, wait_for(GATE))
    for step in steps:
        step.after(gate)
    try:
        valid = plan.blueprint().validate_inputs(inputs)
    except InputError as error:
        raise PlanError(INVALID, error.problems) from None
    if problems := {str(p): p for p in _Scope(plan, document, valid).problems()}:
        raise PlanError(INVALID, list(problems.values()))
    return plan


class _Scope:
    """A plan with its inputs, in which a `Shape` stands for what only the run will have.

    Without this, a bad input would show only at its step, after earlier ones took effect.
    """

    def __init__(self, plan: Plan, document: dict[str, Any], inputs: dict[str, Any]) -> None:
        self._plan, self._nodes, self._inputs = plan, document["steps"], inputs
        self._values = Values(plan, self._nodes, Findings(), trusted=False)

    def problems(self) -> Iterator[Problem]:
        for id, node in self._nodes.items():
            step = self._plan.steps[id]
            try:
                if "when" in node:
                    yield from self._condition_problems(id, node["when"])
                for parameters in self._calls(step):
                    if isinstance(step.work, TaskDefinition):
                        _check_call(step.work, parameters)
                    elif isinstance(step.work, Plan) and step.work.input_validator is None:
                        for problem in _Scope(step.work, node["plan"], parameters).problems():
                            yield Problem(f"{id}/{problem.path}", problem.message)
            except InputError as error:
                for problem in error.problems:
                    yield Problem(f"{id}.{problem.path}".rstrip("."), problem.message)
            except RuledOut as error:
                yield Problem(id, str(error))

    def _condition_problems(self, id: str, condition: dict[str, Any]) -> Iterator[Problem]:
        for node in comparisons_in(condition):
            subject = self._values.value(node, ())
            for name in (name for name in COMPARISONS if name in node):
                operand = self._filled(self._values.value(node[name], ()))
                if why := why_not_comparable(self._filled(subject), name, operand):
                    yield Problem(f"{id}.when", f"{subject!r}: {why}")

    def _calls(self, step: Step) -> list[dict[str, Any]]:
        """The parameters for each item of a fan-out, or for the step's one call."""
        parameters = self._filled(step.template)
        if step.fanned is None:
            return [parameters]
        items = parameters[step.fanned]
        items = items if isinstance(items, list) else [shape_of(items).item()]
        return [parameters | {step.fanned: item} for item in items]

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, Reference):
            return value
        if value.field not in ("input", "output") or len(value.leading_keys) < len(
            value.operations
        ):
            return Shape(None)
        found: Any = self._inputs
        if value.field == "output":
            found = self._plan.blueprint().output_shape.child(value.source)
        for key in value.leading_keys:
            if isinstance(found, Shape):
                found = found.child(key)
            elif isinstance(found, dict) and str(key) in found:
                found = found[str(key)]
            elif isinstance(found, list) and key in range(-len(found), len(found)):
                found = found[int(key)]
            else:
                raise RuledOut(f"there is no {value!r}")
        return found


def _check_call(task: AnyDefinition, parameters: dict[str, Any]) -> None:
    unknown = dict(find(parameters, Shape))
    for path, offered in unknown.items():
        with suppress(RuledOut):
            if why := offered.mismatch(reduce(Shape.child, path, Shape(task.input_schema))):
                raise InputError(INVALID, [Problem(strict_json.format_path(path), why)])
    valid = task.input_validator.validate(blanked(parameters, Shape), skip=list(unknown))
    if not unknown:
        task.function.hints.load_parameters(valid)
