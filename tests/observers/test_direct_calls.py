import pytest

from agentic import Background, Plan, PlanError, Subscription, task
from agentic.stores import MemoryStore


@task(approval=True)
def wire() -> str:
    return "sent"


def in_background(plan, store, observer):
    plan.run(store=store, observers=[Background(observer)])


def by_subscription(plan, store, observer):
    plan.run(store=store)
    with Subscription(store, "payer", observer) as subscription:
        subscription.poll()


@pytest.mark.parametrize("deliver", [in_background, by_subscription])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_observer_that_hears_later_cannot_call_a_guarded_task(deliver, is_async):
    outcomes = []

    def observer(*event):
        try:
            outcomes.append(wire())
        except PlanError:
            outcomes.append("refused")

    async def async_observer(*event):
        observer()

    plan = Plan("order")
    plan.add("total", lambda: 40)
    deliver(plan, MemoryStore(), async_observer if is_async else observer)
    assert set(outcomes) == {"refused"}
    assert wire() == "sent"
