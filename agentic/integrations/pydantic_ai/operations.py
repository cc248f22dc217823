"""The framework's own operations as tasks: above all, its calls to the model."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai import durable_exec
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)

from agentic.integrations import conversation
from agentic.integrations.pydantic_ai.agent_run import holding, run_of, task_context
from agentic.tasks.context import Context

Operation = durable_exec.DurableOperation[Any, Any, Any]

SPEC = durable_exec.DurabilityEngineSpec(
    engine_name="agentic",
    durable_unit_noun="task",
    durable_container_noun="flow",
    codec=durable_exec.JSON_CODEC,
    # It would want an id for each, and would miss those that are added for one run.
    wrapped_toolset_kinds=frozenset(),
)

_NAMES: dict[type, str] = {
    durable_exec.ModelCompactMessagesId: "compact_messages",
    durable_exec.ModelCountTokensId: "count_tokens",
    durable_exec.ModelCancelSuspendedResponseId: "cancel_response",
    durable_exec.EventStreamHandlerId: "handle_event",
}


@dataclass
class _Bound:
    operation: Operation
    dispatch: Callable[[Operation, Any], Awaitable[Any]]

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        return self.operation.result_codec.load(await self.dispatch(self.operation, params))


@dataclass
class Backend(durable_exec.DurableOperationBackend[None]):
    # Gives the operation's result as JSON.
    dispatch: Callable[[Operation, Any], Awaitable[Any]]

    def bind(self, operation: Operation) -> Any:
        return _Bound(operation, self.dispatch)

    def config_for_tool(self, operation: Operation, *, tool: object, tool_name: str) -> None:
        return None

    def registrations(self) -> tuple[()]:
        return ()

    def execution_attempt(self) -> int:
        return task_context.get().attempt


async def perform(operation: Operation, params: Any) -> Any:
    with durable_exec.durable_unit_scope():
        return await operation.handler(params)


async def as_call(model_options: Mapping[str, Any], operation: Operation, params: Any) -> Any:
    id, ctx = operation.operation_id, params.run_context
    run = run_of(ctx)
    if isinstance(id, durable_exec.ModelRequestId):
        ask = partial(_ask, operation, params, id.streaming)
        return (await run.conversation.ask_model(run.name, ask, model_options))["response"]

    async def step(context: Context, place: dict[str, Any]) -> Any:
        with holding(task_context, context):
            result = await perform(operation, params)
        if isinstance(result, ModelResponse):
            spend(context, result)
        return operation.result_codec.dump(result)

    name = _NAMES.get(type(id), "operation")
    if isinstance(id, durable_exec.CapabilityOperationId):
        name = f"{id.capability_id}.{id.operation}"
    # Its arguments may hold messages, and so timestamps.
    return await run.conversation.step(name, step, tool_call=ctx.tool_call_id)


async def _ask(
    operation: Operation, params: Any, is_streamed: bool, context: Context
) -> dict[str, Any]:
    with holding(task_context, context):
        result = await perform(operation, params)
    response: ModelResponse = getattr(result, "response", result)
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    if not is_streamed:
        conversation.emit(context, text)
    spend(context, response)
    dumped = operation.result_codec.dump(result)
    return {"text": text, "model": response.model_name, "response": dumped}


def spend(context: Context, response: ModelResponse) -> None:
    usd = response.usage.cost
    if usd is None and response.model_name and response.provider_name:
        with suppress(LookupError, ValueError):
            usd = response.cost().total_price
    conversation.spend(context, response.usage.total_tokens, usd)


async def emitting(events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
    """The same events, with the model's text emitted on the way."""
    async for event in events:
        text = ""
        if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
            text = event.part.content
        elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
            text = event.delta.content_delta
        conversation.emit(task_context.get(), text)
        yield event
