"""A `once` function whose driver has left, in a process that lives on, such as a notebook's."""

import threading

import pytest

from agentic import Context, HumanInterventionPortal, InputError, Plan, RequestClosed, Runs, task
from agentic.engine import turns as driver
from agentic.stores import MemoryStore
from tests.durability.faults import assert_sound
from tests.support import until


@pytest.mark.parametrize("is_in_memory", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_retry_is_refused_until_it_has_returned(monkeypatch, is_in_memory, is_async):
    monkeypatch.setattr(driver, "GRACE_SECONDS", 0)
    store = MemoryStore() if is_in_memory else None
    is_inside, may_return, paid = threading.Event(), threading.Event(), []

    def pay(ctx: Context):
        is_inside.set()
        may_return.wait(30)
        paid.append(ctx.attempt)

    async def pay_blocking_the_loop(ctx: Context):
        pay(ctx)

    def interrupt(ctx: Context):
        if ctx.attempt == 1 and is_inside.wait(30):
            raise KeyboardInterrupt

    def is_told_to_check_again():
        try:
            portal.retry(request.id)
        except (InputError, RequestClosed) as refusal:
            return "check again" in str(refusal)
        pytest.fail("it was retried on a check from before it paid")

    plan, portal = Plan("p"), HumanInterventionPortal(store)
    plan.add("pay", task(pay_blocking_the_loop if is_async else pay, once=True))
    plan.add("interrupt", interrupt)
    with pytest.raises(KeyboardInterrupt):
        plan.run(run_id="r", store=store)
    [request] = plan.run(run_id="r", store=store).requests
    with pytest.raises(InputError, match="may still be running"):
        portal.retry(request.id)

    may_return.set()
    until(is_told_to_check_again)
    [again] = portal.pending()
    portal.answer(again.id, None)
    assert (plan.run(run_id="r", store=store).status, paid) == ("completed", [1])
    assert_sound(Runs(store).store, "r")
