"""Cost is counted in SQLite's instructions and in bytes, so no clock is involved."""

import pytest

from agentic.blackboard import Kernel
from agentic.stores import RequestRow, RunRow

RUN = "r" * 25


def instructions(kernel, work):
    steps = []
    with kernel.store.transaction(RUN):
        raw = kernel.store._open.flushed()._raw
        raw.set_progress_handler(lambda: steps.append(1), 1)
        work(Kernel(store=kernel.store))
        kernel.store._open.flushed()
        raw.set_progress_handler(None, 1)
    return len(steps)


def fill(kernel, trace, times):
    hold = {"enabled": True, "blocks_field": "big"}
    prediction = {"action_type": "pay", "expected_outcome": 1}
    with kernel.store.transaction(trace):
        for n in range(times):
            kernel.append("tool", "percepts", "COMMIT", "p", {}, trace)
            kernel.append(
                "kernel", "beliefs", "COMMIT", "b", {"value": 1, "depends_on": ["p"]}, trace
            )
            kernel.append("kernel", "predictions", "COMMIT", "gain", prediction, trace)
            kernel.append("kernel", "actions", "COMMIT", "p", {}, trace)
            for kind, scope in (("cap", "persistent"), ("own", "episode")):
                kernel.append(
                    "symbolic_validator", "constraints", "COMMIT", kind, hold, trace, scope=scope
                )
            kernel.store.put_run(RunRow(f"{trace}{n}", "p", "waiting", n, n, 2**60, "h"))
            kernel.store.put_request(RequestRow(f"{trace}{n}", trace, False, n, {}))


def gate(kernel):
    kernel.write("tool", "percepts", "COMMIT", "p", {}, RUN)
    action = {"requires_beliefs": ["b"]}
    assert kernel.commit_action("pay", action, RUN, detail={}, require_prediction=True).ok


def look_ups(kernel):
    store = kernel.store
    assert store.latest(RUN, "p") and store.get(f"percepts:{RUN}:1") and store.read(RUN, 2, 2)
    assert store.feed("2", 2) and store.list_runs(limit=2) and store.list_runs("waiting", limit=2)
    assert store.list_runs(plan="p", limit=1, before=RunRow("z", "p", "waiting", 1, 1))
    assert store.due_runs(["p"], "h", 5) == store.open_requests() == store.open_requests(RUN) == []


def whole_trace(kernel):
    assert kernel.current_view(RUN)["beliefs"] and kernel.verify(RUN).ok


@pytest.mark.parametrize(
    ("work", "grown"), [(gate, RUN), (gate, "other"), (look_ups, RUN), (whole_trace, "other")]
)
def test_cost_does_not_grow_with_records_that_are_not_named(work, grown):
    kernel = Kernel(store=":memory:")
    fill(kernel, RUN, 2)
    small = instructions(kernel, work)
    fill(kernel, grown, 500)
    assert instructions(kernel, work) <= small * 1.1


def test_a_task_takes_under_a_kilobyte(store_path):
    kernel, payload, start = Kernel(store=store_path), {"text": "x" * 110}, ""
    with kernel.store, kernel.store.transaction(RUN):
        for n in range(2000):
            kind = f"step{n}"
            output = kernel.append(
                "tool", "percepts", "COMMIT", kind, payload, RUN, input_refs=[start]
            )
            result = kernel.commit_action(kind, {}, RUN, detail=payload, input_refs=[output])
            start = result.context["record_id"]
    assert store_path.stat().st_size / 2000 < 1000
