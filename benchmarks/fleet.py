"""Tasks per second on PostgreSQL, beside DBOS on the same server, each in its fastest way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from agentic.stores import StoreProtocol, open_store
from benchmarks._peers import with_peers
from benchmarks._plans import chain, fan_out
from benchmarks.harness import Figure, best_of, require, timed
from tests.postgres.server import Server, sql

RUNS, STEPS, AT_ONCE = 100, 3, 8
ITEMS, ITEMS_AT_ONCE = 1_000, 16
SHORT_RUNS, FAN_OUT = f"{RUNS} runs of {STEPS} steps", f"Fan-out of {ITEMS:,}"
TASKS = {SHORT_RUNS: RUNS * STEPS, FAN_OUT: ITEMS}
EXPECTED = {SHORT_RUNS: [STEPS] * RUNS, FAN_OUT: list(range(1, ITEMS + 1))}
TIMES_FASTER = {SHORT_RUNS: 2, FAN_OUT: 5}

# By workload and way.
Ways = dict[tuple[str, str], Callable[[], list[int]]]


def short_runs(
    run: Callable[[], int], arun: Callable[[], Awaitable[int]], loop: asyncio.Runner
) -> Ways:
    def on_threads() -> list[int]:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            return list(threads.map(lambda _: run(), range(RUNS)))

    async def gathered() -> list[int]:
        places = asyncio.Semaphore(AT_ONCE)

        async def one() -> int:
            async with places:
                return await arun()

        return await asyncio.gather(*(one() for _ in range(RUNS)))

    return {
        (SHORT_RUNS, "in turn"): lambda: [run() for _ in range(RUNS)],
        (SHORT_RUNS, f"on {AT_ONCE} threads"): on_threads,
        (SHORT_RUNS, "gathered"): lambda: loop.run(gathered()),
    }


def our_ways(store: StoreProtocol, loop: asyncio.Runner) -> Ways:
    short, wide = chain(STEPS), fan_out(ITEMS)

    async def arun() -> int:
        return (await short.arun(store=store)).outputs[f"s{STEPS}"]

    return short_runs(lambda: short.run(store=store).outputs[f"s{STEPS}"], arun, loop) | {
        (FAN_OUT, "with `each`"): lambda: wide.run(store=store).outputs["items"]
    }


@contextmanager
def dbos_ways(url: str) -> Iterator[Ways]:
    """Workflows are called directly: a queue or a child workflow would add commits."""
    from dbos import DBOS

    # With no key there is no Conductor, and this release has no admin server.
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "ERROR",
            # The default spends a round trip on testing each connection that it borrows.
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )

    @DBOS.step()
    def increment(n: int) -> int:
        return n + 1

    @DBOS.step()
    async def increment_async(n: int) -> int:
        return n + 1

    @DBOS.workflow()
    def short() -> int:
        n = 0
        for _ in range(STEPS):
            n = increment(n)
        return n

    @DBOS.workflow()
    async def short_async() -> int:
        n = 0
        for _ in range(STEPS):
            n = await increment_async(n)
        return n

    @DBOS.workflow()
    def wide_in_turn() -> list[int]:
        return [increment(n) for n in range(ITEMS)]

    @DBOS.workflow()
    async def wide_gathered() -> list[int]:
        outputs = []
        for first in range(0, ITEMS, ITEMS_AT_ONCE):
            outputs += await asyncio.gather(
                *map(increment_async, range(ITEMS)[first : first + ITEMS_AT_ONCE])
            )
        return outputs

    DBOS.launch()
    # One loop for all rounds: DBOS lends it its own threads, which closing it would end.
    with asyncio.Runner() as loop:
        try:
            yield short_runs(short, short_async, loop) | {
                (FAN_OUT, "in turn"): wide_in_turn,
                (FAN_OUT, "gathered"): lambda: loop.run(wide_gathered()),
            }
        finally:
            DBOS.destroy()


def seconds_per_task(workload: str, work: Callable[[], list[int]]) -> float:
    seconds, outputs = timed(work)
    require(outputs == EXPECTED[workload], f"every output of the {workload}")
    return seconds / TASKS[workload]


@with_peers
def measure(rounds: int) -> Iterator[Figure]:
    with Server() as server, open_store(server.database()) as store:
        for setting in ("fsync", "synchronous_commit"):
            require(sql(server.url(), f"SHOW {setting}") == [("on",)], f"{setting} to be on")
        with dbos_ways(server.database()) as theirs, asyncio.Runner() as loop:
            cases = {
                (workload, side, way): partial(seconds_per_task, workload, work)
                for side, ways in {"agentic": our_ways(store, loop), "DBOS": theirs}.items()
                for (workload, way), work in ways.items()
            }
            best = best_of(rounds, dict(sorted(cases.items(), key=lambda case: case[0][0])))
    for workload, times in TIMES_FASTER.items():
        fastest: dict[str, float] = {}
        for (of, side, way), seconds in best.items():
            if of == workload:
                fastest[side] = min(seconds, fastest.get(side, seconds))
                yield Figure(workload, 1 / seconds, way, column=f"{side}, tasks a second")
        yield Figure(workload, fastest["DBOS"] / fastest["agentic"], at_least=times, column="Ratio")
