"""Another library's tool as a task. It is `once` unless it is known to be safe."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from agentic.errors import PlanError
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import json_problems
from agentic.tasks.definition import AnyDefinition, as_definition
from agentic.text import suggest

# Task options, by the name of a tool.
ToolOptions = Mapping[str, Mapping[str, Any]]


def check_names(tool_options: ToolOptions, names: Collection[str]) -> None:
    """A misspelt name would leave a tool without its approval."""
    for name in tool_options:
        if name not in names:
            raise PlanError(
                f"tool_options names {name!r}, which is no tool; {suggest(name, names)}"
            )


def validator_of(schema: Any) -> InputValidator | None:
    """The tool still checks its own arguments, whatever is wrong with its schema."""
    return None if json_problems(schema) else _validator_of(json.dumps(schema))


@lru_cache(256)
def _validator_of(text: str) -> InputValidator | None:
    with suppress(PlanError):
        return InputValidator(json.loads(text))
    return None


def as_task(
    fn: Callable[..., Any],
    name: str,
    *,
    owner: str,
    description: str | None,
    schema: Any,
    options: Mapping[str, Any],
) -> AnyDefinition:
    """`fn` takes the model's arguments as keywords. An approval is bound to `owner` and `name`."""
    fn.__name__, fn.__qualname__, fn.__doc__ = name, f"{owner}.{name}", description
    validator = validator_of(schema)
    described = {} if validator is None else {"input_schema": validator}
    return as_definition(fn).with_options(**{"once": True, **described, **options})
