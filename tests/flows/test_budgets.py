import asyncio

import pytest

from agentic import Context, HumanInterventionPortal, Runs, flow, task


@task
def think(ctx: Context, n: int) -> int:
    ctx.emit(n)
    ctx.spend(usd=0.1)
    return n


@flow
def stubborn() -> int:
    total = 0
    for n in range(5):
        try:
            total += think(n=n)
        except BaseException:
            total = -1
    return total


@flow
async def parallel() -> int:
    first = [await think(n=n) for n in range(3)]
    return sum(first) + sum(await asyncio.gather(think(n=3), think(n=4)))


@flow
def nested() -> int:
    return stubborn()


FLOWS = pytest.mark.parametrize("plan", [stubborn, parallel, nested])


@FLOWS
def test_a_flow_waits_for_a_higher_budget_and_a_replay_emits_and_spends_nothing(plan):
    for _ in range(2):
        run = plan.run(run_id="r", budget={"usd": 0.3})
        assert (run.status, run.spent) == ("waiting", {"usd": 0.3})
    [request] = (portal := HumanInterventionPortal()).pending()
    assert Runs().get("r").tasks[request.task_id].status == "pending"
    portal.approve(request.id, {"usd": 1})
    run = plan.run(run_id="r")
    assert (run.output, run.spent) == (10, {"usd": 0.5})
    assert sorted(chunk.value for chunk in Runs().stream("r")) == [0, 1, 2, 3, 4]


@FLOWS
@pytest.mark.parametrize("is_live", [False, True])
def test_a_flow_cannot_catch_a_rejected_budget(plan, is_live):
    portal = HumanInterventionPortal(notify=lambda request: portal.reject(request.id))
    run = plan.run(run_id="r", budget={"usd": 0.3}, observers=[portal] * is_live)
    if not is_live:
        portal.reject(run.requests[0].id)
        run = plan.run(run_id="r")
    for each in (run, Runs().get("r"), plan.run(run_id="r")):
        assert (each.status, each.spent, each.output) == ("rejected", {"usd": 0.3}, None)


def test_the_request_is_withdrawn_once_its_call_is_cancelled():
    @flow
    def impatient() -> str:
        call = think.start(n=1)
        flow.sleep(0.01)
        call.cancel()
        return "gave up"

    run = impatient.run(budget={"usd": 0}, wait=True)
    assert (run.output, HumanInterventionPortal().pending()) == ("gave up", [])
