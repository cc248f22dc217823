"""Stand-ins for an agent's toolsets in a flow, which make a task of each call and listing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.durable_exec import JSON_CODEC
from pydantic_ai.exceptions import ModelRetry, ToolFailed
from pydantic_ai.messages import InstructionPart
from pydantic_ai.toolsets import (
    AbstractToolset,
    DynamicToolset,
    ExternalToolset,
    FunctionToolset,
    ToolsetTool,
    WrapperToolset,
)

from agentic.errors import OutcomeUnknown, PlanError
from agentic.integrations.pydantic_ai import envelopes
from agentic.integrations.pydantic_ai.agent_run import run_of
from agentic.integrations.pydantic_ai.connection import Connection, is_mcp, unknown_if_unanswered
from agentic.integrations.pydantic_ai.tool_calls import ToolCall
from agentic.integrations.tools import is_ours

# In the metadata of each tool whose calls come here, and so can be made to ask a person.
MARK = "agentic"


def stand_in(toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
    if isinstance(toolset, ExternalToolset):  # It runs nothing.
        return toolset
    return _Functions(toolset) if isinstance(toolset, FunctionToolset) else _Listed(toolset)


def _marked(definition: ToolDefinition) -> ToolDefinition:
    return replace(definition, metadata={**(definition.metadata or {}), MARK: True})


async def _check(tool: ToolsetTool[Any], ctx: RunContext[Any], arguments: dict[str, Any]) -> None:
    if tool.args_validator_func and inspect.isawaitable(
        checked := tool.args_validator_func(ctx, **arguments)
    ):
        await checked


async def _call(
    toolset: AbstractToolset[Any],
    name: str,
    tool: ToolsetTool[Any],
    ctx: RunContext[Any],
    arguments: dict[str, Any],
) -> Any:
    try:
        with unknown_if_unanswered(name):
            return await toolset.call_tool(name, arguments, ctx, tool)
    except ModelRetry as retry:
        # The framework's own timeout, after which the model would call the tool again.
        if isinstance(retry.__context__, TimeoutError) and retry.message.startswith("Timed out"):
            raise OutcomeUnknown(f"{name} did not answer: {retry.message}") from None
        raise


@dataclass
class _StandIn(WrapperToolset[Any]):
    @property
    def id(self) -> str | None:
        return self.wrapped.id

    def visit_and_replace(self, visitor: Callable[..., Any]) -> Self:
        return self

    @staticmethod
    def _checked_in_task(name: str, check: Callable[..., Any]) -> Callable[..., Any]:
        """A tool's `args_validator` may read what changes, so its verdict is stored."""

        async def checked(ctx: RunContext[Any], /, **arguments: Any) -> None:
            async def start(record: envelopes.Record) -> Any:
                async def step(*_: Any) -> Any:
                    return await record(lambda inner: check(inner, arguments))

                conversation = run_of(ctx).conversation
                return await conversation.step(f"{name}.check", step, tool_call=ctx.tool_call_id)

            await envelopes.replayed(ctx, start)

        return checked


@dataclass
class _Functions(_StandIn):
    """Its tools are known from the code."""

    wrapped: FunctionToolset[Any]

    @cached_property
    def _tools(self) -> dict[str, ToolsetTool[Any]]:
        return {}

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self._tools.update(tools)
        run_of(ctx).tool_names.update(tools, self.wrapped.tools)
        return {
            name: replace(
                tool,
                tool_def=_marked(tool.tool_def),
                args_validator_func=tool.args_validator_func
                and self._checked_in_task(name, partial(_check, tool)),
            )
            for name, tool in tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = ToolCall(ctx, tool, tool_args)
        if is_ours(function := _function_of(self.wrapped, tool)):
            return await call.of_ours(function)
        if tool.tool_def.durable is False and not (call.options or call.must_ask):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def invoke(inner: RunContext[Any], arguments: dict[str, Any]) -> Any:
            if arguments != tool_args:
                await _check(self._tools[name], inner, arguments)
            return await _call(self.wrapped, name, tool, inner, arguments)

        return await call.of_framework(invoke)


def _function_of(toolset: AbstractToolset[Any], tool: ToolsetTool[Any]) -> Any:
    if not isinstance(toolset, FunctionToolset):
        return None
    found = toolset.tools.get(getattr(tool, "original_name", None) or tool.tool_def.name)
    return None if found is None else found.function


@dataclass
class _Listing:
    tools: dict[str, tuple[ToolDefinition, int]]
    instructions: str | InstructionPart | list[str | InstructionPart] | None


@dataclass
class _Listed(_StandIn):
    """An MCP server, or any other toolset whose tools may change. Only tasks ask it anything."""

    def __post_init__(self) -> None:
        self._connection = Connection(self.wrapped)
        self._listing: _Listing | None = None

    async def for_run(self, ctx: RunContext[Any]) -> AbstractToolset[Any]:
        return _Listed(await self.wrapped.for_run(ctx))

    async def for_run_step(self, ctx: RunContext[Any]) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self._connection.close()

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        return (self._listing or await self._list(ctx)).instructions

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        is_cached = is_mcp(self.wrapped) and self.wrapped.cache_tools
        listing = self._listing if is_cached and self._listing else await self._list(ctx)
        run = run_of(ctx)
        run.tool_names.update(listing.tools)
        run.may_gain_tools |= isinstance(self.wrapped, DynamicToolset)
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=_marked(definition),
                max_retries=max_retries,
                args_validator=envelopes.ANYTHING,
            )
            for name, (definition, max_retries) in listing.tools.items()
        }

    async def _list(self, ctx: RunContext[Any]) -> _Listing:
        async def list_tools(*_: Any) -> Any:
            live = await self._connection.live(ctx)
            tools = await live.get_tools(ctx)
            for name, tool in tools.items():
                if is_ours(_function_of(tool.toolset, tool)):
                    raise PlanError(
                        f"tool {name!r} is a task or a flow, and a dynamic toolset would lose its "
                        "options; give it to the agent, and hide it with prepare= or .filtered()"
                    )
            described = {name: (tool.tool_def, tool.max_retries) for name, tool in tools.items()}
            instructions: Any = await live.get_instructions(ctx)
            return JSON_CODEC.dump(_Listing, _Listing(described, instructions))

        call = run_of(ctx).conversation.step("list_tools", list_tools, toolset=self.id)
        listing: _Listing = JSON_CODEC.load(_Listing, await call)
        self._listing = listing
        return listing

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def invoke(inner: RunContext[Any], arguments: dict[str, Any]) -> Any:
            live = await self._connection.live(inner)
            try:
                found = await live.get_tool_for_tool_def(tool.tool_def, inner)
            except KeyError:
                raise ToolFailed(f"The tool {name} is no longer there.") from None
            valid = found.args_validator.validate_python(arguments, context=ctx.validation_context)
            await _check(found, inner, valid)
            async with self._connection.calling():
                return await _call(live, name, found, inner, valid)

        hints = (tool.tool_def.metadata or {}).get("annotations")
        is_read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        try:
            return await ToolCall(ctx, tool, tool_args).of_framework(
                invoke, is_read_only=is_read_only
            )
        finally:
            self._connection.has_been_called = True
