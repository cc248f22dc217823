"""Typed values through whole runs: live, after a resume, and in another process."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pydantic import AfterValidator, BaseModel, Field, model_validator

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    OutcomeUnknown,
    Plan,
    Runs,
    ask,
    each,
    task,
    wait_for,
)
from agentic.executors import ProcessExecutor
from agentic.stores import MemoryStore
from tests.support import echo, single

NINE = datetime(2026, 3, 7, 9, tzinfo=ZoneInfo("America/New_York"))
Code = Annotated[str, AfterValidator(str.upper)]


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    phone: str | None = None
    at: datetime | None = None


class Span(BaseModel):
    start: int
    end: int
    code: Code = "A"

    @model_validator(mode="after")
    def is_in_order(self):
        if self.end < self.start:
            raise ValueError("it ends before it starts")
        return self


class Job(BaseModel):
    name: Code
    id: UUID = Field(default_factory=uuid4)


def patch(size: int = 1) -> Patch:
    return Patch(name="A" * size, phone=None, at=NINE)


def seen(value: Patch) -> list:
    return [sorted(value.model_fields_set), (value.at + timedelta(days=1)).isoformat()]


SEEN = [["at", "name", "phone"], "2026-03-08T09:00:00-04:00"]
BACKWARDS = {"start": 5, "end": 1}


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("how", ["live", "memory", "resumed", "processes"])
def test_unset_fields_and_zones_reach_the_next_task(how, size):
    inner, plan = Plan("inner"), Plan("p")
    inner.add("seen", seen, value=inner.input["value"])
    made, gate = plan.add("made", patch, size=size), plan.add("gate", wait_for("go"))
    steps = [
        plan.add("direct", seen, value=made.output),
        plan.add("literal", seen, value=patch(size)),
        plan.add("given", seen, value=plan.input),
        plan.add("inner", inner, value=each([made.output])),
    ]
    options = {"run_id": "r", "store": MemoryStore() if how == "memory" else None}
    if how == "resumed":
        for step in steps:
            step.after(gate)
        plan.run(patch(size), **options)
        Runs().send("r", "go")
        outputs = plan.run(**options).outputs
        assert plan.fork("r", redo=["direct", "given"]).outputs == outputs
    elif how == "processes":
        with ProcessExecutor(1) as executor:
            outputs = plan.run(patch(size), executor=executor, **options).outputs
    else:
        outputs = plan.run(patch(size), **options).outputs
    assert outputs["direct"] == outputs["literal"] == outputs["given"] == SEEN
    assert outputs["inner"] == [{"seen": SEEN}]
    assert type(outputs["made"]) is dict and type(outputs["made"]["at"]) is str
    assert outputs["made"]["email"] is None


def test_they_reach_it_from_an_answer_an_event_and_an_edit():
    plan, portal = Plan("p"), HumanInterventionPortal()
    plan.add("answered", seen, value=plan.add("ask", ask("What?", schema=Patch)).output)
    plan.add("sent", seen, value=plan.add("wait", wait_for("patch", schema=Patch)).output)
    plan.add("edited", task(seen, approval=True), value={})
    requests = {request.task_id: request.id for request in plan.run(run_id="r").requests}
    portal.answer(requests["ask"], patch())
    portal.approve(requests["edited"], {"value": patch()})
    Runs().send("r", "patch", patch())
    outputs = plan.run(run_id="r").outputs
    assert outputs["answered"] == outputs["sent"] == outputs["edited"] == SEEN


def test_a_types_validators_bind_a_plans_inputs():
    plan = Plan("p", inputs=Span)
    plan.add("t", echo, value=plan.input["code"])
    for start in (plan.run, plan.submit):
        with pytest.raises(InputError, match="ends before it starts"):
            start(BACKWARDS)
    assert plan.run({"start": 1, "end": 5, "code": "b"}).outputs == {"t": "B"}
    outer = single(plan, **BACKWARDS).run(check=False)
    assert outer.status == "failed" and not outer.outputs


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_plans_default_factory_is_drawn_once(is_inner):
    plan = Plan("p", inputs=Job)
    first = plan.add("first", echo, value=plan.input["id"])
    gate = plan.add("gate", wait_for("go")).after(first)
    plan.add("second", echo, value=plan.input["id"]).after(gate)
    run, inputs = (single(plan, name="a"), None) if is_inner else (plan, {"name": "a"})
    run.run(inputs, run_id="r")
    Runs().send("r", "go")
    outputs = run.run(inputs and {"name": "A"}, run_id="r").outputs
    assert run.fork("r").outputs == outputs
    outputs = outputs.get("t", outputs)
    assert UUID(outputs["first"]) == UUID(outputs["second"])


def test_a_sub_plan_that_was_opened_without_conversions_goes_on():
    # With no schema it stores no basis, as 0.1.0 never did.

    def built(inputs):
        inner = Plan("inner", inputs=inputs)
        first = inner.add("first", echo, value=inner.input["name"])
        inner.add("gate", wait_for("go")).after(first)
        return single(inner, name="a")

    built(None).run(run_id="r")
    Runs().send("r", "go")
    assert built(Job).run(run_id="r").outputs == {"t": {"first": "a", "gate": None}}


@pytest.mark.parametrize("approval", [False, True])
def test_a_parameters_default_factory_is_drawn_once(approval):
    ids = []

    @task(retries=1, retry_wait=0, retry_on=ConnectionError, approval=approval)
    def work(job: Job, context: Context) -> None:
        ids.append(str(job.id))
        if context.attempt == 1:
            raise ConnectionError

    plan = single(work, job={"name": "a"})
    for request in plan.run(run_id="r").requests:
        HumanInterventionPortal().approve(request.id)
    result = plan.run(run_id="r")
    assert result.status == "completed"
    assert ids == [result.tasks["t"].input["parameters"]["job"]["id"]] * 2
    assert not approval or request.parameters["job"]["id"] == ids[0]


def unknown() -> Span:
    raise OutcomeUnknown("no reply")


@pytest.mark.parametrize("work", [ask("When?", schema=Span), task(unknown, once=True)])
def test_an_answer_that_the_type_refuses_is_asked_for_again(work):
    plan, portal = single(work), HumanInterventionPortal()
    (first,) = plan.run(run_id="r").requests
    portal.answer(first.id, BACKWARDS)
    (second,) = plan.run(run_id="r").requests
    assert second.kind == first.kind and "ends before it starts" in second.failure.message
    portal.answer(second.id, {"start": 1, "end": 5, "code": "b"})
    assert plan.run(run_id="r").outputs == {"t": {"start": 1, "end": 5, "code": "B"}}


def test_a_decimal_past_its_limit_is_refused_at_once():
    plan = single(ask("How much?", schema=Annotated[Decimal, Field(gt=0, le=250)]))
    (request,) = plan.run().requests
    for amount in (9999, "9999", Decimal(9999)):
        with pytest.raises(InputError, match="250"):
            HumanInterventionPortal().answer(request.id, amount)


def test_an_event_that_the_type_refuses_is_not_taken_as_the_output():
    plan = single(wait_for("span", schema=Span))
    plan.run(run_id="r")
    Runs().send("r", "span", BACKWARDS)
    assert "ends before" in plan.run(run_id="r", check=False).tasks["t"].failure.message


@pytest.mark.parametrize("option", ["verify", "rules"])
@pytest.mark.parametrize("answer", [np.True_, np.False_])
def test_numpys_bool_answers_a_check(option, answer):
    checked = task(echo, **{option: [lambda *given: answer]})
    found = single(checked, value=1).run(check=False).tasks["t"]
    assert found.status == "completed" if answer else "refused" in found.failure.message
