"""Guardrails, hooks and switches as steps, so that a replay neither repeats nor changes them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

from agents import GuardrailFunctionOutput, ToolGuardrailFunctionOutput
from pydantic import TypeAdapter

from agentic.integrations.openai_agents.steps import Steps, awaited

T = TypeVar("T")


def guardrails(steps: Steps, given: Sequence[T] | None) -> list[T]:
    return [_guardrail(steps, each) for each in given or ()]


def _guardrail(steps: Steps, given: Any) -> Any:
    async def judge(*args: Any) -> dict[str, Any]:
        verdict = await awaited(given.guardrail_function(*args))
        kind = type(verdict.output_info)
        return {"verdict": vars(verdict), "info_type": [kind.__module__, kind.__qualname__]}

    async def stored_verdict(*args: Any) -> Any:
        stored = await steps.stored(made.name, judge)(*args)
        verdict, (module, name) = stored["verdict"], stored["info_type"]
        # Only a class that is loaded already.
        with suppress(Exception):
            kind = attrgetter(name)(sys.modules[module])
            verdict["output_info"] = TypeAdapter(kind).validate_python(verdict["output_info"])
        is_for_tool = "behavior" in verdict
        return (ToolGuardrailFunctionOutput if is_for_tool else GuardrailFunctionOutput)(**verdict)

    made = copy.copy(given)
    made.name, made.guardrail_function = given.get_name(), stored_verdict
    return made


def hooks(steps: Steps, given: Any, base: type) -> Any:
    """Only those that it overrides become steps."""
    if not isinstance(given, base):
        return given
    made = base()
    for name, default in vars(base).items():
        hook = getattr(given, name) if name.startswith("on_") else default
        if getattr(hook, "__func__", hook) is not default:
            setattr(made, name, steps.stored(name, _without_result(hook), of=base.__name__))
    return made


def _without_result(hook: Callable[..., Any]) -> Callable[..., Any]:
    async def call(*args: Any) -> None:
        await hook(*args)

    return call


def with_stored_switch(steps: Steps, given: Any) -> Any:
    """A tool or a handoff, whose `is_enabled` may be a function."""
    if not callable(is_enabled := getattr(given, "is_enabled", None)):
        return given

    async def ask(*args: Any) -> bool:
        return bool(await awaited(is_enabled(*args)))

    made = copy.copy(given)
    made.is_enabled = steps.stored(
        "is_enabled", ask, of=getattr(made, "name", None) or made.tool_name
    )
    return made
