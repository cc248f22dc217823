"""Each way in which a run ends, and what is undone then."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    Plan,
    Quotas,
    RunFailed,
    Runs,
    RunWorker,
    ask,
    carry,
    choose,
    each,
    task,
)
from agentic.engine import turns
from agentic.reading.overview import overview
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from tests.support import boom, single, statuses, until
from tests.undo.support import decide, go, undone


def changes(run_id="r"):
    return [event.data["new"] for event in Runs().events(run_id) if event.type == "run_changed"]


def test_a_failed_run_is_undone_last_first_and_is_then_final(hotels):
    plan = hotels.trip(hotels="abc")
    with pytest.raises(RunFailed, match=r"at task 'last'.*boom.*undone 3 tasks") as raised:
        plan.run(run_id="r")
    assert isinstance(raised.value.__cause__, RuntimeError)
    assert (hotels.cancelled, changes()) == (["c", "b", "a"], ["running", "undoing", "failed"])
    length = Runs().store.last_seq("r")
    with pytest.raises(RunFailed, match="at task 'last'"):
        plan.run(run_id="r")
    result = go(plan)
    assert (result.status, undone(result)) == ("failed", ["a", "b", "c"])
    assert result.tasks["a~undo"].status == "completed"
    assert (list(result.outputs), result.tasks["last"].attempt) == (["a", "b", "c"], 1)
    assert Runs().store.last_seq("r") == length
    assert set(plan.preview("r").values()) == {"keep"}
    with pytest.raises(InputError, match="nothing will take"):
        Runs().send("r", "paid")
    with pytest.raises(InputError, match="has been undone"):
        Runs().resume("r")


def test_a_completed_run_and_a_tolerated_failure_undo_nothing(hotels):
    assert go(hotels.trip(task(boom, on_failure="continue"))).status == "completed"
    assert hotels.cancelled == []


def test_a_run_with_nothing_to_undo_fails_as_any_other_and_resumes(hotels):
    plan, broken = Plan("p"), [True]
    first = plan.add("first", lambda: 1 / (not broken))
    plan.add("a", hotels.book(), hotel="a").after(first)
    assert (go(plan).status, changes()) == ("failed", ["running", "failed"])
    broken.clear()
    assert go(plan).status == "completed"


def test_a_rejection_undoes(hotels):
    plan = hotels.trip(ask("Go?"))
    decide(go(plan), "reject")
    assert (go(plan).status, hotels.cancelled) == ("rejected", ["b", "a"])


def test_a_cancel_without_the_code_leaves_the_undoing_to_a_worker(hotels):
    plan = hotels.trip(ask("Go?"))
    go(plan)
    runs = Runs()
    result = runs.cancel("r", by="ann", note="no")
    assert (result.status, result.requests, statuses(result)["last"]) == (
        "undoing",
        [],
        "cancelled",
    )
    assert runs.cancel("r").status == "undoing"
    assert runs.prune(older_than=0) == 0
    with pytest.raises(InputError, match="undoing"):
        runs.delete("r")
    RunWorker([plan]).run_until_idle()
    assert (runs.get("r").status, hotels.cancelled) == ("cancelled", ["b", "a"])
    assert changes()[-2:] == ["undoing", "cancelled"]
    assert runs.store.latest("r", "run:status").payload["by"] == "ann"
    assert runs.verify("r").ok
    assert runs.prune(older_than=0) == 1


@pytest.mark.parametrize("once", [False, True])
def test_a_cancel_waits_for_a_late_finisher_and_undoes_it_too(hotels, once):
    def slow(ctx: Context, hotel: str) -> str:
        Runs().cancel("r")
        until(lambda: ctx.cancelled)
        return hotels.reserve(hotel)

    plan = hotels.trip(ask("Go?"))
    plan.add("c", task(slow, undo=hotels.cancel, once=once), hotel="c").after(plan.steps["b"])
    result = go(plan)
    assert (result.status, result.requests, hotels.cancelled) == ("cancelled", [], ["c", "b", "a"])


@pytest.mark.parametrize("once", [False, True])
def test_a_task_that_outlives_a_cancel_is_asked_about_with_its_late_result(
    hotels, once, monkeypatch
):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0.05)
    may_end = threading.Event()

    def slow(hotel: str) -> str:
        Runs().cancel("r")
        may_end.wait(30)
        return hotels.reserve(hotel)

    plan = hotels.trip(ask("Go?"))
    plan.add("c", task(slow, undo=hotels.cancel, once=once), hotel="c").after(plan.steps["b"])
    result = go(plan)
    assert (result.status, hotels.cancelled) == ("undoing", [])
    assert result.requests[0].may_be_running
    may_end.set()
    assert until(lambda: Runs().get("r").requests[0].late) == {"output": "c-1"}
    decide(Runs().get("r"), "answer", "c-1")
    assert (go(plan).status, hotels.cancelled) == ("cancelled", ["c", "b", "a"])


def test_a_once_task_without_an_undo_holds_up_no_undo(hotels, monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0.05)
    may_end = threading.Event()
    plan = hotels.trip(task(lambda: Runs().cancel("r") and may_end.wait(30), once=True))
    result = go(plan)
    may_end.set()
    assert (result.status, hotels.cancelled) == ("cancelled", ["b", "a"])
    assert decide(result, "skip").task_id == "last"
    assert Runs().get("r").requests == []


def test_a_deadline_undoes_and_the_run_keeps_its_turn_meanwhile(hotels, store_path):
    plan, clock = hotels.trip(ask("Go?"), undo=task(hotels.cancel, approval=True)), VirtualClock()
    with SqliteStore(store_path, clock=clock) as store:
        runs, portal = Runs(store), HumanInterventionPortal(store)
        plan.submit(run_id="r", store=store, deadline=60, order_key="ann")
        plan.submit(run_id="next", store=store, order_key="ann")
        RunWorker([plan], store).run_until_idle()
        clock.ms += 60_000
        for _ in "ba":
            RunWorker([plan], store).run_until_idle()
            assert (runs.get("r").status, runs.get("next").status) == ("undoing", "queued")
            assert runs.get("r").stuck is None
            portal.approve(portal.pending("r")[0].id)
        RunWorker([plan], store).run_until_idle()
        assert (runs.get("r").status, runs.get("next").status) == ("cancelled", "waiting")
        assert (hotels.cancelled, store.latest("r", "run:status").payload["by"]) == (
            ["b", "a"],
            "deadline",
        )


def test_an_undo_waits_for_a_place_in_the_quota_that_its_cancelled_run_was_waiting_for(hotels):
    has_begun, may_end = threading.Event(), threading.Event()
    Quotas().set("hotels", 1)
    plan = hotels.trip(task(lambda: None, tags=["hotels"], approval=True), tags=["hotels"])
    other = single(task(lambda: has_begun.set() or may_end.wait(30), tags=["hotels"]))
    waiting = go(plan)
    with RunWorker([plan, other]):
        other.submit()
        assert has_begun.wait(30)
        decide(waiting, "approve")
        until(lambda: Runs().get("r").waits_for)
        Runs().cancel("r")
        until(lambda: (run := Runs().get("r")).waits_for and "a~undo" in run.tasks)
        assert hotels.cancelled == []
        may_end.set()
        assert (Runs().result("r", 30).status, hotels.cancelled) == ("cancelled", ["b", "a"])


def test_an_interrupt_undoes_nothing(hotels):
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        go(hotels.trip(stop))
    assert (Runs().get("r").status, hotels.cancelled) == ("running", [])


def spending(hotels, last):
    def spend(ctx: Context) -> None:
        ctx.spend(usd=5)

    plan = hotels.trip(spend)
    plan.add("more", last).after(plan.steps["last"])
    return plan


def test_a_refused_budget_ends_the_run_and_stops_no_undo(hotels):
    plan = spending(hotels, lambda: None)
    decide(go(plan, budget={"usd": 5}), "reject")
    assert (go(plan).status, hotels.cancelled) == ("rejected", ["b", "a"])


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_an_undo_waits_for_a_budget_that_nobody_has_refused(hotels, action):
    plan = spending(hotels, ask("Go?"))
    go(plan, budget={"usd": 5})
    Runs().cancel("r")
    result = go(plan)
    assert (result.status, hotels.cancelled) == ("undoing", [])
    request = decide(result, action, *[{"usd": 9}] * (action == "approve"))
    assert "without its remaining undos" in request.question
    assert go(plan).status == "cancelled"
    assert hotels.cancelled == (["b", "a"] if action == "approve" else [])


def test_every_kind_of_step_is_undone(hotels):
    inner = Plan("inner")
    inner.add("book", hotels.book(), hotel=inner.input["hotel"])

    def full(hotel: str, nights: int = 1) -> str:
        raise OSError("full")

    def again(hotel: str) -> str:
        return hotels.reserve(hotel)

    plan = Plan("p")
    steps = [
        plan.add("fan", hotels.book(), hotel=each(["a", "b"])),
        plan.add("sub", inner, hotel=each(["c"])),
        plan.add("loop", task(again, undo=hotels.cancel), hotel=carry("d")).until(
            lambda output: output == "d-1-1"
        ),
        plan.add("spare", task(full, fallback=hotels.reserve, undo=hotels.cancel), hotel="e"),
        plan.add("tool", choose("x", {"x": hotels.book(), "y": boom}), arguments={"hotel": "f"}),
    ]
    plan.add("last", boom).after(*steps)
    result = go(plan, concurrency=1)
    assert (len(hotels.booked), hotels.cancelled) == (7, hotels.booked[::-1])
    assert undone(result) == [
        "fan[0]",
        "fan[1]",
        "sub[0]/book",
        "loop#1",
        "loop#2",
        "spare",
        "tool",
    ]
    assert {f"{id}~undo" for id in undone(result)} < set(Runs().get("r").tasks)
    shown = overview(Runs().store, "r")
    assert shown["counts"] == {"completed": 14, "failed": 1}
    assert next(s for s in shown["steps"] if s["path"] == "sub")["counts"] == {"completed": 1}


def test_a_stream_has_the_undos_chunks_and_ends_as_the_run_does(hotels):
    def cancel(ctx: Context, hotel: str) -> None:
        ctx.emit(hotel)

    plan = hotels.trip(ask("Go?"), undo=task(cancel, approval=lambda p: p["hotel"] == "a"))
    go(plan)
    Runs().cancel("r")
    with ThreadPoolExecutor() as pool:
        stream = Runs().stream("r")
        reading = pool.submit(lambda: [chunk.value for chunk in stream])
        result = go(plan)
        assert (reading.result(30), stream.status) == (["b"], "undoing")
    decide(result, "approve")
    go(plan)
    stream = Runs().stream("r")
    assert ([chunk.value for chunk in stream], stream.status) == (["b", "a"], "cancelled")


def test_waiting_stays_until_the_undos_are_over(hotels):
    plan = hotels.trip(hotels="a", undo=task(hotels.cancel, approval=True))
    plan.submit(run_id="r")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(go, plan, wait=True)
        until(lambda: Runs().get("r").requests)
        decide(Runs().get("r"), "approve")
        assert (running.result(30).status, hotels.cancelled) == ("failed", ["a"])
