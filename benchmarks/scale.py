"""Large runs and crowds of runs: their time and memory, a shared output's size, a loop's pace."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

from agentic import Plan, carry, flow, task
from benchmarks._plans import chain, check_fan_out, fan_out
from benchmarks.harness import Figure, peak_bytes, require, scratch_file, timed

ROUNDS = 3
SMALL, LARGE = 10_000, 100_000
MEGABYTE, READERS = 10**6, 100
EARLY, LATE, NEIGHBOURS = 10, 1_000, 8
FEW_RUNS, MANY_RUNS, STEPS = 1_000, 10_000, 5


def run_fan_out(size: int) -> tuple[float, float]:
    """Microseconds per item, and this process's peak in megabytes."""
    with scratch_file() as path:
        fan_out(10).run(store=path)  # loads the libraries
    with scratch_file() as path:
        seconds, result = timed(lambda: fan_out(size).run(store=path))
        check_fan_out(result, size)
    return seconds / size * 1e6, peak_bytes() / MEGABYTE


def run_at_once(runs: int, kind: str) -> tuple[float, float]:
    """The same, per task, for runs that all meet inside their last task."""
    everyone = asyncio.Barrier(1)

    @task
    async def count(n: int) -> int:
        if n == STEPS - 1:
            await everyone.wait()
        return n + 1

    @flow
    async def counting() -> int:
        n = 0
        for _ in range(STEPS):
            n = await count(n)
        return n

    plan = counting if kind == "flows" else chain(STEPS, count)

    async def last_output(store: object) -> int:
        return max((await plan.arun(store=store)).outputs.values())

    async def all_runs(number: int, store: object) -> list[int]:
        return await asyncio.gather(*(last_output(store) for _ in range(number)))

    with scratch_file() as path:
        asyncio.run(all_runs(1, path))  # loads the libraries
        everyone = asyncio.Barrier(runs)
        seconds, outputs = timed(lambda: asyncio.run(all_runs(runs, path)))
    require(outputs == [STEPS] * runs, f"every run to count to {STEPS}")
    return seconds / runs / STEPS * 1e6, peak_bytes() / MEGABYTE


def in_new_process(work: Callable[..., tuple[float, float]], *given: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *given).result()


def crowds() -> Iterator[Figure]:
    for kind in ("graphs", "flows"):
        few, _ = in_new_process(run_at_once, FEW_RUNS, kind)
        many, peak = in_new_process(run_at_once, MANY_RUNS, kind)
        name = f"{MANY_RUNS:,} {kind} at once"
        yield Figure(f"{name}, peak memory", peak, "MB", at_most=500)
        yield Figure(f"{name} / {FEW_RUNS:,}, per task", many / few, at_most=1.3)


def fan_outs(rounds: int) -> Iterator[Figure]:
    samples = [
        {size: in_new_process(run_fan_out, size) for size in (SMALL, LARGE)} for _ in range(rounds)
    ]
    cost = {size: min(sample[size][0] for sample in samples) for size in (SMALL, LARGE)}
    for size, most in ((SMALL, None), (LARGE, 500)):
        yield Figure(f"{size:,}-item fan-out", cost[size], "µs per item")
        peak = max(sample[size][1] for sample in samples)
        yield Figure(f"{size:,}-item fan-out, peak memory", peak, "MB", at_most=most)
    yield Figure("large / small fan-out, per item", cost[LARGE] / cost[SMALL], at_most=1.3)


def shared_output() -> Figure:
    plan = Plan("shared")
    text = plan.add("text", lambda: "x" * MEGABYTE)
    for number in range(READERS):
        plan.add(f"read{number}", lambda text: len(text), text=text.output)
    with scratch_file() as path:
        lengths = list(plan.run(store=path).outputs.values())[1:]
        require(lengths == [MEGABYTE] * READERS, "every reader to get the whole text")
        size = sum(file.stat().st_size for file in path.parent.rglob("*") if file.is_file())
    # A second copy would make it more than 2.
    return Figure(f"store with 1 MB read by {READERS} tasks", size / MEGABYTE, "MB", at_most=1.5)


def loop_rounds() -> dict[int, float]:
    """Microseconds from one start to the next: the median of a round and its neighbours."""
    starts, last = [], LATE + NEIGHBOURS + 1

    def count(n: int) -> int:
        starts.append(time.perf_counter())
        return n + 1

    plan = Plan("loop")
    plan.add("count", count, n=carry(0)).until(lambda n: n == last, limit=last)
    with scratch_file() as path:
        require(plan.run(store=path).outputs == {"count": last}, f"the loop to count to {last}")
    costs = [(end - start) * 1e6 for start, end in pairwise(starts)]
    return {n: statistics.median(costs[n - 1 - NEIGHBOURS : n + NEIGHBOURS]) for n in (EARLY, LATE)}


def loops(rounds: int) -> Iterator[Figure]:
    # A loop takes a second, and its samples are short, so it can afford more of them.
    samples = [loop_rounds() for _ in range(3 * rounds)]
    cost = {n: min(sample[n] for sample in samples) for n in (EARLY, LATE)}
    for n in cost:
        yield Figure(f"round {n:,} of a loop", cost[n], "µs")
    yield Figure("late / early round", cost[LATE] / cost[EARLY], at_most=1.25)


def measure(rounds: int) -> Iterator[Figure]:
    yield from fan_outs(rounds)
    yield from crowds()
    yield shared_output()
    yield from loops(rounds)
