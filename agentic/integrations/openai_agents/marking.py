"""`durable`: a copy of an agent that carries its options, and acts no differently by itself."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar, TypeVar

from agents import Agent, FunctionTool, Usage, default_tool_error_function, function_tool

from agentic.errors import PlanError, TaskFailed
from agentic.integrations.tools import ToolOptions, is_ours
from agentic.tasks.guards import current_flow
from agentic.tasks.options import Options

A = TypeVar("A", bound=Agent[Any])
Cost = Callable[[Usage], float | Decimal]

_MAKES_CALLS = "agentic_makes_calls"
# On the copy of an agent that one run in a flow uses: the agent itself.
SOURCE = "agentic_source"


@dataclass(frozen=True)
class Settings:
    tool_options: ToolOptions
    model_options: Mapping[str, Any]
    cost: Cost | None
    # The tools that were named for this agent, and not for one that handed off to it.
    named: ToolOptions = field(default_factory=dict)

    def over(self, other: Settings | None) -> Settings:
        if other is None:
            return self
        tools = {**other.tool_options, **self.tool_options}
        model_options = self.model_options or other.model_options
        return Settings(tools, model_options, self.cost or other.cost, self.named)


class Durable:
    """The settings are on the class, so that `clone` keeps them."""

    durable_settings: ClassVar[Settings]

    async def get_all_tools(self, *args: Any, **kwargs: Any) -> Any:
        """The SDK asks for these before any model call."""
        if current_flow() is not None and not hasattr(self, SOURCE):
            raise PlanError(
                "this agent would not be durable, since it was not started through Runner.run; "
                "call that, or import the adapter before you keep a reference to it"
            )
        return await super().get_all_tools(*args, **kwargs)  # type: ignore[misc]

    def as_tool(self, *args: Any, **kwargs: Any) -> FunctionTool:
        bound = inspect.signature(Agent.as_tool).bind(self, *args, **kwargs).arguments
        given = dict(list(bound.items())[1:])
        if own := given.get("failure_error_function", default_tool_error_function):
            given["failure_error_function"] = partial(_handle_failure, own)
        tool: FunctionTool = super().as_tool(**given)  # type: ignore[misc]
        setattr(tool, _MAKES_CALLS, True)
        return tool


def _handle_failure(own: Callable[..., Any], context: Any, error: Exception) -> Any:
    """A refusal, or a model that is down, fails the run, as it does for the outer agent."""
    fatal = (PlanError, TaskFailed) if own is default_tool_error_function else PlanError
    if current_flow() and any(isinstance(each, fatal) for each in (error, error.__cause__)):
        raise error
    return own(context, error)


def durable(
    agent: A,
    *,
    tool_options: ToolOptions | None = None,
    model_options: Mapping[str, Any] | None = None,
    cost: Cost | None = None,
) -> A:
    """Make an agent of the OpenAI Agents SDK durable.

    In a flow, each of its model and tool calls is a task. Elsewhere it runs as before.

    `tool_options`, by a tool's name, and `model_options` are task options. `cost` gives the
    dollars of a model call from its `Usage`.
    """
    if not isinstance(agent, Agent):
        raise PlanError(f"durable takes an agents.Agent, not a {type(agent).__name__}")
    for name, options in [("model", model_options or {}), *(tool_options or {}).items()]:
        if not isinstance(options, Mapping):
            raise PlanError(f'the options of {name!r} must be a dict, such as {{"once": False}}')
        Options.of(name, options)
    given = Settings(tool_options or {}, model_options or {}, cost, tool_options or {})
    return marked(agent, given.over(settings_of(agent)))


def marked(agent: A, settings: Settings) -> A:
    bases = (type(agent),) if isinstance(agent, Durable) else (Durable, type(agent))
    made: A = object.__new__(type(type(agent).__name__, bases, {"durable_settings": settings}))
    vars(made).update(vars(agent))
    tools: list[Any] = agent.tools
    if any(map(is_ours, tools)):
        made.tools = [function_tool(tool) if is_ours(tool) else tool for tool in tools]
    return made


def settings_of(agent: Agent[Any]) -> Settings | None:
    return agent.durable_settings if isinstance(agent, Durable) else None


def makes_calls(tool: FunctionTool) -> bool:
    """Whether it runs a durable agent, whose calls are the flow's own."""
    return hasattr(tool, _MAKES_CALLS)
