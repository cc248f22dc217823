"""Four worker processes against one, on PostgreSQL, with tasks that wait."""

import multiprocessing
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.synchronize import Barrier

from agentic import Plan, Runs, RunWorker, task
from agentic.stores import open_store
from benchmarks.harness import Figure, best_of, require
from tests.postgres.server import Server

ROUNDS = 3
STEPS, WAIT_SECONDS = 3, 0.05
# How many runs each worker drives at once, and how many times it has to fill those slots.
SLOTS, WAVES = (2, 8), 12
PROCESSES = multiprocessing.get_context("spawn")


@task
def wait(n: int) -> int:
    time.sleep(WAIT_SECONDS)
    return n + 1


plan = Plan("waits")
step = plan.add("s1", wait, n=0)
for number in range(2, STEPS + 1):
    step = plan.add(f"s{number}", wait, n=step.output)


def work(url: str, slots: int, line: Barrier) -> None:
    with open_store(url) as store:
        worker = RunWorker([plan], store, runs=slots)
        plan.run(store=":memory:")  # loads the libraries
        line.wait()
        worker.run_until_idle()
        line.wait()


def seconds_per_run(server: Server, workers: int, slots: int) -> float:
    """From when all the workers are up, and the runs queued, until the last one is idle."""
    url, line = server.database(), PROCESSES.Barrier(workers + 1, timeout=120)
    with open_store(url) as store:
        ids = [plan.submit(store=store) for _ in range(workers * slots * WAVES)]
        fleet = [
            PROCESSES.Process(target=work, args=(url, slots, line), daemon=True)
            for _ in range(workers)
        ]
        for process in fleet:
            process.start()
        line.wait()
        start = time.perf_counter()
        line.wait()
        seconds = time.perf_counter() - start
        for process in fleet:
            process.join()
        outputs = [Runs(store).get(id).outputs.get(f"s{STEPS}") for id in ids]
    require(outputs == [STEPS] * len(ids), f"every run to count to {STEPS}")
    return seconds / len(ids)


def measure(rounds: int) -> Iterator[Figure]:
    with Server() as server:
        cases = [(workers, slots) for slots in SLOTS for workers in (1, 4)]
        best = best_of(rounds, {case: partial(seconds_per_run, server, *case) for case in cases})
    for slots in SLOTS:
        one, four = best[1, slots], best[4, slots]
        figure = partial(Figure, f"`--runs {slots}`")
        yield figure(1 / one, "runs/s", column="One worker")
        yield figure(1 / four, "runs/s", column="Four")
        yield figure(one / four, at_least=3.5, column="Ratio")
