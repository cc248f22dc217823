import asyncio
import json
import os
import shlex
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from agentic import (
    Approval,
    HumanInterventionPortal,
    InputError,
    NotFound,
    Plan,
    PlanChanged,
    RunFailed,
    Runs,
    TaskPlanner,
    task,
)
from agentic.planner import Reply
from agentic.planner.handover import Handover
from agentic.stores import MemoryStore, open_store
from agentic.testing import VirtualClock
from tests.planner.shop import GOAL, TASKS, Scripted, calls, ping, refund, step
from tests.support import python_path

REFUNDED = [("fetch", "A-17"), ("pay", "A-17", 40, "none")]


@pytest.fixture
def store(tmp_path):
    calls.clear()
    opened = open_store(tmp_path / "runs.db")
    yield opened
    opened.close()


@pytest.fixture
def portal(store):
    return HumanInterventionPortal(store)


@pytest.fixture
def go(store):
    """Each call has a new planner, whose model fails if it is asked more than it was told."""

    def go(*replies, run_id="r", **options):
        planner = TaskPlanner(TASKS, Scripted(*replies))
        return planner.run(GOAL, run_id=run_id, store=store, **options)

    return go


def test_it_waits_for_approval_and_then_runs_once(go, portal, store):
    waiting = go(Reply(refund(), tokens=7))
    (request,) = portal.pending()
    assert (waiting.status, request.kind, waiting.tasks["draft"].tokens) == (
        "waiting",
        "approval",
        7,
    )
    assert set(request.parameters) == {"goal", "document", "inputs"}
    assert go().status == "waiting" and not calls and store.get_run("r") is None
    portal.approve(request.id, by="finance")
    assert go(run_id=waiting.run_id).outputs["pay"] == "paid"
    assert go().status == "completed" and calls == REFUNDED


def test_an_approved_run_waits_for_its_resume_and_is_not_stuck(go, portal, store):
    waiting = go(Reply(refund()))
    assert Runs(store).get(waiting.run_id).waits_for is None
    portal.approve(waiting.requests[0].id)
    approved = Runs(store).get(waiting.run_id)
    assert approved.stuck is None and "planner.run" in approved.waits_for


def test_why_reaches_the_proposal_and_the_approver(go, portal, store):
    portal.approve(go({"steps": [step("ping")]}).requests[0].id, by="finance")
    go()
    records = Runs(store).why("r", "ping")
    (proposal,) = [record for record in records if record.slot == "plans"]
    assert (proposal.mode, proposal.prov.writer_id) == ("PROPOSE", "planner")
    assert list(proposal.payload["document"]["steps"]) == ["ping"]
    assert any(r.payload.get("decision", {}).get("by") == "finance" for r in records)


def test_nothing_gets_around_an_open_or_rejected_request(go, portal, store):
    request = go(refund()).requests[0]
    with pytest.raises(InputError, match="approve"):
        go(approve=False)
    assert go(approve=Approval(when=lambda parameters: False)).status == "waiting"
    portal.reject(request.id)
    assert go().status == "rejected"
    assert not calls and store.get_run("r") is None


def test_an_edit_is_what_runs(go, portal):
    portal.approve(go(refund()).requests[0].id, {"inputs": {"order_id": "B-2"}})
    assert go().inputs == {"order_id": "B-2"}
    assert calls == [("fetch", "B-2"), ("pay", "B-2", 40, "none")]


def document(**only):
    return {"document": {"name": "planned", "steps": {"s": only}}}


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (document(**step("fetch", order_id={"$secret": "HOME"})), "secret"),
        (document(task="ping", options={"retries": 1}), "untrusted"),
        (document(task="other"), "no task"),
        ({"inputs": {"order_id": [1]}}, "order_id"),
        ({"inputs": {}}, "missing"),
        ({"goal": "Another"}, "cannot change"),
    ],
)
def test_a_bad_edit_is_asked_again_and_can_be_mended(go, portal, edit, told):
    first = go(refund()).requests[0]
    portal.approve(first.id, edit)
    (second,) = go().requests
    assert told in second.failure.message and not calls
    portal.approve(second.id, first.parameters)
    assert go().status == "completed" and calls == REFUNDED


def test_the_plans_own_approvals_still_ask(go, portal):
    portal.approve(go(refund(500)).requests[0].id)
    (request,) = go().requests
    assert (request.run_id, request.task_id, calls) == ("r", "pay", REFUNDED[:1])
    portal.approve(request.id)
    assert go().status == "completed"


def test_two_approvers_and_an_observer_that_approves(go, portal):
    def approve(request):
        portal.approve(request.id, by="finance")
        assert not calls
        portal.approve(request.id, by="on-call")

    observers = iter([HumanInterventionPortal(notify=approve)])
    assert go(refund(), approve=Approval(count=2), observers=observers).status == "completed"


def test_a_stop_between_the_two_runs_loses_nothing(go, portal, monkeypatch):
    portal.approve(go(refund()).requests[0].id)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Handover, "start", lambda *args: 1 / 0)
        go()
    assert go().status == "completed" and calls == REFUNDED


def test_a_failed_draft_fails_the_run_and_a_resume_drafts_again(go):
    with pytest.raises(RunFailed, match="no valid plan"):
        go("no", "no", "no")
    assert go(refund()).status == "waiting"


def test_another_runs_id_is_refused_and_an_approval_is_spent_once(go, store):
    other = Plan("planned")
    other.add("ping", ping)
    other.run(run_id="taken", store=store)
    with pytest.raises(InputError, match="no planner's"):
        go(run_id="taken")
    go(refund(), approve=False)
    with pytest.raises(PlanChanged):
        other.run(run_id="r:plan", store=store)
    store.delete_trace("r")
    with pytest.raises(NotFound, match="pruned"):
        go()
    assert calls == REFUNDED


def test_a_waiting_run_outlives_the_prune_of_its_planning_run(store, portal):
    @task(approval=True)
    def wire() -> str:
        return "sent"

    planner = TaskPlanner([wire], Scripted({"steps": [{"task": "wire", "with": {}}]}))
    [request] = planner.run(GOAL, run_id="r", store=store, approve=False).requests
    assert Runs(store).prune(0) == 1
    portal.approve(request.id)
    with pytest.raises(InputError, match="another goal"):
        planner.run("Something else", run_id="r", store=store)
    assert planner.run(GOAL, run_id="r", store=store).outputs["wire"] == "sent"


def test_a_note_brings_a_new_draft_until_the_redrafts_are_spent(store, portal):
    model = Scripted(refund(90), refund(80), refund(70))
    planner = TaskPlanner(TASKS, model)
    run = planner.run(GOAL, run_id="r", store=store)
    for id, note in (("r:plan", "Too much"), ("r:plan:2", "Still high"), ("r:plan:3", "No")):
        assert (run.run_id, run.status) == (id, "waiting")
        portal.reject(run.requests[0].id, note=note)
        run = planner.run(GOAL, run_id=id, store=store)
    assert (run.run_id, run.status, calls) == ("r:plan:3", "rejected", [])
    asked = model.prompts[2].messages[-1]["content"]
    assert all(told in asked for told in (GOAL, "= 90", "Too much", "= 80", "Still high"))


def test_a_redraft_runs_once_whichever_planning_runs_are_pruned(go, portal, store):
    portal.reject(go(refund(90)).requests[0].id, note="Only its total")
    [request] = go(refund()).requests
    Runs(store).prune(0)
    assert store.get_run("r:plan") is None and go().requests == [request]
    portal.approve(request.id)
    assert go().status == "completed"
    store.delete_trace("r:plan:2")
    assert go().status == "completed" and calls == REFUNDED


def test_a_redraft_goes_to_the_same_people_whatever_the_resume_says(go, portal):
    [first] = go(refund(), approve=Approval(count=2, to="finance", not_by="clerk")).requests
    portal.reject(first.id, by="finance", note="Again")
    [second] = go(refund(), approve=Approval(when=lambda parameters: False)).requests
    assert (second.count, second.to, second.not_by, calls) == (2, ["finance"], ["clerk"], [])


def test_silence_never_approves_a_redraft():
    clock = VirtualClock()
    store, approve = MemoryStore(clock), Approval(expires=60, on_expiry="approve")
    planner = TaskPlanner(TASKS, Scripted(refund(), refund()))
    go = partial(planner.run, GOAL, run_id="r", store=store, approve=approve)
    HumanInterventionPortal(store).reject(go().requests[0].id, note="Again")
    assert go().status == "waiting"
    clock.advance(61)
    assert (go().status, go().run_id) == ("rejected", "r:plan:2")


def test_a_proposal_is_redrafted_with_no_store():
    model = Scripted(refund(90), refund())
    planner = TaskPlanner(TASKS, model)
    first = planner.plan(GOAL)
    assert "step 1's total" in str(planner.plan(GOAL, rejected=[(first, "Too much")]))
    assert f"{first}\nTheir note: Too much" in model.prompts[1].messages[-1]["content"]
    with pytest.raises(InputError, match="pairs"):
        planner.plan(GOAL, rejected=(first, "Too much"))


def test_the_async_form_uses_the_callers_loop_and_shares_its_runs(go, portal, store):
    async def main():
        loop = asyncio.get_running_loop()

        async def model(prompt):
            assert asyncio.get_running_loop() is loop
            return refund()

        def blocking(prompt):
            assert threading.current_thread() is not threading.main_thread()
            return refund()

        for each in (model, blocking):
            assert (await TaskPlanner(TASKS, each).aplan(GOAL)).inputs == {"order_id": "A-17"}
        planner = TaskPlanner(TASKS, model)
        portal.reject(go(refund(90)).requests[0].id, note="Too much")
        [request] = (await planner.arun(GOAL, run_id="r", store=store)).requests
        assert go().requests == [request]
        portal.approve(request.id)
        return await planner.arun(GOAL, run_id="r", store=store)

    assert asyncio.run(main()).status == "completed" and calls == REFUNDED


def test_a_cancelled_arun_stops_the_model_and_can_be_resumed(go, store):
    async def main():
        asked, stopped = asyncio.Event(), asyncio.Event()

        async def model(prompt):
            asked.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        running = asyncio.create_task(TaskPlanner(TASKS, model).arun(GOAL, run_id="r", store=store))
        await asked.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await stopped.wait()

    asyncio.run(main())
    assert go(refund()).status == "waiting"


@pytest.fixture
def command(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENTIC_STORE", raising=False)
    monkeypatch.setenv("PYTHONPATH", python_path(Path(__file__).parents[2]))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    server.says(refund())
    return ["agentic", "plan", GOAL, "--tasks", "tests.planner.shop", "--model", "m"]


def shell(words, code):
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == code, done.stdout + done.stderr
    assert "sk-test-key" not in done.stdout + done.stderr
    return done.stdout


def test_the_printed_commands_finish_the_job(command, server, tmp_path):
    shown = shell([*command, "--base-url", server.url, "--out", "plan.json"], 3)
    lines = [line.strip() for line in shown.splitlines()]
    approve, _, resume = [shlex.split(line) for line in lines if line.startswith("agentic ")]
    assert "A-17" in shown and "fetch.total" in shown
    shell(approve, 0)
    assert json.loads(shell([*resume, "--json"], 0))["outputs"]["pay"] == "paid"
    assert len(server.requests) == 1
    assert not any(b"sk-test-key" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    assert Plan.load("plan.json", TASKS).run(store="other.db").outputs["pay"] == "paid"


def test_the_command_redrafts_from_a_note(command, server, tmp_path):
    command += ["--run-id", "r", "--out", "plan.json"]
    lines = [line.strip() for line in shell(command, 3).splitlines()]
    reject = next(shlex.split(line) for line in lines if line.startswith("agentic reject"))
    shell([*reject[:3], "--note", "Pay 30 only"], 0)
    server.says(refund(30))
    assert "amount = 30) [once; may ask" in shell([*command, "--redrafts", "1"], 3)
    assert "Pay 30 only" in server.requests[1][2]["messages"][-1]["content"]
    assert "input.amount" in (tmp_path / "plan.json").read_text()


def test_a_terminal_asks(command):
    pexpect = pytest.importorskip("pexpect")
    with pexpect.spawn(command[0], command[1:], encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("(Enter: later): ")
        terminal.sendline("a")
        terminal.expect('pay = "paid"')
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


def test_wait_survives_a_kill_and_picks_up_the_approval(command, server, tmp_path):
    command += ["--run-id", "r", "--wait", "--store", "runs.db"]
    portal = HumanInterventionPortal(tmp_path / "runs.db")
    for is_killed in (True, False):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if "is waiting..." in line)
            if is_killed:
                process.kill()
            else:
                portal.approve(portal.pending()[0].id)
                assert 'pay = "paid"' in process.stdout.read()
    portal.store.close()
    assert (process.returncode, len(server.requests)) == (0, 1)


def test_the_first_calls_options_reach_the_plans_run_through_a_crash_and_a_redraft():
    def crashing(prompt):
        raise KeyboardInterrupt

    def go(model=lambda prompt: {"steps": [step("ping")]}, **options):
        store.clock.advance(10)
        return TaskPlanner(TASKS, model).run(GOAL, run_id="r", store=store, **options)

    portal = HumanInterventionPortal(store := MemoryStore(clock=VirtualClock()))
    with pytest.raises(KeyboardInterrupt):
        go(crashing, labels={"a": "b"}, deadline=100, budget={"usd": 2}, user_context={"u": 1})
    portal.reject((first := go()).requests[0].id, note="Again")
    portal.approve(go().requests[0].id)
    done = go()
    assert (done.status, done.budget, first.deadline is None) == ("completed", {"usd": 2}, False)
    assert done.tasks["ping"].input["context"]["user_context"] == {"u": 1}
    assert [run.deadline for run in Runs(store).list(labels={"a": "b"})] == [first.deadline] * 3


def test_a_plan_that_is_approved_after_its_deadline_does_not_run():
    store = MemoryStore(clock=VirtualClock())
    go = partial(TaskPlanner(TASKS, Scripted(refund())).run, GOAL, run_id="r", store=store)
    request = go(deadline=60).requests[0]
    calls.clear()
    store.clock.advance(61)
    HumanInterventionPortal(store).approve(request.id)
    assert (go().status, calls) == ("cancelled", [])
