import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    Kernel,
    NotFound,
    Plan,
    PlanError,
    Runs,
    each,
    signals,
    task,
)
from tests.support import Log, boom, inc, single

PLAIN = ["pending>in_progress", "output_available", "in_progress>completed"]


def test_an_event_is_stored_before_it_is_heard_and_the_task_shows_that_moment():
    runs, seen = Runs(), []

    def observer(event, task, *args):
        stored = [(e.type, e.task_id) for e in runs.events("r") if e.task_id]
        seen.append((task, stored[len(seen)] == (event, task.id)))

    plan = Plan("p")
    plan.add("b", inc, n=plan.add("a", inc, n=0).output)
    plan.run(run_id="r", observers=[observer])
    assert all(was_stored for _, was_stored in seen)
    assert [(task.id, task.status, task.output) for task, _ in seen[:3]] == [
        ("a", "in_progress", None),
        ("a", "in_progress", 1),
        ("a", "completed", 1),
    ]


def test_observers_hear_in_order_and_their_errors_change_nothing(caplog):
    heard = []

    async def last(event, task, *args):
        await asyncio.sleep(0)
        heard.append("last")

    first = [lambda *_, n=n: heard.append(n) for n in range(9)]
    result = single(inc, n=1).run(observers=[*first, lambda *_: boom(), last])
    assert result.outputs == {"t": 2}
    assert heard == [*range(9), "last"] * 3
    assert caplog.text.count("RuntimeError: boom") == 3


def test_public_signals_carry_the_task_and_keywords():
    heard = []

    async def receiver(task, old, new):
        heard.append((task.id, old, new))

    with (
        signals.status_change.connected_to(receiver),
        signals.status_change.connected_to(lambda *_, **__: boom()),
        signals.output_available.connected_to(lambda task, output: heard.append(output)),
    ):
        single(inc, n=1).run()
    assert heard == [("t", "pending", "in_progress"), 2, ("t", "in_progress", "completed")]


def test_a_resume_repeats_no_event():
    class Both(Log):
        def run_changed(self, run, old, new):
            assert run.status == new
            self.append(("run", f"{old}>{new}"))

    log = Both()
    plan = Plan("p", observers=[log])
    first = plan.add("first", inc, n=0)
    plan.add("off", inc, n=0).when(first.output.apply(lambda n: n > 5))
    plan.add("gated", task(inc, approval=True), n=first.output)
    request = plan.run(run_id="r").requests[0]
    plan.run(run_id="r")
    HumanInterventionPortal().approve(request.id)
    plan.run(run_id="r", observers=[log])
    plan.run(run_id="r")
    assert (log.of("first"), log.of("off")) == (PLAIN, ["pending>skipped"])
    assert log.of("gated") == [
        *("pending>waiting", "intervention_requested", "intervention_resolved"),
        *("waiting>in_progress", *PLAIN[1:]),
    ]
    assert log.of("run") == [
        *("queued>running", "running>waiting", "waiting>running", "running>completed")
    ]
    assert [id for id, _ in log] == [event.task_id or "run" for event in Runs().events("r")]


def test_progress_is_live_only():
    def work(ctx: Context):
        ctx.progress(1, 2)

    log = Log()
    single(work).run(run_id="r", observers=[log])
    assert log.of("t") == [PLAIN[0], "progress", *PLAIN[1:]]
    assert "progress" not in {event.type for event in Runs().events("r")}


def test_a_slow_observer_causes_no_timeout():
    plan = Plan("p")
    plan.add("t", task(inc, timeout=0.3), n=each(range(2)))
    pauses = [0.4]

    def slow(event, task, *args):
        if event == "output_available" and pauses:
            threading.Event().wait(pauses.pop())

    assert plan.run(observers=[slow]).outputs == {"t": [1, 2]}


def test_one_plan_serves_many_runs_and_each_hears_only_its_own():
    plan, barrier = Plan("p"), threading.Barrier(4, timeout=30)
    plan.add("t", lambda n: [barrier.wait(), n][1], n=plan.input["n"])

    def run(n):
        heard = []
        result = plan.run({"n": n}, observers=[lambda event, task, *_: heard.append(task.run_id)])
        return result.outputs["t"], heard == [result.run_id] * 3

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [(n, True) for n in range(4)]


def test_observers_are_released_when_the_run_returns():
    class Observer:
        def update(self, *event):
            pass

    observer = Observer()
    reference = weakref.ref(observer)
    result = single(inc, n=1).run(observers=[observer])
    del observer
    gc.collect()
    assert (reference(), result.status) == (None, "completed")


@pytest.mark.parametrize("wrong", [Log, 7, {}])
def test_what_is_no_observer_is_refused(wrong, store_path):
    with pytest.raises(PlanError, match="observer"):
        single(inc, n=1).run(observers=[wrong])
    assert not store_path.exists()


def test_a_run_is_a_trace_that_the_kernel_reads(store_path):
    plan = Plan("p")
    checked = plan.add("a", task(inc, verify=lambda n: True), n=plan.input["n"])
    plan.add("b", inc, n=checked.output)
    plan.add("unrelated", inc, n=0)
    plan.add("blocked", inc, n=0).after(plan.add("bad", boom))
    plan.run({"n": 1}, run_id="r", check=False)
    kernel, runs = Kernel(store=store_path), Runs()
    assert kernel.verify("r").ok
    assert kernel.current_view("r")["percepts"]["task:b"]["output"] == 3
    assert {(record.slot, record.kind) for record in runs.why("r", "b")} == {
        *(("percepts", "task:b"), ("actions", "task:b"), ("percepts", "run:inputs")),
        *(("percepts", "task:a"), ("actions", "task:a"), ("evidence", "task:a")),
    }
    assert runs.why("r", "blocked")[0].payload["failure"]["message"] == "boom"
    with pytest.raises(NotFound, match="did you mean 'bad'"):
        runs.why("r", "badd")


def test_runs_lists_by_status_and_plan():
    single(inc, n=1).run(run_id="good")
    single(boom).run(run_id="bad", check=False)
    runs = Runs()
    assert [run.outputs for run in runs.list(status="completed", plan="single")] == [{"t": 2}]
    assert runs.list(plan="other") == []
    with pytest.raises(ValueError, match="did you mean 'failed'"):
        runs.list(status="faild")
    with pytest.raises(NotFound):
        runs.get("nothing")


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
def test_no_stray_exit_or_cancel_of_an_observer_ends_the_run_or_the_callers_loop(error, caplog):
    def observer(*args, **values):
        raise error

    async def awaited(*args, **values):
        raise error

    class Preparing:
        prepare_attempt = awaited

    with signals.status_change.connected_to(observer), signals.status_change.connected_to(awaited):
        run = asyncio.run(single(inc, n=1).arun(observers=[observer, awaited, Preparing()]))
    assert run.outputs == {"t": 2} and "the run goes on" in caplog.text


def test_an_interrupt_while_a_task_is_launched_reaches_the_caller():
    class Preparing:
        def prepare_attempt(self, task):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        single(inc, n=1).run(run_id="r", observers=[Preparing()])
    assert single(inc, n=1).run(run_id="r").outputs == {"t": 2}
