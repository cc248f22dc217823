"""What a code change does to a run that waits; `preview` and `fork`."""

import pytest

from agentic import (
    HumanInterventionPortal,
    InputError,
    NotFound,
    Plan,
    PlanChanged,
    PlanError,
    RequestClosed,
    Runs,
    ask,
    each,
    task,
)
from tests.support import Calls, boom, echo, single, statuses


@pytest.fixture
def portal():
    return HumanInterventionPortal()


@pytest.fixture
def calls():
    return Calls()


def refund(calls, *, name="refund", order=1, fee=0, approval=True, fetch="fetch", extra=False):
    plan = Plan(name)
    fetched = plan.add(fetch, calls.of("fetch", 500), order=order)
    amount = fetched.output.apply(lambda total: total - fee)
    pay = plan.add("pay", task(calls.of("pay", lambda n: n), approval=approval), n=amount)
    plan.add("mail", calls.of("mail")).after(pay)
    if extra:
        plan.add("extra", calls.of("extra"))
    return plan


@pytest.mark.parametrize(
    ("change", "named"),
    [({"order": 2}, "fetch"), ({"fetch": "load"}, "fetch"), ({"name": "x"}, "")],
)
def test_a_change_that_no_longer_fits_is_named_and_runs_nothing(calls, portal, change, named):
    portal.approve(refund(calls).run(run_id="r").requests[0].id)
    events = Runs().events("r")
    with pytest.raises(PlanChanged) as caught:
        refund(calls, extra=True, **change).run(run_id="r")
    assert [problem.path for problem in caught.value.problems] == [named]
    assert (calls, Runs().events("r")) == (["fetch"], events)
    assert refund(calls).run(run_id="r").outputs["pay"] == 500


def test_new_steps_run_and_unstarted_ones_may_go(calls):
    refund(calls).run(run_id="r")
    plan = refund(calls, extra=True)
    del plan.steps["mail"]
    plan.run(run_id="r")
    expected = {"fetch": "completed", "pay": "waiting", "extra": "completed"}
    assert statuses(Runs().get("r")) == expected


def test_a_new_default_is_no_conflict():
    def build(fn):
        plan = single(fn, a=1)
        plan.add("q", ask("?"))
        return plan

    build(lambda a: a).run(run_id="r")
    assert build(lambda a, b=2: boom()).run(run_id="r").outputs == {"t": 1}


@pytest.mark.parametrize("approval", [False, lambda parameters: parameters["n"] > 1000])
def test_a_rejection_and_an_open_request_bind_the_run(calls, portal, approval):
    id = refund(calls).run(run_id="r").requests[0].id
    relaxed = refund(calls, approval=approval)
    assert [request.id for request in relaxed.run(run_id="r").requests] == [id]
    portal.reject(id)
    assert (relaxed.run(run_id="r").status, calls) == ("rejected", ["fetch"])


def test_one_rejection_leaves_the_other_branch_alone(calls, portal):
    def build(approval):
        return single(task(calls.of("pay", lambda n: n), approval=approval), n=each([1, 2]))

    first, second = build(True).run(run_id="r").requests
    portal.reject(first.id)
    portal.approve(second.id)
    assert statuses(build(False).run(run_id="r")) == {"t[0]": "rejected", "t[1]": "completed"}
    assert calls == ["pay"]


@pytest.mark.parametrize("approved", [False, True])
def test_changed_parameters_are_asked_about_again(calls, portal, approved):
    old = refund(calls).run(run_id="r").requests[0]
    if approved:
        portal.approve(old.id, {"n": 100})
    changed = refund(calls, fee=10, approval=False)
    (new,) = changed.run(run_id="r").requests
    assert (new.parameters, calls, portal.pending()) == ({"n": 490}, ["fetch"], [new])
    with pytest.raises(RequestClosed):
        portal.approve(old.id)
    portal.approve(new.id)
    assert changed.run(run_id="r").outputs["pay"] == 490


def test_preview_tells_what_a_resume_would_do_and_writes_nothing(calls, portal):
    plan = refund(calls)
    assert plan.preview() == {"fetch": "run", "pay": "ask", "mail": "run"}
    id = plan.run(run_id="r").requests[0].id
    assert plan.preview("r") == {"fetch": "keep", "pay": "ask", "mail": "run"}
    portal.approve(id)
    length = portal.store.last_seq("r")
    assert plan.preview("r")["pay"] == "run"
    assert refund(calls, fee=1).preview("r")["pay"] == "ask"
    assert refund(calls, order=2).preview("r")["fetch"] == "conflict"
    assert (portal.store.last_seq("r"), calls) == (length, ["fetch"])
    with pytest.raises(NotFound):
        plan.preview("typo")


def test_a_fork_keeps_outputs_and_asks_before_paying_again(calls, portal):
    plan = refund(calls, approval=lambda parameters: False)
    plan.run(run_id="r")
    assert plan.fork("r", redo=["mail"]).outputs == {"fetch": 500, "pay": 500, "mail": None}
    assert calls == ["fetch", "pay", "mail", "mail"]
    calls.clear()
    assert plan.fork("r", redo=["fetch"], run_id="f").requests[0].kind == "approval"
    (request,) = plan.fork("f", run_id="g").requests
    assert calls == ["fetch"]
    portal.approve(request.id)
    assert plan.fork("f", run_id="g").status == "completed"
    assert calls == ["fetch", "pay", "mail"]
    assert "r" in {record.prov.trace_id for record in Runs().why(plan.fork("r").run_id, "pay")}


def test_a_fork_carries_no_approval_and_forgets_no_rejection(calls, portal):
    portal.approve(refund(calls).run(run_id="yes").requests[0].id)
    portal.reject(refund(calls).run(run_id="no").requests[0].id)
    for source in ("yes", "no"):
        assert refund(calls, approval=False).fork(source).status == "waiting"
    assert "pay" not in calls


def test_a_fork_knows_a_paid_item_at_another_index(calls):
    def build(items):
        plan = Plan("p")
        listed = plan.add("list", lambda: items)
        plan.add("pay", task(calls.of("pay"), once=True), to=each(listed.output))
        return plan

    build(["a"]).run(run_id="r")
    forked = build(["b", "a", "c"]).fork("r", redo=["list"])
    assert [request.parameters["to"] for request in forked.requests] == ["b", "a"]


def test_a_bad_fork_stores_nothing(calls):
    refund(calls).run(run_id="r")
    with pytest.raises(PlanError, match="did you mean 'fetch'"):
        refund(calls).fork("r", redo=["fech"])
    with pytest.raises(PlanChanged, match="fetch"):
        refund(calls, order=2).fork("r")
    with pytest.raises(InputError, match="not this fork"):
        refund(calls).fork("r", run_id="r")
    assert [run.run_id for run in Runs().list()] == ["r"]
    assert refund(calls, order=2).fork("r", redo=["fetch"]).status == "waiting"


def test_submit_queues_once_for_each_id():
    plan = Plan("p")
    plan.add("t", echo, value=plan.input["n"])
    assert [plan.submit({"n": 1}, run_id="r") for _ in range(2)] == ["r", "r"]
    with pytest.raises(InputError):
        plan.submit({"n": 2}, run_id="r")
    queued = Runs().get("r")
    assert (queued.status, statuses(queued)) == ("queued", {"t": "pending"})
    assert plan.run(run_id="r").outputs == {"t": 1}


@pytest.mark.parametrize("order", ["rf", "fr"])
def test_of_a_source_and_its_fork_only_the_first_pays_unasked(calls, portal, order):
    plan = Plan("p")
    plan.add("pay", task(calls.of("pay"), once=True)).after(plan.add("q", ask("?")))
    for request in (*plan.run(run_id="r").requests, *plan.fork("r", run_id="f").requests):
        portal.answer(request.id, 1)
    assert [plan.run(run_id=id).status for id in order] == ["completed", "waiting"]
    assert calls == ["pay"]
