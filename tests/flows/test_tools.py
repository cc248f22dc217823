"""What helps with a graph helps with a flow: test doubles, observers and a check of stored runs."""

import random
import time

import pytest

from agentic import (
    Holds,
    InputError,
    Plan,
    PlanChanged,
    PlanError,
    RunFailed,
    each,
    flow,
    task,
)
from agentic.testing import ScriptedPerson, answer, approve, check_replay, replace_step
from tests.durability.faults import assert_sound
from tests.support import Log, echo, statuses


@task(approval=True, tags=["money"])
def pay(amount: int) -> int:
    return amount


@task
def price(n: int) -> int:
    raise ConnectionError


@flow
def total(n: int) -> int:
    return price(n) + total(n - 1) if n else pay(1)


def test_a_graph_reads_what_a_person_decided_also_in_a_fork(portal):
    plan = Plan("p")
    steps = [plan.add("one", pay, amount=5), plan.add("many", pay, amount=each([1, 2]))]
    steps.append(plan.add("unasked", echo, value=1))
    plan.add("told", echo, value=[step.decision for step in steps])
    one, first, second = plan.run(run_id="r").requests
    portal.approve(one.id, {"amount": 4}, by="finance")
    portal.approve(first.id), portal.reject(second.id, note="no")
    edited, many, unasked = plan.run(run_id="r").outputs["told"]
    assert edited == {"action": "approve", "by": "finance", "note": None, "edits": {"amount": 4}}
    assert [(it["action"], it["note"]) for it in many] == [("approve", None), ("reject", "no")]
    assert unasked is None
    fork = plan.fork("r", redo=["told"])
    portal.reject(fork.requests[0].id)
    assert plan.run(run_id=fork.run_id).outputs["told"][0] == edited
    plan.add("typo", echo, value=steps[0].decision["bye"])
    with pytest.raises(PlanError, match="'by'"):
        plan.check()


def test_a_replaced_call_keeps_its_options_at_any_depth():
    doubled = replace_step(replace_step(total, "price", lambda n: 10 * n), "pay", lambda amount: 7)
    person = ScriptedPerson({"*": approve()})
    assert (doubled.run({"n": 2}, observers=[person]).output, len(person.asked)) == (37, 1)
    plan = Plan("p")
    plan.add("sum", total, n=1)
    assert replace_step(plan, "sum/price", lambda n: 0).run().status == "waiting"
    with pytest.raises(RunFailed, match="ConnectionError"):
        total.run({"n": 1})
    with pytest.raises(PlanError, match="did you mean 'price'"):
        replace_step(total, "pricce", lambda n: 0)
    with pytest.raises(PlanError, match="names no function"):
        replace_step(doubled, "total", lambda n: 0).run({"n": 1})


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("source", [random.random, time.time_ns, lambda: str(flow.uuid())])
def test_check_replay_finds_a_flow_that_would_not_resume(source, is_async):
    calls = []
    note = task(lambda value: calls.append(value))

    def in_sync():
        note(0), note(source()), note(flow.ask("Go?"))

    async def in_async():
        await note(0), await note(source()), await note(await flow.ask("Go?"))

    unsteady, person = flow(in_async if is_async else in_sync), ScriptedPerson({"*": answer(1)})
    if source.__name__ == "<lambda>":
        assert (check_replay(unsteady, observers=[person]).status, len(calls)) == ("completed", 3)
    else:
        with pytest.raises(PlanChanged, match="another value"):
            check_replay(unsteady, observers=[person])
        assert len(calls) == 2


def test_a_called_flow_brings_its_observers(portal):
    log = Log()
    inner = flow(lambda: flow.step("first", echo, value=1), name="inner", observers=[log])
    outer = flow(lambda: [inner(), flow.ask("Go?")], name="outer")
    portal.answer(outer.run(run_id="r").requests[0].id, True)
    outer.run(run_id="r")
    assert log.of("inner/first").count("in_progress>completed") == 1
    assert "waiting>completed" in log.of("ask")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("why", ["invalid", "held"])
def test_a_call_that_never_began_need_not_be_made_again(portal, why, is_async):
    held = task(lambda n: n, tags=["held"])
    work, given = (held, 1) if why == "held" else (price, "many")
    Holds().hold("held")

    def in_sync():
        return [flow.step("try", work, n=given), flow.ask("Go?")]

    async def in_async():
        return [await flow.step("try", work, n=given), await flow.ask("Go?")]

    changing = flow(in_async if is_async else in_sync)
    assert changing.run(run_id="r", check=False).status in ("waiting", "failed")
    work, given = (lambda n: n), 2
    portal.answer(changing.run(run_id="r").requests[0].id, True)
    result = changing.run(run_id="r")
    assert result.output == [2, True]
    assert statuses(result)["try"] == ("cancelled" if why == "held" else "failed")
    assert_sound(portal.store, "r")


def test_a_caught_refusal_of_parameters_keeps_its_place_on_replay(portal):
    @flow
    async def careful() -> list:
        with pytest.raises(InputError):
            await price("many")
        return [await flow.step("next", echo, value=1), await flow.ask("Go?")]

    portal.answer(careful.run(run_id="r").requests[0].id, True)
    assert careful.run(run_id="r").output == [1, True]
