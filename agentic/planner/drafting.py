"""Asking the model until its draft passes the check, within the attempts and the tokens."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentic import strict_json
from agentic.arguments import is_count
from agentic.errors import PlanError
from agentic.executors.loop import shared_loop
from agentic.planner import prompts
from agentic.planner.checking import Proposal, checked_plan
from agentic.planner.draft import Conversion, read_steps
from agentic.planner.model import Model, ModelError, Prompt, Reply
from agentic.planner.prompts import Rejection
from agentic.tasks.context import TokenLimitExceeded
from agentic.tasks.definition import AnyDefinition

# Prose has about 4. JSON has fewer, and a limit should err on the early side.
_BYTES_PER_TOKEN = 3
_LONGEST_ECHO = 8000

# Hears each reply's tokens, and raises to stop the drafting.
Spend = Callable[[int], None]


class DraftError(PlanError):
    """The model gave no valid plan. `problems` are those of its last draft."""


def estimate_tokens(*texts: str) -> int:
    return sum(len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + 1 for text in texts)


@dataclass(frozen=True)
class Drafter:
    catalog: Mapping[str, AnyDefinition]
    model: Model
    name: str
    attempts: int
    token_limit: int | None
    max_steps: int

    def draft(self, goal: str, rejections: Sequence[Rejection], spend: Spend) -> Proposal:
        asking = self._asking(goal, rejections, spend)
        asked = next(asking)
        while isinstance(asked, Prompt):
            asked = asking.send(_waited_for(self.model(asked)))
        return asked

    async def adraft(self, goal: str, rejections: Sequence[Rejection], spend: Spend) -> Proposal:
        import asyncio

        asking = self._asking(goal, rejections, spend)
        asked = next(asking)
        while isinstance(asked, Prompt):
            # A sync model would stall the loop. An async one only makes its coroutine there.
            answer = await asyncio.to_thread(self.model, asked)
            asked = asking.send(await answer if isinstance(answer, Awaitable) else answer)
        return asked

    def _asking(
        self, goal: str, rejections: Sequence[Rejection], spend: Spend
    ) -> Generator[Prompt | Proposal, Any, None]:
        """Gives each prompt and takes its answer, until it gives the proposal."""
        messages = opening = prompts.opening(goal, self.catalog, rejections)
        schema, used = prompts.draft_schema(self.catalog), 0
        for attempt in range(1, self.attempts + 1):
            asked = estimate_tokens(*(message["content"] for message in messages))
            answer = yield Prompt(strict_json.copy(messages), schema, self._left(used, asked))
            reply, text = _read(answer)
            used += (cost := reply.tokens or asked + estimate_tokens(text))
            spend(cost)
            if self.token_limit is not None and used > self.token_limit:
                raise TokenLimitExceeded(
                    f"drafting used {used} tokens, past its token_limit of {self.token_limit}"
                )
            if reply.refusal:
                raise ModelError(f"the model refused: {reply.refusal[:1000]}")
            try:
                yield Proposal(goal, *self._accepted(goal, reply, text), attempt, used)
            except DraftError:
                raise
            except PlanError as error:
                problems = error.problems
            # Only the last draft goes back, so the prompt does not grow with the attempts.
            messages = opening + prompts.repair(_echo(text), problems)
        raise DraftError(
            f"the model gave no valid plan (attempts={self.attempts}); "
            "reword the goal, or try a stronger model. Its last draft",
            problems,
        )

    def _left(self, used: int, asked: int) -> int | None:
        if self.token_limit is None:
            return None
        if (left := self.token_limit - used - asked) < 1:
            raise TokenLimitExceeded(
                f"drafting has used {used} tokens and its next prompt takes about {asked}, which "
                f"leaves nothing of token_limit={self.token_limit}; raise it, or give fewer tasks"
            )
        return left

    def _accepted(
        self, goal: str, reply: Reply, text: str
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if reply.truncated:
            raise PlanError("the reply was cut off at the most tokens allowed; use fewer steps")
        if not (steps := read_steps(text, self.max_steps)):
            # Asking again would only press it to make something up.
            raise DraftError("the model found no plan; reword the goal, or add the tasks it needs")
        converted = Conversion(self.catalog)
        document = {"name": self.name, "goal": goal, "steps": converted.steps(steps)}
        checked_plan(document, converted.inputs, self.catalog)
        return document, converted.inputs


def _waited_for(answer: Any) -> Any:
    """On the process's one loop, since an async client is bound to its first."""
    if not isinstance(answer, Awaitable):
        return answer
    future = shared_loop().submit(answer)
    try:
        return future.result()
    finally:
        future.cancel()


def _read(answer: Any) -> tuple[Reply, str]:
    reply = answer if isinstance(answer, Reply) else Reply(answer)
    if not isinstance(reply.refusal, str | None):
        raise ModelError(f"a reply's refusal must be text or None, not {reply.refusal!r}")
    if reply.refusal and not reply.content:
        reply = replace(reply, content="")
    if not isinstance(reply.content, str | dict):
        kind = type(reply.content).__name__
        raise ModelError(f"a model must give text, a dict or a Reply, not a {kind}")
    if not (reply.tokens is None or is_count(reply.tokens, 0)):
        raise ModelError(f"a reply's tokens must be a whole number or None, not {reply.tokens!r}")
    if isinstance(reply.content, str):
        return reply, reply.content
    try:
        return reply, json.dumps(reply.content, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"the model's dict must hold only JSON values: {error}") from None


def _echo(text: str) -> str:
    return text[:_LONGEST_ECHO].encode(errors="replace").decode() or "(nothing)"
