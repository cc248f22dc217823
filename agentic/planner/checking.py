"""The one check for a model's draft, an approver's edit, and the plan that is about to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.references import Reference
from agentic.plans.builtins import wait_for
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.tasks.definition import AnyDefinition, TaskDefinition

# The step that all others follow, and the event that it takes.
GATE = "_approval"
INVALID = "the plan is not valid"


@dataclass(frozen=True)
class Proposal:
    goal: str
    document: dict[str, Any]
    inputs: dict[str, Any]
    # How many replies it took, and what they cost together.
    attempts: int
    tokens: int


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
    if problems := [problem for step in steps for problem in _input_problems(step, valid)]:
        raise PlanError(INVALID, problems)
    return plan


def _input_problems(step: Step, inputs: dict[str, Any]) -> Iterator[Problem]:
    """Without this, a bad input would show only at its step, after earlier ones took effect."""
    if not isinstance(step.work, TaskDefinition):
        return
    unknown: list[strict_json.Path] = []

    def filled(value: Any, path: strict_json.Path) -> Any:
        if isinstance(value, dict):
            return {key: filled(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, Reference):
            return value
        if value.field == "input" and len(value.leading_keys) == len(value.operations):
            found: Any = inputs
            try:
                for key in value.leading_keys:
                    found = found[key]
                return found
            except (LookupError, TypeError):
                raise InputError(INVALID, [Problem("", f"there is no {value!r}")]) from None
        unknown.append(path)
        return None

    try:
        parameters = filled({k: v for k, v in step.template.items() if k != step.fanned}, ())
        if step.fanned:
            parameters[step.fanned] = None
            unknown.append((step.fanned,))
        valid = step.work.input_validator.validate(parameters, skip=unknown)
        if not unknown:
            step.work.function.hints.load_parameters(valid)
    except InputError as error:
        for problem in error.problems:
            yield Problem(f"{step.id}.{problem.path}".rstrip("."), problem.message)
