"""The tools of an MCP server, as tasks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentic.errors import AgenticError, OutcomeUnknown
from agentic.extras import require_extra
from agentic.integrations.tools import ToolOptions, as_task, check_names
from agentic.plans.flow_words import flow
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.guards import current_flow

require_extra("MCP", "mcp")

import anyio  # noqa: E402
from mcp import Client, MCPError, types  # noqa: E402

# For a client that has no timeout of its own.
READ_SECONDS = 300.0


class ToolError(AgenticError):
    """The server says that the call failed."""


async def tools(
    client: Client, tool_options: ToolOptions | None = None
) -> dict[str, AnyDefinition]:
    """An MCP server's tools, as tasks.

    By name. In a flow the listing is a task too, so a replay sees the tools that the run saw.
    """

    async def list_tools(server: str) -> list[dict[str, Any]]:
        found, cursors = [], list[str | None]([None])
        with anyio.fail_after(client.read_timeout_seconds or READ_SECONDS):
            while True:
                page = await client.list_tools(cursor=cursors[-1])
                found += [tool.model_dump(mode="json", exclude_none=True) for tool in page.tools]
                if not page.next_cursor or page.next_cursor in cursors:
                    return found
                cursors.append(page.next_cursor)

    server, options = client.server_info.name if client.server_info else "mcp", tool_options or {}
    in_flow = current_flow() is not None
    listed = await (
        flow.step("list_tools", list_tools, server=server) if in_flow else list_tools(server)
    )
    described = [types.Tool.model_validate(tool) for tool in listed]
    check_names(options, [tool.name for tool in described])
    return {tool.name: _as_task(client, server, tool, options) for tool in described}


def _as_task(client: Client, server: str, tool: types.Tool, given: ToolOptions) -> AnyDefinition:
    options = {"once": not is_read_only(tool), **given.get(tool.name, {})}
    seconds = options.get("timeout") or client.read_timeout_seconds or READ_SECONDS

    async def call(**arguments: Any) -> Any:
        _ = client.session  # It raises if the client is not open, and then nothing is sent.
        with unknown_unless_refused(tool.name):
            result = await client.call_tool(tool.name, arguments, seconds)
        return _value(tool, result)

    schema, description = tool.input_schema, tool.description
    return as_task(
        call, tool.name, owner=server, description=description, schema=schema, options=options
    )


def is_read_only(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


@contextmanager
def unknown_if_unanswered(name: str) -> Iterator[None]:
    """A server that has died, or does not answer, may have acted all the same."""
    try:
        yield
    except MCPError as error:
        if error.code not in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
            raise
        raise OutcomeUnknown(f"the MCP server did not answer {name}: {error}") from error
    except (anyio.ClosedResourceError, anyio.BrokenResourceError) as error:
        raise OutcomeUnknown(f"the connection to the MCP server broke during {name}") from error


@contextmanager
def unknown_unless_refused(name: str) -> Iterator[None]:
    """Around a client's call. One whose answer was lost or could not be read may have acted."""
    try:
        with unknown_if_unanswered(name):
            yield
    except (MCPError, OutcomeUnknown):
        raise
    except Exception as error:
        why = type(error).__name__
        raise OutcomeUnknown(f"the MCP server gave no usable answer to {name}: {why}") from error


def _value(tool: types.Tool, result: types.CallToolResult) -> Any:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise ToolError("\n".join(texts) or f"{tool.name} failed")
    if (structured := result.structured_content) is not None:
        # Servers wrap a value that is no object.
        is_wrapped = [*(tool.output_schema or {}).get("properties", ())] == ["result"]
        return structured["result"] if is_wrapped and [*structured] == ["result"] else structured
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [block.model_dump(mode="json", exclude_none=True) for block in result.content]
