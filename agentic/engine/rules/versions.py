"""Versioned input schemas: bringing what a waiting run has stored up to today's shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.engine.parameters import Resolved
from agentic.errors import InputError, PlanChanged, Problem
from agentic.inputs.references import as_template
from agentic.inputs.traits import shallow_copy
from agentic.journal import names
from agentic.journal.state import RunState
from agentic.plans.blueprint import Blueprint
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.state import TaskState

if TYPE_CHECKING:
    from agentic.engine.start import Start

Upgrade = Callable[[dict[str, Any], int], Any]


def _upgraded(upgrade: Upgrade, value: Mapping[str, Any], old: int, new: int) -> dict[str, Any]:
    """`upgrade(value, version)` takes a value from that version to the next."""
    current = dict(value)
    for version in range(old, new):
        current = as_template(
            upgrade(as_template(current, "the input"), version), "the result of upgrade"
        )
        if not isinstance(current, dict):
            raise InputError("upgrade must return the new input as a dict")
    return current


def upgrade_inputs(blueprint: Blueprint, state: RunState) -> dict[str, Any]:
    """A stored run's inputs, as the plan's version takes them."""
    plan, inputs = blueprint.plan, shallow_copy(state.root.parameters)
    if state.version == plan.version:
        return inputs
    summary = (
        f"run {state.run_id!r} has inputs of version {state.version}, "
        f"and the plan takes version {plan.version}"
    )
    if state.version > plan.version:
        raise PlanChanged(f"{summary}; resume it with the newer code")
    try:
        if plan.upgrade is not None:
            inputs = _upgraded(plan.upgrade, inputs, state.version, plan.version)
        valid: dict[str, Any] = blueprint.validate_inputs(inputs)
    except Exception as error:
        problems = error.problems if isinstance(error, InputError) else [Problem("", repr(error))]
        fix = "Plan(upgrade=) must convert them, as upgrade(inputs, version)"
        raise PlanChanged(f"{summary}. {fix}", problems) from error
    return valid


def upgrade_task(start: Start, given: dict[str, Any], resolved: Resolved) -> dict[str, Any]:
    """The parameters for a task whose version is not the one that the run has stored for it."""
    state, definition = start.node.state, start.definition
    options, old = definition.options, state.version
    if state.basis is None and start.node.parent.is_in_flow:
        old = options.version  # Today's code has made the call.
    elif state.basis is None:
        old = start.node.run.first_graph.get(names.step_path(state.id), {}).get("version", 1)
    start.known["version"] = options.version
    if options.upgrade is None or old >= options.version:
        return given
    # What the old version was given is old. Anything else may be wired for the new one already.
    as_new = None if state.basis == resolved.basis else _valid(definition, given, resolved)
    try:
        upgraded = _upgraded(options.upgrade, given, old, options.version)
    except Exception:
        if as_new is None:
            raise
        return given
    if as_new is not None:
        if _valid(definition, upgraded, resolved) in (None, as_new):
            return given
        start.doubt = (
            f"The parameters of {state.id} fit version {options.version} both as they are and "
            f"upgraded from version {old}. These are the upgraded ones. Are they right?"
        )
    start.known["upgraded"], start.known["edits"] = upgraded, {}
    return upgraded


def _valid(definition: AnyDefinition, given: dict[str, Any], resolved: Resolved) -> str | None:
    """The validated parameters as comparable text, or None if they are not valid."""
    try:
        valid = definition.input_validator.validate(given, skip=resolved.secrets_in(given))
    except InputError:
        return None
    return strict_json.canonical(valid)


def is_same_once_upgraded(definition: AnyDefinition, task: TaskState, resolved: Resolved) -> bool:
    """Whether a completed task's new parameters are just its old ones in the new shape."""
    options = definition.options
    if options.upgrade is None or task.version >= options.version:
        return False
    if task.edits:
        return True  # What it ran with was a person's, so there is nothing to compare.
    old = _upgraded(options.upgrade, task.parameters, task.version, options.version)
    skip, validate = resolved.secrets_in(resolved.values), definition.input_validator.validate
    then, now = (validate(parameters, skip=skip) for parameters in (old, resolved.values))
    now = definition.function.hints.with_drawn(now, then, settled=now)
    return strict_json.canonical(then) == strict_json.canonical(now)
