"""A long conversation with an agent, as one flow: its room on disk, and its time."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart
from pydantic_ai.models.function import FunctionModel

from agentic import Plan, Runs, flow
from agentic.integrations.pydantic_ai import Durable
from agentic.stores import open_store
from benchmarks.footprint import bytes_in
from benchmarks.harness import Figure, require, scratch_file, timed

ROUNDS = 1
TURNS, FEWER_TURNS, LENGTH = 1_000, 200, 500


def said(number: int) -> str:
    return random.Random(number).randbytes(LENGTH // 2).hex()


async def reply(messages: list[Any], info: object) -> ModelResponse:
    usage = RequestUsage(input_tokens=100 * len(messages), output_tokens=100)
    return ModelResponse(parts=[TextPart(said(len(messages)))], usage=usage)


agent = Agent(FunctionModel(reply), name="chat", instructions="Be kind.", capabilities=[Durable()])


@flow
async def chat(turns: int) -> int:
    history: list[Any] = []
    for _ in range(turns):
        message = await flow.wait_for("message", schema=str)
        history = (await agent.run(message, message_history=history)).all_messages()
    return len(history)


async def chat_alone() -> None:
    history: list[Any] = []
    for turn in range(FEWER_TURNS):
        history = (await agent.run(said(2 * turn), message_history=history)).all_messages()


@flow
async def chat_with_session(turns: int) -> int:
    import agents
    from agents.testing import ScriptedModel, assistant_message

    from agentic.integrations.openai_agents import durable

    agents.set_tracing_disabled(True)
    replies = [[assistant_message(said(2 * turn + 1))] for turn in range(turns)]
    speaker = durable(agents.Agent("chat", model=ScriptedModel(replies)))
    with closing(agents.SQLiteSession("chat")) as session:
        for _ in range(turns):
            message = await flow.wait_for("message", schema=str)
            await agents.Runner.run(speaker, message, session=session)
        return await flow.step("count", partial(_count, session))


async def _count(session: Any) -> int:
    return len(await session.get_items())


def figures(name: str, plan: Plan, turns: int) -> Iterator[Figure]:
    with scratch_file() as path:
        with open_store(path) as store:
            plan.submit({"turns": turns}, run_id="chat", store=store)
            for turn in range(turns):
                Runs(store).send("chat", "message", said(2 * turn))
            seconds, result = timed(lambda: plan.run(run_id="chat", store=store))
        require(result.output == 2 * turns, "the whole history")
        disk = bytes_in(path.parent)
    yield Figure(f"{name}: to run", seconds, "s")
    yield Figure(f"{name}: on disk", disk / 1e6, "MB")
    yield Figure(f"{name}: on disk / their text", disk / (2 * turns * LENGTH), at_most=10)


def measure(rounds: int) -> Iterator[Figure]:
    name = f"Pydantic AI, {FEWER_TURNS} turns"
    yield Figure(f"{name}: with no flow", timed(lambda: asyncio.run(chat_alone()))[0], "s")
    yield next(figures(name, chat, FEWER_TURNS))
    yield from figures(f"Pydantic AI, {TURNS:,} turns", chat, TURNS)
    name = f"Agents SDK with a session, {FEWER_TURNS} turns"
    yield from figures(name, chat_with_session, FEWER_TURNS)
