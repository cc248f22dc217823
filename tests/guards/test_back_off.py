"""A `once` task's declared retries are for the call that it started with, and no other."""

import pytest

from agentic import HumanInterventionPortal, RunWorker, task
from agentic.stores import MemoryStore
from agentic.stores.contract import ManualClock
from tests.support import single


class BackingOff:
    """A payment of 40 whose first start was refused, and which waits an hour for its second."""

    def __init__(self, **guard):
        self.clock, self.calls = ManualClock(), []
        self.store = MemoryStore(clock=self.clock)
        self.options = {"retries": 1, "retry_on": ConnectionError, "retry_wait": 3600, **guard}
        plan = single(task(self.pay, **self.options), amount=40)
        plan.submit(run_id="r", store=self.store)
        portal, worker = HumanInterventionPortal(self.store), RunWorker(plan, self.store)
        worker.run_until_idle()
        for request in portal.pending():
            portal.approve(request.id)
        worker.run_until_idle()
        assert self.calls == [40]

    def pay(self, amount: int) -> str:
        self.calls.append(amount)
        if len(self.calls) == 1:
            raise ConnectionError
        return "paid"

    def wire(self, amount: int) -> str:
        return self.pay(amount)

    def resume(self, fn, amount):
        self.clock.ms += 3_601_000
        return single(task(fn, **self.options), amount=amount).run(run_id="r", store=self.store)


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
