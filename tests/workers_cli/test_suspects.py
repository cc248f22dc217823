"""One run that kills its worker, and a clock that is set back."""

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, RunWorker, ask, sleep, task
from agentic.clock import ManualClock
from agentic.stores import MemoryStore
from tests.support import inc, run_script, script, single, until

WORKER = """
    import os, sys, time
    from agentic import Plan, RunWorker

    def fatal(n, where):
        if n == 3 and where == sys.argv[1]:
            time.sleep(0.1)
            os._exit(9)
        return n

    def work(n):
        fatal(n, "task")
        time.sleep(0.15)

    plan = Plan("p")
    plan.add("work", work, n=plan.input["n"].apply(lambda n: fatal(n, "apply")))
    for n in range(5):
        plan.submit({"n": n}, run_id=str(n))
    print(RunWorker(plan).run_until_idle())
"""


@pytest.mark.parametrize("where", ["task", "apply"])
def test_only_the_run_that_kills_the_worker_fails(tmp_path, where):
    lives = [run_script(script(tmp_path, WORKER), where) for _ in range(4)]
    assert [life.returncode for life in lives] == [9, 9, 9, 0]
    statuses = {run.run_id: run.status for run in Runs().list()}
    assert statuses == dict.fromkeys("0124", "completed") | {"3": "failed"}
    assert ("set aside" in lives[3].stdout) == (where == "apply")
    assert Runs().verify("3").ok


def test_an_undo_is_tried_again_however_many_workers_died_on_it():
    store, undone = MemoryStore(clock := ManualClock(10**10)), []
    plan = Plan("trip")
    plan.add("go", ask("Go?")).after(
        plan.add("book", task(lambda: 1, undo=lambda output: undone.append(output)))
    )
    plan.run(run_id="r", store=store)
    Runs(store).cancel("r")
    store.put_summary("r", "taken", {"seq": store.last_seq("r"), "times": 4})
    assert "set aside" in str(RunWorker(plan, store).run_until_idle()["r"])
    clock.ms += 3_999
    assert (RunWorker(plan, store).run_until_idle(), undone) == ({}, [])
    clock.ms += 1
    RunWorker(plan, store).run_until_idle()
    assert (Runs(store).get("r").status, undone) == ("cancelled", [1])


@pytest.mark.parametrize("is_working", [False, True])
def test_runs_that_were_due_are_taken_up_after_the_clock_is_set_back(is_working):
    store = MemoryStore(clock := ManualClock(10**10))
    queued, asking, timed = single(inc, n=1), Plan("asking"), Plan("timed")
    asking.add("t", ask("Go?")), timed.add("t", sleep(60))
    [request] = asking.run(run_id="answered", store=store).requests
    timed.run(run_id="timed", store=store)
    worker = RunWorker([queued, asking, timed], store)
    with store.transaction("t"):
        clock.ms += 5
        queued.submit(run_id="queued", store=store)
        HumanInterventionPortal(store).answer(request.id, True)
        clock.ms -= 3_600_000
    if is_working:
        with worker:
            until(lambda: len(store.list_runs("completed")) == 2)
    else:
        worker.run_until_idle()
    assert {row.run_id for row in store.list_runs("completed")} == {"queued", "answered"}
