"""DBOS on SQLite.

Tasks that are free to run at once must be able to, so a plain loop of steps is no fan-out. Such a
loop costs what the chain does.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from dbos import DBOS
from sqlalchemy import event
from sqlalchemy.pool import Pool

from benchmarks._engines import DURABILITY, Prepared, make_durable, require_durable
from benchmarks._work import Chains, FanOut, Workflow, combine, increment, total

# As many as agentic runs at once by default.
THREADS = 16


@contextmanager
def launched(path: Path) -> Iterator[None]:
    settings = []

    def on_connect(connection: Any, _: object) -> None:
        make_durable(connection)

    def on_close(connection: Any, _: object) -> None:
        settings.extend(connection.execute(DURABILITY))

    event.listen(Pool, "connect", on_connect)
    event.listen(Pool, "close", on_close)
    url = f"sqlite:///{path}"
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )
    try:
        DBOS.launch()
        yield
    finally:
        DBOS.destroy(destroy_registry=True)
        event.remove(Pool, "connect", on_connect)
        event.remove(Pool, "close", on_close)
    require_durable(settings)


def chains(work: Chains, path: Path) -> Prepared:
    step = DBOS.step()(increment)

    @DBOS.workflow()
    def count() -> int:
        n = 0
        for _ in range(work.length):
            n = step(n)
        return n

    with launched(path):
        yield lambda: [count() for _ in range(work.runs)]


def as_graph(
    work: FanOut | Workflow,
) -> tuple[list[list[int]], Callable[..., Any], Callable[..., Any]]:
    """Its levels, a task's arguments given the outputs so far, and its result given them all."""
    if isinstance(work, Workflow):
        return (
            work.levels(),
            lambda number, outputs: (number, [outputs[parent] for parent in work.parents[number]]),
            lambda outputs: [outputs[number] for number in range(work.tasks)],
        )
    return (
        [list(range(work.width)), [work.width]],
        lambda number, outputs: (number, list(outputs.values())),
        lambda outputs: outputs[work.width],
    )


def body_of(work: FanOut | Workflow) -> Callable[[int, list[int]], int]:
    def body(number: int, values: list[int]) -> int:
        if isinstance(work, Workflow):
            return combine(number, values)
        return total(values) if values else increment(number)

    return body


def async_steps(work: FanOut | Workflow, path: Path) -> Prepared:
    (levels, arguments, result), body = as_graph(work), body_of(work)

    @DBOS.step()
    async def step(number: int, values: list[int]) -> int:
        return body(number, values)

    @DBOS.workflow()
    async def run() -> object:
        outputs: dict[int, int] = {}
        for level in levels:
            values = await asyncio.gather(*(step(*arguments(number, outputs)) for number in level))
            outputs.update(zip(level, values, strict=True))
        return result(outputs)

    with asyncio.Runner() as runner, launched(path):
        yield lambda: runner.run(run())


def by_level(
    start: Callable[..., Callable[[], int]], work: FanOut | Workflow, path: Path
) -> Prepared:
    """`start` begins one task, and gives the call that waits for its output."""
    levels, arguments, result = as_graph(work)

    @DBOS.workflow()
    def run() -> object:
        outputs: dict[int, int] = {}
        for level in levels:
            waits = {number: start(*arguments(number, outputs)) for number in level}
            outputs.update({number: wait() for number, wait in waits.items()})
        return result(outputs)

    with launched(path):
        yield run


def threaded_steps(work: FanOut | Workflow, path: Path) -> Prepared:
    body = body_of(work)

    def start(*arguments: object) -> Callable[[], int]:
        step = partial(DBOS.reserve_step().run, None, body, *arguments)
        return threads.submit(copy_context().run, step).result

    with ThreadPoolExecutor(THREADS) as threads:
        yield from by_level(start, work, path)


def child_workflows(work: FanOut, path: Path) -> Prepared:
    child = DBOS.workflow()(body_of(work))
    return by_level(
        lambda *arguments: DBOS.start_workflow(child, *arguments).get_result, work, path
    )


_CONCURRENT = {
    "async steps": async_steps,
    "steps in threads": threaded_steps,
}
WAYS = {
    Chains: {"steps": chains},
    FanOut: _CONCURRENT | {"child workflows": child_workflows},
    Workflow: _CONCURRENT,
}
