"""Waiting must be cheap: resuming a long run, answering in a large one, and idling beside many."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from click.testing import CliRunner

from agentic import HumanInterventionPortal, Plan, Runs, RunWorker, ask
from agentic.cli import main
from agentic.stores import SqliteStore, open_store
from benchmarks._plans import chain, fan_out
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

CHAIN, TASKS, RUNS, FEW = 10_000, 100_000, 10_000, 10
ROUNDS = 3
CALLS = 20
IDLE_SECONDS = 2
# "The same" needs room for the spread between samples of well under a millisecond.
NOISE = 1.25


def paused_chain(size: int) -> Plan:
    plan = chain(size)
    plan.add("sign", ask("Sign?")).after(plan.steps[f"s{size}"])
    return plan


def run_and_resume(size: int) -> tuple[float, float]:
    """Each on a plan and a store object of its own, as in a new process."""
    with scratch_file() as path:
        running, paused = timed(partial(paused_chain(size).run, run_id="r", store=path))
        with open_store(path) as store:
            HumanInterventionPortal(store).answer(paused.requests[0].id, True)
        del paused
        resuming, result = timed(partial(paused_chain(size).run, run_id="r", store=path))
        require(result.status == "completed", "the resumed chain to complete")
        require(result.outputs[f"s{size}"] == size, f"the chain to count to {size}")
    return running, resuming


def resuming(rounds: int) -> Iterator[Figure]:
    run_and_resume(FEW)  # Loads the libraries.
    running, resuming = map(min, zip(*(run_and_resume(CHAIN) for _ in range(rounds)), strict=True))
    figure = partial(Figure, f"Running a {CHAIN:,}-step chain, and resuming it at its last step")
    yield figure(running, "s")
    yield figure(resuming, "s")
    yield figure(resuming / running, at_most=1 / 3, column="Ratio")


def asking(tasks: int, questions: int) -> Plan:
    plan = fan_out(tasks - questions)
    for number in range(questions):
        plan.add(f"q{number}", ask("Go on?")).after(plan.steps["items"])
    return plan


def answer_cost(portal: HumanInterventionPortal) -> float:
    samples = []
    for request in portal.pending()[:CALLS]:
        start = time.perf_counter()
        answered = portal.answer(request.id, True)
        samples.append(time.perf_counter() - start)
        require(answered.resolution is not None, "the request to close")
    return median(samples)


def answering(rounds: int, small: SqliteStore, large: SqliteStore) -> Iterator[Figure]:
    for _ in range(rounds * CALLS):
        asking(FEW, 1).run(store=small)
    plan = asking(TASKS, rounds * CALLS)
    run_id = plan.run(store=large).run_id
    portals = {FEW: HumanInterventionPortal(small), TASKS: HumanInterventionPortal(large)}
    best = best_of(rounds, {n: partial(answer_cost, portal) for n, portal in portals.items()})
    yield from compared("An answer", "tasks", best)
    seconds, _ = timed(RunWorker([plan], large).run_until_idle)
    require(Runs(large).list()[0].status == "completed", f"{run_id} to complete")
    yield Figure(f"A worker resuming the run of {TASKS:,} tasks", seconds, "s")


def inbox_cost(store: SqliteStore) -> float:
    command, samples = ["inbox", "--run-id", "r5", "--store", store.path], []
    for _ in range(CALLS):
        start = time.perf_counter()
        result = CliRunner().invoke(main, command)
        samples.append(time.perf_counter() - start)
        require(result.output.startswith("1 open request"), f"one request, not {result.output}")
    return median(samples)


def idle_cost(plan: Plan, store: SqliteStore) -> float:
    """Processor time for each second of waiting."""
    with RunWorker([plan], store):
        time.sleep(0.5)  # As it starts, it reads each unfinished run's row once.
        start = time.process_time()
        time.sleep(IDLE_SECONDS)
        return (time.process_time() - start) / IDLE_SECONDS


def slowest_pick_up(plan: Plan, store: SqliteStore) -> float:
    """From an answer to its run's end, through a worker that shares only the file."""
    portal, samples = HumanInterventionPortal(store), []
    with RunWorker([plan], store.path):
        for request in portal.pending()[:CALLS]:
            start = time.perf_counter()
            portal.answer(request.id, True)
            while (row := store.get_run(request.run_id)) and row.status != "completed":
                require(time.perf_counter() - start < 60, "the worker to complete the run")
                time.sleep(0.002)
            samples.append(time.perf_counter() - start)
    return max(samples)


def idling(rounds: int, few: SqliteStore, many: SqliteStore) -> Iterator[Figure]:
    plan, stores = Plan("question"), {FEW: few, RUNS: many}
    plan.add("sign", ask("Sign?"))
    for size, store in stores.items():
        for number in range(size):
            require(plan.run(run_id=f"r{number}", store=store).status == "waiting", "a pause")
    costs: dict[str, Callable[[SqliteStore], float]] = {
        "`inbox --run-id`": inbox_cost,
        "An idle worker's processor time a second": partial(idle_cost, plan),
    }
    for name, cost in costs.items():
        best = best_of(rounds, {size: partial(cost, store) for size, store in stores.items()})
        yield from compared(name, "waiting runs", best)
    yield Figure(
        f"From an answer to its run's end, slowest of {CALLS}",
        slowest_pick_up(plan, many),
        "s",
        at_most=1,
    )


def compared(name: str, unit: str, best: dict[int, float]) -> Iterator[Figure]:
    figure = partial(Figure, f"{name}, with {FEW} and {max(best):,} {unit}")
    for seconds in best.values():
        yield figure(seconds * 1e6, "µs")
    yield figure(best[max(best)] / best[FEW], at_most=NOISE, column="Ratio")


def measure(rounds: int) -> Iterator[Figure]:
    yield from resuming(rounds)
    for compare in (answering, idling):
        with ExitStack() as stack:
            paths = [stack.enter_context(scratch_file()) for _ in range(2)]
            yield from compare(rounds, *(stack.enter_context(SqliteStore(path)) for path in paths))
