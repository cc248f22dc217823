import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    NotFound,
    Plan,
    Quotas,
    Runs,
    RunWorker,
    ask,
    each,
    flow,
    task,
)
from agentic.clock import ManualClock, as_datetime
from agentic.stores import MemoryStore, SqliteStore
from tests.support import single, until


@pytest.fixture(params=["sqlite", "memory"])
def store(request, store_path):
    clock = ManualClock()
    with SqliteStore(store_path, clock) if request.param == "sqlite" else MemoryStore(clock) as it:
        yield it


@pytest.fixture(params=["graph", "flow"])
def shape(request):
    """Makes a plan that calls these tasks one after the other."""

    def make(*tasks, name="p"):
        if request.param == "flow":
            return flow(name=name)(lambda: [one() for one in tasks])
        plan, last = Plan(name), None
        for n, one in enumerate(tasks):
            step = plan.add(f"t{n}", one)
            last = step.after(last) if last else step
        return plan

    return make


def noting(seen, **options):
    def note(context: Context):
        seen.append(context.run_id)

    return task(note, **options)


def work(store, *plans, runs=256):
    assert RunWorker(plans, store, runs=runs).run_until_idle() == {}


def statuses(store):
    return {run.run_id: run.status for run in Runs(store).list()}


def test_priority_orders_the_due_runs(store):
    plan = single(noting(seen := []))
    for run_id in ("low", "normal", "high"):
        plan.submit(run_id=run_id, store=store, priority=run_id)
        store.clock.ms += 1
    plan.submit(run_id="low", store=store, priority="high")
    work(store, plan, runs=1)
    assert seen == ["high", "normal", "low"]
    assert Runs(store).get("low").priority == "low"


def test_a_high_run_passes_a_backlog_that_the_worker_has_seen(store):
    def note(context: Context):
        seen.append(context.run_id)
        plan.submit(run_id="urgent", store=store, priority="high")

    seen, plan = [], single(note)
    for run_id in "abc":
        plan.submit(run_id=run_id, store=store)
    work(store, plan, runs=1)
    assert seen == ["a", "urgent", "b", "c"]


def test_low_and_normal_runs_get_a_turn_among_high_ones(store):
    plan = single(noting(seen := []))
    for n in range(40):
        plan.submit(run_id=f"h{n}", store=store, priority="high")
    for priority in ("low", "normal"):
        plan.submit(run_id=priority, store=store, priority=priority)
    work(store, plan, runs=1)
    assert (seen.index("low"), seen.index("normal")) == (16, 32)


@pytest.mark.parametrize("when", [60, timedelta(minutes=1), as_datetime(1_060_000)])
def test_nothing_jumps_not_before(store, when):
    plan = single(noting(seen := []))
    plan.submit(run_id="r", store=store, not_before=when)
    store.clock.ms += 59_999
    work(store, plan)
    assert plan.run(run_id="r", store=store).status == "queued"
    run = Runs(store).get("r")
    assert (seen, run.stuck, run.not_before) == ([], None, as_datetime(1_060_000))
    assert "its time" in run.waits_for
    store.clock.ms += 1
    work(store, plan)
    assert seen == ["r"]


def test_one_order_key_goes_one_at_a_time_across_plans_and_priorities(store, shape):
    seen = []
    asking, plain = Plan("asking"), shape(noting(seen))
    asking.add("q", ask("Go?"))
    asking.submit(run_id="z", store=store, order_key="k", priority="low")
    for run_id in "cba":
        plain.submit(run_id=run_id, store=store, order_key="k", priority="high")
    plain.submit(run_id="other", store=store, order_key="j")
    assert plain.run(run_id="c", store=store).status == "queued"
    work(store, asking, plain)
    assert (seen, statuses(store)["z"]) == (["other"], "waiting")
    assert ("'z'" in Runs(store).get("a").waits_for, Runs(store).get("a").stuck) == (True, None)
    Runs(store).cancel("b")
    portal = HumanInterventionPortal(store)
    portal.answer(portal.pending()[0].id, "yes")
    work(store, asking, plain)
    assert seen == ["other", "c", "a"]


def test_a_cancel_passes_the_turn_on(store):
    plan = single(noting(seen := []))
    plan.submit(run_id="later", store=store, order_key="k", not_before=60)
    plan.submit(run_id="next", store=store, order_key="k")
    work(store, plan)
    assert seen == []
    Runs(store).cancel("later")
    work(store, plan)
    assert seen == ["next"]


def test_workers_that_race_keep_each_key_in_order(store):
    seen, running, overlaps = [], set(), []

    def note(context: Context):
        key = context.run_id[0]
        overlaps.append(key in running)
        running.add(key)
        seen.append(context.run_id)
        threading.Event().wait(0.002)
        running.discard(key)

    plan, ids = single(note), [f"{key}{n}" for n in range(12, 0, -1) for key in "abc"]
    with RunWorker(plan, store), RunWorker(plan, store):
        for run_id in ids:
            plan.submit(run_id=run_id, store=store, order_key=run_id[0])
        assert {Runs(store).result(id, 60).status for id in ids} == {"completed"}
    assert sorted(seen, key=lambda id: id[0]) == sorted(ids, key=lambda id: id[0])
    assert not any(overlaps)


@pytest.mark.parametrize("by_run", [False, True])
def test_a_resumed_run_is_tried_again_last_in_its_key(store, shape, by_run):
    seen, runs = [], Runs(store)

    @task(retries=0)
    def fragile(context: Context):
        seen.append(context.run_id)
        if len(seen) == 1:
            raise ValueError("down")

    plan = shape(fragile)
    plan.submit(run_id="a", store=store, order_key="k")
    work(store, plan)
    assert runs.result("a", 0).status == "failed"
    plan.submit(run_id="b", store=store, order_key="k")
    resumed = plan.run(run_id="a", store=store) if by_run else runs.resume("a", by="ann")
    assert resumed.status == "queued"
    work(store, plan)
    assert (seen, set(statuses(store).values())) == (["a", "b", "a"], {"completed"})
    with pytest.raises(InputError, match="completed"):
        runs.resume("a")
    assert runs.verify("a").ok


def cancelled_by(store, run_id):
    return store.latest(run_id, "run:status").payload.get("by")


def test_no_task_starts_past_the_deadline(store, shape):
    def slow():
        store.clock.ms += 10_000

    plan = shape(task(slow), noting(seen := []))
    assert plan.run(run_id="r", store=store, deadline=10).status == "cancelled"
    assert plan.run(run_id="at once", store=store, deadline=0).status == "cancelled"
    assert (seen, cancelled_by(store, "r"), store.clock.ms) == ([], "deadline", 1_010_000)


def test_a_worker_cancels_at_the_deadline_whatever_the_run_waits_for(store):
    plan, failing = Plan("p"), single(task(lambda: 1 / 0, retries=0))
    plan.add("q", ask("Go?"))
    plan.submit(run_id="asking", store=store, order_key="k", deadline=20)
    plan.submit(run_id="behind", store=store, order_key="k", deadline=10)
    plan.submit(run_id="early", store=store, not_before=99, deadline=timedelta(seconds=10))
    failing.submit(run_id="failed", store=store, deadline=10)
    work(store, plan, failing)
    store.clock.ms += 10_000
    work(store, plan, failing)
    ended = {"behind": "cancelled", "early": "cancelled", "failed": "failed"}
    assert statuses(store) == {"asking": "waiting", **ended}
    assert failing.run(run_id="failed", store=store).status == "cancelled"
    store.clock.ms += 10_000
    work(store, plan)
    assert {cancelled_by(store, id) for id in statuses(store)} == {"deadline"}
    assert HumanInterventionPortal(store).pending() == []


def changed_plans():
    old, new = Plan("p"), Plan("p")
    old.add("gone", lambda: 1)
    for plan in (old, new):
        plan.add("q", ask("Go?"))
    return old, new


def test_changed_code_keeps_no_run_from_its_deadline(store):
    old, new = changed_plans()
    old.run(run_id="r", store=store, deadline=10)
    store.clock.ms += 10_000
    RunWorker(new, store).run_until_idle()
    assert cancelled_by(store, "r") == "deadline"


def test_runs_are_found_by_label_time_and_prefix(store, monkeypatch):
    plan, runs = single(lambda: 1), Runs(store)
    for n, run_id in enumerate(["a%1", "ab", "A", "a_é", "b"]):
        labels = {"odd": str(n % 2), "all": "é'\""}
        (plan.run if n < 2 else plan.submit)(run_id=run_id, store=store, labels=labels)
        store.clock.ms += 1000

    def found(**filters):
        return [run.run_id for run in runs.list(**filters)]

    for few in (500, 1):
        monkeypatch.setattr("agentic.stores.search._FEW", few)
        assert found(labels={"odd": "1"}) == ["a_é", "ab"]
        assert found(labels={"odd": "1", "all": "é'\""}, status="completed") == ["ab"]
        assert found(labels={"odd": "0"}, limit=1, before="b") == ["A"]
        assert found(search="a") == ["a_é", "ab", "a%1"]
        assert found(search="a", labels={"odd": "0"}, plan="single") == ["a%1"]
        assert found(search="a%") + found(search="a_") == ["a%1", "a_é"]
        assert found(search="\0") == found(labels={"odd": ""}) == found(search="a", plan="x") == []
        assert found(since=as_datetime(1_001_000), until=timedelta(seconds=2)) == ["A", "ab"]
    assert plan.fork("ab", run_id="fork", store=store).labels == {"odd": "1", "all": "é'\""}
    runs.delete("ab")
    plan.submit(run_id="ab", store=store)
    assert found(labels={"odd": "1"}) == ["fork", "a_é"]
    if hasattr(store, "_rows"):
        assert store._rows("SELECT count(*) FROM labels") == [(10,)]


@pytest.mark.parametrize(
    "options",
    [
        {"priority": "urgent"},
        {"priority": ["high"]},
        {"not_before": datetime.now(UTC).replace(tzinfo=None)},
        {"not_before": -1},
        {"order_key": ""},
        {"order_key": 17},
        {"labels": {"n": 1}},
        {"labels": {"a=b": "c"}},
        {"labels": {"n": "\0"}},
        {"labels": ["n"]},
        {"deadline": datetime.now(UTC)},
        {"deadline": float("nan")},
        {"connection": object()},
        {"prioriti": "high"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_refused_before_the_store_is_made(options, store_path):
    with pytest.raises(InputError, match=next(iter(options))[:5]):
        single(lambda: 1).submit(**options)
    assert not store_path.exists()


def test_waiting_for_a_result(store):
    plan, runs = single(lambda: 7), Runs(store)

    async def main():
        run_id = await plan.asubmit(store=store, labels={"a": "b"})
        with pytest.raises(TimeoutError):
            await runs.aresult(run_id, timedelta(milliseconds=10))
        with pytest.raises(TimeoutError):
            runs.result(run_id, 0)
        with RunWorker(plan, store):
            return await runs.aresult(run_id)

    assert asyncio.run(main()).outputs == {"t": 7}
    with pytest.raises(NotFound):
        runs.result("none")


def test_runs_that_wait_for_a_quota_hold_no_slot_and_go_in_turn(store, shape):
    seen, may_end, runs = [], threading.Event(), Runs(store)

    @task(tags=["api"])
    def call(context: Context):
        seen.append(context.run_id)
        assert may_end.wait(60)

    plan, free = shape(call), single(lambda: 1)
    Quotas(store).set("api", 1)
    with RunWorker([plan, free], store, runs=2):
        plan.submit(run_id="first", store=store)
        until(lambda: seen)
        for run_id in "zyxw":
            plan.submit(run_id=run_id, store=store)
            until(lambda id=run_id: runs.get(id).status == "waiting")
        assert (runs.get("y").waits_for, runs.get("y").stuck) == (
            "a place in the quota on 'api'",
            None,
        )
        assert runs.result(free.submit(store=store), 60).status == "completed"
        runs.cancel("x")
        may_end.set()
        plan.submit(run_id="late", store=store, priority="high")
        assert runs.result("late", 60).waits_for is None
    assert seen == ["first", "z", "y", "w", "late"]
    assert store.read_line("quota\tapi") == []


def test_a_run_that_rests_for_a_quota_goes_on_once_that_is_cleared(store):
    plan = single(noting(seen := [], tags=["api"]))
    Quotas(store).set("api", 1)
    held = store.claim("quota 0\napi")
    plan.submit(run_id="r", store=store)
    work(store, plan)
    assert (seen, Runs(store).get("r").stuck) == ([], None)
    Quotas(store).clear("api")
    work(store, plan)
    held.release()
    assert seen == ["r"]


def test_a_run_that_is_rejected_at_its_budget_leaves_the_quotas_line(store):
    def spend(context: Context):
        context.spend(usd=2)

    plan, portal = single(noting([], tags=["api"])), HumanInterventionPortal(store)
    plan.add("then", lambda: 1).after(plan.add("spend", spend))
    Quotas(store).set("api", 1)
    held = store.claim("quota 0\napi")
    plan.submit(run_id="r", store=store, budget={"usd": 1})
    work(store, plan)
    # As if the rejection had come while the task still stood in line.
    store.append("r", "evidence", "COMMIT", "run:quotas", {"tags": ["api"], "left": []}, "test")
    store.join_line("quota\tapi", "r")
    portal.reject(portal.pending()[0].id)
    work(store, plan)
    held.release()
    assert (statuses(store), store.read_line("quota\tapi")) == ({"r": "rejected"}, [])


def test_a_workers_runs_with_two_quotas_all_finish(store):
    plan = Plan("p")
    for tags in ("ab", "a", "b"):
        plan.add(tags, task(lambda n: n, tags=list(tags)), n=each(range(2)))
    both = single(task(lambda: 1, tags=["a", "b"]))
    for tag in "ab":
        Quotas(store).set(tag, 1)
    ids = [each.submit(store=store) for each in (plan, both) * 4]
    with RunWorker([plan, both], store):
        assert {Runs(store).result(id, 60).status for id in ids} == {"completed"}


def test_a_worker_is_listed_with_its_runs_while_it_lives(store, monkeypatch):
    may_end, runs = threading.Event(), Runs(store)
    plan = single(lambda: may_end.wait(60))
    plan.submit(run_id="r", store=store)
    assert runs.list()[0].stuck == "no live worker has the plan 'single'"
    with RunWorker(plan, store):
        assert [worker.plans for worker in runs.workers()] == [["single"]]
        until(lambda: runs.workers()[0].runs == ["r"])
        store.clock.ms += 10**9
        assert runs.get("r").stuck is None
        assert abs(datetime.now(UTC) - runs.workers()[0].last_seen) < timedelta(seconds=30)
        with monkeypatch.context() as frozen:
            frozen.setattr("agentic.operations.presence.SILENT_SECONDS", -1)
            assert runs.workers() == []
        may_end.set()
    assert runs.workers() == []


def test_a_run_that_workers_refuse_says_why(store):
    (old, new), runs, portal = changed_plans(), Runs(store), HumanInterventionPortal(store)
    [request] = old.run(run_id="r", store=store).requests
    assert runs.get("r").stuck is None
    portal.answer(request.id, "yes")
    with RunWorker(new, store):
        until(lambda: runs.get("r").stuck)
        assert runs.get("r").stuck.startswith("workers refuse it: PlanChanged")
    assert "no live worker" in runs.get("r").stuck and "PlanChanged" in runs.get("r").stuck
    work(store, old)
    assert (runs.get("r").status, runs.get("r").stuck) == ("completed", None)
