"""Work that once grew faster than its job, counted at two sizes."""

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, each, flow, task
from agentic.engine.rules import fresh_evidence
from agentic.journal import undoing
from agentic.stores import MemoryStore, SqliteStore
from agentic.tasks.state import TaskState
from agentic.testing import VirtualClock
from tests.support import echo, inc


def counted(monkeypatch, owner, name):
    def call(*arguments):
        calls.append(arguments)
        return real(*arguments)

    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, call)
    return calls


@pytest.mark.parametrize("has_expired", [False, True])
@pytest.mark.parametrize("size", [10, 100])
def test_each_piece_of_evidence_is_judged_a_few_times(monkeypatch, size, has_expired):
    plan, store = Plan("fresh"), MemoryStore(clock=VirtualClock())
    prices = plan.add("price", task(inc, ttl=60), n=each(list(range(size))))
    pause = plan.add("pause", lambda: store.clock.advance(61 * has_expired)).after(prices)
    plan.add("pay", task(inc, once=True), n=each(prices.output)).after(pause)
    judged = counted(monkeypatch, fresh_evidence._Search, "_judge")
    result = plan.run(store=store)
    assert result.outputs["pay"][-1] == size + 1
    assert result.tasks["price[0]"].attempt == 1 + has_expired
    assert len(judged) <= 5 * size + 20


def test_evidence_that_was_fresh_for_one_start_can_expire_before_the_next():
    plan, store = Plan("fresh"), MemoryStore(clock=VirtualClock())
    price = plan.add("price", task(inc, ttl=60), n=1)
    slow = task(lambda n, price: store.clock.advance(40), once=True)
    plan.add("pay", slow, n=each([1, 2, 3]), price=price.output)
    assert plan.run(store=store, concurrency=1).tasks["price"].attempt == 2


def test_approvals_that_show_one_large_output_do_not_each_store_it(store_path):
    plan = Plan("reviews")
    text = plan.add("text", lambda: " ".join(map(str, range(20_000))))
    review = task(lambda n, text: n, approval=True)
    plan.add("review", review, n=each(list(range(100))), text=text.output)
    with SqliteStore(store_path) as store:
        portal = HumanInterventionPortal(store)
        for request in plan.run(run_id="r", store=store).requests:
            portal.approve(request.id)
        assert plan.run(run_id="r", store=store).status == "completed"
    # One copy for each would be 10 MB.
    assert sum(file.stat().st_size for file in store_path.parent.iterdir()) < 1_500_000


def test_a_fork_looks_through_its_kept_calls_once(monkeypatch):
    pay, store = task(inc, once=True), MemoryStore()

    @flow
    def paying():
        pay(-1), flow.ask("Go on?")
        return [pay(n) for n in range(20)]

    paying.run(run_id="r", store=store)
    HumanInterventionPortal(store).answer(
        paying.fork("r", run_id="f", store=store).requests[0].id, 1
    )

    class Unkept:
        def __get__(self, task, owner):
            looks.append(task)
            return ()

    looks = []
    monkeypatch.setattr(TaskState, "kept", Unkept())
    assert paying.run(run_id="f", store=store).status == "completed"
    assert len(looks) < 40


def test_undos_look_through_a_relative_once(monkeypatch):
    plan, store = Plan("undone"), MemoryStore()
    items = plan.add("items", task(inc, undo=lambda output: None), n=each(list(range(20))))
    plan.add("sign", task(echo, approval=True), value=items.output)
    plan.run(run_id="r", store=store), plan.fork("r", redo=["items"], store=store)
    Runs(store).cancel("r")
    looks = counted(monkeypatch, undoing, "given_up")
    assert plan.run(run_id="r", store=store).status == "cancelled"
    assert len(looks) <= 2
