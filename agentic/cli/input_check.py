"""Refuses, before a run is stored, the inputs that one of its steps is sure to refuse."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from agentic.errors import InputError, Problem
from agentic.inputs.references import Reference
from agentic.tasks.definition import TaskDefinition

if TYPE_CHECKING:
    from agentic.inputs.validator import InputValidator
    from agentic.plans.blueprint import Blueprint
    from agentic.plans.plan import Plan
    from agentic.plans.step import Step


def refuse_unfit(plan: Plan, inputs: dict[str, Any]) -> None:
    """For a plan with no `inputs=` schema, where only the parameters say what fits."""
    if plan.input_validator is not None:
        return
    problems = [
        Problem(name + below, f"{message} (step {step!r} takes it)")
        for name, below, message, step in _misfits(plan.blueprint(), inputs)
    ]
    if problems:
        raise InputError(f"the input of plan {plan.name!r} is not valid", problems)


# The input's name, the path below it, what is wrong, and the step.
_Misfit = tuple[str, str, str, str]


def _misfits(blueprint: Blueprint, inputs: dict[str, Any]) -> Iterator[_Misfit]:
    conditional: set[str] = set()
    for id, placed in blueprint.placements.items():
        step = placed.step
        if step.conditions or not conditional.isdisjoint(placed.edges):
            conditional.add(id)
            continue
        names = dict(_taken_directly(step, inputs))
        # An item that does not fit fails only its own task.
        if (items := names.pop(step.fanned or "", None)) and not isinstance(inputs[items], list):
            yield items, "", "must be an array", id
        values = {parameter: inputs[name] for parameter, name in names.items()}
        if isinstance(step.work, TaskDefinition):
            found = _refused(step.work.input_validator, step, values)
        elif placed.inner is None:
            continue
        elif validator := placed.inner.plan.input_validator:
            found = _refused(validator, step, values)
        else:
            found = _misfits(placed.inner, values)
        for parameter, below, message, _ in found:
            yield names[parameter], below, message, id


def _taken_directly(step: Step, inputs: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for parameter, value in step.template.items():
        if isinstance(value, Reference) and value.field == "input":
            kinds = [kind for kind, _ in value.operations]
            if kinds in (["key"], ["key", "default"]) and value.operations[0][1] in inputs:
                yield parameter, value.operations[0][1]


def _refused(validator: InputValidator, step: Step, values: dict[str, Any]) -> Iterator[_Misfit]:
    if not values:
        return
    unknown = [(name,) for name in step.template if name not in values]
    try:
        validator.validate(dict.fromkeys(step.template) | values, skip=unknown)
    except InputError as error:
        for problem in error.problems:
            name = problem.path.replace("[", ".").partition(".")[0]
            if name in values:
                yield name, problem.path.removeprefix(name), problem.message, step.id
