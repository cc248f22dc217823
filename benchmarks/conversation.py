"""A long conversation with a Pydantic AI agent, as one flow: its room on disk."""

import random
from collections.abc import Iterator
from typing import Any

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart
from pydantic_ai.models.function import FunctionModel

from agentic import Runs, flow
from agentic.integrations.pydantic_ai import Durable
from agentic.stores import open_store
from benchmarks.footprint import bytes_in
from benchmarks.harness import Figure, require, scratch_file, timed

ROUNDS = 1
TURNS, LENGTH = 1_000, 500


def said(number: int) -> str:
    return random.Random(number).randbytes(LENGTH // 2).hex()


async def reply(messages: list[Any], info: object) -> ModelResponse:
    usage = RequestUsage(input_tokens=100 * len(messages), output_tokens=100)
    return ModelResponse(parts=[TextPart(said(len(messages)))], usage=usage)


agent = Agent(FunctionModel(reply), name="chat", instructions="Be kind.", capabilities=[Durable()])


@flow
async def chat() -> int:
    history: list[Any] = []
    for _ in range(TURNS):
        message = await flow.wait_for("message", schema=str)
        history = (await agent.run(message, message_history=history)).all_messages()
    return len(history)


def measure(rounds: int) -> Iterator[Figure]:
    with scratch_file() as path:
        with open_store(path) as store:
            chat.submit(run_id="chat", store=store)
            for turn in range(TURNS):
                Runs(store).send("chat", "message", said(2 * turn))
            seconds, result = timed(lambda: chat.run(run_id="chat", store=store))
        require(result.output == 2 * TURNS, "the whole history")
        disk, name = bytes_in(path.parent), f"{TURNS:,} turns"
    yield Figure(f"{name}: to run", seconds, "s")
    yield Figure(f"{name}: on disk", disk / 1e6, "MB")
    yield Figure(f"{name}: on disk / their text", disk / (2 * TURNS * LENGTH), at_most=10)
