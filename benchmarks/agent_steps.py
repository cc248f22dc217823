"""The time that durability adds to each step of a Pydantic AI agent, beside DBOS."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from benchmarks._peers import with_peers
from benchmarks.harness import Figure, best_of, require, scratch_file

TOOL_CALLS = 50
STEPS = 2 * TOOL_CALLS + 1


async def double(n: int) -> int:
    return 2 * n


def asking(tool: Any, *capabilities: Any) -> Callable[[], Awaitable[str]]:
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, UsageLimits
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def reply(messages: list[Any], info: object) -> ModelResponse:
        n = len(messages) // 2
        last = messages[-1].parts[0].content
        part = ToolCallPart("double", {"n": n}) if n < TOOL_CALLS else TextPart(str(last))
        return ModelResponse(parts=[part], usage=RequestUsage(input_tokens=10, output_tokens=1))

    agent = Agent(FunctionModel(reply), name="bench", tools=[tool], capabilities=capabilities)

    async def ask() -> str:
        return (await agent.run("go", usage_limits=UsageLimits(request_limit=None))).output

    return ask


def seconds(ask: Callable[[], Awaitable[str]]) -> float:
    """Of the second run, so that no side pays for opening its store."""

    async def twice() -> float:
        await ask()
        start = time.perf_counter()
        require(await ask() == str(2 * (TOOL_CALLS - 1)), "the last tool call's result")
        return time.perf_counter() - start

    return asyncio.run(twice())


def with_agentic() -> float:
    from agentic import flow
    from agentic.integrations.pydantic_ai import Durable
    from agentic.stores import open_store

    durable = flow(asking(double, Durable()))
    with scratch_file() as path, open_store(path) as store:

        async def ask() -> str:
            result = await durable.arun(store=store)
            require(len(result.tasks) == STEPS, "a task for each step")
            return result.output

        return seconds(ask)


def with_dbos() -> float:
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    from benchmarks._engines.dbos import launched

    # Its integration stores a function tool's call only if the function is a step.
    ask = DBOS.workflow()(asking(DBOS.step()(double), DBOSDurability()))
    with scratch_file() as path, launched(path):
        taken = seconds(ask)
        steps = DBOS.list_workflow_steps(DBOS.list_workflows()[-1].workflow_id)
        require(len(steps) >= STEPS, "a DBOS step for each step")
        return taken


@with_peers
def measure(rounds: int) -> Iterator[Figure]:
    cases = {"bare": lambda: seconds(asking(double)), "agentic": with_agentic, "DBOS": with_dbos}
    best = best_of(rounds, cases)
    added = {name: (best[name] - best["bare"]) / STEPS * 1000 for name in ("agentic", "DBOS")}
    yield Figure("a step of the agent alone", best["bare"] / STEPS * 1000, "ms")
    for name, ms in added.items():
        yield Figure(f"added to a step by {name}", ms, "ms")
    yield Figure("added by agentic / by DBOS", added["agentic"] / added["DBOS"], at_most=0.5)
