"""Fail the Nth store write, before and after its commit, for every N; then resume."""

import asyncio
from collections import Counter, defaultdict
from itertools import count

import pytest

from agentic import (
    Approval,
    Context,
    HumanInterventionPortal,
    Plan,
    Rejected,
    Runs,
    ask,
    carry,
    choose,
    each,
    flow,
    secret,
    sleep,
    task,
    wait_for,
)
from agentic.engine.flows import async_function
from agentic.testing import VirtualClock
from tests.durability.faults import FaultySqlite, Injected, Inline, assert_sound
from tests.support import boom, echo, inc, statuses

SHARDS = 4


def build(effects, started):
    def pay(ctx: Context, amount: int) -> int:
        effects[ctx.task_id].append(amount)
        return amount

    def flaky(ctx: Context) -> int:
        if ctx.feedback is None:
            raise OSError("down")
        return 3

    def noted(ctx: Context, n: int) -> int:
        started[ctx.task_id] += 1
        return n + 1

    inner = Plan("inner")
    first = inner.add("first", noted, n=inner.input["n"])
    inner.add("pay", task(pay, once=True), amount=first.output)

    plan = Plan("everything")
    add = plan.add
    balance = add("balance", task(inc, ttl=10), n=plan.input["n"])
    retried = add("retried", task(flaky, retries=1, retry_wait=30, verify=lambda n: n == 3))
    add("spare", task(boom, fallback=lambda: "spare"))
    fan = add("fan", inner, n=each([1, 2]))
    add("loop", noted, n=carry(0)).until(lambda n: n == 2, limit=3)
    off = add("off", inc, n=0).when(plan.input["off"])
    add("large", echo, value=[add("text", lambda: "x" * 500).output, off.output.default(0)])
    add("cleanup", echo, value=add("broken", task(boom, on_failure="continue")).outcome["status"])
    add("escalated", task(boom, on_failure="ask"))
    add("refused", task(pay, approval=True), amount=1)
    add("edited", task(pay, approval=Approval(count=2)), amount=balance.output).after(fan)
    add("question", ask("How many?", schema=int)).after(add("nap", sleep(60)))
    add("event", wait_for("paid", schema=int)).after(retried)
    add("tool", choose(plan.input["tool"], {"pay": task(pay, once=True)}), arguments={"amount": 7})
    add("key", lambda key: len(key), key=secret("PATH"))
    return plan


def build_flow(effects, started):
    @task(once=True)
    def pay(ctx: Context, amount: int) -> int:
        effects[ctx.task_id].append(amount)
        return amount

    def noted(ctx: Context, n: int) -> int:
        started[ctx.task_id] += 1
        return n + 1

    @flow
    async def inner(n: int) -> list[int]:
        first = await flow.step("first", noted, n=n)
        return await asyncio.gather(pay(first), flow.step("second", noted, n=first))

    @flow
    def everything(n: int, off: bool, tool: str) -> list:
        seen, id = [inner(1)], flow.uuid()
        flow.step("tag", lambda id: None, id=str(id))
        try:
            flow.step("broken", boom)
        except RuntimeError as error:
            seen.append(str(error))
        try:
            flow.step("refused", pay.with_options(approval=True), amount=1)
        except Rejected:
            seen.append(flow.patched("later"))
        seen.append(flow.first(flow.sleep.start(60), flow.wait_for.start("never")).id)
        edited = flow.step.start("edited", pay.with_options(approval=True), amount=n)
        seen += [flow.ask("How many?", schema=int), flow.wait_for("paid"), edited.result()]
        return seen

    return everything


def decide(portal, request, effects):
    id, done = request.id, effects[request.task_id]
    if request.kind == "unknown":
        # As a person would: look at what really happened.
        portal.answer(id, done[0]) if done else portal.retry(id)
    elif request.task_id == "refused":
        portal.reject(id)
    elif request.kind == "approval":
        portal.approve(id, {"amount": 40}, by=f"desk {len(request.approvals)}")
    else:
        portal.answer(id, 9)


def play(path, fail_at, build=build):
    effects, started, clock = defaultdict(list), Counter(), VirtualClock()
    plan, inputs = build(effects, started), {"n": 41, "off": False, "tool": "pay"}
    store = FaultySqlite(path, clock=clock)
    store.arm(fail_at)
    was_hit = False
    for _ in range(20):
        try:
            result = plan.run(inputs, run_id="r", store=store, executor=Inline())
            if result.status != "waiting":
                break
            Runs(store).send("r", "paid", 5, key="once")
            for request in result.requests:
                decide(HumanInterventionPortal(store), request, effects)
            clock.ms += 60_000
        except Injected:
            was_hit = True
            store.close()
            store = FaultySqlite(path, clock=clock)
    with store:
        assert_sound(store, "r")
        completions = Counter(
            event.task_id for event in Runs(store).events("r") if event.type == "output_available"
        )
    assert {id for id, times in completions.items() if times > 1} <= {"balance"}
    assert max(started.values()) <= 2
    paid = {id: amounts for id, amounts in effects.items() if amounts}
    return was_hit, (result.status, result.output, statuses(result), paid)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_fault_ends_as_the_undisturbed_run_does(tmp_path, shard):
    _, expected = play(tmp_path / "calm.db", None)
    assert expected[0] == "rejected"
    assert expected[3] == {"fan[0]/pay": [2], "fan[1]/pay": [3], "edited": [40], "tool": [7]}
    assert_every_fault_ends_so(expected, tmp_path, shard, build)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_and_so_does_every_fault_in_a_flow(tmp_path, shard, monkeypatch):
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.05)
    _, expected = play(tmp_path / "calm.db", None, build_flow)
    assert expected[:2] == ("completed", [[2, 3], "boom", True, "sleep", 9, 5, 40])
    assert expected[3] == {"inner/pay": [2], "edited": [40]}
    assert_every_fault_ends_so(expected, tmp_path, shard, build_flow)


def assert_every_fault_ends_so(expected, tmp_path, shard, build):
    for n in count(shard + 1, SHARDS):
        was_hit, found = play(tmp_path / f"{n}.db", n, build)
        assert found == expected, f"fault {n}"
        if not was_hit:
            break
    assert n > 50
