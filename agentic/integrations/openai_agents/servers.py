"""The SDK's MCP servers: a listing is a step, and a call that got no answer is not hidden."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable
from typing import Any, TypeVar

from agents import UserError
from agents.mcp import MCPServer
from mcp import MCPError, types

from agentic.errors import OutcomeUnknown, PlanError
from agentic.integrations.mcp import READ_SECONDS, unknown_if_unanswered
from agentic.integrations.openai_agents.steps import Steps, running_step
from agentic.tasks.guards import is_in_once_task

T = TypeVar("T")


def durable_server(steps: Steps, server: MCPServer, agent: str, number: int) -> MCPServer:
    """It goes by its number, since a server's name may hold a path or a key."""
    listed: list[dict[str, Any]] | None = None

    async def list_tools(*args: Any, **kwargs: Any) -> list[types.Tool]:
        async def ask() -> list[dict[str, Any]]:
            tools = await _in_time(server, server.list_tools(*args, **kwargs))
            return [
                each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in tools
            ]

        nonlocal listed
        # Once for the run, so that the model can be told of a server that has died. A filter
        # that is a function may answer differently at each turn.
        if listed is None or callable(getattr(server, "tool_filter", None)):
            listed = await steps.run("list_tools", ask, agent=agent, server=number)
        return [types.Tool.model_validate(tool) for tool in listed or ()]

    async def call_tool(tool_name: str, *args: Any, **kwargs: Any) -> types.CallToolResult:
        try:
            return await _call(server, tool_name, args, kwargs)
        except Exception as error:
            if (step := running_step()) is not None:
                step.errors.append(error)
            raise

    # A copy keeps the server's approval policy, guardrails and error handler.
    made = copy.copy(server)
    vars(made).update(list_tools=list_tools, call_tool=call_tool)
    return made


async def _call(server: MCPServer, name: str, args: Any, kwargs: Any) -> types.CallToolResult:
    retries = getattr(server, "max_retry_attempts", 0)
    if retries and is_in_once_task():
        raise PlanError(
            f"max_retry_attempts could make its MCP server run {name} twice; leave it out, "
            f'or say that this is safe: tool_options={{"{name}": {{"once": False}}}}'
        )
    was_connected = getattr(server, "session", server) is not None
    try:
        with unknown_if_unanswered(name):
            return await _in_time(server, server.call_tool(name, *args, **kwargs))
    except (MCPError, OutcomeUnknown):
        raise
    except Exception as error:
        if isinstance(error, UserError) and not was_connected:
            raise
        # Over HTTP, the SDK gives a lost connection as a UserError.
        raise OutcomeUnknown(f"the MCP server did not answer {name}") from error


async def _in_time(server: MCPServer, answer: Awaitable[T]) -> T:
    has_own_limit = getattr(server, "client_session_timeout_seconds", None)
    return await asyncio.wait_for(answer, None if has_own_limit else READ_SECONDS)
