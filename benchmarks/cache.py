"""What a cache hit costs, beside a task that does next to nothing."""

from collections.abc import Iterator
from functools import partial

from agentic import Plan
from agentic.stores import SqliteStore
from benchmarks._plans import chain, check_chain, check_fan_out, fan_out, increment
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

SIZE = 1_000
SHAPES = {"chain": (chain, check_chain), "fan-out": (fan_out, check_fan_out)}


def seconds_a_task(shape: str, is_cached: bool) -> float:
    """In the second of two runs."""
    build, check = SHAPES[shape]
    plan: Plan = build(SIZE, increment.with_options(cache=3600) if is_cached else increment)
    with scratch_file() as path, SqliteStore(path) as store:
        first = plan.run(store=store)
        seconds, result = timed(lambda: plan.run(store=store))
    check(result, SIZE)
    makers = {task.cached for task in result.tasks.values()}
    require(makers == {first.run_id if is_cached else None}, "hits, if and only if it is cached")
    return seconds / SIZE


def measure(rounds: int) -> Iterator[Figure]:
    for shape in SHAPES:
        best = best_of(rounds, {hit: partial(seconds_a_task, shape, hit) for hit in (False, True)})
        yield Figure(f"{shape}: a hit", best[True] * 1e6, "µs")
        yield Figure(f"{shape}: a hit / a no-op task", best[True] / best[False], at_most=1.5)
