import logging
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import (
    AgenticError,
    Context,
    HumanInterventionPortal,
    InputError,
    Kernel,
    Plan,
    PlanChanged,
    PlanError,
    Runs,
    StoreError,
    ask,
    sleep,
    task,
    wait_for,
)
from agentic.operations import driving, due_runs
from agentic.operations.worker import RunWorker
from agentic.stores import MemoryStore, open_store
from tests.support import Calls, Log, boom, inc, single, until


@pytest.fixture
def store():
    with open_store() as opened:
        yield opened


def reaches(store, run_id, status):
    until(lambda: store.get_run(run_id).status == status)


def errors(caplog):
    return [r.getMessage() for r in caplog.records if r.levelno >= logging.ERROR]


def test_drives_its_own_plans_with_the_options_given(store):
    def read(context: Context):
        return context.resources["pool"]

    mine, other, log = single(read), Plan("other"), Log()
    other.add("t", inc, n=1)
    mine.submit(run_id="mine"), other.submit(run_id="other")
    assert RunWorker(mine, observers=iter([log]), resources={"pool": 7}).run_until_idle() == {}
    assert Runs(store).get("mine").outputs == {"t": 7}
    assert store.get_run("other").status == "queued"
    assert ("t", "in_progress>completed") in log


def test_drives_as_many_runs_at_once_as_it_may(store):
    together, running = threading.Barrier(3, timeout=30), []

    def meet():
        running.append(len(store.list_runs("running")))
        together.wait()

    plan = single(meet)
    for _ in range(9):
        plan.submit()
    RunWorker([plan], runs=3).run_until_idle()
    assert len(store.list_runs("completed")) == 9
    assert max(running) == 3


def test_an_answer_an_event_a_release_and_a_due_time_each_wake_a_run(store):
    plan, kernel = Plan("all"), Kernel(store=store)
    question = plan.add("question", ask("Go?"))
    event = plan.add("event", wait_for("go")).after(question)
    held = plan.add("held", task(tags=["payments"])(inc), n=1).after(event)
    plan.add("nap", sleep(0.2)).after(held)
    rule = {"enabled": True, "blocks_field": "payments"}
    hold = kernel.write(
        "symbolic_validator", "constraints", "COMMIT", "freeze", rule, "holds", scope="persistent"
    )

    def rests_at(task_id):
        until(
            lambda: (run := Runs(store).get("r")).status == run.tasks[task_id].status == "waiting"
        )

    with RunWorker([plan]):
        plan.submit(run_id="r")
        rests_at("question")
        portal = HumanInterventionPortal(store)
        portal.answer(portal.pending()[0].id, True)
        rests_at("event")
        Runs(store).send("r", "go")
        rests_at("held")
        kernel.invalidate(hold.id, "released")
        reaches(store, "r", "completed")


def test_a_long_retry_wait_holds_no_slot(store):
    slow, quick = single(task(retries=1, retry_wait=3600)(boom)), Plan("quick")
    quick.add("t", inc, n=1)
    slow.submit(run_id="a"), quick.submit(run_id="b")
    RunWorker([slow, quick], runs=1).run_until_idle()
    assert [store.get_run(id).status for id in "ab"] == ["waiting", "completed"]
    assert store.get_run("a").wake_ms > store.clock.now_ms() + 3_000_000


def test_a_run_that_fails_between_the_listing_and_the_claim_is_not_revived(store, monkeypatch):
    calls = Calls()
    plan = single(calls.of("t", RuntimeError("no")))
    plan.submit(run_id="r")
    claim = store.claim

    def after_another_driver(run_id):
        if run_id == "r":
            plan.run(run_id=run_id, check=False)
        return claim(run_id)

    monkeypatch.setattr(store, "claim", after_another_driver)
    RunWorker([plan], store).run_until_idle()
    assert (calls, store.get_run("r").status) == (["t"], "failed")
    assert claim("r") is not None


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from(["busy", "misfit", "free"]), st.integers(1, 70)), max_size=4)
)
def test_nothing_crowds_out_a_run_that_can_go_on(batches):
    store, plan, old = MemoryStore(), single(inc, n=1), Plan("single")
    old.add("gone", ask("Go?"))
    kinds = [kind for kind, size in batches for _ in range(size)]
    ids = {f"{number:03}": kind for number, kind in enumerate(kinds)}
    for id, kind in ids.items():
        if kind == "misfit":
            request = old.run(run_id=id, store=store).requests[0]
            HumanInterventionPortal(store).answer(request.id, True)
        else:
            plan.submit(run_id=id, store=store)
        if kind == "busy":
            assert store.claim(id)
    left = RunWorker([plan], store, runs=2).run_until_idle()
    assert set(left) == {id for id in ids if ids[id] == "misfit"}
    done = {row.run_id for row in store.list_runs("completed")}
    assert done == {id for id in ids if ids[id] == "free"}


def test_a_misfit_is_logged_once_backed_off_and_left_for_code_that_fits(store, caplog, monkeypatch):
    monkeypatch.setattr(due_runs, "_FIRST_BACK_OFF_SECONDS", 0.05)
    old, new = single(ask("Go?")), Plan("single")
    new.add("renamed", inc, n=1)
    HumanInterventionPortal(store).answer(old.run(run_id="r").requests[0].id, True)
    seq, tries, claim = store.last_seq("r"), [], store.claim
    monkeypatch.setattr(store, "claim", lambda id: tries.append(id) or claim(id))
    with RunWorker([new], store, runs=1):
        until(lambda: len(tries) >= 3)
        reaches(store, new.submit(), "completed")
    [line] = errors(caplog)
    assert "[r]" in line and "PlanChanged" in line and "t: has started" in line
    assert store.last_seq("r") == seq
    tries.clear()
    assert isinstance(RunWorker([new], store).run_until_idle()["r"], PlanChanged)
    assert tries.count("r") == 1
    assert RunWorker([old]).run_until_idle() == {}
    assert store.get_run("r").status == "completed"


@pytest.mark.parametrize("method", ["due_runs", "get_run", "claim", "read", "put_run"])
@pytest.mark.parametrize("kind", [StoreError, ZeroDivisionError])
def test_outlives_a_store_that_fails_for_a_while(store, caplog, monkeypatch, method, kind):
    monkeypatch.setattr(due_runs, "_FIRST_BACK_OFF_SECONDS", 0.01)
    monkeypatch.setattr(driving, "_POLL_SECONDS", 0.01)
    plan, failures = single(inc, n=1), [kind("the disk is full") for _ in range(3)]
    plan.submit(run_id="r")
    with open_store() as flaky:
        real = getattr(flaky, method)

        def failing(*args):
            if failures:
                raise failures.pop()
            return real(*args)

        monkeypatch.setattr(flaky, method, failing)
        with RunWorker([plan], flaky):
            reaches(store, "r", "completed")
    [line] = errors(caplog)
    assert f"{kind.__name__}: the disk is full" in line


def test_an_idle_worker_touches_no_waiting_run_and_writes_nothing_between_its_beats(
    store, monkeypatch
):
    plan, calls, listed = single(ask("Go?")), Calls(), store.due_runs
    plan.run()
    monkeypatch.setattr(store, "due_runs", lambda *a: calls.append("list") or listed(*a))
    monkeypatch.setattr("agentic.operations.presence._BEAT_SECONDS", 3600)
    with RunWorker([plan], store):
        for method in ("transaction", "claim", "read", "get_run"):
            monkeypatch.setattr(store, method, lambda *a, method=method: calls.append(method))
        calls.clear()
        until(lambda: len(calls) >= 3)
    assert set(calls) == {"list"}


def test_stop_lets_a_task_finish_and_starts_no_more(store):
    def first():
        worker.stop()
        time.sleep(0.3)

    plan = single(first)
    plan.add("second", inc, n=1).after(plan.steps["t"])
    plan.submit(run_id="a"), plan.submit(run_id="b")
    (worker := RunWorker([plan], runs=1)).run()
    assert Runs(store).get("a").outputs == {"t": None}
    assert store.get_run("b").status == "queued"
    assert plan.run(run_id="a").status == "completed"


@pytest.mark.parametrize(
    ("plans", "options", "error", "words"),
    [
        ([], {}, PlanError, "at least one"),
        (["plan.py"], {}, PlanError, "list of Plans"),
        ([single(inc, n=1), single(inc, n=2)], {}, PlanError, "two plans are named 'single'"),
        ([single(inc)], {}, PlanError, "n"),
        ([single(boom)], {"runs": 0}, InputError, "runs"),
        ([single(boom)], {"concurrency": 0}, InputError, "concurrency"),
        ([single(boom)], {"observers": [1]}, PlanError, "no observer"),
        ([single(boom)], {"resources": 1}, InputError, "resources"),
    ],
)
def test_bad_arguments_are_refused_at_once(plans, options, error, words):
    with pytest.raises(error, match=words):
        RunWorker(plans, **options)


def test_one_worker_works_once_at_a_time():
    with RunWorker([single(boom)]) as worker, pytest.raises(AgenticError, match="already"):
        worker.run()
