"""What a driver remembers of fresh evidence and of a run's family never spares a check."""

import random
from zlib import crc32

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, each, flow, task
from agentic.clock import ManualClock
from agentic.engine.rules import fresh_evidence
from agentic.stores import MemoryStore
from tests.support import echo


def calls_in_a_drawn_graph(seed):
    chance, store, calls = random.Random(seed), MemoryStore(clock=ManualClock()), []
    plan, steps = Plan("drawn"), []

    def step(id, seconds, **options):
        def work(given, item=None):
            store.clock.ms += seconds * 1000
            calls.append((id, store.clock.ms, given))
            return store.clock.ms if "ttl" in options else crc32(str(given).encode())

        return task(work, **options)

    for n in range(12):
        kinds = [{"ttl": 5}, {"ttl": 30}, *[{}] * (n > 1), *[{"once": True}] * (n // 3)]
        work = step(f"s{n}", chance.choice([0, 0, 3, 10]), **chance.choice(kinds))
        given = [above.output for above in chance.sample(steps[:6], min(n, 2))]
        item = chance.choice([None, None, each([1, 2])])
        steps.append(plan.add(f"s{n}", work, given=given, item=item))
    plan.run(store=store, concurrency=1)
    return calls


@pytest.mark.parametrize("seed", range(8))
def test_evidence_is_refreshed_as_if_nothing_were_remembered(monkeypatch, seed):
    remembering = calls_in_a_drawn_graph(seed)
    monkeypatch.setattr(fresh_evidence._Search, "_is_still_fresh", lambda *arguments: False)
    assert remembering == calls_in_a_drawn_graph(seed)


def test_each_once_call_of_a_fork_hears_of_what_its_source_has_started_by_then():
    pay = task(echo, once=True)

    @task
    def let_the_source_go_on():
        [request] = Runs().get("source").requests
        HumanInterventionPortal().answer(request.id, True)
        [warning] = source.run(run_id="source").requests
        HumanInterventionPortal().approve(warning.id), source.run(run_id="source")

    @flow(name="paying")
    def source():
        pay("first"), flow.ask("Go on?"), pay("in the source")

    @flow(name="paying")
    def changed():
        pay("first"), pay("new"), let_the_source_go_on()
        calls = [flow.step.start(name, pay, value=name) for name in ("a", "b")]
        return [call.result() for call in calls]

    source.run(run_id="source")
    fork = changed.fork("source")
    assert fork.outputs["echo#2"] == "new"
    assert sorted(request.task_id for request in fork.requests) == ["a", "b"]


def test_an_undo_hears_of_what_a_relative_has_undone_since_the_last_one():
    undone = []

    def release(output):
        undone.append(output)
        if output == "own":
            Runs().cancel("source"), plan.run(run_id="source")
            [request] = Runs().get("source").requests
            HumanInterventionPortal().approve(request.id), plan.run(run_id="source")

    reserve = task(echo, undo=release)

    @flow(name="booking")
    def plan():
        reserve("shared"), flow.ask("Go on?")

    @flow(name="booking")
    def changed():
        reserve("shared"), reserve("own")
        raise ValueError("no room")

    plan.run(run_id="source")
    [request] = changed.fork("source", check=False).requests
    assert undone == ["own", "shared"]
    assert "Run source has undone" in request.question
