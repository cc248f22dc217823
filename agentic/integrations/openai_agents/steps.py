"""Runs the user's code as a task, and on replay does again what it did to the agent's context."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper, Usage
from agents.tracing.scope import Scope
from pydantic_core import to_jsonable_python

from agentic.integrations.conversation import Conversation, spend, storable
from agentic.integrations.openai_agents import context_changes
from agentic.integrations.openai_agents.marking import Cost
from agentic.tasks.context import Context


@dataclass
class Step:
    """An attempt that is running."""

    context: Context
    cost: Cost | None
    # What its tool or server raised, which the SDK may have turned into text.
    errors: list[Exception] = field(default_factory=list)
    has_run_agent: bool = False

    def spend(self, usages: Iterable[Usage]) -> None:
        for usage in usages:
            tokens = usage.total_tokens or usage.input_tokens + usage.output_tokens
            spend(self.context, tokens, self.cost(usage) if self.cost else None)


_running: ContextVar[Step | None] = ContextVar("agentic.openai_agents.step", default=None)
running_step = _running.get


class Surroundings:
    """Made in the flow and entered in the task, so that the SDK's spans keep their parent."""

    def __init__(self, cost: Cost | None = None) -> None:
        self._cost = cost
        self._trace, self._span = Scope.get_current_trace(), Scope.get_current_span()

    @contextmanager
    def entered(self, context: Context) -> Iterator[Step]:
        trace, span = Scope.set_current_trace(self._trace), Scope.set_current_span(self._span)
        token = _running.set(step := Step(context, self._cost))
        try:
            yield step
        finally:
            _running.reset(token)
            Scope.reset_current_span(span)
            Scope.reset_current_trace(trace)


class Changing:
    """A call's work, which may change the agent's context, and the way back from its output."""

    def __init__(self, state: Any, run: Callable[..., Any], cost: Cost | None = None) -> None:
        self._state, self._run, self._has_run = state, run, False
        self._surroundings = Surroundings(cost)

    async def work(self, context: Context, arguments: dict[str, Any]) -> Any:
        before = context_changes.snapshot(self._state)
        with self._surroundings.entered(context):
            value = as_json(await awaited(self._run(arguments)))
        self._has_run = True
        changes = context_changes.since(before, self._state)
        return {"$value": value, "$context": changes} if changes or _is_wrapped(value) else value

    def value_of(self, output: Any) -> Any:
        if not _is_wrapped(output):
            return output
        if output["$context"] and not self._has_run:
            context_changes.apply(output["$context"], self._state)
        return output["$value"]


def _is_wrapped(output: Any) -> bool:
    return isinstance(output, dict) and output.keys() == {"$value", "$context"}


class Steps:
    def __init__(self, conversation: Conversation, state: Any) -> None:
        self.conversation = conversation
        # An agent that is a tool is given its caller's wrapper.
        self.state = state.context if isinstance(state, RunContextWrapper) else state

    async def run(
        self, name: str, fn: Callable[[], Any], /, *, once: bool = False, **parameters: Any
    ) -> Any:
        """What `fn` gave, as JSON. `parameters` tell it from other steps of that name."""
        changing = Changing(self.state, lambda _: fn())
        output = await self.conversation.step(name, changing.work, once=once, **parameters)
        return changing.value_of(output)

    def stored(
        self, name: str, fn: Callable[..., Any], **known: Any
    ) -> Callable[..., Awaitable[Any]]:
        """`fn`, with each call as a step."""

        async def call(*args: Any) -> Any:
            # Those for tool calls run side by side, in any order.
            about = getattr(args[0], "context", None) if args else None
            ids = (getattr(each, "tool_call_id", None) for each in (*args[:1], about))
            which: Any = {"call": found} if (found := next(filter(None, ids), None)) else {}
            return await self.run(name, lambda: fn(*args), **known, **which)

        return call


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def as_json(value: Any) -> Any:
    """What has no JSON form is kept as the text that the model would have got."""
    return storable(to_jsonable_python(value, fallback=str, bytes_mode="base64"))
