"""A cancel that lands after a driver has chosen what to do, and before it commits that."""

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, task
from tests.durability.faults import Inline, assert_sound
from tests.guards.support import Interleaved
from tests.support import Calls, statuses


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
