"""What a run costs besides its tasks: room on disk, time over the critical path, and start-up."""

import math
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agentic import Plan, ask
from agentic.stores import SqliteStore
from benchmarks._engines.agentic import WAYS, durable_store, workflow_plan
from benchmarks._peers import peer_python, peer_variables
from benchmarks._work import (
    NO_WORKFLOWS,
    Chains,
    FanOut,
    Work,
    Workflow,
    combine,
    recorded_workflows,
)
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

ROUNDS = 3
SIZES = (1_000, 10_000)
SHAPES = {"chain": Chains, "runs of five": lambda size: Chains(5, size // 5), "fan-out": FanOut}
CRITICAL_SECONDS = 10
CRITICAL_TARGET = 1.05
STARTS_PER_ROUND = 3
QUESTION = "Ship it?"


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def bytes_per_task(work: Work) -> float:
    """How much the closed store's folder has grown over an empty store's."""
    [way] = WAYS[type(work)].values()
    with scratch_file() as path:
        SqliteStore(path).close()
        empty = bytes_in(path.parent)
        with contextmanager(way)(work, path) as run:
            require(run() == work.expected(), f"the right outputs from {work}")
        return (bytes_in(path.parent) - empty) / work.tasks


def on_disk() -> Iterator[Figure]:
    for name, shape in SHAPES.items():
        small, large = costs = [bytes_per_task(shape(size)) for size in SIZES]
        figure = partial(Figure, f"On disk for each task: {name}, at 1,000 and 10,000 tasks")
        for cost in costs:
            yield figure(cost, "B", at_most=1_500)
        yield figure(large / small, at_most=1.1, column="Ratio")


def over_critical_path(work: Workflow) -> float:
    scale = CRITICAL_SECONDS / max(work.finishes(work.seconds))

    def replay(number: int, values: list[int]) -> int:
        time.sleep(work.seconds[number] * scale)
        return combine(number, values)

    plan = workflow_plan(work, replay)
    with scratch_file() as path, durable_store(path) as store:
        seconds, result = timed(lambda: plan.run(store=store, concurrency=work.tasks))
    expected = dict(zip(plan.steps, work.expected(), strict=True))
    require(result.outputs == expected, "the right output from every task")
    return seconds / CRITICAL_SECONDS


def critical_paths(rounds: int) -> Iterator[Figure]:
    workflows = recorded_workflows()
    if not workflows:
        print(NO_WORKFLOWS)
    best = dict.fromkeys(workflows, math.inf)
    # A sample is slow, so only a workflow that has not met the target gets another.
    for name in list(workflows) * rounds:
        if best[name] > CRITICAL_TARGET:
            best[name] = min(best[name], over_critical_path(workflows[name]))
    for name, ratio in best.items():
        yield Figure(
            f"Finish over critical path: {name}", ratio, at_most=CRITICAL_TARGET, column="Ratio"
        )


def process_seconds(command: list[str | Path], expected: str = "") -> float:
    seconds, output = timed(
        lambda: subprocess.check_output(command, text=True, env=peer_variables())
    )
    require(expected in output, f"to see {expected!r}")
    return seconds


def start_up(rounds: int) -> Iterator[Figure]:
    """Both are whole processes of the same interpreter. The inbox holds one request."""
    python = peer_python()
    plan = Plan("release")
    plan.add("approve", ask(QUESTION))
    with scratch_file() as path:
        plan.run(store=path)
        inbox = [python.with_name("agentic"), "inbox", "--store", path]
        cases = {
            "agentic inbox": partial(process_seconds, inbox, QUESTION),
            "import langgraph.graph": partial(
                process_seconds, [python, "-c", "import langgraph.graph"]
            ),
        }
        best = best_of(rounds * STARTS_PER_ROUND, cases)
    figure = partial(Figure, "`agentic inbox`, and `import langgraph.graph`")
    for seconds in best.values():
        yield figure(seconds * 1000, "ms")
    ours, theirs = best.values()
    yield figure(ours / theirs, at_most=1 / 3, column="Ratio")


def measure(rounds: int) -> Iterator[Figure]:
    yield from on_disk()
    yield from critical_paths(rounds)
    yield from start_up(rounds)
