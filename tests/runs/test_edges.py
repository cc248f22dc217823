"""The one rule for edges, fan-outs, and what runs in parallel."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, Plan, RunFailed, Runs, each, task
from agentic.stores import MemoryStore, SqliteStore
from tests.support import Calls, boom, echo, failure_of, inc, single, statuses


def test_a_failure_leaves_dependents_pending_and_other_branches_finish():
    plan = Plan("p")
    plan.add("below", echo, value=plan.add("bad", boom).output.default(0))
    plan.add("b", inc, n=plan.add("a", inc, n=0).output)
    with pytest.raises(RunFailed, match="'bad': RuntimeError: boom") as caught:
        plan.run(run_id="r")
    assert isinstance(caught.value.__cause__, RuntimeError)
    expected = {"bad": "failed", "below": "pending", "a": "completed", "b": "completed"}
    assert statuses(caught.value.result) == statuses(Runs().get("r")) == expected
    assert caught.value.result.outputs == {"a": 1, "b": 2}


def test_a_default_stands_in_for_a_step_left_out_and_those_below_it():
    plan = Plan("p")
    off = plan.add("off", inc, n=1).when(plan.input["on"])
    below = plan.add("below", inc, n=off.output)
    plan.add("join", echo, value=below.output.apply(abs).default("none"))
    plan.add("either", echo, value=off.output.default(plan.add("other", inc, n=6).output))
    plan.add("after", inc, n=0).after(off)
    result = plan.run({"on": False})
    assert result.status == "completed"
    assert result.outputs == {"join": "none", "other": 7, "either": 7}
    assert plan.run({"on": True}).outputs["join"] == 3


@pytest.mark.parametrize("how", ["continue", "reject"])
def test_a_default_never_stands_in_for_a_lost_step(how):
    plan = Plan("p")
    fn = task(boom, on_failure="continue") if how == "continue" else task(boom, approval=True)
    below = plan.add("below", echo, value=plan.add("lost", fn).output.default(0))
    plan.add("further", echo, value=below.output.default(0))
    for request in plan.run(run_id="r").requests:
        HumanInterventionPortal().reject(request.id)
    result = plan.run(run_id="r")
    assert result.status == ("completed" if how == "continue" else "rejected")
    assert [result.tasks[id].status for id in ("below", "further")] == ["skipped", "skipped"]


def test_a_missing_key_fails_the_task_and_names_the_reference():
    plan = Plan("p")
    plan.add("t", echo, value=plan.add("a", echo, value={"total": 1}).output["totl"])
    failure = failure_of(plan)
    assert failure.type == "InputError"
    assert "a.output['totl']" in failure.message
    assert "did you mean 'total'" in failure.message


def test_an_apply_that_raises_fails_only_its_task():
    plan = Plan("p")
    plan.add("t", echo, value=plan.add("a", inc, n=-1).output.apply(lambda n: 1 / n))
    assert failure_of(plan).type == "ZeroDivisionError"


def test_no_task_waits_for_one_that_it_does_not_depend_on():
    joined, calls = threading.Event(), Calls()
    plan = Plan("p")
    plan.add("slow", lambda: joined.wait(30))
    long = plan.add("c", inc, n=plan.add("b", inc, n=plan.add("a", inc, n=0).output).output)
    short = plan.add("short", inc, n=0)
    plan.add("join", calls.of("join", lambda: joined.set())).after(long, short)
    assert plan.run().outputs["slow"] is True
    assert calls == ["join"]


def test_equal_items_that_finish_in_reverse_give_results_in_input_order():
    done = [threading.Event() for _ in range(13)]
    done[12].set()

    def work(item):
        assert done[item["n"] + 1].wait(30)
        done[item["n"]].set()
        return item["n"] // 2

    result = single(work, item=each([{"n": n} for n in range(12)])).run()
    assert result.outputs == {"t": [n // 2 for n in range(12)]}
    assert list(result.tasks) == [f"t[{n}]" for n in range(12)]


def test_keys_name_the_items():
    keys = ["a/b", "x[1]", "p]/q", "#2", 7]
    result = single(echo, value=each([{"id": key} for key in keys], key="id")).run(run_id="r")
    assert list(result.tasks) == ["t[a/b]", "t[x[1]]", "t[p%5D/q]", "t[#2]", "t[7]"]
    assert Runs().get("r").tasks["t[x[1]]"].input["parameters"] == {"value": {"id": "x[1]"}}


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([{"id": 1}, {"id": "1"}], "second item has the id t[1]"),
        ([{"id": 1}, {}], "value[1]"),
        ("abc", "needs a list"),
    ],
)
def test_a_bad_fan_out_fails_before_any_item_runs(items, message):
    calls, plan = Calls(), Plan("p")
    plan.add("t", calls.of("t"), value=each(plan.input["items"], key="id"))
    assert message in plan.run({"items": items}, check=False).tasks["t"].failure.message
    assert calls == []


def test_an_empty_fan_out_completes():
    plan = Plan("p")
    plan.add("count", lambda items: len(items), items=plan.add("t", inc, n=each([])).output)
    assert plan.run().outputs == {"t": [], "count": 0}


def test_a_fan_out_counts_as_its_worst_item():
    plan = Plan("p")
    plan.add("join", echo, value=plan.add("t", lambda n: 1 / n, n=each([1, 0])).output)
    expected = {"t[0]": "completed", "t[1]": "failed", "join": "pending"}
    assert statuses(plan.run(check=False)) == expected


def test_concurrency_is_reached_and_never_passed():
    barrier, lock, running, most = threading.Barrier(3, timeout=30), threading.Lock(), [], []

    def work(n):
        with lock:
            running.append(n)
            most.append(len(running))
        barrier.wait()
        running.remove(n)

    single(work, n=each(range(12))).run(concurrency=3)
    assert max(most) == 3


def test_priority_orders_the_ready_tasks():
    calls, plan = Calls(), Plan("p")
    for priority in ("low", "normal", "high"):
        plan.add(priority, task(calls.of(priority), priority=priority))
    plan.run(concurrency=1)
    assert calls == ["high", "normal", "low"]


def test_a_chain_costs_one_commit_for_each_task(store_path):
    class Counting(SqliteStore):
        turns = 0

        def shared_transaction(self, claims):
            self.turns += len(claims)
            return super().shared_transaction(claims)

    plan = Plan("p")
    step = plan.add("s0", inc, n=0)
    for n in range(1, 50):
        step = plan.add(f"s{n}", inc, n=step.output)
    with Counting(store_path) as store:
        assert plan.run(store=store).outputs["s49"] == 50
        assert store.turns == 51


@st.composite
def graphs(draw):
    size = draw(st.integers(1, 8))
    return [
        (
            draw(st.sampled_from(["ok", "ok", "ok", "off", "fail", "continue"])),
            draw(st.dictionaries(st.integers(0, n - 1), st.booleans())) if n else {},
        )
        for n in range(size)
    ]


@settings(max_examples=150)
@given(graphs())
def test_random_graphs_follow_the_rule(graph):
    plan, steps, expected = Plan("p"), [], []
    for n, (kind, needs) in enumerate(graph):
        refs = [
            steps[i].output.default(0) if soft else steps[i].output for i, soft in needs.items()
        ]
        fn = echo if kind in ("ok", "off") else lambda value: boom()
        fn = task(fn, on_failure="continue" if kind == "continue" else "fail")
        steps.append(plan.add(f"s{n}", fn, value=refs).when(plan.input[kind]))
        above = {expected[i] for i, soft in needs.items() if not (soft and expected[i] == "off")}
        if above & {"fail", "blocked"}:
            expected.append("blocked")
        elif above & {"continue", "lost"}:
            expected.append("lost")
        else:
            expected.append("off" if "off" in above else kind)
    inputs = {"ok": 1, "off": 0, "fail": 1, "continue": 1}
    result = plan.run(inputs, store=MemoryStore(), check=False)
    names = {"ok": "completed", "off": "skipped", "lost": "skipped", "blocked": "pending"}
    assert list(statuses(result).values()) == [names.get(kind, "failed") for kind in expected]
    assert result.status == ("failed" if "fail" in expected else "completed")
