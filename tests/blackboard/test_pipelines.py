import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic.blackboard import Kernel

PIPELINES = [
    ("beliefs", Kernel.commit_belief_from_proposal, "INVALID_PROPOSAL"),
    ("plans", Kernel.validate_plan, "INVALID_PLAN_PROPOSAL"),
    ("predictions", Kernel.commit_prediction, "INVALID_PREDICTION_PROPOSAL"),
    ("actions", Kernel.commit_action_from_proposal, "INVALID_ACTION_PROPOSAL"),
]


@pytest.mark.parametrize(("slot", "settle", "code"), PIPELINES)
def test_only_an_open_proposal_of_that_slot_and_trace_settles(board, slot, settle, code):
    settled = board.propose(slot, "k", {})
    assert settle(board.kernel, settled, "t")[0]
    if slot == "plans":
        assert board.store.get(settled).status == "ACTIVE"
        board.kernel.invalidate(settled, "done")
    wrong = [
        settled,
        "nonsense",
        f"{slot}:t:2" if slot != "plans" else "plans:t:99",
        board.propose(slot, "k", {}, "other"),
        board.propose(slot, "k", {}, ttl_ms=0),
        board.propose("actions" if slot == "plans" else "plans", "k", {}),
    ]
    before = board.store.feed(None, 99)
    assert {settle(board.kernel, each, "t") for each in wrong} == {(False, code)}
    assert board.store.feed(None, 99) == before


@pytest.mark.parametrize(
    ("percepts", "code"),
    [
        ([({}, None)], "COMMITTED"),
        ([({"stale": 0, "conflict": ""}, 0.5)], "COMMITTED"),
        ([({"stale": 1}, 1)], "STALE_EVIDENCE"),
        ([({"conflict": 1}, None)], "UNRESOLVED_CONFLICT"),
        ([({"conflict": True}, 0.69)], "UNRESOLVED_CONFLICT"),
        ([({"conflict": True}, 0.7)], "COMMITTED"),
        ([({"conflict": True}, 0.9), ({"stale": True}, 0.9)], "STALE_EVIDENCE"),
        ([({"conflict": True}, 0.9), ({"conflict": True}, 0.6)], "UNRESOLVED_CONFLICT"),
        ([({}, 0.1), ({"stale": True}, 0.9)], "STALE_EVIDENCE"),
        ([({}, 0.9), ({}, 0)], "LOW_CONFIDENCE"),
    ],
)
def test_belief_checks(board, percepts, code):
    kinds = [
        board.percept(f"p{n}", payload, confidence=confidence).kind
        for n, (payload, confidence) in enumerate(percepts)
    ]
    assert board.believe(*kinds) == code
    passed = code == "COMMITTED"
    proposal = board.store.get("beliefs:t:1")
    assert proposal.status == "INVALIDATED"
    assert proposal.reason.startswith("SUPERSEDED_BY_COMMIT" if passed else code)
    assert bool(board.view("beliefs")) == bool(board.view("evidence")) == passed


def test_confidence_is_the_current_records(board):
    board.percept(confidence=0.9)
    board.percept(confidence=0.1)
    assert board.believe("p") == "LOW_CONFIDENCE"


def test_another_traces_percept_is_no_evidence(board):
    board.percept(trace="u", scope="persistent")
    assert board.believe("p") == "MISSING_EVIDENCE"


@pytest.mark.parametrize(("confidence", "extra"), [(None, []), (0.8, ["confidence"])])
def test_a_belief_commit_and_its_evidence(board, confidence, extra):
    percept = board.percept(confidence=confidence)
    board.believe("p", input_refs=[percept.id], confidence=0.6, ttl_ms=9, scope="persistent")
    belief, evidence = board.store.get("beliefs:t:2"), board.store.get("evidence:t:1")
    assert (belief.mode, belief.scope, belief.prov.writer_id) == ("COMMIT", "episode", "kernel")
    assert (belief.prov.input_refs, belief.prov.confidence) == ([percept.id], 0.6)
    assert (belief.evidence_refs, evidence.kind) == ([evidence.id], "validation_b")
    checks = ["existence", "staleness", "conflict", *extra]
    assert evidence.payload == {"belief": "b", "result": "pass", "checks": checks}
    board.clock.ms += 9
    assert board.view("beliefs") == {}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda board: setattr(board.clock, "ms", board.clock.ms + 10),
        lambda board: board.kernel.invalidate("percepts:t:1", "wrong"),
        lambda board: board.percept(payload={"stale": True}),
        lambda board: board.percept(payload={"conflict": True}),
        lambda board: board.percept(confidence=0.1),
    ],
)
def test_a_belief_lapses_with_its_percept_and_stays_lapsed(board, spoil):
    board.percept(ttl_ms=10)
    board.believe("p")
    spoil(board)
    for _ in range(2):
        assert board.view("beliefs") == {}
        assert board.act(requires_beliefs=["b"]) == "NO_COMMITTED_BELIEF"
        assert board.plan({"requires_beliefs": ["b"]}) == "PLAN_MISSING_BELIEF"
        board.percept()
    assert board.believe("p") == board.act(requires_beliefs=["b"]) == "COMMITTED"


def test_a_belief_outlives_a_sound_replacement(board):
    board.percept(ttl_ms=10)
    board.believe("p")
    board.percept(confidence=0.9)
    board.clock.ms += 10
    assert board.act(requires_beliefs=["b"]) == "COMMITTED"


def test_plans_and_actions_need_true_beliefs(board):
    board.propose("beliefs", "b", {"value": True})
    assert board.act(requires_beliefs=["b"]) == "NO_COMMITTED_BELIEF"
    assert board.act(requires_beliefs=["_proposals"]) == "NO_COMMITTED_BELIEF"
    board.believe(value=0)
    board.constraint()
    assert board.act(requires_beliefs=["b"], big=1) == "BELIEF_NOT_SATISFIED"
    assert board.plan("note", {"requires_beliefs": ["b"]}) == "PLAN_BELIEF_NOT_SATISFIED"
    board.believe()
    assert board.plan({"requires_beliefs": ["b"]}, {"big": 1}) == "PLAN_CAP_BLOCKED"
    assert board.plan({"requires_beliefs": ["b"], "big": 0}) == "PLAN_FEASIBLE"
    assert len(board.view("plans")["_proposals"]) == 1


def test_a_prediction_needs_a_committed_belief_of_any_value(board):
    def predict():
        proposal = board.propose("predictions", "gain", {"requires_beliefs": ["b"]})
        return board.kernel.commit_prediction(proposal, "t")

    assert predict() == (False, "PREDICTION_MISSING_BELIEF")
    board.believe(value=False)
    assert predict() == (True, "COMMITTED")


@pytest.mark.parametrize("bad", [{"expected_outcome": v} for v in (-1, "1", None, True)] + [{}])
def test_all_matching_predictions_must_be_numbers_from_zero(board, bad):
    board.predict("other", action_type="refund", expected_outcome=-1)
    assert board.act(predicted=True) == "NO_PREDICTION"
    assert board.act(predicted=True, type="refund") == "NEGATIVE_PREDICTION"
    board.predict("first", **bad)
    board.predict("second", expected_outcome=1)
    assert board.act(predicted=True) == "NEGATIVE_PREDICTION"
    assert board.act() == "COMMITTED"
    board.predict("first", expected_outcome=0)
    assert board.act(predicted=True) == "COMMITTED"


def test_an_episode_constraint_binds_its_trace_until_it_ends(board):
    board.constraint(ttl_ms=5)
    assert (board.act(big=1), board.act("u", big=1)) == ("CAP_BLOCKED", "COMMITTED")
    assert board.kernel.constraints_in_force() == []
    board.clock.ms += 5
    assert board.act(big=1) == "COMMITTED"


@pytest.mark.parametrize("how", ["replaced", "invalidated"])
def test_a_persistent_constraint_binds_all_until_lifted_for_all(board, how):
    held = board.constraint(trace="a", scope="persistent")
    for trace in "ab":
        board.constraint(enabled=False, trace=trace)
        assert board.act(trace, big=True) == "CAP_BLOCKED"
        assert board.plan({"big": True}, trace=trace) == "PLAN_CAP_BLOCKED"
        assert board.kernel.constraints_in_force(trace) == [held]
    other = Kernel(store=getattr(board.store, "path", board.store))
    if how == "replaced":
        lifted = {"enabled": False}
        other.write(
            "symbolic_validator", "constraints", "COMMIT", "cap", lifted, "c", scope="persistent"
        )
    else:
        other.invalidate(held.id, "lifted")
    assert board.act("a", big=True) == board.act("b", big=True) == "COMMITTED"


def test_a_lifting_that_is_rolled_back_lifts_nothing(board):
    held = board.constraint(scope="persistent")
    with pytest.raises(KeyError), board.store.transaction("t"):
        board.kernel.invalidate(held.id, "lifted")
        assert board.act(big=True) == "COMMITTED"
        raise KeyError
    board.constraint("unrelated", enabled=False)
    assert board.act(big=True) == "CAP_BLOCKED"


def test_of_two_racing_kernels_one_commits(board):
    kernels = [Kernel(store=getattr(board.store, "path", board.store)) for _ in range(2)]
    together = threading.Barrier(2)

    def settle(kernel, proposal):
        together.wait()
        return kernel.commit_action_from_proposal(proposal, "t")[1]

    with ThreadPoolExecutor(2) as threads:
        for _ in range(15):
            codes = threads.map(settle, kernels, [board.propose("actions", "pay", {})] * 2)
            assert sorted(codes) == ["COMMITTED", "INVALID_ACTION_PROPOSAL"]


def test_a_commit_that_fails_midway_leaves_the_proposal_open(board, monkeypatch):
    proposal = board.propose("beliefs", "b", {})
    append = board.store.append

    def fail_on_the_belief(trace, slot, *rest, **options):
        if slot == "beliefs":
            raise OSError
        return append(trace, slot, *rest, **options)

    monkeypatch.setattr(board.store, "append", fail_on_the_belief)
    with pytest.raises(OSError):
        board.kernel.commit_belief_from_proposal(proposal, "t")
    assert [(r.id, r.status) for r in board.store.read("t")] == [(proposal, "ACTIVE")]


def test_commit_action_checks_the_action_and_writes_one_record(board):
    held = board.constraint(trace="holds", scope="persistent")
    refused = board.kernel.commit_action("pay", {"big": True}, "t", detail={})
    assert (refused.ok, refused.code) == (False, "CAP_BLOCKED")
    assert refused.context == {"constraint": "cap", "records": [held.id]}
    assert board.store.last_seq("t") == 0

    detail = {"big": True, "requires_beliefs": "unchecked"}
    bare = board.kernel.commit_action("pay", {}, "t", detail=detail, ts_ms=5)
    tagged = board.kernel.commit_action("pay", {"a": 1}, "t", detail=detail, evidence_refs=["x"])
    first, second = board.store.read("t")
    assert [bare.context["record_id"], tagged.context["record_id"]] == [first.id, second.id]
    assert (first.payload, first.prov.writer_id, first.prov.ts_ms) == (detail, "kernel", 5)
    assert (second.payload, second.evidence_refs) == (
        {**detail, "action": {"a": 1}},
        ["x", held.id],
    )


def test_commit_action_names_the_record_behind_a_refusal(board):
    board.believe(value=False)
    loss = board.predict("loss", expected_outcome=-1)
    action = {"requires_beliefs": ["b"]}
    for predicted, behind in ((False, "beliefs:t:2"), (True, loss.id)):
        result = board.kernel.commit_action(
            "pay", action, "t", detail={}, require_prediction=predicted
        )
        assert (result.ok, result.context["records"]) == (False, [behind])
