"""Each model call is a task. A streamed reply is given to the SDK from what was stored."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

from agents import (
    HostedMCPTool,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    Usage,
)
from agents.items import TResponseStreamEvent
from openai.types import responses
from pydantic import TypeAdapter

from agentic.integrations.conversation import Conversation, Line, emit
from agentic.integrations.openai_agents.handoffs import name_of
from agentic.integrations.openai_agents.marking import Settings
from agentic.integrations.openai_agents.steps import Surroundings
from agentic.tasks.context import Context

_USAGE = TypeAdapter(Usage)
# What is kept of a streamed response. The rest repeats the request.
_STREAMED = {"id", "created_at", "model", "object", "output", "status", "usage"}
_LAST_EVENTS = (responses.ResponseCompletedEvent, responses.ResponseIncompleteEvent)
_DECISION = ("checkpoint_reason", "end_turn")
_WHOLE = ("response_id", "request_id", "raw_usage", *_DECISION)
# What a model tells the SDK of itself, beside its replies.
_PASSED_ON = (
    "get_default_model_settings",
    "get_retry_advice",
    "_get_request_settings",
    "_supports_default_prompt_cache_key",
    "_cleanup_on_run_end",
)


def lines_of(items: Any) -> list[Line]:
    if isinstance(items, str):
        return [("user", items)] if items else []
    messages = (item for item in items if isinstance(item, dict))
    lines = ((message.get("role"), _text_of(message)) for message in messages)
    return [(role, text) for role, text in lines if text and role in ("user", "assistant")]


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content if isinstance(part, dict))


class ModelCalls:
    """Those of one run, in which one agent has the turn at a time."""

    _agent: str
    _settings: Settings

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._is_first = True

    def turn_to(self, agent: str, settings: Settings) -> None:
        self._agent, self._settings = agent, settings

    def wrap(self, model: Model) -> Model:
        return _DurableModel(self, model)

    def provider(self, provider: ModelProvider) -> ModelProvider:
        return _DurableProvider(self, provider)

    async def make(self, request: dict[str, Any], send: Callable[..., Any]) -> dict[str, Any]:
        settings = self._settings
        surroundings = Surroundings(settings.cost)

        async def ask(context: Context) -> dict[str, Any]:
            with surroundings.entered(context) as step:
                reply, usage = await send(context)
                step.spend([usage])
            return {"text": _reply_text(reply), **reply}

        if self._is_first:
            # Only now is a session's history there.
            self._conversation.hear(lines_of(request["input"]))
            self._is_first = False
        options = {"once": _has_effects(request, settings), **settings.model_options}
        return await self._conversation.ask_model(self._agent, ask, options)


def _has_effects(request: dict[str, Any], settings: Settings) -> bool:
    """On the provider's side: it adds to a conversation there, or calls an MCP server."""
    servers = (name_of(tool) for tool in request["tools"] if isinstance(tool, HostedMCPTool))
    return bool(request.get("conversation_id")) or any(
        settings.tool_options.get(name, {}).get("once", True) for name in servers
    )


def _reply_text(reply: dict[str, Any]) -> str:
    return "".join(_text_of(item) for item in reply["output"] if item.get("type") == "message")


class _DurableProvider(ModelProvider):
    def __init__(self, calls: ModelCalls, provider: ModelProvider) -> None:
        self._calls, self._provider = calls, provider

    def get_model(self, model_name: str | None) -> Model:
        return self._calls.wrap(self._provider.get_model(model_name))


class _DurableModel(Model):
    def __init__(self, calls: ModelCalls, model: Model) -> None:
        self._calls, self._model = calls, model
        for name in filter(partial(hasattr, model), _PASSED_ON):
            setattr(self, name, getattr(model, name))

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        async def send(context: Context) -> tuple[dict[str, Any], Usage]:
            response = await self._model.get_response(*args, **kwargs)
            reply = {
                name: value for name in _WHOLE if (value := getattr(response, name)) is not None
            }
            reply["output"] = [_dumped(item) for item in response.output]
            reply["usage"] = _USAGE.dump_python(response.usage, mode="json", exclude_defaults=True)
            emit(context, _reply_text(reply))
            return reply, response.usage

        reply = await self._calls.make(_by_name(args, kwargs), send)
        return ModelResponse(
            output=_response(reply).output,
            usage=_USAGE.validate_python(reply["usage"]),
            **{name: reply.get(name) for name in _WHOLE},
        )

    async def stream_response(
        self, *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        async def send(context: Context) -> tuple[dict[str, Any], Usage]:
            pieces, done, response, last = [], [], None, "nothing"
            beside: dict[str, Any] = {}
            async for event in self._model.stream_response(*args, **kwargs):
                last = event.type
                if isinstance(event, responses.ResponseTextDeltaEvent) and event.delta:
                    emit(context, event.delta)
                    pieces.append(len(event.delta))
                elif isinstance(event, responses.ResponseOutputItemDoneEvent):
                    done.append(event.item)
                elif isinstance(event, _LAST_EVENTS) and (decision := _decision(event)) is not None:
                    response = event.response
                    beside = decision | {"request_id": getattr(response, "_request_id", None)}
            if response is None:
                raise ModelBehaviorError(f"the model's stream ended with {last}, and no response")
            reply = _dumped(response, include=_STREAMED) | {"pieces": pieces}
            reply |= {name: value for name, value in beside.items() if value is not None}
            reply["output"] = [_dumped(item) for item in response.output or done]
            return reply, _usage_of(response)

        for event in _events(await self._calls.make(_by_name(args, kwargs), send)):
            yield event


def _decision(event: Any) -> dict[str, Any] | None:
    """What `Model.with_turn_decision` put on a last event. None if the SDK would not take it."""
    control = getattr(event, "_agents_control", None)
    decision = {name: getattr(control, name, None) for name in _DECISION}
    is_whole = event.type == "response.completed" or decision["checkpoint_reason"]
    return decision if is_whole and not getattr(control, "rejected", False) else None


def _by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = ("system_instructions", "input", "model_settings", "tools")
    return dict(zip(names, args, strict=False)) | kwargs


def _dumped(model: Any, **options: Any) -> dict[str, Any]:
    dumped: dict[str, Any] = model.model_dump(
        mode="json", by_alias=True, exclude_unset=True, warnings=False, **options
    )
    return dumped


def _usage_of(response: responses.Response) -> Usage:
    if response.usage is None:
        return Usage(requests=1)
    counts = ("input_tokens", "output_tokens", "total_tokens")
    names = (*counts, "input_tokens_details", "output_tokens_details")
    return Usage(requests=1, **{name: getattr(response.usage, name) for name in names})


def _response(reply: dict[str, Any]) -> responses.Response:
    """Unchecked, as the client builds it, since providers leave fields out and add their own."""
    return responses.Response.construct(**{k: v for k, v in reply.items() if k in _STREAMED})


def _events(reply: dict[str, Any]) -> Iterator[Any]:
    """The same live and on replay, with the text in the pieces in which it came."""
    response, numbers, sizes = _response(reply), itertools.count(), iter(reply.get("pieces", ()))

    def event(kind: Any, name: str, **fields: Any) -> Any:
        return kind.construct(type=f"response.{name}", sequence_number=next(numbers), **fields)

    empty = _response({**reply, "output": [], "usage": None, "status": "in_progress"})
    yield event(responses.ResponseCreatedEvent, "created", response=empty)
    for index, item in enumerate(response.output):
        place = {"output_index": index, "item": item}
        yield event(responses.ResponseOutputItemAddedEvent, "output_item.added", **place)
        for number, part in enumerate(item.content if item.type == "message" else ()):
            text, start = getattr(part, "text", ""), 0
            while piece := text[start : start + next(sizes, len(text))] if text[start:] else "":
                start += len(piece)
                yield event(
                    responses.ResponseTextDeltaEvent,
                    "output_text.delta",
                    delta=piece,
                    item_id=item.id,
                    output_index=index,
                    content_index=number,
                    logprobs=[],
                )
        yield event(responses.ResponseOutputItemDoneEvent, "output_item.done", **place)
    response._request_id = reply.get("request_id")
    last = event(responses.ResponseCompletedEvent, "completed", response=response)
    yield Model.with_turn_decision(last, **{name: reply.get(name) for name in _DECISION})
