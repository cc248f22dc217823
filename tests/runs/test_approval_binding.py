"""An approval means what the person saw, and nothing that a run calls gets around it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps

import pytest

from agentic import Approval, HumanInterventionPortal, Plan, PlanError, Task, task
from agentic.executors import ProcessExecutor
from agentic.tasks.identity import is_same
from tests.support import failure_of, single


def refund(amount, to="customer"):
    return f"refunded {amount} to {to}"


def wire(amount):
    return f"wired {amount}"


class Bank:
    def pay(self, amount):
        return amount


class OtherBank(Bank):
    pass


@task(approval=lambda parameters: parameters["amount"] > 100, tags=["payments"])
def pay(amount):
    return f"paid {amount}"


def calling_pay():
    return pay(900)


def approving(fn, **options):
    return single(task(fn, approval=True, **options), amount=5)


OTHERS = [
    (refund, wire),
    (lambda amount: refund(amount), lambda amount: wire(amount)),
    (lambda amount: amount + 1, lambda amount: amount - 1),
    (partial(refund, to="ann"), partial(refund, to="bo")),
    (Bank().pay, OtherBank().pay),
]


@pytest.mark.parametrize(("first", "other"), OTHERS)
@pytest.mark.parametrize("is_approved", [False, True])
def test_another_function_is_asked_about_again(first, other, is_approved):
    portal = HumanInterventionPortal()
    [request] = approving(first).run(run_id="r").requests
    if is_approved:
        portal.approve(request.id)
    assert approving(first).preview("r") == {"t": "run" if is_approved else "ask"}
    [again] = approving(other).run(run_id="r").requests
    assert again.id != request.id
    portal.approve(again.id)
    assert approving(other).run(run_id="r").outputs == {"t": other(5)}


def test_a_fallback_is_part_of_what_was_approved():
    HumanInterventionPortal().approve(approving(refund).run(run_id="r").requests[0].id)
    assert approving(refund, fallback=wire, retry_on=OSError).run(run_id="r").status == "waiting"


def test_a_module_is_the_same_under_a_longer_name():
    assert is_same("refund:pay", "shop.refund:pay") and is_same(":pay", "refund:pay")
    assert not is_same("one.api:pay", "two.api:pay") and not is_same("fund:pay", "refund:pay")


@pytest.mark.parametrize(
    ("inner", "outer", "lacking"),
    [
        ({"approval": True}, {}, "approval"),
        ({"approval": True}, {"once": True}, "approval"),
        ({"approval": True}, {"approval": lambda parameters: False}, "approval"),
        ({"once": True}, {}, "once"),
        ({"tags": ["a", "b"]}, {"tags": ["a"]}, "tags"),
        ({"once": True, "tags": ["a"]}, {"once": True, "tags": ["a", "b"]}, None),
        ({"retries": 2}, {}, None),
    ],
)
def test_a_task_calls_a_guarded_one_only_under_the_same_guard(inner, outer, lacking):
    calls = []
    guarded = task(lambda: calls.append(1), **inner)
    failure = failure_of(single(task(lambda: guarded(), **outer)))
    if lacking is None:
        assert (failure, calls) == (None, [1])
    else:
        assert (failure.type, calls) == ("PlanError", [])
        assert f"without its {lacking}" in failure.message


@pytest.mark.parametrize(("count", "status"), [(1, "completed"), (2, "failed")])
def test_an_approved_task_calls_one_that_needs_no_more_people(count, status):
    plan = approving(lambda amount: task(wire, approval=Approval(count=count))(amount))
    HumanInterventionPortal().approve(plan.run(run_id="r").requests[0].id)
    assert plan.run(run_id="r", check=False).status == status


def test_a_decorator_cannot_raise_the_amount_past_the_predicate():
    @wraps(pay)
    def in_cents(amount):
        return pay(amount * 100)

    assert single(in_cents, amount=1).run().outputs == {"t": "paid 100"}
    assert failure_of(single(in_cents, amount=2)).type == "PlanError"


def test_every_place_in_a_run_is_refused():
    def on_a_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(pay, 900).result()

    async def when_async():
        return pay(900)

    applied = Plan("applied")
    applied.add("t", wire, amount=applied.add("n", lambda: 900).output.apply(pay))
    checked = single(task(lambda: 900, verify=lambda output: bool(pay(output))))
    for plan in (single(on_a_thread), single(when_async), applied, checked):
        assert "without its approval" in failure_of(plan).message
    with ProcessExecutor(1) as executor:
        assert failure_of(single(calling_pay), executor=executor).type == "PlanError"


def test_the_bare_function_and_a_call_outside_a_run_are_plain():
    is_inside, may_end = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(single(lambda: (is_inside.set(), may_end.wait(30), pay.fn(9))[2]).run)
        is_inside.wait(30)
        assert pay(900) == "paid 900"
        with pytest.raises(PlanError):
            pool.submit(pay, 900).result()
        may_end.set()
        assert running.result().outputs == {"t": "paid 9"}


def test_an_agent_keeps_its_approval():
    made = Task("t", parameters={"amount": 900})
    made.perform(pay)
    assert made.status == "waiting"
