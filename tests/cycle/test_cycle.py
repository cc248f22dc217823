import asyncio
import copy
import pickle
import threading
from dataclasses import FrozenInstanceError, replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import AgenticError
from agentic.cycle import (
    BlackboardKey,
    BlackboardSnapshot,
    CognitiveBlackboard,
    CycleHistory,
    CycleTrace,
    OODAPhase,
    PhaseResult,
    SinceAnomalyPruner,
    TracePruner,
    WhereExpectationFiredPruner,
)

run = asyncio.run


def trace_of(*outputs):
    phases = [PhaseResult(str(n), "ACT", output) for n, output in enumerate(outputs)]
    return CycleTrace("c", phases, ["goal"], finalized_at=datetime.now(UTC))


def kept(pruner, *outputs):
    return "".join(p.phase_name for p in pruner.prune(trace_of(*outputs)).phase_results)


def test_string_keys_are_converted_and_none_is_a_value():
    board = CognitiveBlackboard()
    run(board.set("goals", None))
    assert run(board.keys())[0] is BlackboardKey.GOALS
    assert run(board.get_or_default(BlackboardKey.GOALS, 1)) is None
    assert (run(board.get("plans")), run(board.get_or_default("plans", 1))) == (None, 1)
    run(board.clear())
    assert run(board.keys()) == []


def test_concurrent_phases_lose_no_write():
    async def cycle(board):
        await asyncio.gather(board.clear(), *(board.set(key, key.name) for key in BlackboardKey))
        return await board.snapshot()

    assert run(cycle(CognitiveBlackboard())).data == {k.name.lower(): k.name for k in BlackboardKey}


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda: run(CognitiveBlackboard().set("goal", 1)), "did you mean 'goals'"),
        (lambda: run(CognitiveBlackboard().get("x")), "choose from"),
        (lambda: run(CognitiveBlackboard().get_or_default(3, 1)), "no blackboard key"),
        (lambda: PhaseResult("p", "act"), "did you mean 'ACT'"),
        (lambda: PhaseResult("p", "ACT", [1]), "must be a dict"),
        (lambda: CycleTrace("c", started_at=5), "must be a datetime"),
        (lambda: CycleTrace("c", [{"anomaly": True}]), "PhaseResult"),
        (lambda: SinceAnomalyPruner().prune("run-1"), "cycle_trace"),
        (lambda: WhereExpectationFiredPruner().prune(None), "takes a CycleTrace"),
        (lambda: CycleHistory(0), "1 or more"),
        (lambda: CycleHistory().add("run-1"), "cycle_trace"),
        (lambda: SinceAnomalyPruner("odd"), "as a list"),
    ],
)
def test_bad_input_raises_at_once(call, told):
    with pytest.raises(ValueError, match=told) as caught:
        call()
    assert isinstance(caught.value, AgenticError)


def test_a_snapshot_is_a_read_only_deep_copy():
    board, goals = CognitiveBlackboard(), [["a"]]
    run(board.set("goals", goals))
    snapshot = run(board.snapshot("c1"))
    goals[0].append("b")
    assert snapshot == BlackboardSnapshot({"goals": [["a"]]}, "c1")
    assert copy.deepcopy(snapshot) == pickle.loads(pickle.dumps(snapshot)) == snapshot
    with pytest.raises(FrozenInstanceError):
        snapshot.cycle_id = "c2"
    with pytest.raises(TypeError):
        snapshot.data["goals"] = []


def test_only_the_value_that_cannot_be_copied_is_shared():
    board, lock, goals = CognitiveBlackboard(), threading.Lock(), []
    run(board.set("custom", lock))
    run(board.set("goals", goals))
    with pytest.warns(RuntimeWarning, match="'custom'"):
        data = run(board.snapshot()).data
    assert data["custom"] is lock and data["goals"] is not goals


def test_phases_take_a_name_and_keep_utc():
    noon = datetime(2025, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    phase = PhaseResult("p", "ORIENT", recorded_at=noon)
    assert phase.ooda_phase is OODAPhase.ORIENT
    assert (phase.recorded_at.hour, CycleTrace("c").started_at.tzinfo) == (10, UTC)
    trace = CycleTrace("c", [phase, PhaseResult("p", "ACT", {"n": 2})])
    assert (trace.get_phase_output("p"), trace.get_phase_output("q")) == ({}, None)


@given(st.integers(1, 9), st.integers(1, 40))
def test_history_is_bounded_and_keeps_the_newest(max_size, added):
    history = CycleHistory(max_size)
    for n in range(added):
        before = len(history)
        history.add(CycleTrace(str(n)))
        assert len(history) == 1 + before - (max(1, max_size // 2) if before == max_size else 0)
    ids = [int(trace.cycle_id) for trace in history.search_cycles(lambda trace: True)]
    assert ids == list(range(added - len(history), added))
    assert history.get_latest().cycle_id == str(ids[-1])
    assert history.get_n_prev_cycle(len(ids) - 1).cycle_id == str(ids[0])
    assert history.get_n_prev_cycle(-1) is history.get_n_prev_cycle(len(ids)) is None


def test_n_cycles_caps_the_outputs_and_not_the_search():
    history = CycleHistory()
    assert (history.get_latest(), history.max_size) == (None, 100)
    for trace in (trace_of({"n": 1}), trace_of({"n": 2}), trace_of({}), trace_of(), trace_of()):
        history.add(trace)
    assert history.get_phase_output_across_cycles("0", 2) == [{}, {"n": 2}]
    assert history.get_phase_output_across_cycles("0", 0) == []


def test_since_anomaly():
    outputs = {}, {"anomalies": [1]}, {"odd": 1}, {"anomaly_event": "x"}, {"anomaly": 0}
    assert kept(SinceAnomalyPruner(), *outputs) == "34"
    assert kept(SinceAnomalyPruner(first=True), *outputs) == "1234"
    assert kept(SinceAnomalyPruner(anomaly_keys=["odd"]), *outputs) == "234"
    assert kept(SinceAnomalyPruner(anomaly_keys=[]), *outputs) == ""
    assert kept(SinceAnomalyPruner(), {"anomaly": 0}) == ""


def test_expectation_keys_extend_the_defaults():
    outputs = [{"expectations": []}, {"expectations": [1]}, {"expectation_violations": [1]}]
    outputs += [{"expectation_fired": 1}, {"k": True}]
    assert kept(WhereExpectationFiredPruner(), *outputs) == "123"
    assert kept(WhereExpectationFiredPruner(expectation_keys=["k"]), *outputs) == "1234"


@pytest.mark.parametrize("pruner", [SinceAnomalyPruner(), WhereExpectationFiredPruner()])
def test_a_pruner_gives_a_copy_with_other_phases(pruner):
    trace = trace_of({}, {"anomaly": 1, "expectations": [1]})
    before, pruned = copy.deepcopy(trace), pruner.prune(trace)
    assert isinstance(pruner, TracePruner) and not isinstance(trace, TracePruner)
    assert pruned == replace(trace, phase_results=trace.phase_results[1:])
    pruned.achieved_goals.clear()
    pruned.phase_results[0].output.clear()
    assert trace == before
