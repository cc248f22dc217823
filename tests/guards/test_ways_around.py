"""Ways around an approval or a cancel, each of which must stay closed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest

from agentic import (
    Approval,
    Background,
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanError,
    RequestClosed,
    Runs,
    task,
)
from agentic.stores import MemoryStore


def single(fn, **p):
    plan = Plan("p")
    plan.add("t", fn, **p)
    return plan


@pytest.mark.parametrize(
    ("own", "its"),
    [
        (lambda p: False, True),
        (True, Approval(count=2)),
        (True, Approval(to="finance")),
        (True, Approval(not_by="ana")),
        (Approval(expires=1, on_expiry="approve"), True),
    ],
)
def test_a_fallback_keeps_its_own_approval(own, its):
    wire = task(lambda amount: amount, approval=its)
    with pytest.raises(PlanError, match="without its approval"):
        task(lambda amount: amount, approval=own, fallback=wire, retry_on=OSError)
    task(lambda amount: amount, approval=its, fallback=wire, retry_on=OSError)


@dataclass
class Account:
    iban: str


def send(to, amount):
    return f"{amount} to {to}"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (Decimal(5), Decimal(5000)),
        (Account("DE1"), Account("XX9")),
        (Path("a"), Path("/")),
        (b"a", b"b"),
        ({"a"}, {"b"}),
    ],
)
def test_partial_with_other_values_asks_again(a, b):
    store, build = MemoryStore(), lambda v: single(task(partial(send, v), approval=True), amount=1)
    HumanInterventionPortal(store).approve(build(a).run(run_id="r", store=store).requests[0].id)
    assert build(b).run(run_id="r", store=store).status == "waiting"
    HumanInterventionPortal(store).approve(build(b).run(run_id="r", store=store).requests[0].id)
    assert build(b).run(run_id="r", store=store).status == "completed"


@pytest.mark.parametrize("where", ["background observer", "thread of an apply"])
def test_no_direct_call(where):
    sent = []
    wire = task(lambda amount: sent.append(amount), approval=True)

    class Watcher:
        def update(self, event_type, task, *args):
            if task.status == "completed":
                wire(900)

    def on_thread(n):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(wire, n).result()

    plan = Plan("p")
    n = plan.add("n", lambda: 900)
    if where == "thread of an apply":
        plan.add("t", lambda v: v, v=n.output.apply(on_thread))
    plan.run(
        store=MemoryStore(),
        check=False,
        observers=[Background(Watcher())] * (where == "background observer"),
    )
    assert sent == []


def test_nothing_is_called_after_a_cancel_has_committed():
    order, store = [], MemoryStore()

    class Slow:  # stands for any slow observer, during which another process cancels
        def update(self, event_type, task, *args):
            if task.status == "in_progress":
                Runs(store).cancel("r")
                order.append("cancelled")

    single(task(lambda: order.append("paid"), once=True)).run(
        run_id="r", store=store, observers=[Slow()]
    )
    assert set(order) == {"cancelled"}


def test_late_result_of_a_pruned_life_is_not_taken_for_the_new_start():
    store, gates = MemoryStore(), []
    portal = HumanInterventionPortal(store)

    def pay():
        gates.append(gate := threading.Event())
        n = len(gates)
        gate.wait(5)
        return f"receipt {n}"

    plan = single(task(pay, once=True, timeout=0.05))
    run = partial(plan.run, run_id="r", store=store)
    portal.skip(run().requests[0].id)
    run()
    Runs(store).prune(0)
    portal.approve(run().requests[0].id)
    [request] = run().requests  # the second life's start is still running
    gates[0].set()
    time.sleep(0.3)  # the first life's ends
    late = portal.get(request.id).late
    with pytest.raises((InputError, RequestClosed)):
        portal.retry(request.id)
    with pytest.raises(InputError, match="may still be running"):
        portal.retry(portal.pending()[0].id)
    assert late is None


def test_a_fork_is_told_that_the_first_start_may_still_run():
    store, gate, calls = MemoryStore(), threading.Event(), []

    def pay():
        calls.append(1)
        gate.wait(5)

    plan = single(task(pay, once=True, timeout=0.05))
    plan.run(run_id="r", store=store)  # hangs, may still pay
    [request] = plan.fork("r", store=store).requests
    gate.set()
    assert "running" in request.question, request.question
