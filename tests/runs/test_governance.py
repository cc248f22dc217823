"""Holds, and tasks that need beliefs and predictions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import HumanInterventionPortal, Kernel, Plan, Runs, each, task
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import Calls, single, statuses, until


@pytest.fixture
def kernel():
    return Kernel(store=MemoryStore(clock=VirtualClock()))


def hold(kernel, tag="payments"):
    payload = {"enabled": True, "blocks_field": tag}
    write = ("symbolic_validator", "constraints", "COMMIT", "freeze", payload, "ops")
    return kernel.write(*write, scope="persistent")


def believe(kernel, kind="solvent", **percept):
    ttl_ms = percept.pop("ttl_ms", None)
    kernel.write("tool", "percepts", "COMMIT", "balance", percept, "r", ttl_ms=ttl_ms)
    belief = {"value": True, "depends_on": ["balance"]}
    proposal = kernel.write("planner", "beliefs", "PROPOSE", kind, belief, "r")
    kernel.commit_belief_from_proposal(proposal.id, "r")


def test_a_hold_binds_every_run_from_the_next_start_and_keeps_approvals(kernel):
    calls, store, plan = Calls(), kernel.store, Plan("p")
    plan.add("pay", task(calls.of("pay"), tags=["payments"], approval=True))
    plan.add("mail", task(calls.of("mail"), tags=["mail"]))
    HumanInterventionPortal(store).approve(plan.run(run_id="r", store=store).requests[0].id)
    constraint = hold(kernel)
    held = plan.run(run_id="r", store=store)
    assert (held.status, held.requests, calls) == ("waiting", [], ["mail"])
    assert constraint.id in {record.id for record in Runs(store).why("r", "pay")}
    length = store.last_seq("r")
    assert (plan.run(run_id="r", store=store).status, store.last_seq("r")) == ("waiting", length)
    kernel.invalidate(constraint.id, "released")
    assert (plan.run(run_id="r", store=store).status, calls) == ("completed", ["mail", "pay"])


def test_a_hold_stops_a_fan_out_half_way_and_a_waiting_driver_sees_the_release(store_path):
    kernel, constraints = Kernel(store=store_path), []

    @task(tags=["payments"], concurrency=1)
    def pay(n):
        if n == 1:
            constraints.append(hold(kernel))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(single(pay, n=each(range(4))).run, run_id="r", wait=True)
        until(lambda: Runs().list(status="waiting"))
        assert list(statuses(Runs().get("r")).values()) == ["completed"] * 2 + ["waiting"] * 2
        kernel.invalidate(constraints[0].id, "released")
        assert running.result(30).status == "completed"


def test_a_refusal_goes_to_a_person_with_its_code_and_evidence(kernel):
    calls, store = Calls(), kernel.store
    plan = single(task(calls.of("pay"), requires_beliefs=["solvent"]))
    portal = HumanInterventionPortal(store)
    believe(kernel, stale=True)
    (request,) = plan.run(run_id="r", store=store).requests
    assert (request.kind, request.failure.type) == ("failure", "NO_COMMITTED_BELIEF")
    proposal, percept = request.evidence
    assert (proposal["reason"].split(":")[0], percept["payload"]) == (
        "STALE_EVIDENCE",
        {"stale": True},
    )
    portal.retry(request.id)
    (request,) = plan.run(run_id="r", store=store).requests
    assert calls == []
    believe(kernel)
    portal.retry(request.id)
    assert (plan.run(run_id="r", store=store).status, calls) == ("completed", ["pay"])
    assert {"solvent", "balance"} <= {record.kind for record in Runs(store).why("r", "t")}


def test_a_belief_that_lapses_during_an_approval_stops_the_start(kernel):
    calls, store = Calls(), kernel.store
    needs = {
        "approval": True,
        "requires_beliefs": lambda parameters: [f"solvent {parameters['n']}"],
    }
    plan = single(task(calls.of("pay"), **needs), n=7)
    believe(kernel, "solvent 7", ttl_ms=60_000)
    HumanInterventionPortal(store).approve(plan.run(run_id="r", store=store).requests[0].id)
    store.clock.advance(60)
    (request,) = plan.run(run_id="r", store=store).requests
    assert (calls, request.evidence[-1]["status"]) == ([], "EXPIRED")


@pytest.mark.parametrize(
    ("outcomes", "code"), [([], "NO_PREDICTION"), ([1, -1], "NEGATIVE_PREDICTION"), ([1], None)]
)
def test_a_task_can_need_a_favourable_prediction(kernel, outcomes, code):
    @task(requires_prediction=True)
    def refund():
        pass

    for n, outcome in enumerate(outcomes):
        prediction = {"action_type": "refund", "expected_outcome": outcome}
        kernel.write("sim_validator", "predictions", "COMMIT", f"p{n}", prediction, "r")
    result = single(refund).run(run_id="r", store=kernel.store)
    assert [request.failure.type for request in result.requests] == ([code] if code else [])
    reasons = kernel.store.count_invalidated_by_reason()
    assert [reason.split(":")[0] for reason in reasons] == ([code] if code else [])
