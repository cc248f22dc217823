"""`Durable`: the capability that makes an agent's calls the calls of its flow."""

from __future__ import annotations

from collections.abc import AsyncIterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.agent import AbstractAgent, EventStreamHandler
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    CombinedCapability,
    HandleDeferredToolCalls,
)
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.messages import AgentStreamEvent, ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset

from agentic.errors import PlanError
from agentic.integrations.pydantic_ai import operations, toolsets
from agentic.integrations.pydantic_ai.agent_run import (
    holding,
    run_of,
    running,
    task_context,
    tool_call,
)
from agentic.integrations.tools import ToolOptions, check_names
from agentic.tasks.guards import current_flow, require_flow
from agentic.tasks.options import Options


class Durable(BaseDurabilityCapability[Any]):
    """The capability that makes a Pydantic AI agent durable.

    In an async flow, each model call and tool call is a task. Elsewhere it changes nothing.

    `tool_options` gives task options by a tool's name, and `model_options` those of a model call.
    The other arguments are the framework's, for every durable engine.
    """

    engine_spec = operations.SPEC
    """Internal: how the framework knows this engine."""

    def __init__(
        self,
        *,
        tool_options: ToolOptions | None = None,
        model_options: Mapping[str, Any] | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[Any] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=self._hear, name=name)
        self._tool_options, self._own_handler = dict(tool_options or {}), event_stream_handler
        self._backend = operations.Backend(partial(operations.as_call, dict(model_options or {})))
        Options.of("model", model_options or {})

    @property
    def in_durable_context(self) -> bool:
        """Internal: whether a flow is running."""
        return current_flow() is not None

    def get_durable_operation_backend(self) -> operations.Backend:
        """Internal: what makes tasks of the agent's calls."""
        return self._backend

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        """Internal: bind to an agent."""
        return CombinedCapability([_AddedToolsets(), super().for_agent(agent)])

    def get_ordering(self) -> CapabilityOrdering:
        """Internal: its place among the agent's capabilities."""
        ordering = super().get_ordering()
        return replace(ordering, wrapped_by=(*ordering.wrapped_by, HandleDeferredToolCalls))

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        """Internal: run the agent as part of the flow."""
        if not self.in_durable_context:
            return await handler()
        if not require_flow("a durable agent").is_async:
            raise PlanError(
                f"agent {self.name!r} needs an async flow: `async def`, and `await agent.run(...)`"
            )
        with running(ctx, self.name, self._tool_options):
            return await super().wrap_run(ctx, handler=handler)

    # The model

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Internal: note the tools on offer."""
        if self.in_durable_context and not (run := run_of(ctx)).may_gain_tools:
            offered = request_context.model_request_parameters.function_tools
            run.tool_names.update(tool.name for tool in offered)
            check_names(self._tool_options, run.tool_names)
        return await super().before_model_request(ctx, request_context)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Internal: count the usage of an agent that runs inside a tool."""
        if not self.in_durable_context and (context := task_context.get(None)) is not None:
            operations.spend(context, response)  # It runs inside another agent's tool.
        return response

    # The framework shows a model's pieces only to a handler, and streams every run that has one.

    async def _hear(self, ctx: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
        if task_context.get(None) is not None:
            events = operations.emitting(events)
        if self._own_handler is not None:
            await self._own_handler(ctx, events)
        async for _ in events:
            pass

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """Internal: whether it was given an event handler."""
        return self._own_handler is not None

    def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> Any:
        """Internal: pass events to its handler, if it has one."""
        return super().wrap_run_event_stream(ctx, stream=stream) if self._own_handler else stream

    # The tools

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        """Internal: wrap the agent's tools."""
        return _with_stand_ins(toolset)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, **rest: Any
    ) -> Any:
        """Internal: note which tool call is running."""
        with holding(tool_call, call):
            return await super().wrap_tool_execute(ctx, call=call, **rest)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Let each call through to its task, which then asks a person."""
        if not self.in_durable_context or ctx.tool_manager is None:
            return None
        ids = [
            call.tool_call_id
            for call in requests.approvals
            if (tool := ctx.tool_manager.get_tool_def(call.tool_name))
            and (tool.metadata or {}).get(toolsets.MARK)
        ]
        run_of(ctx).to_approve.update(ids)
        return DeferredToolResults(approvals=dict.fromkeys(ids, True)) if ids else None


class _AddedToolsets(AbstractCapability[Any]):
    """`Durable` is innermost, so it does not see the toolsets that other capabilities add."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return _with_stand_ins(toolset)


def _with_stand_ins(toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
    return None if current_flow() is None else toolset.visit_and_replace(toolsets.stand_in)
