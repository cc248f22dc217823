"""What is known of one run of an agent, in one running of a flow's function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import TextPart, ToolCallPart, UserPromptPart

from agentic.integrations.conversation import Conversation, Line
from agentic.integrations.tools import ToolOptions
from agentic.tasks.context import Context
from agentic.tasks.guards import current_flow

# That of the task which runs a model or a tool.
task_context: ContextVar[Context] = ContextVar("agentic.task_context")
# As the model made it, before any toolset renamed it.
tool_call: ContextVar[ToolCallPart] = ContextVar("agentic.tool_call")


@dataclass
class AgentRun:
    name: str
    conversation: Conversation
    tool_options: ToolOptions
    # The tool calls that the framework takes as approved, and that must now ask a person.
    to_approve: set[str] = field(default_factory=set)
    # Also those that are renamed, or hidden from the model.
    tool_names: set[str] = field(default_factory=set)
    may_gain_tools: bool = False


_running: dict[tuple[object, str | None], AgentRun] = {}


def run_of(ctx: RunContext[Any]) -> AgentRun:
    return _running[current_flow(), ctx.run_id]


@contextmanager
def running(ctx: RunContext[Any], name: str, tool_options: ToolOptions) -> Iterator[None]:
    key = current_flow(), ctx.run_id
    _running[key] = AgentRun(name, Conversation(name, _lines(ctx)), tool_options)
    try:
        yield
    finally:
        _running.pop(key, None)


@contextmanager
def holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _lines(ctx: RunContext[Any]) -> list[Line]:
    lines = []
    for message in ctx.messages:
        if message.kind == "response":
            texts = (part.content for part in message.parts if isinstance(part, TextPart))
            lines.append(("assistant", "".join(texts)))
        else:
            prompts = (part for part in message.parts if isinstance(part, UserPromptPart))
            lines += [("user", _text(part.content)) for part in prompts]
    return [line for line in [*lines, ("user", _text(ctx.prompt or ""))] if line[1]]


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(map(_item, content))


def _item(item: Any) -> str:
    """A file goes by its digest, so that two prompts with different files differ."""
    if isinstance(text := getattr(item, "content", item), str):
        return text
    return f"[{item.kind} {item.identifier}]" if hasattr(item, "identifier") else ""
