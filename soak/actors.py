"""The processes that drive runs, and those that submit, fork, cancel and prune them."""

import logging
import os
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from ctypes import c_int
from dataclasses import asdict
from itertools import count
from multiprocessing import parent_process

from agentic import InputError, NotFound, RunBusy, RunResult, Runs, RunWorker
from agentic.operations import driving, resting
from agentic.stores import ClaimLost, StoreProtocol
from soak.ending import FINISHED, Ending, ending_of
from soak.plan import PLANS, plan_of
from soak.scene import Note, Scene

UNFINISHED_RUNS = 24
RESUBMIT_CHANCE = 0.1


class _Witness(logging.Handler):
    """Keeps the worker's errors, and its count of runs, where both outlive it."""

    def __init__(self, scene: Scene, in_flight: c_int) -> None:
        super().__init__()
        self._scene, self._in_flight = scene, in_flight
        self._runs: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        event, run_id = vars(record)["event_type"], vars(record)["run_id"]
        if event == "taken":
            self._runs.add(run_id)
            if driving.FROM_MEMORY in record.getMessage():
                self._scene.note("kept", run_id=run_id)
        else:
            self._runs.discard(run_id)
        self._in_flight.value = len(self._runs)
        error = self.format(record)
        # The audit judges a run that was set aside.
        if record.levelno >= logging.WARNING and "set aside" not in error:
            # Where claims are leases, this is the fence at work.
            is_fenced = self._scene.has_leases and f"{ClaimLost.__name__}: " in error
            topic = "fenced" if is_fenced else "errors"
            self._scene.note(topic, who="worker", pid=os.getpid(), error=error)


def _goes_on(after_seconds: float | None) -> bool:
    """No process outlives the soak, however that ends."""
    parent = parent_process()
    assert parent is not None
    parent.join(after_seconds)
    return parent.is_alive()


def rounds(mean_pause: float, is_over: c_int) -> Iterator[int]:
    for number in count(1):
        if not _goes_on(random.uniform(0, 2 * mean_pause)) or is_over.value:
            return
        yield number


def work(scene: Scene, in_flight: c_int) -> None:
    # Refunds are short, so most workers keep even those in memory.
    resting.LEAST_SIZE = random.choice([0, 0, 0, resting.LEAST_SIZE])
    logger = logging.getLogger("agentic.worker")
    logger.addHandler(_Witness(scene, in_flight))
    logger.setLevel(logging.DEBUG)
    with (
        scene.noting_errors("worker"),
        RunWorker(PLANS, scene.open_store(), resources={"scene": scene}),
    ):
        _goes_on(None)


def _unfinished(store: StoreProtocol) -> list[str]:
    # One list for each status can miss a run that moves, so this is not for the audit.
    statuses = ("queued", "running", "waiting", "undoing")
    return [row.run_id for status in statuses for row in store.list_runs(status)]


def submit_one(scene: Scene, store: StoreProtocol, run_id: str, inputs: Note) -> None:
    plan_of(run_id).submit(inputs, run_id=run_id, store=store)
    scene.note("submitted", run_id=run_id, life=inputs["life"])


def submit(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    with scene.open_store() as store:
        for number in rounds(0.01, is_over):
            with scene.noting_errors("submitter"):
                if len(_unfinished(store)) < UNFINISHED_RUNS:
                    order_id, job = chance.choice(["A-17", "A-17", "B-02"]), f"refund-{number}"
                    submit_one(scene, store, job, {"order_id": order_id, "job": job, "life": 1})


def visit(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    """As a command does. One that took itself for the last user would delete SQLite's log."""
    for _ in rounds(0.1, is_over):
        with scene.noting_errors("visitor"):
            with scene.open_store() as store:
                Runs(store).list(limit=1)
            scene.note("visits")


def nudge(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    """An event that nobody waits for wakes a run, so that more go on from a worker's memory."""
    with scene.open_store() as store:
        for _ in rounds(0.05, is_over):
            # It may have ended, or been pruned.
            with scene.noting_errors("nudger"), suppress(InputError, NotFound):
                if waiting := store.list_runs("waiting"):
                    Runs(store).send(chance.choice(waiting).run_id, "nudge")


def fork(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    """Forks a run in any state, and its forks. The workers finish them, in any order."""
    with scene.open_store() as store:
        for number in rounds(0.2, is_over):
            with scene.noting_errors("forker"), suppress(NotFound):
                rows = store.list_runs(limit=2 * UNFINISHED_RUNS)
                # A question names five runs at most, so families stay small.
                sources = [row.run_id for row in rows if "fork" not in row.run_id]
                family = chance.sample(sources, min(1, len(sources)))
                for index in range(chance.randint(1, 3) if family else 0):
                    source, run_id = chance.choice(family), f"{family[0]}-fork-{number}-{index}"
                    _fork_one(scene, store, source, run_id, chance.choice([[], ["pay"], ["order"]]))
                    family.append(run_id)


def _fork_one(scene: Scene, store: StoreProtocol, source: str, id: str, redo: list[str]) -> None:
    # A flow's run knows only the calls that it has made.
    redo = [name for name in redo if name in Runs(store).get(source).tasks]
    try:
        run = plan_of(id).fork(source, redo, run_id=id, store=store, resources={"scene": scene})
    except RunBusy as error:
        if "begun to be undone" not in str(error):
            raise
    except ClaimLost as error:
        scene.note("fenced" if scene.has_leases else "errors", who="forker", error=repr(error))
    else:
        scene.note("forked", run_id=id, life=run.inputs["life"])


def cancel(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    with scene.open_store() as store:
        runs = Runs(store)
        for _ in rounds(0.2, is_over):
            with scene.noting_errors("canceller"), suppress(NotFound):
                paying = [run.run_id for run in runs.list(status="running") if _is_paying(run)]
                if ids := chance.choice([paying, paying, _unfinished(store)]):
                    cancel_one(scene, runs, run_id := chance.choice(ids), run_id in paying)


def _is_paying(run: RunResult) -> bool:
    return "pay" in run.tasks and run.tasks["pay"].status == "in_progress"


def cancel_one(scene: Scene, runs: Runs, run_id: str, was_paying: bool = False) -> None:
    run, last = runs.cancel(run_id, by="on-call"), runs.store.latest(run_id, "run:status")
    # A run that was being undone already keeps its own ending.
    if last is not None and last.payload.get("by") == "on-call":
        is_mid_payment = was_paying and bool(run.requests)
        scene.note("cancels", run_id=run_id, life=run.inputs["life"], mid_payment=is_mid_payment)


def prune(scene: Scene, chance: random.Random, is_over: c_int) -> None:
    endings: dict[str, Ending] = {}
    with scene.open_store() as store:
        for _ in rounds(0.5, is_over):
            with scene.noting_errors("pruner"):
                for ending in prune_once(scene, store, endings, scene.longest_stall):
                    if chance.random() < RESUBMIT_CHANCE:
                        inputs = ending.inputs | {"life": ending.life + 1}
                        submit_one(scene, store, ending.run_id, inputs)


def prune_once(
    scene: Scene, store: StoreProtocol, endings: dict[str, Ending], age: float
) -> list[Ending]:
    """Keeps for the audit how each run had ended, and gives the endings of those that went."""
    runs, began = Runs(store), time.monotonic()
    for row in (row for status in FINISHED for row in store.list_runs(status)):
        if row.run_id not in endings or endings[row.run_id].open_requests:
            endings[row.run_id] = ending_of(runs, row.run_id)
    pruned = runs.prune(older_than=age + time.monotonic() - began)
    gone = [endings.pop(id) for id in [*endings] if store.get_run(id) is None]
    for ending in gone:
        scene.note("pruned", **asdict(ending))
    if pruned != len(gone):
        raise AssertionError(f"{pruned} runs were pruned, but {len(gone)} finished ones are gone")
    return gone


# Each goes on until the last fault.
CLERKS = (submit, visit, nudge, fork, cancel, prune)
