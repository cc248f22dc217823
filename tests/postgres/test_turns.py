"""A driver's turn assumes the trace's head, and must never act on a wrong guess."""

from contextlib import suppress

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, task
from agentic.errors import ClaimLost
from agentic.intervention.holds import Holds
from agentic.stores.contract.support import add
from agentic.stores.fleet import TransactionLost, repeated_if_lost
from tests.postgres.server import sql
from tests.postgres.support import connect


@pytest.fixture
def other(url):
    with connect(url) as opened:
        yield opened


@pytest.fixture
def claim(store):
    taken = store.claim("t")
    assert store.start_turns(taken)
    return taken


def kinds(store):
    return [record.kind for record in store.read("t")]


@pytest.mark.parametrize("body", [add, kinds, lambda s: s.put_cursor("t", "1"), lambda s: None])
def test_a_stale_turn_stores_nothing_and_the_next_sees_the_truth(store, other, claim, body):
    add(other, kind="news")
    with pytest.raises(TransactionLost), store.transaction("t", claim):
        body(store)
    assert (kinds(other), other.get_cursor("t")) == (["news"], None)
    with store.transaction("t", claim):
        assert store.last_seq("t") == 1


def test_a_stale_turn_cannot_be_saved_by_catching_the_error(store, other, claim):
    add(other, kind="news")
    with pytest.raises(TransactionLost), store.transaction("t", claim):
        add(store)
        with suppress(TransactionLost):
            kinds(store)
    assert kinds(other) == ["news"]


def test_a_turn_locks_first_once_the_head_was_seen_to_move(store, other, claim):
    add(other)
    assert store.last_seq("t") == 1
    with store.transaction("t", claim):
        assert add(store) == "percepts:t:2"


def test_other_holders_of_claims_always_lock_first(store, other):
    claim = store.claim("t")
    for n in (2, 4):
        add(other)
        with store.transaction("t", claim):
            assert add(store) == f"percepts:t:{n}"


def test_only_an_empty_trace_is_said_to_be(store):
    add(store)
    assert not store.start_turns(store.claim("t"))


def test_a_turn_is_fenced(store, url, claim):
    @repeated_if_lost
    def turn():
        with store.transaction("t", claim):
            add(store)

    sql(url, "DELETE FROM agentic.claims")
    with pytest.raises(ClaimLost):
        turn()
    assert sql(url, "SELECT name FROM agentic.traces") == []


@pytest.mark.parametrize("lands", ["at once", "just before the next try", "after it"])
def test_a_turn_whose_reply_is_lost_is_stored_once(store, other, claim, monkeypatch, lands):
    from agentic.stores.postgres.connection import Connection

    def losing(connection, statements):
        if "commit_turn" in statements[0][0]:
            tries.append(statements)
            if lands == {1: "at once", 2: "just before the next try"}.get(len(tries)):
                run(connection, tries[0])
            if len(tries) == 1:
                statements = [("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", ())]
        return run(connection, statements)

    tries, run = [], Connection.run
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "run", losing)
        with store.transaction("t", claim):
            add(store, kind="once")
    assert store._pool.run(tries[0]) != []
    assert (len(tries), kinds(other), other.audit("t").problem) == (2, ["once"], None)


@pytest.mark.parametrize("news", ["answer", "cancel", "hold"])
def test_news_between_turns_is_seen_before_the_next_start(store, other, monkeypatch, news):
    def first() -> int:
        if news == "answer":
            portal = HumanInterventionPortal(other)
            portal.approve(portal.pending()[0].id)
        elif news == "cancel":
            Runs(other).cancel("r")
        else:
            Holds(other).hold("pay")
        return 1

    def pay(n: int) -> int:
        paid.append(n)
        return n

    # Only the turn itself can find the news.
    monkeypatch.setattr("agentic.engine.driver.POLL_SECONDS", 3600)
    monkeypatch.setattr(store._claims, "_wake", lambda key: None)
    plan, paid = Plan("p"), []
    plan.add("asked", task(pay, approval=True), n=2)
    plan.add("next", task(pay, tags=["pay"]), n=plan.add("first", first).output)
    status = plan.run(run_id="r", store=store).status
    expected = {
        "answer": ("completed", [1, 2]),
        "cancel": ("cancelled", []),
        "hold": ("waiting", []),
    }
    assert (status, sorted(paid)) == expected[news]
