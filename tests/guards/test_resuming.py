"""What a resume keeps, repeats and refuses."""

import time

import pytest
from pydantic import BaseModel, field_validator

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanChanged,
    PlanError,
    ask,
    each,
    task,
)
from tests.durability.faults import Inline
from tests.support import Calls, boom, echo, failure_of, single


def paused(build):
    """A plan with the steps that `build` adds, and a question that keeps its run open."""
    plan = Plan("p")
    build(plan)
    plan.add("question", ask("?"))
    return plan


def test_a_completed_task_may_not_read_a_step_that_has_not_run():
    paused(lambda plan: plan.add("t", echo, value=1)).run(run_id="r")
    changed = paused(lambda plan: plan.add("t", echo, value=plan.add("new", lambda: 1).output))
    with pytest.raises(PlanChanged, match="now reads"):
        changed.run(run_id="r")


def test_a_completed_tasks_parameters_may_not_have_come_to_raise():
    def build(convert):
        return paused(lambda p: p.add("t", echo, value=p.add("n", lambda: 1).output.apply(convert)))

    build(str).run(run_id="r")
    with pytest.raises(PlanChanged, match="now raise"):
        build(len).run(run_id="r")


def test_an_output_that_a_person_gave_is_for_the_parameters_that_they_saw():
    def build(value):
        return paused(lambda plan: plan.add("t", task(lambda n: boom(), on_failure="ask"), n=value))

    [request] = [r for r in build(1).run(run_id="r").requests if r.task_id == "t"]
    HumanInterventionPortal().answer(request.id, "one")
    assert build(2).run(run_id="r").outputs == {"t": "one"}
    assert build(2).run(run_id="r").outputs == {"t": "one"}
    with pytest.raises(PlanChanged, match="different parameters"):
        build(3).run(run_id="r")


def test_a_task_that_has_asked_may_not_become_a_fan_out():
    single(task(echo, approval=True), value=1).run(run_id="r")
    with pytest.raises(PlanChanged, match="now a fan-out"):
        single(echo, value=each([1])).run(run_id="r")


def test_an_item_whose_sub_plan_has_asked_may_not_move():
    inner = Plan("inner")
    inner.add("pay", task(echo, approval=True), value=inner.input["to"])
    single(inner, to=each(["bo"])).run(run_id="r")
    with pytest.raises(PlanChanged, match="another id"):
        single(inner, to=each(["ann", "bo"])).run(run_id="r")


def test_a_failed_item_stays_failed_once_the_fan_outs_outcome_was_acted_on():
    calls, plan = Calls(), Plan("p")
    deploy = plan.add("deploy", calls.of("deploy", OSError()), n=each([1]))
    plan.add("rollback", calls.of("rollback"), outcome=deploy.outcome)
    for _ in range(2):
        plan.run(run_id="r", check=False)
    assert calls == ["deploy", "rollback"]


def test_a_failure_stays_once_a_step_was_left_out_for_it():
    calls, plan = Calls(), Plan("p")
    deploy = plan.add("deploy", calls.of("deploy", OSError()))
    plan.add("announce", calls.of("announce")).when(deploy.outcome.apply(lambda outcome: False))
    for _ in range(2):
        plan.run(run_id="r", check=False)
    assert calls == ["deploy"]


def test_a_completed_run_runs_no_new_step():
    calls, plan = Calls(), single(echo, value=1)
    plan.run(run_id="r")
    plan.add("new", calls.of("new"))
    assert (plan.run(run_id="r").outputs, calls) == ({"t": 1}, [])


def test_inputs_with_a_key_left_out_are_other_inputs():
    single(ask("?")).run({"order": 1, "amount": 2}, run_id="r")
    with pytest.raises(InputError, match="amount"):
        single(ask("?")).run({"order": 1}, run_id="r")


def test_the_idempotency_key_differs_by_run_task_and_parameters():
    def note(n: int, ctx: Context):
        keys.append(ctx.idempotency_key)
        raise OSError

    keys = []
    for run_id, n in [("r", 1), ("r", 2), ("other", 1)]:
        plan = single(note, n=n)
        plan.add("twin", note, n=n)
        plan.run(run_id=run_id, check=False)
    assert len(set(keys)) == len(keys) == 6


def test_input_that_only_its_own_type_refuses_is_not_retried():
    class Order(BaseModel):
        id: str

        @field_validator("id")
        @classmethod
        def is_known(cls, id):
            raise ValueError("no such order")

    def ship(order: Order): ...

    plan = single(task(ship, retries=2, retry_wait=0), order={"id": "A-17"})
    failed = plan.run(check=False).tasks["t"]
    assert failed.failure.type == "InputError" and failed.attempt <= 1


def test_a_result_past_the_timeout_is_dropped_though_the_driver_was_not_looking():
    with Inline() as executor:
        failure = failure_of(
            single(task(lambda: time.sleep(0.02), timeout=0.01)), executor=executor
        )
    assert failure.type == "TimeoutError"


@pytest.mark.parametrize("guard", ["once", "approval"])
def test_a_task_that_never_runs_again_takes_no_ttl(guard):
    with pytest.raises(PlanError, match="ttl"):
        task(echo, ttl=60, **{guard: True})
