"""An agent's calls to its model and tools, as calls of a flow, whatever its framework.

A model call's parameters hold the user's `prompt`, if there is a new one, and any `earlier` lines
that the run does not have. Its output holds the model's `text`. Transcripts read no more than that.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

from agentic import strict_json
from agentic.errors import InputError
from agentic.files.references import is_reference
from agentic.inputs.values import json_problems
from agentic.integrations.serving import Serving, Work
from agentic.plans.flow import Flow
from agentic.tasks.calls import Call, Caller, Wanted
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.guards import require_flow

# Who said it, "user" or "assistant", and the text.
Line = tuple[str, str]
# Asks the model. It gives JSON: the reply's `text`, and whatever its framework needs besides.
Ask = Callable[[Context], Awaitable[dict[str, Any]]]

_EARLIER_LINES = 10


@dataclass
class _Seen:
    """By one running of a flow's function."""

    openings: Counter[str] = field(default_factory=Counter)
    # The id of each model call, by the last lines up to its reply.
    replies: dict[str, str] = field(default_factory=dict)


_seen: WeakKeyDictionary[Caller, _Seen] = WeakKeyDictionary()


class Conversation:
    """One run of an agent. Its calls are matched by how it opened, and not by what they send."""

    def __init__(self, agent: str, lines: Sequence[Line]) -> None:
        """`lines` is all that was said so far, with the new prompt, and without instructions."""
        self._caller = require_flow("a durable agent")
        self._seen = _seen.setdefault(self._caller, _Seen())
        opening = strict_json.digest([agent, [list(line) for line in lines]])
        self._seen.openings[opening] += 1
        self._key = [opening, self._seen.openings[opening]]
        self._made = Counter[tuple[str, str]]()
        self.serving = Serving()
        self.hear(lines)

    def hear(self, lines: Sequence[Line]) -> None:
        """Before its first model call: all that was said, where that was not known at the start."""
        start = len(lines)
        while start and lines[start - 1][0] == "user":
            start -= 1
        earlier = [list(line) for line in lines[max(0, start - _EARLIER_LINES) : start]]
        self._last_lines = [list(line) for line in lines[-_EARLIER_LINES:]]
        self._after = self._seen.replies.get(strict_json.digest(earlier))
        self._news: dict[str, Any] = {"earlier": earlier} if earlier and not self._after else {}
        if lines[start:]:
            self._news["prompt"] = "\n\n".join(text for _, text in lines[start:])

    async def ask_model(
        self, agent: str, ask: Ask, options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """What `ask` gave, now or in an earlier running. `options` are a task's."""

        async def work(context: Context, shown: dict[str, Any]) -> Any:
            return storable(await ask(context))

        task = self.serving.task("model", {"once": False, **(options or {})}, owner=agent)
        wanted, self._news = task.wanted((), self._news), {}
        call = self._start(wanted, "model", "", agent)
        reply: dict[str, Any] = await self.serving.outcome(call, work)
        self._after = call.id
        if reply["text"]:
            self._last_lines = [*self._last_lines, ["assistant", reply["text"]]][-_EARLIER_LINES:]
            self._seen.replies[strict_json.digest(self._last_lines)] = call.id
        return reply

    def start_tool(
        self,
        agent: str,
        name: str,
        work: AnyDefinition | Flow[..., Any],
        arguments: Mapping[str, Any],
        call_id: str,
    ) -> Call[Any]:
        """`arguments` are the model's, as JSON. So are the call's result and `parameters`."""
        if problems := json_problems(arguments := dict(arguments)):
            raise InputError(f"the input of {name} is not valid", problems)
        wanted = Wanted(name, work, arguments, strict_json.copy, strict_json.copy)
        return self._start(wanted, "tool", call_id, agent)

    async def step(self, name: str, work: Work, /, *, once: bool = False, **parameters: Any) -> Any:
        """Any other call, such as a listing of tools. Transcripts leave it out.

        `parameters` tell it from other steps of that name.
        """
        wanted = self.serving.task(name, {"once": once}, owner="agent").wanted((), parameters)
        wanted.key = self._next_key(name, strict_json.digest(wanted.parameters))
        return await self.serving.outcome(self._caller.start(wanted), work)

    def _start(self, wanted: Wanted, kind: str, call_id: str, agent: str) -> Call[Any]:
        wanted.key = self._next_key(wanted.name, call_id)
        wanted.talk = {"kind": kind, "agent": agent}
        if self._after is not None:
            wanted.talk["after"] = self._after
        return self._caller.start(wanted)

    def _next_key(self, name: str, detail: str) -> list[Any]:
        # Some models give every tool call the same id.
        self._made[name, detail] += 1
        return [*self._key, detail, self._made[name, detail]]


def storable(value: Any) -> Any:
    """What a model or tool gave, with text for each part that a run refuses.

    It has taken effect, and its author may be anyone, so it must not be able to fail the run.
    """
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        items = {storable(key): storable(item) for key, item in value.items()}
        return strict_json.dumps(items) if is_reference(items) else items
    if isinstance(value, list):
        return [*map(storable, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def emit(context: Context, text: str) -> None:
    if text:
        context.emit(storable(text))


def spend(context: Context, tokens: int, usd: float | Decimal | None = None) -> None:
    """What a model call cost. A price that is not known is left out, and is not 0."""
    context.spend(tokens=tokens, **({} if usd is None else {"usd": usd}))
