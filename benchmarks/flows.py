"""A chain of calls in a flow, beside DBOS's workflows and LangGraph's functional API."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from uuid import uuid4

from agentic import HumanInterventionPortal, flow, task
from benchmarks._engines import DURABILITY, Prepared, connect, require_durable
from benchmarks._engines.__main__ import WARM_UP_TASKS, seconds_per_task
from benchmarks._engines.agentic import durable_store
from benchmarks._peers import with_peers
from benchmarks._work import Chains, increment
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

ROUNDS = 3
CHAIN = Chains(1_000)
# The least that a peer's time per call may be, over ours.
TARGETS = {"DBOS's workflow": 3, "LangGraph's functional API": 1.75}
LONG, WINDOW, REPLAYED = 50_000, 2_000, 10_000

step = task(increment)


@flow
def count(length: int, then_asks: bool = False) -> int:
    n = 0
    for _ in range(length):
        n = step(n)
    if then_asks:
        flow.ask("Done?")
    return n


@flow
async def count_async(length: int) -> int:
    n = 0
    for _ in range(length):
        n = await step(n)
    return n


def ours(counting, work: Chains, path: Path) -> Prepared:
    with durable_store(path) as store:
        yield lambda: [counting.run({"length": work.length}, store=store).output]


def in_sync(work: Chains, path: Path) -> Prepared:
    return ours(count, work, path)


def in_async(work: Chains, path: Path) -> Prepared:
    return ours(count_async, work, path)


def functional_api(work: Chains, path: Path) -> Prepared:
    from langgraph import func
    from langgraph.checkpoint.sqlite import SqliteSaver

    their_step = func.task(increment)
    with closing(connect(path)) as connection:
        (saver := SqliteSaver(connection)).setup()

        @func.entrypoint(checkpointer=saver)
        def counting(length: int) -> int:
            n = 0
            for _ in range(length):
                n = their_step(n).result()
            return n

        config = {"configurable": {"thread_id": uuid4().hex}}
        yield lambda: [counting.invoke(work.length, config, durability="sync")]
        require_durable(connection.execute(DURABILITY))


def late_over_early() -> float:
    """The cost of the last calls of a long flow, over that of the calls from the 50th."""
    times = []

    @flow
    def polling() -> int:
        n = 0
        while n < LONG:
            n = step(n)
            times.append(time.perf_counter())
        return n

    with scratch_file() as path, durable_store(path) as store:
        require(polling.run(store=store).output == LONG, f"{LONG} calls")
    return (times[-1] - times[-1 - WINDOW]) / (times[49 + WINDOW] - times[49])


def replay_over_run() -> float:
    """A resume includes reading the run from the store."""
    with scratch_file() as path, durable_store(path) as store:
        run = partial(count.run, {"length": REPLAYED, "then_asks": True}, run_id="r", store=store)
        running, result = timed(run)
        HumanInterventionPortal(store).answer(result.requests[0].id, True)
        replaying, result = timed(run)
    require(result.output == REPLAYED, f"{REPLAYED} calls")
    return replaying / running


@with_peers
def measure(rounds: int) -> Iterator[Figure]:
    from benchmarks._engines import dbos

    ways = {"A sync flow": in_sync, "An async flow": in_async}
    ways |= dict(zip(TARGETS, (dbos.chains, functional_api), strict=True))
    for way in ways.values():
        seconds_per_task(way, CHAIN.at_most(WARM_UP_TASKS))
    best = best_of(rounds, {n: partial(seconds_per_task, way, CHAIN) for n, way in ways.items()})
    for name, seconds in best.items():
        yield Figure(f"{name}, for each of {CHAIN.length:,} calls", seconds * 1e6, "µs")
    for name, target in TARGETS.items():
        ratio = best[name] / best["A sync flow"]
        yield Figure(f"{name} over a sync flow", ratio, "times", at_least=target)
    yield Figure(f"Call {LONG:,} over call 50", late_over_early(), "times", at_most=1.25)
    replay = min(replay_over_run() for _ in range(rounds))
    yield Figure(f"Replaying {REPLAYED:,} calls over running them", replay, "times", at_most=1 / 3)
