"""What storing logs adds to a task that logs nothing."""

from collections.abc import Iterator
from functools import partial

from agentic.executors.task_log import TaskLog
from agentic.stores import SqliteStore
from benchmarks._plans import check_fan_out, fan_out, increment
from benchmarks.harness import Figure, best_of, scratch_file, timed

SIZE = 1_000


def an_empty_log() -> float:
    """All that an attempt does with it. It cannot be turned off, so it is timed alone."""

    def each_attempt() -> None:
        for n in range(SIZE):
            with (log := TaskLog(partial(print, n))):
                log.end_print()
            log.close()

    return timed(each_attempt)[0] / SIZE


def a_task() -> float:
    """In a fan-out, where a task costs least."""
    plan = fan_out(SIZE, increment)
    with scratch_file() as path, SqliteStore(path) as store:
        seconds, result = timed(lambda: plan.run(store=store))
    check_fan_out(result, SIZE)
    return seconds / SIZE


def measure(rounds: int) -> Iterator[Figure]:
    best = best_of(rounds, {"log": an_empty_log, "task": a_task})
    yield Figure("An attempt's empty log", best["log"] * 1e6, "µs")
    yield Figure("Its share of a no-op task", 100 * best["log"] / best["task"], "%", at_most=5)
