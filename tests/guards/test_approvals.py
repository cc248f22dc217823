"""What an approval covers, and who has given it."""

import shutil
from functools import partial
from pathlib import Path

import pytest

from agentic import (
    Approval,
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanChanged,
    RequestClosed,
    ask,
    secret,
    task,
)
from agentic.stores import MemoryStore
from agentic.stores.contract import ManualClock
from tests.guards.support import Interleaved, approve_all, asked, raising
from tests.support import boom, echo, failure_of, single


@pytest.fixture
def portal():
    return HumanInterventionPortal()


def pay(amount, to="ann"):
    return f"paid {amount} to {to}"


def wire(amount):
    return f"wired {amount}"


def through(send, amount):
    return send(amount)


def paying(amount=5, count=1, **options):
    return single(task(pay, approval=Approval(count=count), **options), amount=amount)


def test_one_approval_is_too_few_once_the_code_asks_for_two():
    approve_all(paying().run(run_id="r"))
    assert [request.count for request in paying(count=2).run(run_id="r").requests] == [2]


def test_a_task_that_asked_for_two_still_does_when_it_asks_again():
    paying(count=2).run(run_id="r")
    assert [request.count for request in paying(amount=6).run(run_id="r").requests] == [2]


def test_a_name_in_another_unicode_form_is_the_same_person(portal):
    [request] = paying(count=2).run().requests
    portal.approve(request.id, by="caf\u00e9")
    with pytest.raises(InputError, match="someone else"):
        portal.approve(request.id, by="cafe\u0301")


def test_the_edits_of_two_approvers_both_count(portal):
    [request] = paying(count=2).run(run_id="r").requests
    request = portal.approve(request.id, {"amount": 1}, by="finance")
    request = portal.approve(request.id, {"to": "bo"}, by="legal")
    portal.approve(request.id, by="finance")
    assert paying(count=2).run(run_id="r").outputs == {"t": "paid 1 to bo"}


def test_a_withdrawn_request_is_no_approval():
    [first] = paying().run(run_id="r").requests
    [again] = paying(version=2).run(run_id="r").requests
    assert (again.id != first.id, again.parameters) == (True, first.parameters)


def test_parameters_are_compared_before_the_edits(portal):
    portal.approve(paying(500).run(run_id="r").requests[0].id, {"amount": 80})
    assert asked(paying(80).run(run_id="r")) == [("t", "approval")]


def test_a_request_is_withdrawn_once_its_task_can_no_longer_start(portal):
    paying().run(run_id="r")
    plan = Plan("single")
    left_out = plan.add("check", boom).when(plan.add("no", lambda: False).output)
    plan.add("t", task(pay, approval=True), amount=5).after(left_out)
    assert (plan.run(run_id="r").tasks["t"].status, portal.pending()) == ("skipped", [])


def test_a_rejected_step_cannot_come_back_under_another_id(portal):
    def build(id, fn):
        plan = Plan("p")
        plan.add("other", ask("?"))
        plan.add(id, fn, amount=5)
        return plan

    first = build("pay", task(pay, approval=True))
    portal.reject(next(r.id for r in first.run(run_id="r").requests if r.task_id == "pay"))
    first.run(run_id="r")
    with pytest.raises(PlanChanged, match="pay"):
        build("settle", pay).run(run_id="r")


def test_an_approved_task_stays_once_though_the_code_drops_its_approval():
    stopping = raising(KeyboardInterrupt())
    approve_all(single(task(stopping, approval=True)).run(run_id="r"))
    with pytest.raises(KeyboardInterrupt):
        single(stopping).run(run_id="r")
    assert single(stopping).preview("r") == {"t": "ask"}
    assert asked(single(stopping).run(run_id="r")) == [("t", "unknown")]


def test_the_predicate_is_asked_again_when_fresh_evidence_changes_the_amount():
    def linger():
        store.clock.ms += 60_000

    store, plan, amounts = MemoryStore(clock=ManualClock()), Plan("p"), iter([5, 900])
    quote = plan.add("quote", task(lambda: next(amounts), ttl=10))
    plan.add("linger", task(linger, priority="high")).after(quote)
    plan.add("pay", task(pay, approval=lambda p: p["amount"] > 100), amount=quote.output)
    [request] = plan.run(store=store, concurrency=1).requests
    assert request.parameters["amount"] == 900


def test_a_once_task_asks_about_parameters_that_could_be_read_in_two_ways():
    def build(amount, **options):
        plan = Plan("p")
        go = plan.add("go", ask("?"))
        plan.add("pay", task(pay, once=True, **options), amount=amount).after(go)
        return plan

    HumanInterventionPortal().answer(build(5).run(run_id="r").requests[0].id, True)
    in_cents = build(500, version=2, upgrade=lambda old, version: {"amount": old["amount"] * 100})
    [request] = in_cents.run(run_id="r").requests
    assert "Are they right?" in request.question


def calling(first, second):
    return (lambda amount: first(amount)), (lambda amount: second(amount))


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (partial(through, pay), partial(through, wire)),
        (lambda amount: pay(amount), lambda amount: wire(amount)),
        (lambda amount: amount * 2, lambda amount: amount * 200),
        calling(pay, wire),
    ],
)
def test_a_function_that_differs_in_one_detail_is_asked_about_again(first, other):
    approve_all(single(task(first, approval=True), amount=5).run(run_id="r"))
    assert asked(single(task(other, approval=True), amount=5).run(run_id="r")) == [
        ("t", "approval")
    ]


def test_a_retry_is_checked_as_an_approval_is(portal, monkeypatch):
    monkeypatch.setenv("API_KEY", "private")
    failing = task(raising(OSError()), on_failure="ask", required_outputs=["receipt"])
    [request] = single(failing, key=secret("API_KEY")).run().requests
    with pytest.raises(InputError, match="holds a secret"):
        portal.retry(request.id, {"key": "other"})
    with pytest.raises(InputError, match="receipt"):
        portal.answer(request.id, {})


def test_of_two_decisions_at_one_moment_the_first_stands():
    store = Interleaved()
    portal, [request] = HumanInterventionPortal(store), paying().run(store=store).requests
    store.before_write = lambda: portal.reject(request.id)
    with pytest.raises(RequestClosed, match="rejected"):
        portal.approve(request.id)


def test_a_rejection_just_before_the_request_is_withdrawn_stands():
    store = Interleaved()
    [request] = paying().run(run_id="r", store=store).requests
    store.before_write = lambda: HumanInterventionPortal(store).reject(request.id)
    assert paying(6).run(run_id="r", store=store).status == "rejected"
    assert HumanInterventionPortal(store).get(request.id).resolution["action"] == "reject"


def calling_directly(inner, **outer):
    """The failure of a task whose own predicate asks nobody, and which calls `inner`."""
    return failure_of(single(task(lambda: inner(5), **(outer or {"approval": lambda p: False}))))


@pytest.mark.parametrize("predicate", [lambda p: None, lambda p: p["missing"]])
def test_a_broken_predicate_lets_no_direct_call_through(predicate):
    assert calling_directly(task(pay, approval=predicate)).type == "PlanError"


def test_the_predicate_of_a_direct_call_sees_defaults_and_keywords():
    inner = task(lambda amount, to="ann", **more: 1, approval=lambda p: p["to"] != "ann")
    assert calling_directly(inner) is None
    inner = task(lambda amount, **more: 1, approval=lambda p: p.get("fee", 0) > 100)
    assert calling_directly(partial(inner, fee=900)).type == "PlanError"


def test_a_caller_needs_an_approval_of_its_own_even_for_a_small_amount():
    assert calling_directly(task(pay, approval=lambda p: False), once=True).type == "PlanError"


def test_a_task_with_nothing_but_tags_is_not_called_directly():
    assert "tags" in calling_directly(task(echo, tags=["payments"])).message


def test_a_retry_that_counts_as_the_approval_covers_a_direct_call(portal):
    @task(approval=True, on_failure="ask")
    def settle(amount: int) -> str:
        return task(wire, approval=True)(amount)

    plan = Plan("p")
    plan.add("t", settle, amount=plan.add("amount", lambda: "five").output)
    portal.retry(plan.run(run_id="r").requests[0].id, {"amount": 5})
    assert plan.run(run_id="r").outputs["t"] == "wired 5"


def test_an_approval_from_a_store_of_format_3_is_bound_to_the_functions_name(store_path):
    @task(approval=Approval(count=2))
    def donate(cents: int) -> str:
        return f"donated {cents}"

    shutil.copyfile(Path(__file__).parents[1] / "fixtures/unfinished/sqlite_3.db", store_path)
    plan = Plan("refunds")
    ordered = plan.add("order", lambda cents: None, cents=plan.input["cents"])
    plan.add("refund", donate, cents=ordered.output["cents"])
    assert asked(plan.run(run_id="approved")) == [("refund", "approval")]
