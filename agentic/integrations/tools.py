"""Another library's tool as a task. It is `once` unless it is known to be safe."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from agentic.errors import PlanError
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import json_problems
from agentic.plans.flow import Flow
from agentic.tasks.approval import Approval
from agentic.tasks.definition import AnyDefinition, as_definition, is_definition
from agentic.tasks.options import Options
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


def is_ours(function: object) -> bool:
    return is_definition(function) or isinstance(function, Flow)


def check_only_approval(name: str, options: Mapping[str, Any]) -> None:
    """For a tool that is a flow or a durable agent, and so no task itself."""
    if others := options.keys() - {"approval"}:
        raise PlanError(
            f"the tool {name!r} makes calls of its own, so it takes no {min(others)}; "
            "give that to its tasks or tools"
        )


def always_asking(name: str, options: Mapping[str, Any], own: Approval | None = None) -> Approval:
    """Where a framework would ask, we do: of the people whom the options or the task name."""
    return replace(Options.of(name, options).approval or own or Approval(), when=None)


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
    validator = None if schema is None else validator_of(schema)
    described = {} if validator is None else {"input_schema": validator}
    return as_definition(fn).with_options(**{"once": True, **described, **options})
