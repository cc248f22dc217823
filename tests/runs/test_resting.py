"""A worker goes on from memory with a long run that it left waiting."""

import asyncio
import threading

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, RunWorker, ask, each, flow, task, wait_for
from agentic.operations import driving, news, resting
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from tests.support import echo, inc, until

LONG = resting.LEAST_SIZE
add_one = task(inc)


@pytest.fixture
def store(monkeypatch, store_path):
    """It counts the records that are read."""
    with SqliteStore(store_path, clock=VirtualClock()) as opened:

        def read(*arguments, real=opened.read):
            opened.records_read += len(records := real(*arguments))
            return records

        opened.records_read = 0
        monkeypatch.setattr(opened, "read", read)
        yield opened


def rests(store, run_id="r"):
    def is_left():
        row = store.get_run(run_id)
        is_due = row.wake_ms is not None and row.wake_ms <= store.clock.now_ms()
        return row.status not in ("queued", "running") and not is_due

    until(lambda: is_left() and not store.count_claimed([run_id]))
    return store.get_run(run_id).status


def answer(store, value=True, run_id="r"):
    portal = HumanInterventionPortal(store)
    portal.answer(portal.pending(run_id, limit=1)[0].id, value)


def asking(questions, tasks=LONG):
    plan = Plan("asking")
    items = plan.add("items", inc, n=each(list(range(tasks))))
    for n in range(questions):
        plan.add(f"next{n}", echo, value=plan.add(f"q{n}", ask("Go on?")).after(items).output)
    return plan


def long_flow(log):
    @flow
    def long():
        log.append("began")
        try:
            for call in [add_one.start(n) for n in range(LONG)]:
                call.result()
            return [flow.ask("First?"), flow.ask("Second?")]
        finally:
            log.append("left")

    return long


@pytest.mark.parametrize("questions", [30, 300])
def test_an_answer_reads_only_what_is_new(store, questions):
    plan = asking(questions)
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        rests(store)
        store.records_read = 0
        for n in range(2):
            answer(store, n)
            rests(store)
        assert store.records_read <= 6
    outputs = Runs(store).get("r").outputs
    assert (outputs["next0"], outputs["next1"]) == (0, 1)
    assert Runs(store).verify("r").ok


@pytest.mark.parametrize("kind", ["graph", "flow"])
def test_a_loop_of_events_reads_the_same_in_each_late_round(store, kind):
    @flow
    def listening():
        while flow.wait_for("go") < 40:
            pass

    plan = listening
    if kind == "graph":
        plan = Plan("listening")
        plan.add("rounds", wait_for("go")).until(lambda n: n == 40, limit=50)
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        for n in range(1, 41):
            rests(store)
            store.records_read *= n > 31
            Runs(store).send("r", "go", n)
        assert rests(store) == "completed"
        assert store.records_read <= 30


def test_a_flow_is_not_replayed_and_is_unwound_when_the_worker_stops(store):
    plan = long_flow(log := [])
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        rests(store), answer(store, "a"), rests(store)
        assert log == ["began"]
    assert log == ["began", "left"]
    answer(store, "b")
    assert plan.run(run_id="r", store=store).output == ["a", "b"]


def test_a_run_that_another_driver_has_had_is_read_again(store, monkeypatch):
    plan, may_look = long_flow(log := []), threading.Lock()
    fill = driving.Driving.fill_slots

    def fill_if_allowed(*arguments):
        with may_look:
            fill(*arguments)

    monkeypatch.setattr(driving.Driving, "fill_slots", fill_if_allowed)
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        rests(store)
        with may_look:
            answer(store, "a")
            plan.run(run_id="r", store=store)
        answer(store, "b")
        assert rests(store) == "completed"
    assert Runs(store).get("r").output == ["a", "b"]
    assert log.count("began") == log.count("left") == 3


@pytest.mark.parametrize("seconds", [0, 1])
def test_a_new_run_under_a_kept_id_starts_afresh(store, seconds):
    plan = long_flow(log := [])
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        rests(store)
        Runs(store).cancel("r"), Runs(store).delete("r"), store.clock.advance(seconds)
        plan.submit(run_id="r", store=store)
        assert rests(store) == "waiting"
        assert log == ["began", "left", "began"]


def test_a_plan_that_has_gained_a_step_is_followed(store):
    plan = asking(1)
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store):
        rests(store)
        plan.add("more", inc, n=1)
        answer(store), rests(store)
    assert Runs(store).get("r").outputs["more"] == 2


def test_a_function_that_moved_during_the_rest_is_replayed(store):
    log, moved = [], threading.Event()
    may_move = threading.Event()

    @flow
    async def moving():
        async def aside():
            await asyncio.to_thread(may_move.wait)
            flow.now()
            moved.set()

        log.append("began")
        await asyncio.gather(*(add_one(n) for n in range(LONG)))
        return (await asyncio.gather(flow.ask("Go on?"), aside()))[0]

    moving.submit(run_id="r", store=store)
    with RunWorker(moving, store):
        rests(store), may_move.set(), moved.wait(30), answer(store, "a")
        assert rests(store) == "completed"
    assert log == ["began", "began"]


def test_what_came_first_during_the_rest_wins_a_race(store, monkeypatch):
    @flow
    def racing():
        for call in [add_one.start(n) for n in range(LONG)]:
            call.result()
        calls = {"event": flow.wait_for.start("go"), "timer": flow.sleep.start(60)}
        winner = flow.first(*calls.values())
        return next(name for name, call in calls.items() if call is winner)

    racing.submit(run_id="r", store=store)
    with RunWorker(racing, store):
        rests(store)
        claim = store.claim("r")
        store.clock.advance(61), Runs(store).send("r", "go"), claim.release()
        assert Runs(store).result("r", 30).output == "timer"


@pytest.mark.parametrize("limit", ["count", "size", "time"])
def test_the_oldest_is_dropped_at_a_limit(store, monkeypatch, limit):
    plan = long_flow(log := [])
    if limit != "count":
        monkeypatch.setattr(resting, {"size": "_MOST_SIZE", "time": "LATELY_SECONDS"}[limit], 0)
    with RunWorker(plan, store, runs=1 if limit == "count" else 2):
        for id in ("old", "new"):
            rests(store, plan.submit(run_id=id, store=store))
        until(lambda: "left" in log)


@pytest.mark.parametrize("is_busy", [False, True])
def test_an_answer_is_heard_before_the_next_poll(store, monkeypatch, is_busy):
    monkeypatch.setattr(driving, "_POLL_SECONDS", 3600)
    monkeypatch.setattr("agentic.engine.driver.POLL_SECONDS", 3600)
    plan, went_on = Plan("heard"), threading.Event()
    plan.add("next", lambda: went_on.set()).after(plan.add("q", ask("Go on?")))
    if is_busy:
        plan.add("busy", lambda: went_on.wait(60))
    plan.submit(run_id="r", store=store)
    with RunWorker(plan, store) as worker:
        until(lambda: store.open_requests("r"))
        worker._mail.put(None)  # In place of the poll that finds the run waiting.
        answer(store)
        assert went_on.wait(30)


def test_a_worker_that_has_left_no_run_waiting_does_not_look_more_often(store):
    assert news.News(store).seconds_to_look([]) > driving._POLL_SECONDS
