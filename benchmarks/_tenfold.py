"""Jobs that are timed at their usual size and at ten times that.

Each case takes a store and a size, does what is not measured, and gives the work that is.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from agentic import Context, File, Plan, Runs, each, flow, task
from agentic.reading import logs
from agentic.reading.explanation import explain
from agentic.reading.task_detail import task_detail
from agentic.reading.transcript import transcript
from agentic.stores import StoreProtocol
from benchmarks._plans import chain
from benchmarks.harness import require

Work = Callable[[], object]
# What ten times the size may cost, if the job grows with it and if it does not.
# A square would give 100.
LINEAR, FLAT = 14, 2.5
# A quick job is done so many times.
_REPEATS = 20

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())


def running(plan: Plan, store: StoreProtocol) -> Work:
    return lambda: require(plan.run(store=store, run_id="r").status == "completed", "an end")


def one_step(fn: Any, **parameters: Any) -> Plan:
    plan = Plan("one")
    plan.add("step", fn, **parameters)
    return plan


def again(read: Work) -> Work:
    """As a live page is: read once, and then over and over."""
    read()
    return lambda: [read() for _ in range(_REPEATS)]


# Streams and logs


def emit(count: int, context: Context) -> None:
    for n in range(count):
        context.emit(f"word {n} ")


def say(count: int) -> None:
    for n in range(count):
        log.warning("line %d", n)


def emitting(store: StoreProtocol, size: int) -> Work:
    return running(one_step(emit, count=size), store)


def reading_chunks(store: StoreProtocol, size: int) -> Work:
    emitting(store, size)()
    return lambda: require(sum(1 for _ in Runs(store).stream("r")) == size, "every chunk")


def reading_last_chunks(store: StoreProtocol, size: int) -> Work:
    emitting(store, size)()
    cursor = [*Runs(store).stream("r")][-2001].cursor
    return again(lambda: require(len([*Runs(store).stream("r", cursor)]) == 2000, "the rest"))


def logging_lines(store: StoreProtocol, size: int) -> Work:
    return running(one_step(say, count=each([500] * (size // 500))), store)


def reading_log_page(store: StoreProtocol, size: int) -> Work:
    logging_lines(store, size)()
    return again(lambda: logs.page(store, "r", None, size - 500, 500))


def reading_task_log(store: StoreProtocol, size: int) -> Work:
    logging_lines(store, size)()
    return again(lambda: logs.last(store, "r", "step[1]", 100))


# Files, tables and arrays


def make_files(count: int) -> list[File]:
    return [File.of(b"%d" % n * 100) for n in range(count)]


def size_of(file: File) -> int:
    return len(file.read())


def passing_files(store: StoreProtocol, size: int) -> Work:
    plan = Plan("files")
    plan.add("read", size_of, file=each(plan.add("make", make_files, count=size).output))
    return running(plan, store)


def passing(store: StoreProtocol, value: Any) -> Work:
    kind = type(value)

    def same(value: kind) -> kind:
        return value

    plan = Plan("values")
    plan.add("second", same, value=plan.add("first", same, value=value).output)
    return running(plan, store)


def passing_table(store: StoreProtocol, size: int) -> Work:
    import pandas

    return passing(store, pandas.DataFrame({"n": range(size), "text": map(str, range(size))}))


def passing_array(store: StoreProtocol, size: int) -> Work:
    import numpy

    return passing(store, numpy.arange(size))


# Reading one task


def reading_detail(store: StoreProtocol, size: int) -> Work:
    running(chain(size), store)()
    return again(lambda: task_detail(store, "r", f"s{size}"))


def asking_why(store: StoreProtocol, size: int) -> Work:
    running(chain(size), store)()
    return lambda: explain(store, "r", f"s{size}")


# Agents. A framework goes through its whole history in each turn, so these keep none.


@task
def double(n: int) -> int:
    return 2 * n


def pydantic_turns(store: StoreProtocol, size: int) -> Work:
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    from agentic.integrations.pydantic_ai import Durable

    agent = Agent(TestModel(), name="bench", tools=[double.fn], capabilities=[Durable()])

    @flow
    async def turns() -> None:
        for n in range(size):
            await agent.run(f"turn {n}")

    return running(turns, store)


def sdk_turns(store: StoreProtocol, size: int) -> Work:
    from agents import Agent, Runner, function_tool

    from agentic.integrations.openai_agents import durable
    from tests.integrations.openai_scripts import calls, scripted

    tool = function_tool(double.fn)

    @flow
    async def turns() -> None:
        for n in range(size):
            model = scripted([calls("double", n=n)], most_calls=2)
            agent = Agent("bench", model=model, tools=[tool])
            await Runner.run(durable(agent), f"turn {n}")

    return running(turns, store)


def reading_transcript(store: StoreProtocol, size: int) -> Work:
    pydantic_turns(store, size)()
    return again(lambda: transcript(store, "r"))


def mcp_calls(store: StoreProtocol, size: int) -> Work:
    from mcp import Client

    from agentic.integrations.mcp import tools

    @flow
    async def calling() -> None:
        async with Client(_server()) as client:
            offered = await tools(client)
            for n in range(size):
                await offered["double"](n=n)

    return running(calling, store)


@cache
def _server() -> Any:
    from mcp.server import MCPServer

    server = MCPServer("bench", log_level="ERROR")
    server.tool()(double.fn)
    return server


class Case(NamedTuple):
    name: str
    prepare: Callable[[StoreProtocol, int], Work]
    size: int
    at_most: float


CASES = (
    Case("emitting {} chunks", emitting, 20_000, LINEAR),
    Case("reading {} chunks", reading_chunks, 20_000, LINEAR),
    Case("reading the last 2,000 of {} chunks", reading_last_chunks, 5_000, FLAT),
    Case("logging {} lines", logging_lines, 5_000, LINEAR),
    Case("a page of a log of {} lines", reading_log_page, 5_000, FLAT),
    Case("a task's log among {} lines", reading_task_log, 5_000, FLAT),
    Case("passing on {} files", passing_files, 100, LINEAR),
    Case("passing on a table of {} rows", passing_table, 100_000, LINEAR),
    Case("passing on an array of {} numbers", passing_array, 500_000, LINEAR),
    Case("a task's detail in a chain of {}", reading_detail, 100, FLAT),
    Case("`why` at the end of a chain of {}", asking_why, 100, LINEAR),
    Case("{} runs of a Pydantic AI agent with a tool", pydantic_turns, 20, LINEAR),
    Case("{} runs of an Agents SDK agent with a tool", sdk_turns, 20, LINEAR),
    Case("a page of the transcript of {} such runs", reading_transcript, 20, FLAT),
    Case("{} calls of an MCP tool", mcp_calls, 50, LINEAR),
)
