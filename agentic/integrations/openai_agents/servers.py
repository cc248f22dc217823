"""The SDK's MCP servers: a listing is a step, and a call that got no answer is not hidden."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable
from contextlib import nullcontext
from typing import Any, TypeVar

from agents.mcp import MCPServer
from mcp import types

from agentic.errors import PlanError
from agentic.integrations.mcp import READ_SECONDS, unknown_unless_refused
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
    # Unconnected, the SDK sends nothing and says so. It gives a lost connection in the same way.
    is_connected = getattr(server, "session", server) is not None
    with unknown_unless_refused(name) if is_connected else nullcontext():
        return await _in_time(server, server.call_tool(name, *args, **kwargs))


async def _in_time(server: MCPServer, answer: Awaitable[T]) -> T:
    has_own_limit = getattr(server, "client_session_timeout_seconds", None)
    return await asyncio.wait_for(answer, None if has_own_limit else READ_SECONDS)
