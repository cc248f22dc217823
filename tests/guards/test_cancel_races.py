"""A cancel that lands between another's look at the run and its commit, and the reverse."""

import threading
from concurrent.futures import BrokenExecutor, Executor, Future

import pytest

from agentic import HumanInterventionPortal, OutcomeUnknown, Plan, Runs, ask, task
from tests.durability.faults import Inline, assert_sound
from tests.guards.support import Interleaved, asked, raising
from tests.support import Calls, single, statuses


def cancelled_after_first(second, **options):
    store, plan = Interleaved(), Plan("p")

    def first():
        store.before_turn = lambda: Runs(store).cancel("r")

    plan.add("second", second).after(plan.add("first", first))
    return store, plan.run(run_id="r", store=store, **options)


@pytest.mark.parametrize("options", [{}, {"once": True}, {"tags": ["payments"]}])
def test_a_start_that_was_chosen_is_neither_stored_nor_made(options):
    calls = Calls()
    # This executor calls a task as it is launched, so nothing later can hold it back.
    with Inline() as executor:
        store, result = cancelled_after_first(task(calls.of("pay"), **options), executor=executor)
    assert calls == []
    for seen in (result, Runs(store).get("r")):
        assert (seen.status, seen.requests) == ("cancelled", [])
        assert statuses(seen) == {"first": "completed", "second": "cancelled"}
    assert_sound(store, "r")


def test_a_request_that_was_about_to_open_stays_out_of_the_inbox():
    store, result = cancelled_after_first(task(Calls().of("pay"), approval=True))
    assert (result.status, HumanInterventionPortal(store).pending()) == ("cancelled", [])
    assert_sound(store, "r")


def test_a_driver_that_is_just_resuming_does_not_undo_a_cancel():
    store, plan, calls = Interleaved(), Plan("p"), Calls()
    plan.add("t", calls.of("t"))
    plan.submit(run_id="r", store=store)
    store.before_turn = lambda: Runs(store).cancel("r")
    assert plan.run(run_id="r", store=store).status == "cancelled"
    assert (Runs(store).get("r").status, calls) == ("cancelled", [])
    assert_sound(store, "r")


def test_an_unknown_outcome_that_meets_a_cancel_is_asked_about_once():
    def pay():
        store.before_turn = lambda: Runs(store).cancel("r")
        raise OutcomeUnknown

    store = Interleaved()
    single(task(pay, once=True)).run(run_id="r", store=store)
    [request] = Runs(store).get("r").requests
    assert request.run_cancelled and HumanInterventionPortal(store).pending() == [request]


def test_an_executor_that_breaks_after_a_cancel_leaves_the_cancels_request():
    class Breaking(Executor):
        def submit(self, fn, /, *args, **kwargs):
            future = Future()
            future.set_running_or_notify_cancel()
            Runs(store).cancel("r")
            store.after_turn = lambda: future.set_exception(BrokenExecutor())
            return future

    store = Interleaved()
    result = single(task(lambda: 1, once=True)).run(run_id="r", store=store, executor=Breaking())
    assert result.requests == HumanInterventionPortal(store).pending()
    assert [request.run_cancelled for request in result.requests] == [True]


def test_the_end_of_one_payment_leaves_the_request_of_another_open():
    def pay():
        store.before_turn = lambda: Runs(store).cancel("r")

    store, plan = Interleaved(), Plan("p")
    plan.add("unsure", task(raising(OutcomeUnknown()), once=True))
    plan.add("pay", task(pay, once=True))
    with Inline() as executor:
        result = plan.run(run_id="r", store=store, executor=executor)
    assert statuses(result) == {"unsure": "waiting", "pay": "completed"}
    assert [request.task_id for request in HumanInterventionPortal(store).pending()] == ["unsure"]


def test_a_run_that_completes_just_before_the_cancel_stays_completed():
    store, plan = Interleaved(), single(ask("?"))
    HumanInterventionPortal(store).answer(plan.run(run_id="r", store=store).requests[0].id, 1)
    store.before_write = lambda: plan.run(run_id="r", store=store)
    assert Runs(store).cancel("r").status == "completed"


def test_a_payment_that_starts_just_before_the_cancel_is_asked_about():
    def start():
        with pytest.raises(KeyboardInterrupt):
            plan.run(run_id="r", store=store)

    store, plan = Interleaved(), single(task(raising(KeyboardInterrupt()), once=True))
    plan.submit(run_id="r", store=store)
    store.before_write = start
    assert asked(Runs(store).cancel("r")) == [("t", "unknown")]


def test_a_payment_that_was_cut_off_in_its_check_is_asked_about():
    class Dying:
        def update(self, event_type, task, *args):
            if task.status == "verifying":
                raise KeyboardInterrupt

    def check(output):
        may_end.wait(30)

    store, may_end = Interleaved(), threading.Event()
    with pytest.raises(KeyboardInterrupt):
        plan = single(task(lambda: "receipt", once=True, verify=check))
        plan.run(run_id="r", store=store, observers=[Dying()])
    may_end.set()
    [request] = Runs(store).cancel("r").requests
    assert (request.kind, request.late) == ("unknown", {"output": "receipt"})


def test_a_payment_whose_output_was_refused_never_shows_as_cancelled():
    single(task(lambda: 1, once=True, verify=lambda output: False, on_failure="ask")).run(
        run_id="r"
    )
    assert statuses(Runs().cancel("r")) == {"t": "failed"}
