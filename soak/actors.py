"""What each process does: drive runs, submit them, or answer their requests."""

import logging
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import c_int
from itertools import count
from multiprocessing import parent_process
from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from agentic import HumanInterventionPortal, InputError, Request, RequestClosed
from agentic.errors import ClaimLost, StoreError
from agentic.operations.worker import RunWorker, logger
from agentic.stores import StoreProtocol, open_store
from examples.refund import plan
from soak.scene import EDITED_AMOUNT, Scene, payment_key

UNFINISHED_RUNS = 24
LATENCY_SECONDS = 0.04


class Network(ThreadPoolExecutor):
    """Delays each call on its way out and back, so that kills land on both sides of a payment."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def call() -> Any:
            time.sleep(random.uniform(0, LATENCY_SECONDS))
            result = fn(*args, **kwargs)
            time.sleep(random.uniform(0, LATENCY_SECONDS))
            return result

        return super().submit(call)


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
        else:
            self._runs.discard(run_id)
        self._in_flight.value = len(self._runs)
        if record.levelno >= logging.WARNING:
            error = self.format(record)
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


def _opened(scene: Scene) -> StoreProtocol:
    """A process that starts while the server is down fails, and a supervisor starts it again."""
    patience = stop_after_delay(20 if scene.has_leases else 0)
    again = retry_if_exception_type(StoreError)
    retrying = Retrying(stop=patience, wait=wait_fixed(0.05), retry=again, reraise=True)
    return retrying(open_store, scene.store)


def work(scene: Scene, in_flight: c_int) -> None:
    os.environ["REFUND_LEDGER"] = str(scene.ledger)
    logger.addHandler(_Witness(scene, in_flight))
    logger.setLevel(logging.DEBUG)
    with (
        scene.noting_errors("worker"),
        RunWorker([plan], _opened(scene), executor=Network(16)),
    ):
        _goes_on(None)


def unfinished(store: StoreProtocol) -> int:
    # One list for each status can miss a run that moves, so this is only for pacing.
    return sum(len(store.list_runs(status)) for status in ("queued", "running", "waiting"))


def submit(scene: Scene, seed: int, is_over: c_int) -> None:
    chance, numbers = random.Random(seed), count(1)
    with _opened(scene) as store:
        while _goes_on(chance.uniform(0, 0.02)) and not is_over.value:
            with scene.noting_errors("submitter"):
                if unfinished(store) < UNFINISHED_RUNS:
                    order_id = chance.choice(["A-17", "A-17", "B-02"])
                    run_id = f"refund-{next(numbers)}"
                    plan.submit({"order_id": order_id}, run_id=run_id, store=store)
                    scene.note("submitted", run_id=run_id, order_id=order_id)


def answer(scene: Scene, seed: int, name: str, is_over: c_int) -> None:
    chance, portal = random.Random(f"{seed} {name}"), HumanInterventionPortal(_opened(scene))
    put_off: dict[str, float] = {}
    while _goes_on(0.01) and not is_over.value:
        with scene.noting_errors(name):
            now = time.monotonic()
            ripe = [request for request in portal.pending() if put_off.get(request.id, 0) < now]
            if not (oldest := ripe[:2]):
                continue
            request = chance.choice(oldest)
            action, arguments = _decide(scene, request, chance)
            # Someone else may take the same request meanwhile, or a frozen worker wake and pay.
            time.sleep(chance.uniform(0, 0.01))
            facts = {"request": request.id, "run_id": request.run_id, "kind": request.kind}
            try:
                getattr(portal, action)(request.id, by=name, **arguments)
            except RequestClosed:
                scene.note("refused", **facts)
            except InputError:
                if action != "retry":
                    raise
                scene.note("early", **facts)
                put_off[request.id] = time.monotonic() + 0.5
            else:
                scene.note("answers", **facts, by=name, action=action, **arguments)


def _decide(scene: Scene, request: Request, chance: random.Random) -> tuple[str, dict[str, Any]]:
    if request.kind == "approval":
        edit = {"parameters": {"amount": EDITED_AMOUNT}}
        return chance.choice([("approve", {}), ("approve", {}), ("approve", edit), ("reject", {})])
    if payment_key(request.run_id, **request.parameters) in scene.payments():
        return "answer", {"value": f"found in the ledger, for request {request.id}"}
    return "retry", {}
