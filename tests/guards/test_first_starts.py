"""Whether a `once` function may still be running, and whose late result is whose."""

import os
import threading
from concurrent.futures import BrokenExecutor, Executor, Future

import pytest

from agentic import (
    HumanInterventionPortal,
    InputError,
    OutcomeUnknown,
    Plan,
    RequestClosed,
    Runs,
    StoreError,
    task,
)
from agentic.stores import open_store
from tests.guards.support import Hanging, Interleaved, asked, raising
from tests.postgres.conftest import server, url  # noqa: F401
from tests.support import Calls, echo, single, until


@pytest.fixture
def store():
    return Interleaved()


@pytest.fixture
def portal(store):
    return HumanInterventionPortal(store)


@pytest.fixture
def payment(store):
    return Hanging(store)


def timing_out(payment):
    return task(payment.call, once=True, timeout=0.02)


def test_the_end_of_the_first_start_says_nothing_of_the_second(store, portal, payment):
    plan = single(timing_out(payment))
    portal.retry(plan.run(run_id="r", store=store).requests[0].id, force=True)
    [request] = plan.run(run_id="r", store=store).requests
    payment.end(1)
    assert portal.get(request.id).late is None
    with pytest.raises(InputError, match="may still be running"):
        portal.retry(request.id)
    payment.end(2)
    assert portal.get(request.id).late == {"output": "receipt 2"}


def test_a_late_result_shows_only_on_its_own_task(store, portal, payment):
    plan, other = Plan("p"), Hanging(store)
    plan.add("a", timing_out(payment))
    plan.add("b", timing_out(other))
    plan.run(store=store)
    payment.end()
    late = {request.task_id: request.late for request in portal.pending()}
    other.end()
    assert late == {"a": {"output": "receipt 1"}, "b": None}


def test_a_late_result_does_not_bring_back_a_pruned_run(store, portal, payment):
    plan = single(timing_out(payment))
    portal.skip(plan.run(run_id="r", store=store).requests[0].id)
    plan.run(run_id="r", store=store)
    assert Runs(store).prune(older_than=0) == 1
    payment.end()
    assert store.read("r") == []


def test_a_refused_retry_does_not_reopen_what_another_has_just_answered(store, portal, payment):
    [request] = single(timing_out(payment)).run(store=store).requests
    payment.end()
    store.before_write = lambda: portal.answer(request.id, "receipt")
    with pytest.raises(RequestClosed, match="was answered"):
        portal.retry(request.id)
    assert portal.pending() == []


def test_a_result_that_the_store_refused_shows_as_late(store):
    def pay():
        store.before_turn = raising(StoreError("the disk is full"))
        return "receipt"

    plan = single(task(pay, once=True))
    with pytest.raises(StoreError):
        plan.run(run_id="r", store=store)
    assert plan.run(run_id="r", store=store).requests[0].late == {"output": "receipt"}


def test_a_start_that_was_stored_and_never_made_has_ended(store):
    calls = Calls()
    plan = single(task(calls.of("pay"), once=True))
    store.after_turn = raising(StoreError("the answer was lost"))
    with pytest.raises(StoreError):
        plan.run(run_id="r", store=store)
    [request] = plan.run(run_id="r", store=store).requests
    assert (request.kind, request.may_be_running, calls) == ("unknown", False, [])


def test_a_function_may_outlive_another_librarys_broken_executor():
    class Broken(Executor):
        def submit(self, fn, /, *args, **kwargs):
            future = Future()
            future.set_exception(BrokenExecutor())
            return future

    [request] = single(task(echo, once=True), value=1).run(executor=Broken()).requests
    assert request.may_be_running


def test_a_task_that_was_cut_off_as_once_asks_though_the_code_has_dropped_it():
    with pytest.raises(KeyboardInterrupt):
        single(task(raising(KeyboardInterrupt()), once=True)).run(run_id="r")
    assert asked(single(lambda: 1).run(run_id="r")) == [("t", "unknown")]


def test_an_unknown_outcome_is_not_withdrawn_for_other_parameters():
    unsure = task(raising(OutcomeUnknown()), once=True)
    requests = single(unsure, amount=1).run(run_id="r").requests
    assert single(unsure, amount=2).run(run_id="r").requests == requests


def moved(store, request, elsewhere):
    """As if another process had made the start."""
    row = store.get_request(request.id)
    row.body["call"]["place"] |= elsewhere
    store.put_request(row)


@pytest.mark.parametrize(
    "elsewhere", [{"host": "other", "boot": "other"}, {"pid": os.getppid(), "since": None}]
)
def test_a_process_that_cannot_be_looked_at_may_be_running(
    store, portal, payment, monkeypatch, elsewhere
):
    def as_another_user(pid, signal):
        raise PermissionError

    [request] = single(timing_out(payment)).run(store=store).requests
    moved(store, request, elsewhere)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="may still be running"):
        patch.setattr(os, "kill", as_another_user)
        portal.retry(request.id)
    payment.end()


def test_on_postgresql_a_host_of_the_same_name_may_be_another_machine(url):  # noqa: F811
    may_end = threading.Event()
    plan = single(task(lambda: may_end.wait(30), once=True, timeout=0.02))
    with open_store(url) as store:
        [request] = plan.run(store=store).requests
        moved(store, request, {"boot": "other"})
        with pytest.raises(InputError, match="may still be running"):
            HumanInterventionPortal(store).retry(request.id)
        may_end.set()
        until(lambda: HumanInterventionPortal(store).get(request.id).late)
