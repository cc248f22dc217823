"""From an answer or event in another process to the next task's start, through a worker."""

import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from statistics import median

from agentic import HumanInterventionPortal, Plan, Runs, RunWorker, ask, each, flow, task, wait_for
from agentic.stores import open_store
from benchmarks._plans import increment
from benchmarks.harness import Figure, require, scratch_file
from tests.postgres.server import Server

ROUNDS = 1
SAMPLES = 15
FEW, MANY = 10, 100_000
MOST_MS = 20
IDLE_SECONDS, MOST_IDLE_MS = 2, 30
PROCESSES = multiprocessing.get_context("spawn")


@task
def start_time(after: object) -> float:
    """This clock is the same in all of a machine's processes."""
    return time.monotonic()


def graph(tasks: int, waits: int, wait: Callable[[int], object]) -> Plan:
    plan = Plan("graph")
    items = plan.add("items", increment, n=each(list(range(tasks))))
    for number in range(waits):
        waited = plan.add(f"wait{number}", wait(number)).after(items)
        plan.add(f"next{number}", start_time, after=waited.output)
    return plan


def with_questions(tasks: int, questions: int = SAMPLES) -> Plan:
    return graph(tasks, questions, lambda number: ask("Go on?"))


def with_events(tasks: int) -> Plan:
    return graph(tasks, SAMPLES, lambda number: wait_for(f"go{number}"))


def asking_flow(tasks: int) -> Plan:
    @flow
    def asking() -> None:
        for first in range(0, tasks, 1000):
            for call in [increment.start(n) for n in range(first, min(tasks, first + 1000))]:
                call.result()
        for number in range(SAMPLES):
            start_time([number, flow.ask("Go on?")])

    return asking


CASES: dict[str, Callable[[], Plan]] = {
    f"An answer, in a graph of {FEW} tasks": partial(with_questions, FEW),
    f"An answer, in a graph of {MANY:,} tasks": partial(with_questions, MANY),
    "An answer, among 300 open requests": partial(with_questions, 1, 300),
    "An answer, among 3,000 open requests": partial(with_questions, 1, 3000),
    f"An event, in a graph of {FEW} tasks": partial(with_events, FEW),
    "An event, in a graph of 10,000 tasks": partial(with_events, 10_000),
    f"An answer, in a flow of {FEW} calls": partial(asking_flow, FEW),
    "An answer, in a flow of 10,000 calls": partial(asking_flow, 10_000),
}


def person(location: str, line: Connection) -> None:
    """Lets each run that it is told of go on, again and again. Gives back the times of that."""
    with open_store(location) as store:
        portal, runs = HumanInterventionPortal(store), Runs(store)
        while run_id := line.recv():
            times = []
            for number in range(SAMPLES):
                while (row := store.get_run(run_id)) and (row.status != "waiting" or row.wake_ms):
                    time.sleep(0.02)
                # Not in step with the worker's looks.
                time.sleep(0.02 + random.random() / 50)
                asked = portal.pending(run_id, limit=1)
                times.append(time.monotonic())
                if asked:
                    portal.answer(asked[0].id, True)
                else:
                    runs.send(run_id, f"go{number}")
            line.send(times)


def milliseconds(location: str, plan: Plan, line: Connection) -> float:
    """The median. It includes the answer's own commit."""
    with open_store(location) as store:
        with RunWorker([plan], store, concurrency=256):
            line.send(run_id := plan.submit(store=store))
            answered = line.recv()
            while (row := store.get_run(run_id)) and row.wake_ms:
                time.sleep(0.02)
        last = store.read(run_id, max(0, store.last_seq(run_id) - 20 * SAMPLES))
    outputs = (record.payload.get("output") for record in last)
    started = sorted(output for output in outputs if isinstance(output, float))
    require(len(started) == SAMPLES, "a task to start after each answer")
    return 1000 * median(b - a for a, b in zip(answered, started, strict=True))


def on_store(column: str, location: str, rounds: int) -> Iterator[Figure]:
    open_store(location).close()
    line, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=person, args=(location, theirs), daemon=True)
    process.start()
    for name, make in CASES.items():
        best = min(milliseconds(location, make(), line) for _ in range(rounds))
        yield Figure(name, best, "ms", at_most=MOST_MS, column=column)
    line.send(None)
    process.join()


def idle_cost() -> float:
    """Processor time for each second of waiting for an answer, on SQLite."""
    plan = with_questions(1, 1)
    with scratch_file() as path, RunWorker([plan], path):
        plan.submit(store=path)
        time.sleep(1)
        start = time.process_time()
        time.sleep(IDLE_SECONDS)
        return (time.process_time() - start) / IDLE_SECONDS


def measure(rounds: int) -> Iterator[Figure]:
    name = "A worker's processor time a second, while it expects an answer"
    yield Figure(name, 1000 * idle_cost(), "ms", at_most=MOST_IDLE_MS, column="SQLite")
    with scratch_file() as path:
        yield from on_store("SQLite", str(path), rounds)
    with Server() as server:
        yield from on_store("PostgreSQL", server.database(), rounds)
