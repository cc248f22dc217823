"""Turns earlier outputs into a task's parameters."""

from collections.abc import Callable, Mapping
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, Problem
from agentic.inputs.hints import to_json
from agentic.inputs.references import Reference, Secret, find
from agentic.text import suggest

# What a lookup gives for a step that `when` or a person left out.
LEFT_OUT: Any = object()


class LeftOut(Exception):
    """A value that the parameters need comes from a step that was left out."""


class _Missing:
    def __init__(self, why: str) -> None:
        self.why = why


class InputTransformer:
    """Fills in the references of a template.

    `sources` maps each step's id (and "input") to its value, or is a function of the reference.
    What it gives shares structure with the sources: copy it before changing it.
    """

    def __init__(self, sources: Mapping[str, Any] | Callable[[Reference], Any]) -> None:
        self._lookup: Callable[[Reference], Any] = (
            sources if callable(sources) else lambda ref: sources.get(ref.source, LEFT_OUT)
        )

    def transform(self, template: Any) -> Any:
        """A copy of the template, with each reference replaced by its value."""
        kind = type(template)
        if kind is Reference:
            return self._follow(template)
        if kind is not dict and kind is not list:
            return template
        filled = template.copy()
        for key, item in template.items() if kind is dict else enumerate(template):
            if type(item) is Reference:
                filled[key] = self._follow(item)
            elif type(item) in (dict, list):
                filled[key] = self.transform(item)
        return filled

    def _follow(self, reference: Reference) -> Any:
        is_made = reference.field == "value"
        value = self._default(reference.operations[0][1]) if is_made else self._lookup(reference)
        if not reference.operations and value is not LEFT_OUT:
            return value
        for name, argument in reference.operations:
            if value is LEFT_OUT or isinstance(value, _Missing):
                if name == "default":
                    value = self._default(argument)
            elif name == "key":
                value = _child(value, argument)
            elif name == "apply":
                value = _apply(reference, argument, value)
        if value is LEFT_OUT:
            raise LeftOut(reference.source)
        if isinstance(value, _Missing):
            problem = Problem(repr(reference), f"{value.why} Add .default(...) if it is optional")
            raise InputError("a reference has no value", [problem])
        return value

    def _default(self, template: Any) -> Any:
        try:
            return self.transform(template)
        except LeftOut:
            return LEFT_OUT


def _child(value: Any, key: str | int) -> Any:
    if isinstance(value, dict) and not isinstance(value, Secret):
        # An integer key of a typed dict is text in its JSON form.
        if str(key) in value:
            return value[str(key)]
        return _Missing(f"there is no key {key!r}; {suggest(str(key), value).rstrip('.')}.")
    if isinstance(value, list) and isinstance(key, int):
        if -len(value) <= key < len(value):
            return value[key]
        return _Missing(f"there is no index {key} in a list of {len(value)}.")
    if value is None:
        return _Missing(f"there is no {key!r} in None.")
    raise InputError(f"a reference takes [{key!r}] of a {type(value).__name__}, which has none")


def _apply(reference: Reference, fn: Callable[[Any], Any], value: Any) -> Any:
    if any(find(value, Secret)):
        raise InputError(f"{reference!r} would read a secret; pass it to the task as it is")
    return to_json(fn(strict_json.copy(value)), what=f"the result of {reference!r}", known=value)
