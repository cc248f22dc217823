"""Templates, versioned schemas and rules."""

import re

import pytest

from agentic import (
    HumanInterventionPortal,
    InputTemplate,
    Plan,
    PlanChanged,
    PlanError,
    ask,
    interpolate,
    task,
)
from tests.support import echo, inc, single


@pytest.fixture
def portal():
    return HumanInterventionPortal()


def test_a_template_serves_many_steps():
    mail = InputTemplate(to="{who}", body={"text": "{{Hi}} {who}, you get {n}.", "n": "{n}"})
    plan = Plan("p")
    n = plan.add("n", inc, n=1).output
    plan.add("a", lambda **mail: mail, **mail(who=plan.input["who"], n=n))
    plan.add("b", lambda **mail: mail, **mail.with_parameters(to="ops")(who="all", n=[1]))
    outputs = plan.run({"who": "{n}"}).outputs
    assert outputs["a"] == {"to": "{n}", "body": {"text": "{Hi} {n}, you get 2.", "n": 2}}
    assert outputs["b"] == {"to": "ops", "body": {"text": "{Hi} all, you get [1].", "n": [1]}}
    with pytest.raises(PlanError, match="did you mean 'who'"):
        mail(whom="x", n=1)


def test_interpolated_text_follows_the_rule_for_edges():
    plan = Plan("p")
    text = interpolate("got {n}", n=plan.add("off", inc, n=1).when(plan.input["on"]).output)
    plan.add("needs", echo, value=text)
    plan.add("copes", echo, value=text.default("nothing"))
    assert plan.run({"on": False}).outputs == {"copes": "nothing"}
    assert plan.run({"on": True}).outputs["needs"] == "got 2"


def to_cents(values, version):
    assert version == 1
    return {"amount": values["amount"] * 100}


def paying(version=1, upgrade=None, plan_version=1, plan_upgrade=None, times=1):
    plan = Plan("p", version=plan_version, upgrade=plan_upgrade)
    pay = task(lambda amount: amount, approval=True, version=version, upgrade=upgrade)
    paid = plan.add("pay", pay, amount=plan.input["amount"].apply(lambda n: n * times))
    plan.add("q", ask("Done?")).after(paid)
    return plan


def test_a_waiting_tasks_parameters_and_edits_are_upgraded_and_asked_about_again(portal):
    portal.approve(paying().run({"amount": 5}, run_id="edited").requests[0].id, {"amount": 4})
    paying().run({"amount": 5}, run_id="open")
    for run_id, cents in {"edited": 400, "open": 500}.items():
        plan = paying(2, to_cents)
        (request,) = plan.run(run_id=run_id).requests
        assert plan.run(run_id=run_id).requests == [request]
        assert request.parameters == {"amount": cents}
        portal.approve(request.id)
        assert plan.run(run_id=run_id).outputs == {"pay": cents}
    assert paying(2, to_cents).run({"amount": 700}).requests[0].parameters == {"amount": 700}


def test_parameters_that_fit_both_versions_go_to_a_person(portal):
    def build(**options):
        plan = Plan("p")
        pay = plan.add("pay", task(lambda amount: amount, **options), amount=plan.input["amount"])
        pay.after(plan.add("q", ask("?")))
        return plan

    portal.answer(build().run({"amount": 5}, run_id="r").requests[0].id, 1)
    newer = build(version=2, upgrade=to_cents)
    (request,) = newer.run(run_id="r").requests
    assert (request.parameters, "upgraded" in request.question) == ({"amount": 500}, True)
    portal.approve(request.id)
    assert newer.run(run_id="r").outputs["pay"] == 500


def test_a_task_not_yet_reached_gets_stored_outputs_in_the_new_shape(portal):
    def build(fn):
        plan = Plan("p")
        stored = plan.add("stored", lambda: "A-17")
        plan.add("use", fn, order=stored.output).after(plan.add("q", ask("?")))
        return plan

    @task(version=3, upgrade=lambda old, version: {"order": [old["order"], version]})
    def use(order: list):
        return order

    portal.answer(build(lambda order: order).run(run_id="r").requests[0].id, 1)
    assert build(use).run(run_id="r").outputs["use"] == [["A-17", 1], 2]


def test_a_runs_inputs_are_upgraded_once_and_completed_tasks_still_fit(portal):
    portal.approve(paying().run({"amount": 5}, run_id="r").requests[0].id)
    paying().run(run_id="r")
    with pytest.raises(PlanChanged, match="pay"):
        paying(plan_version=2, plan_upgrade=to_cents).run(run_id="r")
    newer = paying(2, to_cents, 2, to_cents)
    assert newer.preview("r") == {"pay": "keep", "q": "ask"}
    assert newer.fork("r").inputs == {"amount": 500}
    for inputs in (None, {"amount": 5}, {"amount": 500}):
        assert newer.run(inputs, run_id="r").inputs == {"amount": 500}
    with pytest.raises(PlanChanged, match="newer code"):
        paying().run(run_id="r")


def test_a_broken_upgrade_changes_nothing():
    paying().run({"amount": 5}, run_id="r")
    for upgrade in (lambda inputs, version: None, lambda inputs, version: inputs["typo"]):
        with pytest.raises(PlanChanged, match="upgrade"):
            paying(plan_version=2, plan_upgrade=upgrade).run(run_id="r")
    assert paying().run(run_id="r").inputs == {"amount": 5}


def within_limit(parameters, context):
    limit = context["user_context"]["limit"]
    return parameters["n"] <= limit or f"n is above this user's limit of {limit}"


def test_rules_see_the_context_and_every_refusal_is_listed():
    plan = single(task(inc, rules=[within_limit, lambda p, c: p["n"] != 9, lambda p, c: True]), n=9)
    message = plan.run(user_context={"limit": 5}, check=False).tasks["t"].failure.message
    assert "limit of 5" in message
    assert re.search(r"the rule at test_input_extensions.py:\d+ refused it", message)
    assert single(task(inc, rules=within_limit), n=9).run(user_context={"limit": 9}).outputs


def test_an_edit_that_breaks_a_rule_goes_back_to_the_approver(portal):
    plan = single(task(inc, rules=within_limit, approval=True), n=1)
    portal.approve(plan.run(run_id="r", user_context={"limit": 5}).requests[0].id, {"n": 6})
    (again,) = plan.run(run_id="r").requests
    assert (again.kind, "limit of 5" in again.failure.message) == ("approval", True)
    portal.approve(again.id)  # as it is, which must not leave the task failed for good
    (again,) = plan.run(run_id="r").requests
    portal.approve(again.id, {"n": 5})
    assert plan.run(run_id="r").outputs == {"t": 6}
