"""What can be known to be wrong with a plan's parameters before it runs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from agentic.errors import InputError, Problem
from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.references import Reference, Secret, find
from agentic.inputs.secret_places import SecretPlaces
from agentic.inputs.typed_validator import TypedValidator
from agentic.inputs.validator import InputValidator
from agentic.plans.builtins import SUBJECT, Ask, Choose, Sleep, WaitFor
from agentic.plans.secret_check import SecretChecker
from agentic.plans.step import Step
from agentic.strict_json import Path, format_path
from agentic.tasks.definition import TaskDefinition
from agentic.text import suggest

if TYPE_CHECKING:
    from agentic.plans.blueprint import Blueprint, Placement

_UNKNOWN = Shape(None)


class PlanChecker:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._plan = blueprint.plan
        # For each input that a parameter takes as it is, what that parameter accepts.
        self.input_shapes: dict[str, Shape] = {}
        # Steps that call the same functions ask the same questions.
        self._shape_of = cache(_shape_of)
        self._child = cache(Shape.child)
        self._why_not = cache(Shape.mismatch)
        self._required = cache(self._required_by)
        self._secrets = SecretChecker(self._shape, self._member_output)

    def problems(self, *, parameters: bool) -> list[Problem]:
        problems: list[Problem] = []
        for placed in self._blueprint.placements.values():
            problems += placed.step.problems
            problems += self._reference_problems(placed)
            if placed.step.carried and not placed.step.loop:
                problems.append(Problem(placed.step.id, "carry() needs a loop; add .until(...)"))
            if parameters:
                problems += self._parameter_problems(placed)
            problems += self._secrets.problems(placed, literals=parameters)
        return problems

    def secret_inputs(self) -> SecretPlaces:
        """Once `problems` has looked at every step."""
        declared = [self._plan.input_validator.secrets] if self._plan.input_validator else []
        return SecretPlaces.joined([*declared, *self._secrets.inputs])

    def output_shape(self) -> Shape:
        if (definition := getattr(self._plan, "definition", None)) is not None:
            return _shape_of(definition.output_validator)
        return Shape.object_of({id: self._output(id) for id in self._blueprint.placements})

    def _output(self, step_id: str) -> Shape:
        placed = self._blueprint.placements.get(step_id)
        if placed is None:
            return _UNKNOWN
        shape = self._member_output(placed)
        return Shape.list_of(shape) if placed.step.fanned else shape

    def _member_output(self, placed: Placement) -> Shape:
        work = placed.step.work
        if placed.inner is not None:
            return placed.inner.output_shape
        if isinstance(work, TaskDefinition):
            return self._shape_of(work.output_validator)
        if isinstance(work, Ask | WaitFor):
            return self._shape_of(work.validator)
        return _UNKNOWN

    def _shape(self, reference: Reference) -> Shape:
        """What the reference can be. Raises `RuledOut` for a key that cannot exist."""
        if reference.field == "value":
            return _UNKNOWN
        if reference.field == "input":
            shape = self._shape_of(self._plan.input_validator)
        elif reference.field == "output":
            shape = self._output(reference.source)
        elif reference.field == "decision":
            placed = self._blueprint.placements.get(reference.source)
            made = Shape.object_of(dict.fromkeys(("action", "by", "note", "edits"), _UNKNOWN))
            shape = Shape.list_of(made) if placed is not None and placed.step.fanned else made
        else:
            placed = self._blueprint.placements.get(reference.source)
            fields = dict.fromkeys(("status", "output", "failure", "note"), _UNKNOWN)
            fanned = placed is not None and placed.step.fanned
            item = Shape.object_of({**fields, "key": _UNKNOWN} if fanned else fields)
            shape = Shape.list_of(item) if fanned else item
        for name, argument in reference.operations:
            if name != "key":
                return _UNKNOWN
            shape = self._child(shape, argument)
        return shape

    def _reference_problems(self, placed: Placement) -> Iterator[Problem]:
        step = placed.step
        for reference, _ in placed.references:
            if reference.plan is not None and reference.plan is not self._plan:
                fix = "pass it in as a parameter of the sub-plan, and read that plan's input"
                yield Problem(step.id, f"{reference!r} belongs to another plan; {fix}")
                continue
            try:
                self._shape(reference)
            except RuledOut as error:
                yield Problem(step.id, f"{reference!r}: {error}")

    def _parameter_problems(self, placed: Placement) -> Iterator[Problem]:
        step, work = placed.step, placed.step.work
        given = [name for name in step.template if name != SUBJECT]
        if isinstance(work, TaskDefinition):
            hints, validator = work.function.hints, work.input_validator
            required = self._required(validator, hints.required)
            known = None if hints.takes_extra else hints.names
            yield from _name_problems(step, given, known, required)
            yield from self._value_problems(step, validator)
        elif placed.inner is not None:
            inputs = placed.inner.plan.input_validator
            required = frozenset(placed.inner.needed_inputs)
            if inputs is not None:
                required = self._required(inputs, required)
                yield from self._value_problems(step, inputs)
            yield from _name_problems(step, given, None, required)
        elif isinstance(work, Choose):
            yield from _name_problems(step, given, ("arguments",), frozenset())
        elif isinstance(work, Sleep | WaitFor) and step.fanned is None:
            yield from _name_problems(step, given, (), frozenset())

    def _required_by(self, validator: InputValidator, also: frozenset[str]) -> frozenset[str]:
        return (also | self._shape_of(validator).required) - _defaulted(validator)

    def _value_problems(self, step: Step, validator: InputValidator) -> Iterator[Problem]:
        accepted = self._shape_of(validator)
        unknown: list[Path] = [(step.fanned,)] if step.fanned else []
        for path, found in find(step.template, Reference | Secret):
            unknown.append(path)
            if isinstance(found, Reference) and (
                why := self._mismatch(step, path, found, accepted)
            ):
                yield Problem(f"{step.id}.{format_path(path)}", f"{found!r} does not fit: {why}")
        open_names = {path[0] for path in unknown}
        literals = {name: item for name, item in step.template.items() if name not in open_names}
        if step.problems or not literals:
            return
        try:
            validator.validate(blanked(step.template, Reference), skip=unknown)
        except InputError as error:
            # A missing parameter is reported by its name. The rest may hang on unknown values.
            for problem in error.problems:
                name = problem.path.replace("[", ".").partition(".")[0]
                if name in literals and not _is_unnamed(step, name):
                    yield Problem(f"{step.id}.{problem.path}", problem.message)

    def _mismatch(self, step: Step, path: Path, reference: Reference, into: Shape) -> str | None:
        is_items = path[0] == step.fanned
        try:
            offered = self._shape(reference)
            for key in path[:1] + path[2:] if is_items else path:
                into = self._child(into, key)
        except RuledOut:
            return None
        if is_items and len(path) == 1:
            into = Shape.list_of(into)
        if reference.field == "input" and len(keys := reference.leading_keys) == 1:
            is_applied = any(name == "apply" for name, _ in reference.operations)
            if not is_applied:
                self.input_shapes.setdefault(str(keys[0]), into)
        return self._why_not(offered, into)


def _shape_of(validator: InputValidator | None) -> Shape:
    return _UNKNOWN if validator is None else Shape(validator.schema)


def _is_unnamed(step: Step, name: str) -> bool:
    if not isinstance(step.work, TaskDefinition):
        return False
    hints = step.work.function.hints
    return not hints.takes_extra and name not in hints.names


def _name_problems(
    step: Step, given: list[str], known: tuple[str, ...] | None, required: frozenset[str]
) -> Iterator[Problem]:
    for name in given:
        if known is not None and name not in known:
            why = f"{step.task_name} has no such parameter; {suggest(name, known)}"
            yield Problem(f"{step.id}.{name}", why)
    for name in sorted(required.difference(given)):
        yield Problem(f"{step.id}.{name}", f"is missing; {step.task_name} needs {name}=...")


def _defaulted(validator: InputValidator) -> frozenset[str]:
    schema = validator.schema
    properties = schema.get("properties", {}) if isinstance(schema, dict) else {}
    if isinstance(validator, TypedValidator) and isinstance(schema, dict):
        # A default factory's value is not in the schema.
        return frozenset(properties).difference(schema.get("required", ()))
    return frozenset(k for k, v in properties.items() if isinstance(v, dict) and "default" in v)


def blanked(value: Any, unknown: type) -> Any:
    """With None in place of each part that only a run will have."""
    if isinstance(value, dict):
        return {key: blanked(item, unknown) for key, item in value.items()}
    if isinstance(value, list):
        return [blanked(item, unknown) for item in value]
    return None if isinstance(value, unknown) else value
