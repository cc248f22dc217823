"""A function tool's value as a task's output, and back.

The SDK gives the model `str(value)`, and an agent may end with the value itself. So the output is
the value's JSON form, with its text beside it if the return hint cannot bring that back.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from agentic.integrations.openai_agents.steps import as_json
from agentic.integrations.openai_agents.tool_calls import is_content
from agentic.strict_json import SCALARS


class _WithText:
    text: str

    def __str__(self) -> str:
        return self.text


class _Dict(_WithText, dict[str, Any]): ...


class _List(_WithText, list[Any]): ...


def output_of(fn: Callable[..., Any] | None, value: Any) -> Any:
    if type(value) in SCALARS or is_content(value):
        return value
    text, output = str(value), as_json(value)
    is_enough = str(_as_hinted(fn, output)) == text and not _has_text(output)
    return output if is_enough else {"$value": output, "$text": text}


def value_of(fn: Callable[..., Any] | None, output: Any) -> Any:
    if not _has_text(output):
        return _as_hinted(fn, output)
    value = _as_hinted(fn, output["$value"])
    if type(value) in (dict, list):
        value = _Dict(value) if type(value) is dict else _List(value)
        value.text = output["$text"]
    return output["$text"] if type(value) in SCALARS else value


def _has_text(output: Any) -> bool:
    return isinstance(output, dict) and output.keys() == {"$value", "$text"}


def _as_hinted(fn: Callable[..., Any] | None, value: Any) -> Any:
    if fn is not None:
        with suppress(Exception):
            return TypeAdapter(get_type_hints(fn)["return"]).validate_python(value)
    return value
