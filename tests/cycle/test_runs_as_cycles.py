import json
from dataclasses import asdict

import pytest

from agentic import HumanInterventionPortal, Kernel, NotFound, Plan, Runs, each, task
from agentic.cycle import CycleHistory, SinceAnomalyPruner, WhereExpectationFiredPruner
from agentic.stores import MemoryStore
from tests.support import boom, echo, single


def names(trace):
    return [phase.phase_name for phase in trace.phase_results]


def test_history_and_pruners_work_on_real_runs():
    store, plan, history = MemoryStore(), Plan("p"), CycleHistory()
    read = plan.add("read", echo, value=plan.input["n"])
    plan.add("check", task(echo, verify=lambda n: n > 0), value=read.output)
    for id, n in (("good", 1), ("bad", -1)):
        plan.run({"n": n}, run_id=id, store=store, check=False)
        history.add(Runs(store).cycle_trace(id))
    bad, good = history.get_latest(), history.get_n_prev_cycle(1)
    assert names(good) == [
        "run:inputs",
        "read:start",
        "read",
        "check:start",
        "check:check",
        "check",
    ]
    assert (good.achieved_goals, bad.achieved_goals) == (["read", "check"], ["read"])
    assert good.started_at <= good.finalized_at
    assert [o["output"] for o in history.get_phase_output_across_cycles("read", 5)] == [-1, 1]
    assert [names(SinceAnomalyPruner().prune(t)) for t in (good, bad)] == [[], ["check"]]
    assert names(WhereExpectationFiredPruner().prune(good)) == ["check:check"]
    assert bad.get_phase_output("check")["expectation_violations"][0]["ok"] is False
    with pytest.raises(NotFound):
        Runs(store).cycle_trace("none")


def test_refusals_are_anomalies():
    kernel = Kernel()
    belief = kernel.write("planner", "beliefs", "PROPOSE", "ok", {"depends_on": ["x"]}, "r")
    kernel.commit_belief_from_proposal(belief.id, "r")
    single(task(echo, requires_beliefs=["ok"]), value=1).run(run_id="r", store=kernel.store)
    trace = Runs(kernel.store).cycle_trace("r")
    found = [p.output["anomaly"]["type"] for p in trace.phase_results if "anomaly" in p.output]
    assert (found, trace.finalized_at) == (["MISSING_EVIDENCE", "NO_COMMITTED_BELIEF"], None)


def failing_late(items, store):
    def loud():
        raise ValueError("x" * 10_000)

    plan = Plan("p")
    early = plan.add("early", task(loud, on_failure="continue"))
    middle = plan.add(
        "middle", lambda n, after: "y" * 500, n=each(range(items)), after=early.outcome
    )
    plan.add("late", task(boom, on_failure="ask")).after(middle)
    return plan, plan.run(run_id="r", store=store).requests[0]


@pytest.mark.parametrize("items", [1, 4, 5, 6, 300])
def test_a_request_shows_both_ends_of_the_slice_since_the_first_anomaly(items):
    store = MemoryStore()
    plan, request = failing_late(items, store)
    portal = HumanInterventionPortal(store)
    whole = names(SinceAnomalyPruner(first=True).prune(Runs(store).cycle_trace("r")))
    shown = portal.since_anomaly(request.id)
    assert names(shown) == whole[:4] + whole[4:][-8:]
    assert (whole[0], whole[-1], shown.is_from_first) == ("early", "late:anomaly", True)
    assert shown.left_out == max(0, len(whole) - 12)
    assert len(json.dumps(asdict(shown), default=str)) < 4000
    portal.retry(request.id)
    plan.run(run_id="r", store=store)
    assert portal.since_anomaly(request.id) == shown


def test_a_bounded_search_reads_no_more_and_says_so(monkeypatch):
    store, read = MemoryStore(), []
    _, request = failing_late(300, store)
    real = store.read
    monkeypatch.setattr(store, "read", lambda *a: read.extend(found := real(*a)) or found)
    shown = HumanInterventionPortal(store).since_anomaly(request.id, search=50)
    assert (names(shown), shown.is_from_first, len(read)) == (["late:anomaly"], False, 50)
