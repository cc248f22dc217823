import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import Context, HumanInterventionPortal, MetricsCollector, Plan, Runs, ask, each, task
from agentic.stores import MemoryStore


@task(retries=2, retry_wait=0, on_failure="continue")
def flaky(failures: int, context: Context) -> int:
    context.use_tokens(10)
    if context.attempt <= failures:
        raise ConnectionError("not yet")
    return failures


def stored_seconds(run_id):
    (only,) = Runs().get(run_id).tasks.values()
    return only.seconds


@settings(max_examples=20)
@given(st.lists(st.integers(0, 3), max_size=6))
def test_the_summary_adds_up(failures):
    plan, metrics = Plan("p"), MetricsCollector()
    plan.add("f", flaky, failures=each(failures))
    plan.run(store=MemoryStore(), observers=[metrics])
    summary = json.loads(json.dumps(metrics.summary(), allow_nan=False))
    attempts, failed = sum(min(n + 1, 3) for n in failures), failures.count(3)
    assert summary["runs"] == {"completed": 1}
    assert summary["tasks"] == len(failures)
    assert summary["statuses"].get("failed", 0) == failed
    assert (summary["attempts"], summary["retries"]) == (attempts, attempts - len(failures))
    assert (summary["failures"], summary["tokens"]) == (sum(failures), 10 * attempts)
    assert summary["durations"]["count"] == len(metrics.task_timings) == len(failures) - failed
    assert all(seconds > 0 for seconds in metrics.task_timings.values())


def test_late_delivery_changes_nothing():
    plan, live, late, heard = Plan("p"), MetricsCollector(), MetricsCollector(), []
    plan.add("f", flaky, failures=1)
    plan.run(run_id="r", observers=[live, lambda *event: heard.append(event)])
    for event in heard:
        late.update(*event)
    assert late.task_timings == live.task_timings
    assert live.task_timings["f"] > stored_seconds("r")
    assert late.status_transitions == live.status_transitions
    assert [(move["from"], move["to"]) for move in live.status_transitions["f"]] == [
        ("pending", "in_progress"),
        ("in_progress", "retrying"),
        ("retrying", "in_progress"),
        ("in_progress", "completed"),
    ]


def test_an_observer_that_holds_up_the_run_is_not_timed():
    plan, metrics = Plan("p"), MetricsCollector()
    plan.add("f", flaky, failures=0)
    plan.run(run_id="r", observers=[lambda *event: time.sleep(0.02), metrics])
    assert metrics.task_timings == {"f": stored_seconds("r")}


def test_overlapping_runs_with_equal_task_ids_stay_apart():
    ids, metrics = [f"r{n}" for n in range(6)], MetricsCollector()
    plan, barrier = Plan("p"), Barrier(len(ids), timeout=60)
    plan.add("meet", lambda: barrier.wait())
    with ThreadPoolExecutor(len(ids)) as pool:
        list(pool.map(lambda id: plan.run(run_id=id, observers=[metrics]), ids))
    for id in ids:
        assert metrics.for_run(id).task_timings == {"meet": stored_seconds(id)}
    assert [move["to"] for move in metrics.status_transitions["meet"]] == [
        "in_progress",
        "completed",
    ] * len(ids)
    summary = metrics.summary()
    assert (summary["statuses"], summary["retries"]) == ({"completed": 6}, 0)
    assert summary["durations"]["max"] == max(map(stored_seconds, ids))
    metrics.clear()
    assert metrics.summary() == MetricsCollector().summary()


def test_a_question_is_counted_and_not_timed():
    plan, metrics = Plan("p"), MetricsCollector()
    plan.add("q", ask("Ship it?"))
    (request,) = plan.run(run_id="r", observers=[metrics]).requests
    assert metrics.summary()["statuses"] == {"waiting": 1}
    HumanInterventionPortal().answer(request.id, True)
    plan.run(run_id="r", observers=[metrics])
    summary = metrics.summary()
    assert (summary["statuses"], summary["requests"]) == ({"completed": 1}, 1)
    assert metrics.task_timings == {}
