from agentic import Holds, Runs, task
from agentic.workers import AdaptiveWorker, HoldRule, Orchestrator
from tests.support import single
from tests.workers.support import believe

NAME = "block_stale_actions"


def go_stale(kernel, times):
    return [believe(kernel, f"t{n}", stale=True) for n in range(times)]


def test_it_learns_at_the_threshold_and_cites_the_refusals(kernel, store):
    worker, refusals = AdaptiveWorker(), go_stale(kernel, 1)
    assert worker.analyze(store) == []
    refusals += go_stale(kernel, 1)
    assert worker.analyze(store) == worker.analyze(store) == [NAME]
    Orchestrator(kernel, [worker]).run("next")
    (record,) = store.list_persistent()
    assert (record.kind, record.evidence_refs, worker.emitted) == (NAME, refusals, {NAME})
    assert record.payload == {
        "enabled": True,
        "blocks_field": "uses_stale_data",
        "source": "adaptive",
        "trigger": "STALE_EVIDENCE",
        "learned_from_count": 2,
    }


def test_only_the_code_counts(kernel, store):
    for _ in range(2):
        belief = {"depends_on": ["stale_x", "STALE_EVIDENCE"]}
        proposal = kernel.write("planner", "beliefs", "PROPOSE", "b", belief, "t")
        kernel.commit_belief_from_proposal(proposal.id, "t")
    assert AdaptiveWorker().analyze(store) == []
    table = {"MISSING_EVIDENCE": {"name": "blind", "definition": {"blocks_field": "guess"}}}
    go_stale(kernel, 2)
    assert AdaptiveWorker(reason_to_constraint=table).analyze(store) == ["blind"]


def test_old_failures_teach_nothing_twice(kernel, store):
    worker, rival = AdaptiveWorker(), AdaptiveWorker()
    go_stale(kernel, 2)
    assert rival.analyze(store) == worker.learn(kernel) == [NAME]
    assert AdaptiveWorker().analyze(store) == []
    kernel.invalidate(store.list_persistent()[0].id, "lifted")
    assert rival.step(kernel, "t", {}) is False
    assert worker.analyze(store) == AdaptiveWorker().analyze(store) == []
    go_stale(kernel, 2)
    assert worker.learn(kernel) == [NAME]


def test_failures_from_before_a_release_do_not_bring_it_back(kernel, store):
    go_stale(kernel, 2)
    AdaptiveWorker().learn(kernel)
    go_stale(kernel, 2)
    assert AdaptiveWorker().analyze(store) == []
    off = ("symbolic_validator", "constraints", "COMMIT", NAME, {"enabled": False}, "ops")
    kernel.write(*off, scope="persistent")
    assert AdaptiveWorker().analyze(store) == []


def test_it_reads_a_record_once_but_sees_a_late_refusal(kernel, store, monkeypatch):
    worker = AdaptiveWorker()
    go_stale(kernel, 1)
    late = kernel.write("planner", "beliefs", "PROPOSE", "b", {"depends_on": ["charge"]}, "t0")
    assert worker.analyze(store) == []
    kernel.commit_belief_from_proposal(late.id, "t0")
    feed, pages = store.feed, []
    monkeypatch.setattr(store, "feed", lambda *a: pages.append(feed(*a)) or pages[-1])
    assert (worker.analyze(store), pages) == ([NAME], [[]])


def test_a_plans_refusals_teach_a_hold_on_their_tag(kernel, store):
    worker = AdaptiveWorker(holds=[HoldRule("payments", "NO_COMMITTED_BELIEF", after=3)])
    for tag in ("payments", "mail", "payments", "payments"):
        assert worker.learn(kernel) == []
        single(task(lambda: 1, tags=[tag], requires_beliefs=["due"])).run(store=store)
    assert worker.learn(kernel) == ["learned_hold_payments"]
    sound = single(task(lambda: 1, tags=["payments"]))
    assert sound.run(run_id="r", store=store).status == "waiting"
    assert [record.kind for record in Runs(store).why("r", "t")].count("refused:t") == 3
    (hold,) = Holds(store).list()
    assert (hold.by, hold.note) == ("adaptive", "learned from 3 refusals with NO_COMMITTED_BELIEF")
    for _ in range(3):
        single(task(lambda: 1, tags=["payments"], requires_beliefs=["due"])).run(store=store)
    Holds(store).release("payments", by="on-call")
    assert (worker.learn(kernel), sound.run(run_id="r", store=store).status) == ([], "completed")
