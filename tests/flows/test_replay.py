"""A flow is run again from its top, and takes the path that it took."""

import asyncio
import random

import pytest

from agentic import HumanInterventionPortal, Plan, PlanChanged, Rejected, Runs, flow, task
from agentic.clock import ManualClock
from agentic.stores import MemoryStore


@task
async def after(seconds: float, name: str) -> str:
    await asyncio.sleep(seconds)
    return name


@task
def echo(value):
    return value


def test_branches_get_their_own_results_in_the_stored_order(portal):
    orders = []

    @flow
    async def branches() -> list:
        order = []

        async def branch(seconds, name):
            order.append(await after(seconds, name))
            order.append(await echo(name * 2))

        await asyncio.gather(branch(0.3, "a"), branch(0, "b"))
        orders.append(order)
        await flow.ask("Go?")
        return order

    portal.answer(branches.run(run_id="r").requests[0].id, True)
    assert [branches.run(run_id="r").output] * 2 == orders == [["b", "bb", "a", "aa"]] * 2


@pytest.mark.parametrize("winner", ["ask", "sleep", "wait_for", "ask#2"])
@pytest.mark.parametrize("is_async", [False, True])
def test_what_came_first_while_the_run_rested_wins(winner, is_async):
    def waits():
        sleep = flow.sleep.start(10 if winner == "sleep" else 50)
        expiring = flow.ask.start("Late?", expires=10 if winner == "ask#2" else 60)
        return sleep, flow.wait_for.start("news"), expiring

    def in_sync():
        first = flow.first(flow.ask.start("Go?"), *waits())
        return [first.id, flow.ask("Seen?")][0]

    async def in_async():
        first = await flow.first(flow.ask.start("Go?"), *waits())
        return [first.id, await flow.ask("Seen?")][0]

    store = MemoryStore(clock := ManualClock())
    race, portal = flow(in_async if is_async else in_sync), HumanInterventionPortal(store)
    asked = race.run(run_id="r", store=store).requests[0]
    acts = [lambda: portal.answer(asked.id, 1), lambda: Runs(store).send("r", "news")]
    for act in acts if winner == "ask" else acts[::-1]:
        clock.ms += 20_000
        act()
    clock.ms += 100_000
    portal.answer(race.run(run_id="r", store=store).requests[0].id, True)
    assert race.run(run_id="r", store=store).output == winner


def test_a_loop_asks_each_time_and_keeps_its_time_and_ids(portal):
    seen, calls = [], []

    @flow
    def asking() -> list[int]:
        answers = []
        for n in range(3):
            seen.append((n, flow.now(), flow.uuid()))
            flow.step("note", lambda: calls.append(1))
            answers.append(flow.ask("How many?", schema=int))
        return answers

    for n in range(3):
        portal.answer(asking.run(run_id="r").requests[0].id, str(n))
    assert (asking.run(run_id="r").output, len(calls), len(set(seen))) == ([0, 1, 2], 3, 3)
    seen.clear()
    assert (asking.run(run_id="r").status, seen) == ("completed", [])


@pytest.mark.parametrize("how", ["sync", "async", "ends"])
def test_another_path_starts_nothing_and_names_both_calls(portal, how):
    def in_sync():
        if how != "ends" or not portal.store.get_run("r") or is_first:
            echo(random.random())
            flow.ask("Go?")

    async def in_async():
        await echo(random.random())
        await flow.ask("Go?")

    unsteady, is_first = flow(in_async if how == "async" else in_sync), True
    unsteady.run(run_id="r")
    seq, is_first = portal.store.last_seq("r"), False
    words = "was not called again" if how == "ends" else "now calls echo.*another value"
    with pytest.raises(PlanChanged, match=rf"flow.now\(\)(.|\n)*echo\(value=0.*{words}"):
        unsteady.run(run_id="r")
    assert unsteady.preview("r")["echo"] == "conflict"
    assert portal.store.last_seq("r") == seq


def test_a_patch_applies_to_the_runs_that_had_not_passed_it(portal):
    def version(is_patched):
        @flow(name="patching")
        def patching() -> str:
            flow.ask("First?")
            value = echo("new") if is_patched and flow.patched("echo") else "old"
            flow.ask("Second?")
            return value

        return patching

    def step(run_id, is_patched):
        for request in portal.pending(run_id):
            portal.answer(request.id, True)
        return version(is_patched).run(run_id=run_id).output

    step("before", False), step("after", False), step("after", False)
    for run_id, output in (("before", "new"), ("after", "old"), ("fresh", "new")):
        assert [step(run_id, True) for _ in range(3)][-1] == output


def test_a_timeout_of_asyncios_takes_the_same_path_again(portal):
    @flow
    async def impatient() -> str:
        try:
            async with asyncio.timeout(0.05):
                result = await after(0.3, "in time")
        except TimeoutError:
            result = await echo("too late")
        await flow.ask("Go?")
        return result

    portal.answer(impatient.run(run_id="r").requests[0].id, True)
    assert impatient.run(run_id="r").output == "too late"


def test_an_expired_request_is_a_rejection():
    @flow
    def waiting() -> bool:
        try:
            return flow.ask("Go?", expires=5)
        except Rejected as refusal:
            return refusal.expired

    store = MemoryStore(clock := ManualClock())
    waiting.run(run_id="r", store=store)
    clock.ms += 5000
    assert waiting.run(run_id="r", store=store).output is True


@pytest.mark.parametrize("is_in_graph", [False, True])
def test_a_fork_keeps_the_calls_that_match_and_asks_before_another_payment(portal, is_in_graph):
    calls, price = [], [5]

    @flow
    def inner(n: int) -> int:
        return flow.step("price", lambda: calls.append("price") or price[0]) + n

    @flow
    def paying() -> int:
        flow.step("tag", lambda id: calls.append("tag"), id=str(flow.uuid()))
        amount = inner(1)
        flow.step(f"pay-{amount}", task(lambda: calls.append("pay"), once=True))
        return amount

    plan = Plan("p")
    plan.add("paying", paying)
    runnable = plan if is_in_graph else paying
    runnable.run(run_id="r")
    assert runnable.fork("r").status == "completed"
    assert runnable.fork("r", redo=["price"]).status == "completed"
    assert calls == ["tag", "price", "pay", "price"]
    price[0] = 7
    [request] = (fork := runnable.fork("r", redo=["inner"])).requests
    assert "Run r already started" in request.question and calls.count("pay") == 1
    portal.approve(request.id)
    assert runnable.run(run_id=fork.run_id).status == "completed"


def test_a_cut_off_payment_goes_to_a_person(portal):
    @task(once=True)
    def pay() -> str:
        raise KeyboardInterrupt

    paying = flow(lambda: pay(), name="paying")
    with pytest.raises(KeyboardInterrupt):
        paying.run(run_id="r")
    [request] = paying.run(run_id="r").requests
    assert request.kind == "unknown"
    portal.answer(request.id, "receipt")
    assert paying.run(run_id="r").output == "receipt"
