from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import ExecutionHistoryStore, Plan, carry, each, task
from agentic.observers.history import _Tally
from agentic.stores import MemoryStore
from tests.support import inc, single


@task(retries=1, retry_wait=0, on_failure="continue")
def invert(n):
    return 1 / n


plan = Plan("p")
plan.add("invert", invert, n=each([0, 1, 2]))
plan.add("count", task(inc, verify=lambda n: True), n=carry(0)).until(lambda n: n == 3)


def test_observing_reading_and_both_give_the_same_figures():
    store = MemoryStore()
    heard, both = ExecutionHistoryStore(), ExecutionHistoryStore(store)
    for id in ("a", "b", "b"):
        plan.run(run_id=id, store=store, observers=[heard, both])
        both.stats()
    single(inc, n=1).run(store=store, observers=[heard, both])
    assert heard.stats() == both.stats() == ExecutionHistoryStore(store).stats()
    assert (list(both.stats()), list(both.stats("p"))) == (["p", "single"], ["p"])
    steps = both.stats()["p"]
    assert (steps["invert"]["attempts"], steps["invert"]["success_rate"]) == (8, 0.5)
    assert steps["invert"]["commonest_failures"] == [
        {"type": "ZeroDivisionError", "count": 4, "message": "division by zero"}
    ]
    assert (steps["count"]["successes"], len(steps)) == (6, 2)


def test_a_run_in_another_store_is_heard_and_what_a_fork_keeps_is_not_counted():
    store, one = MemoryStore(), single(inc, n=1)
    history = ExecutionHistoryStore(store)
    one.run(run_id="a", store=store)
    one.fork("a", redo=[], store=store, observers=[history])
    one.run(store=MemoryStore(), observers=[history])
    assert history.stats()["single"]["t"]["attempts"] == 2


@given(st.lists(st.floats(1e-4, 1e5), min_size=1))
def test_percentiles_are_within_two_per_cent(durations):
    tally = _Tally()
    for seconds in durations:
        tally.succeeded(seconds)
    found = tally.summary()["durations"]
    for name, share in (("p50", 0.5), ("p95", 0.95), ("max", 1)):
        exact = sorted(durations)[ceil(len(durations) * share) - 1]
        assert found[name] == pytest.approx(exact, rel=0.021)


def test_memory_is_bounded():
    tally = _Tally()
    for n in range(20_000):
        tally.succeeded(1 + n / 1000)
        tally.failed(f"Error{n}", "x" * 1000)
    assert len(tally.buckets) < 160 and len(tally.messages) == 51
    assert tally.summary()["failures"] == 20_000
