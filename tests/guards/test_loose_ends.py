"""What outlives a run, a start or a hold."""

import asyncio
import gc

import pytest

from agentic import (
    Approval,
    Holds,
    HumanInterventionPortal,
    InputError,
    Runs,
    RunWorker,
    flow,
    task,
)
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import boom, inc, single, until


def test_the_request_that_a_cancel_opens_checks_its_answer():
    store = MemoryStore()
    portal = HumanInterventionPortal(store)

    @task(once=True, required_outputs=["cents"])
    def pay() -> dict[str, int]:
        Runs(store).cancel("r")
        [request] = portal.pending()
        for wrong in ({"cents": "many"}, {"euros": 1}):
            with pytest.raises(InputError, match="cents"):
                portal.answer(request.id, wrong)
        return {"cents": 1}

    result = single(pay).run(run_id="r", store=store)
    assert result.outputs == {"t": {"cents": 1}}


def anomalies(trace):
    return [
        phase.output["anomaly"]["type"]
        for phase in trace.phase_results
        if "anomaly" in phase.output
    ]


def test_a_failure_that_a_resume_asks_about_is_listed_once():
    store, plan = MemoryStore(), single(task(boom, once=True))
    plan.run(run_id="r", store=store, check=False)
    [request] = plan.run(run_id="r", store=store).requests
    portal = HumanInterventionPortal(store)
    assert anomalies(portal.since_anomaly(request.id)) == ["RuntimeError"]
    portal.retry(request.id)
    plan.run(run_id="r", store=store, check=False)
    assert anomalies(Runs(store).cycle_trace("r")) == ["RuntimeError"] * 2


def test_a_reminder_does_not_list_its_failure_again():
    store = MemoryStore(clock=VirtualClock())
    approval = Approval(when=lambda given: False, remind=60)
    plan = single(task(boom, approval=approval, on_failure="ask"))
    plan.run(run_id="r", store=store), store.clock.advance(61)
    [request] = plan.run(run_id="r", store=store).requests
    assert request.reminders == 1
    assert anomalies(HumanInterventionPortal(store).since_anomaly(request.id)) == ["RuntimeError"]


def test_a_note_does_not_outlast_its_hold():
    store, plan = MemoryStore(), single(task(inc, tags=["pay"]), n=1)
    runs, holds = Runs(store), Holds(store)
    holds.hold("pay", by="ops")
    assert "held by ops" in plan.run(run_id="r", store=store).tasks["t"].note
    assert "held by ops" in runs.get("r").tasks["t"].note
    holds.release("pay")
    for run in (runs.get("r"), *runs.list()):
        assert "was lifted" in run.tasks["t"].note
    assert runs.cancel("r").tasks["t"].note is None


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("where", ["task", "flow", "observer", "worker"])
def test_a_run_whose_loop_closes_gives_up_its_claim(where):
    store, loop, has_begun = MemoryStore(), asyncio.new_event_loop(), asyncio.Event()

    async def hang(*event):
        has_begun.set()
        await asyncio.Event().wait()

    async def hanging():
        await hang()

    plan = flow(hanging) if where == "flow" else single(hanging)
    if where == "worker":
        plan.submit(run_id="r", store=store)
        work = RunWorker(plan, store).arun()
    else:
        work = plan.arun(run_id="r", store=store, observers=[hang] * (where == "observer"))
    loop.set_exception_handler(lambda *told: None)
    going = loop.create_task(work)
    loop.run_until_complete(has_begun.wait())
    assert store.count_claimed(["r"])
    loop.close()
    until(lambda: not store.count_claimed(["r"]))
    going.get_coro().close()
    del going, work, loop
    gc.collect()  # What the loop left unfinished complains here, and not in a later test.
