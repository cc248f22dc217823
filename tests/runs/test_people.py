"""Approvals and questions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, field_validator

from agentic import (
    HumanInterventionPortal,
    InputError,
    NotFound,
    Plan,
    RequestClosed,
    Runs,
    ask,
    each,
    task,
)
from tests.support import boom, echo, inc, run_script, script, single, until


@pytest.fixture
def portal():
    return HumanInterventionPortal()


def payments(paid, **options):
    def pay(amount: int, note: str = "") -> int:
        paid.append(amount)
        return amount

    plan = Plan("refund")
    options.setdefault("approval", lambda parameters: parameters["amount"] > 100)
    plan.add("pay", task(pay, **options), amount=plan.input["amount"])
    return plan


def test_an_approval_from_another_process_pays_once(tmp_path):
    paid = []
    plan = payments(paid)
    waiting = plan.run({"amount": 500}, run_id="r")
    (request,) = waiting.requests
    assert (waiting.status, request.kind, paid) == ("waiting", "approval", [])
    assert request.parameters == {"amount": 500, "note": ""}
    source = "import agentic; p = agentic.HumanInterventionPortal(); p.approve(p.pending()[0].id)"
    assert run_script(script(tmp_path, source)).stderr == ""
    assert [plan.run({"amount": 500}, run_id="r").status for _ in range(2)] == ["completed"] * 2
    assert paid == [500]
    assert plan.run({"amount": 5}).outputs == {"pay": 5}


def test_an_edit_is_validated_at_once_and_becomes_a_version(portal):
    paid = []
    plan = payments(paid)
    id = plan.run({"amount": 500}, run_id="r").requests[0].id
    for bad in ({"amount": "lots"}, {"amont": 1}, {"amount": float("nan")}, [1]):
        with pytest.raises(InputError):
            portal.approve(id, bad)
    assert len(portal.pending()) == 1
    portal.approve(id, {"amount": "80"}, by="finance", note="partial")
    done = plan.run(run_id="r").tasks["pay"]
    (edit,) = done.input["metadata"]["edits"]
    assert (paid, done.input["metadata"]["version"], done.note) == ([80], "2.0", "partial")
    assert (edit["by"], edit["parameters"]) == ("finance", {"amount": 80})


def test_a_rejection_ends_the_run(portal):
    paid = []
    plan = payments(paid)
    portal.reject(plan.run({"amount": 500}, run_id="r").requests[0].id)
    assert (plan.run(run_id="r").status, paid, portal.pending()) == ("rejected", [], [])


@pytest.mark.parametrize("predicate", [lambda p: boom(), lambda p: None, lambda p: p["amont"]])
def test_a_broken_predicate_asks(predicate):
    assert payments([], approval=predicate).run({"amount": 1}).status == "waiting"


def test_nobody_is_asked_to_approve_invalid_input(portal):
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def is_even(cls, n):
            assert n % 2 == 0
            return n

    @task(approval=True)
    def use(value: Even):
        pass

    plan = Plan("p")
    plan.add("use", use, value=plan.input["value"])
    for value in ({"n": "x"}, {"n": 1}):
        assert plan.run({"value": value}, check=False).tasks["use"].failure.type == "InputError"
    assert portal.pending() == []


def test_each_copy_of_a_question_gets_its_own_answer(portal):
    plan = single(ask("How many?", schema=int), thing=each(["a", "b", "c"]))
    requests = plan.run(run_id="r").requests
    assert [request.id for request in portal.pending("r")] == [request.id for request in requests]
    assert (requests[0].question, requests[0].schema) == ("How many?", {"type": "integer"})
    with pytest.raises(NotFound):
        portal.answer("nothing", 1)
    with pytest.raises(InputError, match="takes answer or reject"):
        portal.approve(requests[0].id)
    with pytest.raises(InputError, match="integer"):
        portal.answer(requests[0].id, "several")
    for request in reversed(requests):
        portal.answer(request.id, str(ord(request.parameters["thing"])))
    assert plan.run(run_id="r").outputs == {"t": [97, 98, 99]}


def test_of_people_who_answer_at_once_one_wins():
    plan, barrier = single(ask("Which?")), threading.Barrier(6, timeout=30)
    id = plan.run(run_id="r").requests[0].id

    def answer(n):
        portal = HumanInterventionPortal()
        barrier.wait()
        try:
            return portal.answer(id, n, by=f"desk {n}").resolution["value"]
        except RequestClosed as refusal:
            return str(refusal)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(answer, range(6)))
    winner = plan.run(run_id="r").outputs["t"]
    replies.remove(winner)
    assert all(f"answered by desk {winner}" in reply for reply in replies)


def test_a_run_that_is_still_going_picks_up_an_answer(portal):
    answered, plan = threading.Event(), Plan("p")
    plan.add("slow", lambda: answered.wait(30))
    plan.add("then", lambda: answered.set()).after(plan.add("gated", task(inc, approval=True), n=1))
    notifier = HumanInterventionPortal(notify=lambda request: portal.approve(request.id))
    assert plan.run(observers=[notifier]).outputs == {"slow": True, "gated": 2, "then": None}


def test_wait_blocks_until_the_answer(portal):
    plan = Plan("p")
    plan.add("said", echo, value=plan.add("q", ask("Well?")).output)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(plan.run, run_id="r", wait=True)
        request = until(portal.pending)[0]
        until(lambda: Runs().get("r").status == "waiting")
        portal.answer(request.id, "yes")
        assert running.result(30).outputs["said"] == "yes"


def test_other_inputs_do_not_resume_a_run():
    plan = payments([])
    plan.run({"amount": 500}, run_id="r")
    with pytest.raises(InputError, match="leave the inputs out") as caught:
        plan.run({"amount": 501}, run_id="r")
    assert [problem.path for problem in caught.value.problems] == ["amount"]


def test_an_answer_given_as_the_run_comes_to_rest_is_picked_up(portal):
    notifier = HumanInterventionPortal(notify=lambda request: portal.answer(request.id, 1))
    assert single(ask("Well?")).run(observers=[notifier]).outputs == {"t": 1}
