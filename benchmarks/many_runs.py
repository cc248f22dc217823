"""Many runs at once, of async tasks that wait, beside DBOS at its best number of threads."""

import asyncio
import os
import resource
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

from agentic import Plan
from agentic.stores import open_store
from benchmarks._engines import make_durable
from benchmarks._peers import with_peers
from benchmarks.harness import Figure, require, scratch_file
from tests.postgres.server import Server

ROUNDS = 2
RUNS, STEPS, WAIT_SECONDS = 1_000, 5, 0.05
TIMES_FASTER = {"SQLite": 8, "PostgreSQL": 4}
MOST_THREADS, MOST_DESCRIPTORS = 49, 1_024
# DBOS tries each on fewer runs, and is then measured with the best.
DBOS_THREADS, TRIAL_RUNS = (1, 2, 4, 8, 16, 64, 256), 200


class Sample(NamedTuple):
    tasks_a_second: float
    threads: int
    descriptors: int


async def wait(n: int) -> int:
    await asyncio.sleep(WAIT_SECONDS)
    return n + 1


async def at_once(run: Callable[[], Awaitable[int]], runs: int) -> Sample:
    await run()  # loads the libraries
    threads = descriptors = 0
    began = time.perf_counter()
    every = asyncio.gather(*(run() for _ in range(runs)))
    while not every.done():
        await asyncio.wait([every], timeout=WAIT_SECONDS)
        threads = max(threads, threading.active_count())
        descriptors = max(descriptors, len(os.listdir("/dev/fd")))  # noqa: PTH208
    seconds = time.perf_counter() - began
    require(every.result() == [STEPS] * runs, f"every run to count to {STEPS}")
    return Sample(runs * STEPS / seconds, threads, descriptors)


def ours(location: str, *, is_object: bool) -> Sample:
    # Counting could miss a peak, which the limit cannot.
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_DESCRIPTORS, MOST_DESCRIPTORS))
    plan = Plan("waits")
    step = plan.add("s1", wait, n=0)
    for number in range(2, STEPS + 1):
        step = plan.add(f"s{number}", wait, n=step.output)

    async def run() -> int:
        return (await plan.arun(store=store)).outputs[f"s{STEPS}"]

    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(location))) if is_object else location
        return asyncio.run(at_once(run, RUNS))


def dbos(location: str, *, threads: int, runs: int) -> Sample:
    from dbos import DBOS
    from sqlalchemy import event
    from sqlalchemy.pool import Pool

    if "://" not in location:
        location = f"sqlite:///{location}"
        event.listen(Pool, "connect", lambda connection, _: make_durable(connection))
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": location,
            "enable_otlp": False,
            "log_level": "ERROR",
            "max_executor_threads": threads,
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )
    step = DBOS.step()(wait)

    @DBOS.workflow()
    async def run() -> int:
        n = 0
        for _ in range(STEPS):
            n = await step(n)
        return n

    DBOS.launch()
    try:
        return asyncio.run(at_once(run, runs))
    finally:
        DBOS.destroy()


def sample(server: Server | None, side: Callable[..., Sample], **options: object) -> Sample:
    """On a new store, in a new process, whose threads and descriptors are all its own."""
    with scratch_file() as path, ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(side, server.database() if server else str(path), **options).result()


def compare(database: str, server: Server | None, rounds: int) -> Iterator[Figure]:
    threads = max(DBOS_THREADS, key=lambda n: sample(server, dbos, threads=n, runs=TRIAL_RUNS))
    peer = f"DBOS, `max_executor_threads={threads}`"
    sides = {
        "`store=` an object": partial(ours, is_object=True),
        f"`store=` a {'URL' if server else 'path'}": partial(ours, is_object=False),
        peer: partial(dbos, threads=threads, runs=RUNS),
    }
    taken = [{name: sample(server, side) for name, side in sides.items()} for _ in range(rounds)]
    # The best speed of any round, and the most that any used.
    highest = {
        name: Sample(*map(max, zip(*(samples[name] for samples in taken), strict=True)))
        for name in sides
    }
    for name, (speed, threads, descriptors) in highest.items():
        figure = partial(Figure, f"{database}: {name}")
        yield figure(speed, column="Tasks a second")
        if name == peer:
            yield figure(threads, column="Threads")
            yield figure(descriptors, column="Descriptors")
            continue
        times = speed / highest[peer].tasks_a_second
        yield figure(times, at_least=TIMES_FASTER[database], column="Times DBOS")
        yield figure(threads, at_most=MOST_THREADS, column="Threads")
        yield figure(descriptors, at_most=MOST_DESCRIPTORS, column="Descriptors")


@with_peers
def measure(rounds: int) -> Iterator[Figure]:
    yield from compare("SQLite", None, rounds)
    with Server() as server:
        yield from compare("PostgreSQL", server, rounds)
