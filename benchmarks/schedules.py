"""Schedules must cost nothing while none is due, and little when all are."""

import time
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from agentic import Plan, Runs, RunWorker, Schedules
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from benchmarks.harness import Figure, best_of, require, scratch_file, timed

ROUNDS = 3
SCHEDULES = 1000
IDLE_SECONDS = 2


def with_schedules(number: int) -> Plan:
    plan = Plan("report")
    plan.add("day", lambda day: day, day=plan.input["day"])
    for n in range(number):
        cron = f"{n % 60} {n // 60 + 1} * * *"
        plan.schedule(cron, "Europe/Paris", lambda due: {"day": due.day}, f"report-{n}")
    return plan


def idle_cost(number: int, is_paused: bool = False) -> float:
    """Processor time for each second of waiting, once the worker has read its schedules."""
    plan, clock = with_schedules(number), VirtualClock()
    with scratch_file() as path, SqliteStore(path, clock=clock) as store:
        RunWorker([plan], store).run_until_idle()
        if is_paused:
            for schedule in plan.schedules:
                Schedules(store).pause(schedule.name)
            clock.advance(timedelta(days=1))
        with RunWorker([plan], store):
            # Queued behind the worker's first look at them.
            run_id = plan.submit({"day": 1}, store=store)
            list(Runs(store).follow(run_id))
            time.sleep(0.5)
            start = time.process_time()
            time.sleep(IDLE_SECONDS)
            cost = (time.process_time() - start) / IDLE_SECONDS
        require(len(store.list_runs()) == 1, "no schedule to fire")
    return cost


def all_due() -> float:
    plan, clock = with_schedules(SCHEDULES), VirtualClock()
    with scratch_file() as path, SqliteStore(path, clock=clock) as store:
        worker = RunWorker([plan], store)
        worker.run_until_idle()
        clock.advance(timedelta(days=1))
        seconds, _ = timed(worker.run_until_idle)
        require(store.count_runs() == [("report", "completed", SCHEDULES)], "one run of each")
    return seconds


def measure(rounds: int) -> Iterator[Figure]:
    cases = {
        "no schedule": partial(idle_cost, 0),
        f"{SCHEDULES:,} schedules": partial(idle_cost, SCHEDULES),
        f"{SCHEDULES:,} paused schedules that are due": partial(idle_cost, SCHEDULES, True),
    }
    best = best_of(rounds, cases)
    for case, seconds in best.items():
        figure = partial(Figure, f"An idle worker's processor time a second, with {case}")
        yield figure(seconds * 1e6, "µs")
        if case != "no schedule":
            yield figure(seconds / best["no schedule"], at_most=2, column="Ratio")
    name = f"Firing {SCHEDULES:,} schedules at once, and completing their runs"
    yield Figure(name, min(all_due() for _ in range(rounds)), "s")
