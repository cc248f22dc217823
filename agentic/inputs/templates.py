"""Text with references in it, and parameters that many steps share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from agentic import strict_json
from agentic.errors import PlanError, Problem
from agentic.inputs.references import Carry, Each, Reference, Secret, as_template, find, made_of
from agentic.text import suggest

# Only plain names: `str.format` would also reach attributes and items.
_FIELD = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*)\}")


def fields_of(pattern: str) -> list[str]:
    return [name for name in _FIELD.findall(pattern) if name]


def _fill(pattern: str, values: dict[str, Any]) -> str:
    def text(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        value = values[found[1]]
        return value if isinstance(value, str) else strict_json.dumps(value)

    return _FIELD.sub(text, pattern)


def _require_names(what: str, wanted: list[str], given: dict[str, Any]) -> None:
    problems = [
        Problem(name, f"is missing; pass {name}=...") for name in wanted if name not in given
    ]
    problems += [
        Problem(name, f"is not in the template; {suggest(name, wanted)}")
        for name in given
        if name not in wanted
    ]
    if problems:
        raise PlanError(f"{what} got the wrong values", dict.fromkeys(problems))


def interpolate(pattern: str, /, **values: Any) -> Any:
    """The pattern with each `{name}` filled in when the step runs. `{{` and `}}` are braces.

    A value that is not text appears as JSON. What is filled in is never read as a pattern.
    """
    _require_names("interpolate", fields_of(pattern), values)
    if any(find(values, Secret | Each | Carry)):
        raise PlanError("a secret, each() or carry() cannot go into text; pass it as a parameter")
    template = as_template(values, "a value of interpolate")
    if not any(find(template, Reference)):
        return _fill(pattern, template)
    return made_of(template).apply(partial(_fill, pattern))


class InputTemplate:
    """Parameters with `{name}` fields, for use in many steps: `plan.add(id, fn, **mail(to=...))`.

    Text that is one whole field takes the value as it is, in any type.
    """

    def __init__(self, **parameters: Any) -> None:
        self.parameters = parameters
        """The parameters, with their fields unfilled."""
        self.fields = list(dict.fromkeys(_fields_in(parameters)))
        """The names in braces, each once, in order."""

    def __call__(self, **values: Any) -> dict[str, Any]:
        _require_names("the input template", self.fields, values)
        return {name: _filled(value, values) for name, value in self.parameters.items()}

    def with_parameters(self, **parameters: Any) -> InputTemplate:
        """A copy with these added or changed."""
        return InputTemplate(**{**self.parameters, **parameters})


def _fields_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from fields_of(value)
    elif type(value) in (dict, list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _fields_in(item)


def _filled(value: Any, values: dict[str, Any]) -> Any:
    if type(value) is dict:
        return {key: _filled(item, values) for key, item in value.items()}
    if type(value) is list:
        return [_filled(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _FIELD.fullmatch(value)) and whole[1]:
        return values[whole[1]]
    return interpolate(value, **{name: values[name] for name in fields_of(value)})
