"""`@task(cache=)`: which outputs are reused, and when none is."""

import time
from datetime import timedelta
from functools import partial, wraps
from typing import Any

import pytest
from click.testing import CliRunner

from agentic import Context, File, HumanInterventionPortal, Plan, PlanError, Runs, each, flow, task
from agentic.cli.app import main
from agentic.intervention.holds import Holds
from agentic.observers.history import ExecutionHistoryStore
from agentic.reading.task_detail import task_detail
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock, replace_step
from tests.support import single

calls = []
broken = []


@task(cache=timedelta(minutes=1))
def work(value: Any = 1):
    calls.append(value)
    if broken:
        raise RuntimeError("down")
    return {"of": value, "call": len(calls)}


@task(cache=60)
async def async_work(value: Any = 1):
    return work.fn(value)


@pytest.fixture(autouse=True)
def store():
    calls.clear()
    broken.clear()
    return MemoryStore(clock=VirtualClock())


def run(store, definition=work, /, **parameters):
    return single(definition, **parameters).run(store=store, check=False).tasks["t"]


@pytest.mark.parametrize("definition", [work, async_work])
def test_an_output_is_reused_for_so_long_after_it_was_made(store, definition):
    first = run(store, definition)
    store.clock.advance(59)
    hit = run(store, definition)
    assert (hit.output, hit.cached, hit.attempt) == (first.output, first.run_id, 0)
    store.clock.advance(1)
    assert (first.cached, run(store, definition).cached, len(calls)) == (None, None, 2)
    resumed = single(definition).run(store=store, run_id=hit.run_id).tasks["t"]
    assert (resumed.output, resumed.cached) == (first.output, first.run_id)


def test_values_that_look_alike_have_their_own_keys(store):
    values = [1, 1.0, True, "1", [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    for value in values * 2:
        run(store, value=value)
    assert repr(calls) == repr(values)


def test_the_key_has_the_plan_the_version_and_the_code(store):
    run(store)
    other = Plan("other")
    other.add("t", work)
    assert other.run(store=store).tasks["t"].cached is None
    assert run(store, work.with_options(version=2)).cached is None
    one, two = task(lambda: 1, cache=60), task(lambda: 2, cache=60)
    assert [run(store, each).output for each in (one, two)] == [1, 2]
    assert replace_step(single(work), "t", lambda value: 7).run(store=store).outputs == {"t": 7}
    assert run(store).output["call"] == 1


def test_functions_from_one_factory_differ_by_their_defaults(store):
    def make(n):
        return task(lambda n=n: str(n), cache=60)

    defaults = [1, 2, print, len]
    assert [run(store, make(n)).output for n in defaults] == list(map(str, defaults))


def test_the_key_has_the_context_that_the_task_sees(store):
    @task(cache=60, context=["tenant"])
    def greet(ctx: Context):
        return ctx.input["context"]["user_context"]["tenant"]

    contexts = [{"tenant": "a", "trace": 1}, {"tenant": "b"}, {"tenant": "a", "trace": 2}]
    tasks = [single(greet).run(store=store, user_context=c).tasks["t"] for c in contexts]
    assert [(t.output, t.cached) for t in tasks] == [
        ("a", None),
        ("b", None),
        ("a", tasks[0].run_id),
    ]


def test_a_fallback_an_answer_and_a_refused_output_are_not_kept(store):
    assert run(store, work.with_options(verify=lambda output: False)).status == "failed"
    broken.append(True)
    assert run(store, work.with_options(fallback=lambda value: "spare")).output == "spare"
    plan, portal = single(work.with_options(on_failure="ask")), HumanInterventionPortal(store)
    waiting = plan.run(store=store)
    portal.answer(waiting.requests[0].id, "said")
    assert plan.run(store=store, run_id=waiting.run_id).outputs == {"t": "said"}
    broken.clear()
    assert run(store).cached is None


def test_a_hit_that_a_check_refuses_gives_way_to_a_call(store):
    run(store)
    picky = work.with_options(verify=lambda output: output["call"] > 1)
    called = run(store, picky)
    assert (called.output["call"], called.cached, called.attempt) == (2, None, 1)
    assert run(store, picky).cached == called.run_id


def test_a_hit_must_have_the_required_outputs(store):
    run(store)
    assert run(store, work.with_options(required_outputs=["total"])).status == "failed"


def test_a_flow_takes_hits_but_not_in_a_forks_redo(store):
    @flow
    def twice():
        return [work(1)["call"], work(2)["call"]]

    first = twice.run(store=store)
    assert twice.run(store=store).output == first.output == [1, 2]
    assert twice.fork(first.run_id, redo=["work"], store=store).output == [3, 4]


def test_a_cached_file_outlives_the_run_that_made_it(store):
    @task(cache=60)
    def report() -> File:
        return File.of(b"figures", name="r" * 240)

    first, hit = run(store, report), run(store, report)
    Runs(store).delete(first.run_id)
    assert (hit.cached, Runs(store).file(hit.output).read()) == (first.run_id, b"figures")
    assert run(store, report).cached is None


def test_a_hit_counts_as_no_attempt(store):
    history = ExecutionHistoryStore()
    for _ in range(2):
        single(work).run(store=store, observers=[history])
    for counted in (history, ExecutionHistoryStore(store)):
        assert counted.stats()["single"]["t"]["attempts"] == 1


def test_a_hit_waits_for_a_hold(store):
    plan = single(work.with_options(tags=["paid"]))
    first = plan.run(store=store)
    Holds(store).hold("paid")
    held = plan.run(store=store)
    assert held.status == "waiting"
    Holds(store).release("paid")
    assert plan.run(store=store, run_id=held.run_id).tasks["t"].cached == first.run_id


def test_only_calls_keep_to_the_rate(store):
    plan = single(work.with_options(rate=1), value=each([1, 2, 3]))
    plan.run(store=store)
    assert (after_calls := store.clock.elapsed) >= 2
    plan.run(store=store)
    assert (store.clock.elapsed, len(calls)) == (after_calls, 3)


def test_a_forks_redo_takes_no_hit(store):
    plan = single(work, value=each([1]))
    fork = plan.fork(plan.run(store=store).run_id, redo=["t"], store=store)
    assert (fork.tasks["t[0]"].cached, len(calls)) == (None, 2)


def test_pruning_erases_the_output_and_a_hit_keeps_its_copy(store):
    large = "private " * 100
    first = run(store, value=large)
    store.clock.advance(10)
    hit = run(store, value=large)
    assert Runs(store).prune(5) == 1
    assert Runs(store).get(hit.run_id).outputs["t"] == first.output
    assert task_detail(store, hit.run_id, "t")["output"] == first.output
    assert Runs(store).prune(0) == 1
    assert "private" not in repr(store.feed(None, 100))
    single(work, value="other").run(store=store, run_id=first.run_id)
    assert run(store, value=large).cached is None


def test_why_and_show_say_that_it_was_cached():
    single(work).run(run_id="maker")
    single(work).run(run_id="taker")
    assert "maker" in {record.prov.trace_id for record in Runs().why("taker", "t")}
    for command, said in [
        ("why taker t", "t did not run: its output was cached by run maker"),
        ("show taker", "(cached)"),
        ("show taker --task t", "cached by run maker"),
    ]:
        assert said in CliRunner().invoke(main, command).output


def holders():
    def closure():
        return holder

    class Holder:
        def __call__(self): ...

    holder = Holder()
    return [closure, partial(time.sleep, 0), holder, holder.__call__, wraps(run)(lambda: 1)]


@pytest.mark.parametrize("fn", holders())
def test_what_holds_values_of_its_own_cannot_be_cached(fn):
    with pytest.raises(PlanError, match="pass it those values as parameters"):
        task(fn, cache=60)


@pytest.mark.parametrize(
    "options", [{"once": True}, {"approval": True}, {"ttl": 5}, {"cache": True}, {"cache": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(PlanError, match="cache: "):
        work.with_options(**options)
