"""These run on PostgreSQL too."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from threading import Barrier

import pytest

from agentic import (
    HumanInterventionPortal,
    InputError,
    NotFound,
    Plan,
    PlanError,
    Runs,
    RunWorker,
    Schedules,
    flow,
)
from tests.schedules.support import HOUR, NOON, after, at, hourly, ids, started
from tests.support import until


def skips(store, name="job"):
    found = Schedules(store).get(name).skipped
    return [(f"{s.first:%H}", f"{s.last:%H}", s.count, s.reason) for s in found]


def sign_all(store):
    portal = HumanInterventionPortal(store)
    for request in portal.pending():
        portal.answer(request.id, "yes")


def test_a_due_time_gives_one_run_also_after_a_prune_and_a_clock_set_back(store):
    worker = started(plan := hourly(effects := [], tz="Asia/Tokyo", user_context={"a": 1}), store)
    assert ids(store) == []
    after(1, store, worker, worker)
    assert (ids(store), effects) == (["job@2027-01-04T13:00Z"], ["04 22:00"])
    assert Runs(store).prune(0) == 1
    store.clock.ms -= 1_800_000
    after(0.5, store, started(plan, store), worker)
    assert (ids(store), effects) == ([], ["04 22:00"])
    assert Schedules(store).get("job").last_status is None


def test_ten_workers_that_race_for_a_due_time_give_it_one_run(store):
    gate, effects = Barrier(10), []

    def together(due):
        gate.wait(30)
        return at(due)

    workers = [started(hourly(effects, inputs=together), store) for _ in range(10)]
    with ThreadPoolExecutor(10) as pool:
        for _ in range(2):
            after(1, store)
            assert list(pool.map(RunWorker.run_until_idle, workers)) == [{}] * 10
    assert (effects, skips(store)) == (["04 13:00", "04 14:00"], [])


def test_a_worker_that_lost_the_race_does_not_fire_a_time_whose_run_is_gone(store):
    def slow(due):
        if not stalls:
            stalls.append(due)
            other.run_until_idle()
            assert Runs(store).prune(0) == 1
        return at(due)

    effects, stalls = [], []
    worker, other = (started(hourly(effects, inputs=slow), store) for _ in range(2))
    after(1, store, worker)
    assert effects == ["04 13:00"]


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize(
    ("missed", "late", "fired"),
    [("latest", 0.5, [22]), ("all", 0.5, range(13, 23)), ("none", 0, [22]), ("none", 1 / 120, [])],
)
def test_missed_times(store, missed, late, fired, is_paused):
    worker = started(hourly(effects := [], missed=missed), store)
    if is_paused:
        Schedules(store).pause("job", by="on-call")
        after(10 + late, store, worker, started(hourly(effects, missed=missed), store))
        assert Schedules(store).get("job").note == "paused by on-call"
        Schedules(store).resume("job")
    else:
        after(10 + late, store)
    assert Schedules(store).get("job").status == "overdue"
    after(0, store, worker)
    assert effects == [f"04 {hour}:00" for hour in fired]
    dropped = 10 - len(fired)
    assert [skip[:3] for skip in skips(store)] == [("13", str(12 + dropped), dropped)][:dropped]
    assert Schedules(store).get("job").status == "active"


def test_a_long_outage_catches_up_a_bounded_number(store, monkeypatch):
    monkeypatch.setattr("agentic.operations.schedules.firing.MOST_CAUGHT_UP", 3)
    worker = started(hourly(effects := [], "* * * * *", missed="all"), store)
    after(24 * 3650, store, worker)
    [skip] = Schedules(store).get("job").skipped
    assert effects == ["01 11:58", "01 11:59", "01 12:00"]
    assert (f"{skip.last:%Y %H:%M}", skip.how_many) == ("2037 11:57", "10,000 or more")


@pytest.mark.parametrize(
    ("options", "runs", "begun"),
    [
        ({}, 1, 1),
        ({"overlap": "allow"}, 3, 3),
        ({"overlap": "queue"}, 3, 1),
        ({"missed": "all"}, 3, 1),
    ],
)
def test_overlap_holds_across_workers(store, options, runs, begun):
    effects = []
    workers = [started(hourly(effects, asks=True, **options), store) for _ in range(3)]
    for worker in workers:
        after(1, store, worker)
    assert (len(ids(store)), len(effects)) == (runs, begun)
    skipped = [("14", "15", 2, "the run job@2027-01-04T13:00Z had not ended")]
    assert skips(store) == (skipped if runs == 1 else [])
    for _ in range(3):
        sign_all(store)
        after(0, store, workers[0])
    after(1, store, workers[0])
    assert sorted(effects) == [f"04 {hour}:00" for hour in (*range(13, 13 + runs), 16)]


def test_submits_options_reach_each_run(store):
    options = {"labels": {"team": "data"}, "priority": "low", "order_key": "warehouse"}
    after(1, store, started(hourly(deadline=HOUR, not_before=60, **options), store))
    [run] = Runs(store).list("queued", labels=options["labels"])
    assert {name: getattr(run, name) for name in options} == options
    assert (run.deadline, run.not_before.minute) == (NOON + 2 * HOUR, 1)


def test_a_run_that_was_allowed_to_overlap_counts_once_that_is_changed(store):
    after(1, store, started(hourly(asks=True, overlap="allow"), store))
    after(1, store, started(hourly(asks=True), store))
    assert len(ids(store)) == len(skips(store)) == 1


def test_a_backfilled_run_is_an_earlier_run_and_another_schedules_is_not(store):
    plan = hourly(asks=True, order_key="k")
    plan.schedule("0 * * * *", inputs=at, name="job@2", order_key="k")
    worker = started(plan, store)
    Schedules(store).backfill(plan, NOON - HOUR, NOON, name="job@2")
    after(1, store, worker)
    assert ids(store) == ["job@2027-01-04T13:00Z", "job@2@2027-01-04T12:00Z"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(lambda: 1 / 0, "ZeroDivision"), (dict, "at: is missing"), (exit, "SystemExit"), (object, "")],
)
def test_a_time_whose_inputs_fail_is_skipped_with_the_error(store, bad, cause, caplog):
    plan = hourly(effects := [], missed="all", inputs=lambda d: bad() if d.hour == 14 else at(d))
    after(3, store, started(plan, store))
    [(hour, _, _, reason)] = skips(store)
    assert (effects, hour) == (["04 13:00", "04 15:00"], "14")
    assert cause in reason and "its inputs failed" in caplog.text


def test_a_changed_schedule_counts_from_the_change_and_only_the_last_worker_fires(store, caplog):
    old = started(hourly(effects := [], "0 9 * * *"), store)
    after(24, store, old)
    new = started(hourly(effects, "10 9 * * *"), store)
    assert effects == ["05 09:00"]
    after(24, store, old)
    assert effects == ["05 09:00"] and "a worker that started later" in caplog.text
    after(0, store, new, old)
    assert effects == ["05 09:00", "06 09:10"]
    started(hourly(effects, "0 9 * * *"), store)
    after(24, store, new, old)
    assert effects[2:] == ["07 09:00"]


def test_new_inputs_are_the_last_workers_and_lose_no_due_time(store):
    old = started(hourly(effects := []), store)
    after(1, store)
    new = started(hourly(effects, inputs=lambda due: {"at": f"new {due.hour}"}), store)
    after(1, store, old, new)
    assert effects == ["new 13", "new 14"]


def test_a_schedule_that_the_code_drops_stops_and_counts_afresh_if_it_returns(store):
    old = started(hourly(effects := [], missed="all"), store)
    started(Plan("unrelated"), store)
    assert Schedules(store).get("job").status == "active"
    started(Plan("job"), store)
    after(2, store, old)
    assert Schedules(store).get("job").status == "dropped"
    after(1, store, started(hourly(effects, missed="all"), store))
    assert (effects, skips(store)[0][:3]) == (["04 15:00"], ("13", "14", 2))


def test_another_plan_cannot_take_a_name_until_it_is_removed(store):
    worker, rival = started(hourly(), store), hourly(plan="rival", name="job")
    with pytest.raises(PlanError, match="agentic schedules remove job"):
        started(rival, store)
    with pytest.raises(PlanError, match="share ids"):
        Schedules(store).backfill(rival, NOON - HOUR, NOON)
    Schedules(store).remove("job")
    after(1, store, worker)
    assert (ids(store), Schedules(store).list()) == ([], [])
    after(1, store, started(rival, store), worker)
    assert [row.plan for row in store.list_runs()] == ["rival"]
    with pytest.raises(NotFound, match="did you mean 'job'"):
        Schedules(store).pause("jobs")


def test_a_running_worker_fires_a_flow_and_notices_a_resume(store, caplog):
    @flow
    async def greet(at: str) -> str:
        return at

    async def inputs(due):
        assert asyncio.get_running_loop() is loops[0]
        return at(due)

    def operate():
        until(Schedules(store).list)
        Schedules(store).pause("greet")
        after(1, store)
        until(lambda: "it is paused" in caplog.text)
        Schedules(store).resume("greet")
        return until(lambda: Runs(store).list("completed"))[0].output

    async def main():
        loops.append(asyncio.get_running_loop())
        working = asyncio.create_task(worker.arun())
        try:
            return await asyncio.to_thread(operate)
        finally:
            worker.stop()
            await working

    caplog.set_level("INFO", "agentic.worker")
    greet.schedule("0 * * * *", inputs=inputs)
    loops, worker = [], RunWorker([greet], store)
    assert asyncio.run(main()) == "04 13:00"


def test_the_state_does_not_grow(store):
    def size():
        Runs(store).prune(0)
        return len(json.dumps([record.payload for _, record in store.feed(None, 1000)]))

    worker, sizes = started(hourly(), store), []
    for _ in range(2):
        for _ in range(22):
            after(2, store, worker)
        sizes.append(size())
    assert sizes[0] == sizes[1] and len(skips(store)) == 20


def test_a_backfill_submits_in_order_what_has_no_run(store):
    plan = hourly(effects := [], "0 */6 * * *", tz="Asia/Tokyo", asks=True)
    schedules, worker = Schedules(store), started(plan, store)
    first = schedules.backfill(plan, datetime(2027, 1, 4, 6), datetime(2027, 1, 4, 6))
    assert first.submitted == ["job@2027-01-03T21:00Z"]
    span = date(2027, 1, 4), date(2027, 2, 1)
    would = schedules.backfill(plan, *span, dry_run=True)
    assert len(ids(store)) == 1 and would == schedules.backfill(plan, *span)
    assert (would.present, len(would.submitted)) == (first.submitted, 3)
    for begun in range(1, 5):
        after(0, store, worker)
        assert len(effects) == begun
        sign_all(store)
    assert effects == ["04 06:00", "04 00:00", "04 12:00", "04 18:00"]
    with pytest.raises(InputError, match="swap"):
        schedules.backfill(plan, *reversed(span))


@pytest.mark.parametrize("missed", ["latest", "all"])
def test_a_worker_does_not_fire_what_was_backfilled_and_pruned_before_it_looked(store, missed):
    worker = started(plan := hourly(effects := [], missed=missed), store)
    Schedules(store).pause("job")
    after(2, store)
    Schedules(store).backfill(plan, NOON, NOON + 2 * HOUR)
    after(0, store, worker)
    assert Runs(store).prune(0) == 2
    Schedules(store).resume("job")
    after(0, store, worker)
    assert (effects, skips(store)) == (["04 13:00", "04 14:00"], [])


def test_a_backfill_of_a_deleted_run_asks_before_it_repeats_an_effect(store):
    worker = started(plan := hourly(effects := [], once=True), store)
    after(1, store, worker)
    Runs(store).delete(*ids(store))
    Schedules(store).backfill(plan, NOON, NOON + HOUR)
    after(0, store, worker)
    [request] = HumanInterventionPortal(store).pending()
    assert effects == ["04 13:00"] and "already started" in request.question
