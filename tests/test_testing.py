import asyncio
from dataclasses import dataclass
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import pytest

from agentic import (
    Approval,
    Context,
    InputError,
    LimitError,
    NotFound,
    Plan,
    PlanError,
    ask,
    choose,
    each,
    flow,
    sleep,
    task,
)
from agentic.stores import MemoryStore
from agentic.testing import (
    FakeContext,
    Recorder,
    ScriptedPerson,
    ScriptError,
    VirtualClock,
    answer,
    approve,
    check_replay,
    leave,
    reject,
    replace_step,
    retry,
    skip,
)
from tests.support import boom, echo, inc, single, statuses

WEEK = 7 * 86_400


def test_one_run_goes_through_every_kind_of_decision():
    plan = Plan("p")
    paid = plan.add("pay", task(approval=True)(inc), n=each([1, 2, 3]))
    plan.add("pair", task(approval=Approval(count=2))(inc), n=1)
    plan.add("flaky", task(on_failure="ask")(boom))
    plan.add("ship", ask("Ship?", schema=bool), paid=paid.outcome)
    script = {
        "pay[*]": approve(),
        "pay[1]": approve({"n": 10}),
        "pay[2]": reject(),
        "pair": [approve({"n": 5}, by="finance"), approve(by="on-call")],
        "flaky": [retry(), skip()],
        "sh?p": answer(True),
        "never": approve(),
    }
    person, recorder = ScriptedPerson(script), Recorder()
    result = plan.run(observers=[person, recorder])
    assert (result.outputs, result.tasks["pay[1]"].output) == ({"pair": 6, "ship": True}, 11)
    assert recorder.statuses("pay[2]") == ["waiting", "rejected"]
    assert (statuses(result)["flaky"], person.unused) == ("skipped", ["never"])
    assert person.asked == recorder.requests


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("script", "store", "message"),
    [
        ({}, None, "no decision"),
        ({"t": retry()}, None, "no further decision"),
        ({"t": approve()}, None, "takes retry or answer"),
        ({"t": retry({"n": "many"})}, None, "not valid"),
        ({"t": skip()}, MemoryStore(), "same store"),
    ],
)
def test_a_script_that_does_not_fit_fails_the_test(script, store, message, is_async):
    @task(on_failure="ask")
    def broken(n: int):
        raise OSError

    plan, options = (
        single(broken, n=1),
        {"observers": [ScriptedPerson(script, store)], "wait": True},
    )
    with pytest.raises(ScriptError, match=message):
        asyncio.run(plan.arun(**options)) if is_async else plan.run(**options)


def test_back_offs_sleeps_and_expiries_take_virtual_time():
    clock, plan = VirtualClock(), Plan("p")
    store = MemoryStore(clock=clock)
    flaky = plan.add("flaky", task(retries=2, retry_wait=3600, on_failure="continue")(boom))
    nap = plan.add("nap", sleep(flaky.outcome.apply(lambda _: WEEK)))
    quick = plan.add("quick", ask("Go?", expires=WEEK)).after(nap)
    plan.add("late", ask("Go?", expires=WEEK)).after(quick)
    person = ScriptedPerson({"quick": answer(1), "late": leave()}, store)
    assert plan.run(store=store, wait=True, observers=[person]).status == "rejected"
    assert clock.elapsed == pytest.approx(2 * 3600 + 2 * WEEK, abs=0.01)


def test_advance():
    clock, plan = VirtualClock(), single(sleep(WEEK))
    options = {"store": MemoryStore(clock=clock), "run_id": "r"}
    for step in (timedelta(days=6), 86_400):
        assert plan.run(**options).status == "waiting"
        clock.advance(step)
    assert plan.run(**options).status == "completed"
    with pytest.raises(InputError):
        clock.advance(-1)


def test_a_fake_context():
    context = FakeContext({"n": 1}, outputs={"a": [1]}, user_context={"team": "ops"}, token_limit=5)
    context.progress(1, 2)
    context.emit("hi")
    context.cancel()
    assert (context.reports, context.chunks, context.cancelled) == ([(1, 2)], ["hi"], True)
    assert (context.output_of("a"), context.input["parameters"]) == ([1], {"n": 1})
    assert context.input["context"]["user_context"] == {"team": "ops"}
    with pytest.raises(NotFound):
        context.output_of("b")
    with pytest.raises(LimitError):
        context.use_tokens(6)


@dataclass
class Order:
    total: int


@task(verify=lambda order: order.total > 0)
def double(order: Order, ctx: Context) -> Order:
    return Order(order.total * 2)


def nested():
    inner, outer = Plan("inner"), Plan("outer")
    inner.add("double", double, order=inner.input["order"])
    first = outer.add("first", echo, value={"total": 4})
    order = outer.input["order"].default(first.output)
    outer.add("sub", inner, order=order).when(first.output).after(first)
    return outer


async def with_context(order, context: Context):
    return Order(order.total + 2 + context.attempt)


@pytest.mark.parametrize(
    "fake",
    [
        lambda order: Order(order.total + 3),
        lambda order, ctx: Order(6 + ctx.attempt),
        with_context,
        Mock(return_value=Order(7)),
        AsyncMock(return_value=Order(7)),
    ],
)
def test_a_replacement_gets_the_originals_types_and_the_original_stays(fake):
    plan = nested()
    plan.check()
    assert replace_step(plan, "sub/double", fake).run().outputs["sub"] == {"double": {"total": 7}}
    assert plan.run().outputs["sub"] == {"double": {"total": 8}}


@pytest.mark.parametrize(
    ("output", "failure"), [(Order(0), "VerificationError"), ("x", "OutputError")]
)
def test_a_replacement_meets_the_originals_checks_and_schema(output, failure):
    result = replace_step(nested(), "sub/double", lambda order: output).run(check=False)
    assert result.tasks["sub/double"].failure.type == failure


def test_a_chosen_task_keeps_its_approval():
    plan = Plan("p")
    plan.add("t", choose(plan.input["tool"], {"inc": task(approval=True)(inc)}), arguments={"n": 1})
    person = ScriptedPerson({"t": approve()})
    result = replace_step(plan, "t/inc", lambda n: -n).run({"tool": "inc"}, observers=[person])
    assert (result.outputs, len(person.asked)) == ({"t": -1}, 1)


@pytest.mark.parametrize("path", ["frist", "sub", "sub/none", "first/x", "first"])
def test_a_wrong_path_or_signature_is_refused(path):
    with pytest.raises(PlanError):
        replace_step(nested(), path, lambda order: 1)


def test_a_flows_replacement_reaches_the_graphs_that_it_calls():
    @task
    def charge() -> str:
        return "real"

    inner, graph = single(charge), Plan("graph")
    graph.add("inner", inner)
    graph.add("picked", choose(graph.input["tool"], {"pay": charge}))

    @flow
    def shop():
        return graph.start(tool="pay").result()

    faked = replace_step(shop, "charge", lambda: "fake")
    assert faked.run().output == {"inner": {"t": "fake"}, "picked": "fake"}
    assert shop.run().output == {"inner": {"t": "real"}, "picked": "real"}


def test_check_replay_says_how_to_give_an_observer():
    with pytest.raises(InputError, match="takes a list"):
        check_replay(single(inc, n=1), observers=Recorder())
