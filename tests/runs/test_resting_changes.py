"""What changes around a run while a worker keeps it in memory."""

import asyncio
import threading

import pytest

from agentic import (
    Holds,
    HumanInterventionPortal,
    Plan,
    PlanError,
    Quotas,
    Runs,
    ask,
    flow,
    task,
    wait_for,
)
from agentic.clock import ManualClock
from agentic.engine.flows import async_function, functions
from agentic.operations import resting
from agentic.stores import MemoryStore
from tests.resting import SteppedWorker, take_place
from tests.support import echo


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(resting, "LEAST_SIZE", 0)
    return MemoryStore(clock=ManualClock())


def request_of(store, task_id, run_id="r"):
    [request] = [r for r in HumanInterventionPortal(store).pending(run_id) if r.task_id == task_id]
    return request


def answer(store, task_id, value=True, run_id="r"):
    HumanInterventionPortal(store).answer(request_of(store, task_id, run_id).id, value)


def approve(store, task_id, run_id="r"):
    HumanInterventionPortal(store).approve(request_of(store, task_id, run_id).id)


def reading_the_clock(store):
    plan = Plan("reading")
    return plan, plan.add("read", task(lambda: store.clock.ms, ttl=60))


def test_evidence_that_expires_in_a_quotas_line_is_produced_again(store):
    plan, read = reading_the_clock(store)
    go = plan.add("go", ask("Go on?"))
    plan.add("pay", task(echo, once=True, tags=["bank"]), value=read.output).after(go)
    plan.submit(run_id="r", store=store)
    Quotas(store).set("bank", 1)
    place = take_place(store, "bank")
    with SteppedWorker(plan, store) as worker:
        worker.work()
        store.clock.ms += 61_000
        answer(store, "go"), worker.work()
        assert Runs(store).get("r").outputs["read"] == store.clock.ms
        store.clock.ms += 61_000
        place.release(), worker.work()
    assert Runs(store).get("r").outputs["pay"] == store.clock.ms


def test_evidence_that_expires_while_a_refresh_waits_is_produced_again(store):
    plan, read = reading_the_clock(store)
    replies = iter([1])
    other = plan.add("other", task(lambda: next(replies), ttl=60, on_failure="ask"))
    between, go = plan.add("between", echo, value=other.output), plan.add("go", ask("Go on?"))
    plan.add("pay", task(echo, once=True), value=read.output).after(between, go)
    plan.submit(run_id="r", store=store)
    with SteppedWorker(plan, store) as worker:
        worker.work()
        store.clock.ms += 61_000
        answer(store, "go"), worker.work()
        store.clock.ms += 61_000
        Runs(store).send("r", "anything"), worker.work()
        assert Runs(store).get("r").outputs["read"] == store.clock.ms
        store.clock.ms += 61_000
        answer(store, "other"), worker.work()
    assert Runs(store).get("r").outputs["pay"] == store.clock.ms


def test_a_request_that_shows_outdated_evidence_is_replaced(store):
    plan, read = reading_the_clock(store)
    for id in ("pay", "other"):
        plan.add(id, task(echo, approval=True), value=read.output)
    plan.submit(run_id="r", store=store)
    with SteppedWorker(plan, store) as worker:
        worker.work()
        store.clock.ms += 61_000
        for _ in range(2):
            approve(store, "pay"), worker.work()
    assert request_of(store, "other").parameters == {"value": store.clock.ms}


def test_an_approval_predicate_is_asked_again_after_a_hold(store):
    plan, limit = Plan("held"), [100]
    pay = task(echo, tags=["bank"], approval=lambda given: given["value"] > limit[0])
    plan.add("pay", pay, value=50)
    plan.submit(run_id="r", store=store)
    Holds(store).hold("bank", by="on-call")
    with SteppedWorker(plan, store) as worker:
        worker.work()
        limit[0] = 10
        Holds(store).release("bank", by="on-call"), worker.work()
    assert request_of(store, "pay").kind == "approval"


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_event_goes_to_the_step_that_has_waited_longest(store, is_kept):
    plan = Plan("listening")
    for id in ("late", "early"):
        plan.add(id, wait_for("go")).after(plan.add(f"before_{id}", ask("Go on?")))
    plan.submit(run_id="r", store=store)
    with SteppedWorker(plan, store) as worker, SteppedWorker(plan, store) as other:
        worker.work()
        for id in ("early", "late"):
            store.clock.ms += 1
            answer(store, f"before_{id}"), worker.work()
        Runs(store).send("r", "go", 1)
        (worker if is_kept else other).work()
    assert Runs(store).get("r").outputs == {"before_early": True, "before_late": True, "early": 1}


@pytest.mark.parametrize("change", ["undone", "undone by a relative", "pruned"])
def test_a_fork_keeps_no_output_that_its_source_has_lost(store, change):
    reserved = []

    @task(undo=lambda output: None)
    def reserve():
        reserved.append(len(reserved))
        return reserved[-1]

    @flow
    def booking():
        flow.ask("Begin?")
        return [reserve(), flow.ask("End?")][0]

    booking.run(run_id="s", store=store), answer(store, "ask", run_id="s")
    booking.run(run_id="s", store=store)
    if change != "undone":
        answer(store, "ask#2", run_id="s"), booking.run(run_id="s", store=store)
        booking.fork("s", run_id="relative", redo=["ask#2"], store=store)
    booking.fork("s", run_id="r", redo=["ask"], store=store)
    with SteppedWorker(booking, store) as worker:
        Runs(store).send("r", "anything"), worker.work()
        if change == "pruned":
            Runs(store).delete("s")
        else:
            Runs(store).cancel(undone := "s" if change == "undone" else "relative"), worker.work()
            [request] = HumanInterventionPortal(store).pending(undone)
            approve(store, request.task_id, undone), worker.work()
        answer(store, "ask"), worker.work()
        for request in HumanInterventionPortal(store).pending("r"):
            answer(store, request.task_id), worker.work()
    assert Runs(store).get("r").output == 1


def test_another_run_of_the_same_id_age_and_length_is_read(store):
    @flow
    def asking(name):
        return [flow.ask("Go on?"), name][1]

    asking.submit({"name": "old"}, run_id="r", store=store)
    with SteppedWorker(asking, store) as worker:
        worker.work()
        length = store.last_seq("r")
        Runs(store).cancel("r"), Runs(store).delete("r")
        asking.submit({"name": "new"}, run_id="r", store=store)
        asking.run(run_id="r", store=store)
        assert store.last_seq("r") == length
        answer(store, "ask"), worker.work()
    assert Runs(store).get("r").output == "new"


def test_a_timeout_that_passes_during_the_rest_does_not_count(store, monkeypatch):
    monkeypatch.setattr(async_function, "REST_SECONDS", 0)
    time_out, timed_out = threading.Event(), threading.Event()

    @flow
    async def impatient():
        call = flow.ask.start("Go on?")
        if not timed_out.is_set():
            timer = asyncio.ensure_future(asyncio.to_thread(time_out.wait))
            await asyncio.wait([call, timer], return_when=asyncio.FIRST_COMPLETED)
            timed_out.set()
            return ["late", await call]
        return await call

    impatient.submit(run_id="r", store=store)
    with SteppedWorker(impatient, store) as worker:
        worker.work(), time_out.set(), timed_out.wait(30)
        answer(store, "ask", "in time"), worker.work()
    assert Runs(store).get("r").output == "in time"


def test_a_resting_flow_does_not_guard_the_rest_of_the_process(store):
    pay, refused = task(echo, once=True), []

    def call_directly():
        try:
            pay(1)
        except PlanError as error:
            refused.append(error)

    @flow
    def asking():
        flow.ask("Go on?")
        (thread := threading.Thread(target=call_directly)).start(), thread.join()

    asking.submit(run_id="r", store=store)
    with SteppedWorker(asking, store) as worker:
        worker.work()
        assert pay(1) == 1
        answer(store, "ask"), worker.work()
    assert len(refused) == 1


def test_kept_flows_unwind_side_by_side(store, monkeypatch):
    monkeypatch.setattr(functions, "_UNWIND_SECONDS", 30)
    together, left = threading.Barrier(3), []

    @flow
    def slow_to_leave():
        try:
            flow.ask("Go on?")
        finally:
            left.append(together.wait(5))

    with SteppedWorker(slow_to_leave, store) as worker:
        for _ in range(3):
            slow_to_leave.submit(store=store), worker.work()
    assert sorted(left) == [0, 1, 2]
