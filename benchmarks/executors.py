"""CPU-bound tasks on two processes against threads, and what one task costs on each executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial

from agentic import Plan, each
from agentic.executors import DaskExecutor, ProcessExecutor
from agentic.executors.dask import connected
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

# Tasks, and the turns of each one's loop.
HEAVY, LIGHT = (16, 2_000_000), (300, 1)
SPEED_UP = 1.7
ROUNDS = 3


def sum_of_squares(below: int) -> int:
    return sum(n * n for n in range(below))


def seconds_on(executor: Executor | None, tasks: int, below: int) -> float:
    plan = Plan("squares")
    plan.add("sums", sum_of_squares, below=each([below] * tasks))
    with scratch_file() as path:
        seconds, result = timed(partial(plan.run, store=path, executor=executor))
    expected = (below - 1) * below * (2 * below - 1) // 6
    require(result.outputs["sums"] == [expected] * tasks, "every sum to be right")
    return seconds


def measure(rounds: int) -> Iterator[Figure]:
    with ProcessExecutor(2) as processes:
        local = {"Threads": None, "Two processes": processes}
        starting = seconds_on(processes, 2, 1)
        best = best_of(
            rounds, {name: partial(seconds_on, on, *HEAVY) for name, on in local.items()}
        )
        heavy = f"{HEAVY[0]} CPU-bound tasks"
        for name, seconds in best.items():
            yield Figure(heavy, seconds, "s", column=name)
        times = best["Threads"] / best["Two processes"]
        yield Figure(heavy, times, "times as fast", at_least=SPEED_UP, column="Two processes")
        yield Figure("Starting, and two tasks", starting, "s", column="Two processes")
        with connected(n_workers=2, threads_per_worker=1) as client, DaskExecutor(client) as dask:
            every = {**local, "Two Dask workers": dask}
            cases = {name: partial(seconds_on, on, *LIGHT) for name, on in every.items()}
            for name, seconds in best_of(rounds, cases).items():
                empty = f"An empty task, in a fan-out of {LIGHT[0]}"
                yield Figure(empty, seconds / LIGHT[0] * 1000, "ms", column=name)
