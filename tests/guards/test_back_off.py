"""A `once` task's declared retries are for the call that it started with, and no other."""

import pytest

from agentic import task
from agentic.stores import MemoryStore, SqliteStore
from agentic.stores.contract import ManualClock
from tests.guards.support import asked, command, run_to_back_off
from tests.support import Calls, single


class BackingOff:
    """A payment of 40 whose first start was refused, and which waits an hour for its second."""

    def __init__(self, store=None, **guard):
        self.store, self.calls = store or MemoryStore(clock=ManualClock()), []
        self.options = {"retries": 1, "retry_on": ConnectionError, "retry_wait": 3600, **guard}
        run_to_back_off(single(task(self.pay, **self.options), amount=40), self.store)
        assert self.calls == [40]

    def pay(self, amount: int) -> str:
        self.calls.append(amount)
        if len(self.calls) == 1:
            raise ConnectionError
        return "paid"

    def wire(self, amount: int) -> str:
        return self.pay(amount)

    def resume(self, fn, amount, **options):
        self.store.clock.ms += 3_601_000
        plan = single(task(fn, **(options or self.options)), amount=amount)
        return plan.run(run_id="r", store=self.store, check=False)


@pytest.mark.parametrize("guard", ["approval", "once"])
def test_the_same_call_is_retried_without_asking(guard):
    payment = BackingOff(**{guard: True})
    assert (payment.resume(payment.pay, 40).status, payment.calls) == ("completed", [40, 40])


@pytest.mark.parametrize("guard", ["approval", "once"])
def test_other_parameters_are_asked_about(guard):
    payment = BackingOff(**{guard: True})
    [request] = payment.resume(payment.pay, 4000).requests
    assert (request.kind, request.parameters) == ("approval", {"amount": 4000})
    assert payment.calls == [40]


def test_another_function_is_asked_about():
    payment = BackingOff(approval=True)
    [request] = payment.resume(payment.wire, 40).requests
    assert (request.kind, payment.calls) == ("approval", [40])


def test_other_parameters_are_asked_about_though_the_code_has_dropped_once():
    payment = BackingOff(once=True)
    assert asked(payment.resume(payment.pay, 4000, once=False)) == [("t", "approval")]
    assert payment.calls == [40]


def test_code_that_has_dropped_once_does_not_retry_after_any_error():
    calls = Calls()
    result = BackingOff(once=True).resume(calls.of("pay", OSError()), 40, retries=5, retry_wait=0)
    assert (result.status, calls) == ("failed", ["pay"])


@pytest.mark.parametrize("once", [True, False])
def test_a_restored_run_asks_before_its_retry(store_path, once):
    with SqliteStore(store_path, clock=ManualClock()) as store:
        payment = BackingOff(store, once=True)
        command("mark-restored")
        assert asked(payment.resume(payment.pay, 40, once=once)) == [("t", "approval")]
    assert payment.calls == [40]
