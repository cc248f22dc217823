"""Large runs: a wide fan-out's time and memory, a shared output's size, a long loop's pace."""

import resource
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

from agentic import Plan, carry
from benchmarks._plans import check_fan_out, fan_out
from benchmarks.harness import Figure, require, scratch_file, timed

ROUNDS = 3
SMALL, LARGE = 10_000, 100_000
MEGABYTE, READERS = 10**6, 100
EARLY, LATE, NEIGHBOURS = 10, 1_000, 8


def run_fan_out(size: int) -> tuple[float, float]:
    """Microseconds per item, and this process's peak in megabytes."""
    with scratch_file() as path:
        fan_out(10).run(store=path)  # loads the libraries
    with scratch_file() as path:
        seconds, result = timed(lambda: fan_out(size).run(store=path))
        check_fan_out(result, size)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return seconds / size * 1e6, peak / MEGABYTE


def in_new_process(size: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run_fan_out, size).result()


def fan_outs(rounds: int) -> Iterator[Figure]:
    samples = [{size: in_new_process(size) for size in (SMALL, LARGE)} for _ in range(rounds)]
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
    yield shared_output()
    yield from loops(rounds)
