"""Cancels that a driver misses, and threads that start one run at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from agentic import (
    Context,
    HumanInterventionPortal,
    Plan,
    RunBusy,
    Runs,
    RunWorker,
    StoreError,
    ask,
    each,
    task,
)
from agentic.engine.turns import Turns
from agentic.stores import MemoryStore, open_store
from agentic.stores.fleet import TransactionLost
from tests.durability.faults import assert_sound
from tests.support import Calls, inc, single, statuses, until


@pytest.mark.parametrize("by_worker", [False, True])
def test_a_cancel_just_as_the_driver_leaves_ends_every_task(monkeypatch, by_worker):
    def take_and_cancel(turns):
        yield from take(turns)
        Runs(store).cancel("r")

    store, take, plan = MemoryStore(), Turns.take, single(ask("?"))
    monkeypatch.setattr(Turns, "take", take_and_cancel)
    plan.submit(run_id="r", store=store)
    if by_worker:
        RunWorker(plan, store).run_until_idle()
    else:
        plan.run(run_id="r", store=store)
    assert statuses(Runs(store).get("r")) == {"t": "cancelled"}
    assert_sound(store, "r")


def test_a_cancel_that_its_driver_never_saw_leaves_nothing_running():
    store, plan = MemoryStore(), single(Calls().of("t", KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        plan.run(run_id="r", store=store)
    claim = store.claim("r")
    Runs(store).cancel("r")
    claim.release()
    assert statuses(plan.run(run_id="r", store=store)) == {"t": "cancelled"}
    assert_sound(store, "r")


def test_of_threads_that_start_one_run_at_once_one_drives():
    calls, barrier, release = Calls(), threading.Barrier(4), threading.Event()
    plan = single(calls.of("t", lambda: release.wait(30)))

    def start():
        barrier.wait()
        return plan.run(run_id="r")

    with ThreadPoolExecutor(4) as pool:
        starts = [pool.submit(start) for _ in range(4)]
        until(lambda: sum(started.done() for started in starts) == 3)
        release.set()
    assert sum(isinstance(started.exception(), RunBusy) for started in starts) == 3
    assert calls == ["t"]


def test_a_driver_that_finds_another_drivers_records_writes_nothing(monkeypatch):
    calls, release, plan = Calls(), threading.Event(), Plan("p")
    slow = plan.add("slow", calls.of("slow", lambda: len(calls) > 1 or release.wait(30)))
    plan.add("pay", task(calls.of("pay"), once=True)).after(slow)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(plan.run, run_id="r")
        until(lambda: calls)
        # A faulty store, which grants a second claim.
        second = open_store()
        monkeypatch.setattr(second, "claim", lambda id, claim=second.claim: claim(f"{id} again"))
        assert plan.run(run_id="r", store=second).status == "completed"
        release.set()
    assert isinstance(first.exception(), RunBusy)
    assert calls.count("pay") == 1
    assert_sound(Runs().store, "r")


def test_a_tasks_own_note_is_not_taken_for_another_driver():
    def note(ctx: Context) -> None:
        ctx.kernel.append("tool", "percepts", "COMMIT", "task:t", {"seen": 1}, ctx.run_id)

    assert single(note).run().status == "completed"


@pytest.mark.parametrize("make", [MemoryStore, open_store])
def test_a_run_inside_a_transaction_is_refused_at_once(make):
    calls = Calls()
    with make() as store, store.transaction("t"), pytest.raises(StoreError, match="submit"):
        single(calls.of("t")).run(store=store)
    assert calls == []


def test_items_that_finish_in_reverse_over_many_resumes_keep_their_order():
    calls, items = Calls(), [1, 2, 2, 3] * 3
    plan = single(task(calls.of("t", lambda n: n * 10), approval=True), n=each(items))
    for request in reversed(plan.run(run_id="r").requests):
        HumanInterventionPortal().approve(request.id)
        result = plan.run(run_id="r")
    assert (result.outputs, len(calls)) == ({"t": [n * 10 for n in items]}, 12)


def test_a_turn_whose_transaction_was_overtaken_is_written_again():
    class Overtaken(MemoryStore):
        turns = 0

        @contextmanager
        def transaction(self, trace_id, claim=None):
            self.turns += claim is not None
            is_lost = claim is not None and self.turns in (1, 3, 5)
            try:
                with super().transaction(trace_id, claim):
                    yield
                    if is_lost:
                        raise TransactionLost("cut off")
            except TransactionLost:
                self.append(trace_id, "percepts", "COMMIT", "intruder", {}, "tool")
                raise

    store, plan = Overtaken(), Plan("p")
    plan.add("b", inc, n=plan.add("a", inc, n=plan.input["n"]).output)
    assert plan.run({"n": 0}, run_id="r", store=store).outputs == {"a": 1, "b": 2}
    kinds = [record.kind for record in Runs(store).why("r", "b")]
    assert kinds == ["task:b", "task:b", "task:a", "task:a", "run:inputs"]
