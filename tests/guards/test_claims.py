"""A run has one driver, and nothing else changes it behind that driver's back."""

import pytest

from agentic import InputError, RunBusy, Runs, RunWorker, task
from agentic.stores import ClaimLost
from tests.guards.support import Interleaved
from tests.support import Calls, boom, echo, single, statuses


@pytest.fixture
def store():
    return Interleaved()


def test_a_driver_that_has_lost_its_claim_stores_no_output(store):
    with pytest.raises(ClaimLost):
        single(lambda: store.last_claim.release()).run(run_id="r", store=store)
    assert statuses(Runs(store).get("r")) == {"t": "in_progress"}


def test_a_driver_that_loses_its_claim_while_it_announces_a_start_does_not_pay(store):
    class Slow:
        def update(self, event_type, task, *args):
            store.last_claim.release()

    calls = Calls()
    with pytest.raises(ClaimLost):
        single(task(calls.of("pay"), once=True)).run(store=store, observers=[Slow()])
    assert calls == []


def test_a_submit_just_before_the_first_commit_keeps_its_inputs(store):
    calls = Calls()
    plan = single(calls.of("t"))
    store.before_turn = lambda: plan.submit({"amount": 1}, run_id="r", store=store)
    with pytest.raises(RunBusy, match="submitted just now"):
        plan.run({"amount": 2}, run_id="r", store=store)
    assert (Runs(store).get("r").inputs, calls) == ({"amount": 1}, [])


def test_a_finished_run_that_another_holds_is_given_only_to_the_same_call(store):
    plan = single(echo, value=1)
    for id in ("source", "r"):
        plan.run({"amount": 1}, run_id=id, store=store)
    claim = store.claim("r")
    assert plan.run({"amount": 1}, run_id="r", store=store).status == "completed"
    with pytest.raises(InputError, match="other inputs"):
        plan.run({"amount": 2}, run_id="r", store=store)
    with pytest.raises((RunBusy, InputError)):
        plan.fork("source", run_id="r", store=store)
    claim.release()


def test_a_failed_run_that_is_being_resumed_is_not_pruned(store):
    single(boom).run(run_id="r", store=store, check=False)
    claim = store.claim("r")
    assert Runs(store).prune(older_than=0) == 0
    claim.release()
    assert Runs(store).prune(older_than=0) == 1


def test_a_failed_run_that_was_resumed_since_it_was_listed_is_not_pruned(store):
    single(boom).run(run_id="r", store=store, check=False)
    store.before_claim = lambda: single(task(boom, on_failure="ask")).run(run_id="r", store=store)
    assert Runs(store).prune(older_than=0) == 0
    assert Runs(store).get("r").status == "waiting"


def test_a_worker_does_not_start_afresh_a_run_that_was_pruned_since_it_was_listed(store):
    def finish_and_prune():
        plan.run(run_id="r", store=store)
        assert Runs(store).prune(older_than=0) == 1

    calls = Calls()
    plan = single(calls.of("t"))
    plan.submit(run_id="r", store=store)
    store.before_claim = finish_and_prune
    RunWorker(plan, store).run_until_idle()
    assert (calls, Runs(store).list()) == (["t"], [])
