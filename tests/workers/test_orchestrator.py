import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import AgenticError
from agentic.stores.chain import SLOTS
from agentic.workers import (
    AdaptiveWorker,
    BaseWorker,
    HoldRule,
    Kernel,
    Orchestrator,
    SimRule,
    SimulatorWorker,
    Worker,
    as_task,
)
from tests.workers.support import Once, Restless, believe, believer


@given(st.lists(st.frozensets(st.sampled_from(SLOTS)), max_size=6))
def test_workers_run_by_earliest_written_slot_and_otherwise_as_given(writes):
    workers = [Once(lambda *_: None, str(n), slots) for n, slots in enumerate(writes)]
    result = Orchestrator(Kernel(), workers).run("t")
    expected = sorted(
        (next((i for i, slot in enumerate(SLOTS) if slot in slots), 0), n)
        for n, slots in enumerate(writes)
    )
    log = [{"round": 1, "worker": str(n), "produced": True} for _, n in expected]
    assert (result.worker_log, result.rounds, result.quiescent) == (log, 1 + bool(writes), True)


def test_a_last_round_that_produced_is_not_quiescent():
    result = Orchestrator(Kernel(), [Restless(), BaseWorker()], max_rounds=3).run("t")
    assert (result.rounds, result.quiescent) == (3, False)
    assert isinstance(BaseWorker(), Worker)


def test_a_worker_that_raises_is_logged_and_stops_no_other(kernel):
    class Blind(BaseWorker):
        def should_activate(self, view):
            raise OSError("blind")

    def write_then_fail(kernel, trace, view):
        believe(kernel, trace)
        raise ValueError("late")

    heard, seen = [], []
    workers = [
        Blind("a"),
        Once(write_then_fail, "b"),
        Once(lambda *a: seen.extend(a[2]["beliefs"])),
    ]
    result = Orchestrator(kernel, workers, on_error=lambda id, e: heard.append((id, str(e)))).run(
        "t"
    )
    assert result.errors[:2] == [
        {"worker": "a", "phase": "should_activate", "error": "blind", "type": "OSError"},
        {"worker": "b", "phase": "step", "error": "late", "type": "ValueError"},
    ]
    assert [line["produced"] for line in result.worker_log] == [False, True]
    assert (heard[:2], seen) == ([("a", "blind"), ("b", "late")], ["due"])


def rule(outcome=1, **tests):
    return SimRule("pay", outcome, ["due"], {"charge": tests})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: BaseWorker(role="planer"), "did you mean 'planner'"),
        (lambda: BaseWorker(reads=frozenset({"belief"})), "did you mean 'beliefs'"),
        (lambda: BaseWorker(writes="beliefs"), "set of slots"),
        (lambda: Orchestrator(Kernel(), [BaseWorker]), r"pass BaseWorker\(\)"),
        (lambda: Orchestrator(Kernel(), [object()]), "lacks worker_id"),
        (lambda: Orchestrator(Kernel(), [], max_rounds=0), "max_rounds"),
        (lambda: Orchestrator(Kernel().store, []), "expected a Kernel"),
        (lambda: AdaptiveWorker().learn(Kernel().store), "expected a Kernel"),
        (lambda: AdaptiveWorker().analyze(Kernel()), "pass kernel.store"),
        (lambda: SimulatorWorker([rule()]), "first argument is its id"),
        (lambda: AdaptiveWorker(5), "first argument is its id"),
        (lambda: HoldRule("type", "STALE_EVIDENCE"), "no task can have the tag"),
        (lambda: rule(v__gtt=1), "did you mean 'gt'"),
        (lambda: rule(v__gt=[1]), "number or text"),
        (lambda: rule(float("nan")), "finite"),
        (lambda: SimRule("pay", 1, confidence=7), "0 to 1"),
        (lambda: SimRule("pay", 1, "due"), "list of kinds"),
        (lambda: SimRule("pay", 1, belief_conditions={"v__gt": 1}), "map kinds"),
        (lambda: SimulatorWorker(rules=[{}]), "SimRule"),
        (lambda: AdaptiveWorker(failure_threshold=0), "failure_threshold"),
        (lambda: AdaptiveWorker(reason_to_constraint={"X": {"nam": "x"}}), "must read"),
        (lambda: HoldRule("payments", "STALE_EVIDENSE"), "did you mean 'STALE_EVIDENCE'"),
        (lambda: as_task([BaseWorker()]), "new workers for each attempt"),
        (lambda: as_task(lambda: [], tll=1), "did you mean 'ttl'"),
    ],
)
def test_a_mistake_raises_at_once(make, words):
    with pytest.raises(ValueError, match=words) as raised:
        make()
    assert isinstance(raised.value, AgenticError)


def simulate(kernel, rules, **percept):
    return Orchestrator(kernel, [SimulatorWorker(rules=rules), believer(**percept)]).run("t")


@given(st.integers(-2, 2), st.integers(-2, 2))
def test_conditions_compare_as_python_does(found, limit):
    tests = {
        "v": found == limit,
        "v__gt": found > limit,
        "v__gte": found >= limit,
        "v__lt": found < limit,
        "v__lte": found <= limit,
        "v__ne": found != limit,
        "absent__ne": False,
    }
    view = {"percepts": {"charge": {"v": found}}}
    assert {test: rule(**{test: limit}).matches(view) for test in tests} == tests
    assert not rule().matches({"percepts": {}})


@pytest.mark.parametrize("outcomes", [(-1, 1), (1, -1)])
def test_the_worst_outcome_is_current(kernel, outcomes):
    result = simulate(kernel, [rule(outcome, v=1) for outcome in outcomes], v=1)
    assert result.view["predictions"]["pred_pay"] == {
        "action_type": "pay",
        "expected_outcome": -1,
        "requires_beliefs": ["due"],
        "rule_conditions": {"percept_conditions": {"charge": {"v": 1}}, "belief_conditions": {}},
    }
    assert kernel.store.latest("t", "pred_pay").prov.confidence == 0.8


def test_a_value_that_cannot_be_compared_predicts_nothing(kernel):
    result = simulate(kernel, [rule(1), rule(-1, v__gt=90)], v="95")
    assert (result.view["predictions"], result.errors[0]["type"]) == ({}, "WorkerError")


def test_the_simulator_waits_for_a_committed_belief_and_runs_once_until_reset(kernel):
    simulator = SimulatorWorker(rules=[rule()])
    orchestrator = Orchestrator(kernel, [simulator])
    kernel.write("planner", "beliefs", "PROPOSE", "due", {"value": True}, "a")
    assert orchestrator.run("a").worker_log == []
    believe(kernel, "a"), believe(kernel, "b")
    assert [list(orchestrator.run(t).view["predictions"]) for t in "ab"] == [["pred_pay"], []]
    simulator.reset()
    assert orchestrator.run("a").worker_log[0]["produced"] is False
    simulator.reset()
    assert "pred_pay" in orchestrator.run("b").view["predictions"]
