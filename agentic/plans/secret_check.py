"""Follows each secret parameter back to where its value would come from, and be stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from agentic.errors import Problem
from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.references import Reference, Secret
from agentic.inputs.secret_places import NEVER_STORED, SecretPlaces
from agentic.plans.builtins import Ask, Choose, WaitFor
from agentic.strict_json import Path, format_path

if TYPE_CHECKING:
    from agentic.plans.blueprint import Placement


class SecretChecker:
    """`shape_of` says what a reference can be, and `output_of` what one of a step's tasks gives."""

    def __init__(
        self, shape_of: Callable[[Reference], Shape], output_of: Callable[[Placement], Shape]
    ) -> None:
        self._shape_of = shape_of
        self._output_of = output_of
        # The places in the plan's inputs that feed a secret parameter.
        self.inputs: list[SecretPlaces] = []

    def problems(self, placed: Placement, *, literals: bool) -> Iterator[Problem]:
        step, work = placed.step, placed.step.work
        if isinstance(work, Ask | WaitFor) and _would_store_secret(work):
            fix = 'leave that field out, and give secret("NAME") to the task that needs it'
            yield Problem(step.id, f"its schema has a secret, and what it gets is stored; {fix}")
        if not (places := _parameter_places(placed)):
            return
        if step.fanned:
            places = SecretPlaces.joined(
                places.child(name).under((name, None) if name == step.fanned else (name,))
                for name in step.template
            )
        found = list(self._in_template(step.template, places, (), literals))
        if step.carried:
            carried = places.child(step.carried).filled_by(self._output_of(placed))
            if carried is not None:
                found.append(((step.carried, *carried), _is_stored("the last round's output")))
        for path, message in found:
            yield Problem(f"{step.id}.{format_path(path)}", message)

    def _in_template(
        self, template: Any, places: SecretPlaces, start: Path, literals: bool = True
    ) -> Iterator[tuple[Path, str]]:
        for path, part, below in places.parts_of(template, start):
            if isinstance(part, Reference):
                yield from self._in_reference(part, below, path)
            elif literals and below and not isinstance(part, Secret):
                yield path, NEVER_STORED

    def _in_reference(
        self, reference: Reference, places: SecretPlaces, path: Path
    ) -> Iterator[tuple[Path, str]]:
        wanted = places
        for name, argument in reversed(reference.operations):
            if name == "apply":
                if (below := places.filled_by(Shape(None))) is not None:
                    yield (*path, *below), _is_stored(f"what {reference!r} reads")
                return
            if name == "key":
                wanted = wanted.under((argument,))
            else:
                yield from self._in_template(argument, wanted, path)
        if reference.field == "input":
            self.inputs.append(wanted)
        elif reference.field != "value":
            try:
                source = self._shape_of(
                    Reference(reference.source, reference.field, _keys(reference))
                )
            except RuledOut:
                return  # reported with the other faults of references
            if (below := places.filled_by(source)) is not None:
                fix = ", or give that step a return hint that leaves it out" if below else ""
                yield (*path, *below), _is_stored(repr(reference)) + fix


def _would_store_secret(work: Ask | WaitFor) -> bool:
    if work.validator is None or not work.validator.secrets:
        return False
    # An event is stored before any schema sees it. An answer is checked first.
    return isinstance(work, WaitFor) or Shape(work.validator.schema).needs_secret()


def _keys(reference: Reference) -> tuple[Any, ...]:
    return tuple(operation for operation in reference.operations if operation[0] == "key")


def _is_stored(source: str) -> str:
    return f'is secret, and {source} is stored; give secret("NAME") for it'


def _parameter_places(placed: Placement) -> SecretPlaces:
    if placed.inner is not None:
        return placed.inner.secret_inputs
    places = SecretPlaces.joined(d.input_validator.secrets for d in placed.step.definitions)
    return places.under(("arguments",)) if isinstance(placed.step.work, Choose) else places
