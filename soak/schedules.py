"""Two schedules that every worker holds, in a store beside the refunds', whose clock runs fast.

Each run is deleted as soon as it has ended, so only the schedule's state keeps it from coming back.
"""

import logging
import random
import time
from collections import defaultdict
from contextlib import suppress
from ctypes import c_int
from dataclasses import replace
from datetime import timedelta
from secrets import token_hex

from agentic import Plan, RunBusy, RunResult, Runs, RunWorker, Schedules
from agentic.clock import Clock
from agentic.operations.suspects import SetAside
from agentic.stores import StoreProtocol
from soak import actors
from soak.ending import FINISHED
from soak.scene import Scene

# A due time every half second.
SPEED = 120

plan = Plan("tick")
plan.add("tick", lambda firing: time.sleep(random.uniform(0, 0.04)), firing=plan.input["firing"])
for missed in ("all", "latest"):
    plan.schedule("* * * * *", name=missed, missed=missed, inputs=lambda _: {"firing": token_hex()})


class FastClock(Clock):
    def __init__(self, start_ms: int) -> None:
        self.start_ms = start_ms

    def now_ms(self) -> int:
        return self.start_ms + (super().now_ms() - self.start_ms) * SPEED


def prepare(scene: Scene, location: str) -> None:
    scene.note("timetable", location=location, start_ms=Clock().now_ms())
    with open_store(scene) as store:
        RunWorker([plan], store).run_until_idle()


def open_store(scene: Scene) -> StoreProtocol:
    [timetable] = scene.notes("timetable")
    store = replace(scene, store=timetable["location"]).open_store()
    store.clock = FastClock(timetable["start_ms"])
    return store


def _is_news(record: logging.LogRecord) -> bool:
    """A run on which three workers in a row were killed is set aside, as promised. It has fired."""
    return not ("@" in str(vars(record)["run_id"]) and SetAside.__name__ in record.getMessage())


def work(scene: Scene, in_flight: c_int) -> None:
    """In the refunds' worker, so that the same faults befall it."""
    logging.getLogger("agentic.worker").addFilter(_is_news)
    with scene.noting_errors("worker"), RunWorker([plan], open_store(scene)):
        actors.work(scene, in_flight)


def _note(scene: Scene, run: RunResult) -> None:
    scene.note("fired", run_id=run.run_id, firing=run.inputs["firing"])


def tend(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    """Deletes the ended runs, and now and then pauses a schedule."""
    with open_store(scene) as store:
        runs, schedules = Runs(store), Schedules(store)
        for _ in actors.rounds(0.1, is_over):
            with scene.noting_errors("timekeeper"):
                for run in (run for status in FINISHED for run in runs.list(status)):
                    _note(scene, run)
                    with suppress(RunBusy):
                        runs.delete(run.run_id)
                if chance.random() < 0.03:
                    name = schedules.pause(chance.choice(plan.schedules).name).name
                    time.sleep(chance.uniform(0, 2))
                    schedules.resume(name)


def audit(scene: Scene) -> tuple[dict[str, int], dict[str, list[str]]]:
    """Once the workers are gone. Gives the figures, and what went wrong."""
    with open_store(scene) as store:
        for run in Runs(store).list():
            _note(scene, run)
        every = Schedules(store).get("all")
    firings = defaultdict(set)
    for note in scene.notes("fired"):
        firings[note["run_id"]].add(note["firing"])
    lost = [f"{skip.count} from {skip.first}: {skip.reason}" for skip in every.skipped]
    due, first = every.last, min((id for id in firings if id.startswith("all@")), default="")
    while due and (run_id := f"all@{due:%Y-%m-%dT%H:%MZ}") >= first:
        lost += [f"{run_id} has no run"] * (run_id not in firings)
        due = due - timedelta(minutes=1) if first else None
    twice = [f"{run_id} had {len(each)} runs" for run_id, each in firings.items() if len(each) > 1]
    return {"due times fired": len(firings)}, {
        "due times fired twice": twice,
        "lost due times": lost,
    }
