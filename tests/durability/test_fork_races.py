"""A source and its fork, driven at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agentic import HumanInterventionPortal, Plan, RequestClosed, Runs, task, wait_for
from agentic.journal.writer import Journal
from tests.durability.faults import assert_sound


def paying(effects):
    plan = Plan("p")
    go = plan.add("go", wait_for("go"))
    plan.add("pay", task(lambda: effects.append("paid"), once=True)).after(go)
    return plan


def test_both_about_to_start_a_once_task_do_not_both_call_it(monkeypatch):
    def turn(journal, starts=(), idle=None):
        if starts:
            both_have_looked.wait(30)
        return original(journal, starts, idle)

    effects, original, both_have_looked = [], Journal.turn, threading.Barrier(2)
    plan, runs = paying(effects), Runs()
    plan.run(run_id="source")
    plan.fork("source", redo=[], run_id="fork")
    for id in ("source", "fork"):
        runs.send(id, "go", None)
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Journal, "turn", turn)
        results = list(pool.map(lambda id: plan.run(run_id=id), ("source", "fork")))
    requests = [request for result in results for request in result.requests]
    assert (len(effects), len(requests)) in [(1, 1), (0, 2)]

    assert requests[0].kind == "approval" and "at the same moment" in requests[0].question
    portal = HumanInterventionPortal(runs.store)
    with suppress(RequestClosed):  # if the other start was still running when it opened
        portal.approve(requests[0].id)
    for again in portal.pending(requests[0].run_id):
        portal.approve(again.id)
    assert plan.run(run_id=requests[0].run_id).status == "completed"
    assert len(effects) + len(requests) == 3
    assert_sound(runs.store, requests[0].run_id)


@pytest.mark.parametrize("order", [("source", "second"), ("second", "source")])
def test_a_source_and_its_forks_fork_see_each_other(order):
    effects = []
    plan, runs = paying(effects), Runs()
    plan.run(run_id="source")
    plan.fork("source", redo=[], run_id="first")
    plan.fork("first", redo=[], run_id="second")
    for id in order:
        runs.send(id, "go", None)
    assert [plan.run(run_id=id).status for id in order] == ["completed", "waiting"]
    assert effects == ["paid"]
