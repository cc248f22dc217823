"""Takers that meet never deadlock, hold one run together, or leave a free one untaken."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic.operations.due_runs import DueRuns
from agentic.stores import RunRow
from agentic.stores.record import LOW
from tests.postgres.server import sql
from tests.postgres.support import connect
from tests.support import until

# In the order of their keys.
FIRST, LAST = "c", "a"


@pytest.fixture
def thread():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def rival(store, url, thread):
    """A connection whose transaction stays open. A wait is an error in it."""
    import psycopg

    store.claim("start the listener")
    with psycopg.connect(url, options="-c lock_timeout=200") as connection:
        yield connection


def insert(run_id, owner=1, token=1):
    row = f"agentic.key_of('{run_id}'), {owner}, {token}"
    return f"INSERT INTO agentic.claims VALUES ({row}) ON CONFLICT DO NOTHING"


def queue(store, *ids):
    for due_ms, id in enumerate(ids, 1):
        store.put_run(RunRow(id, "p", "queued", 1, 1, due_ms))


def until_blocked(url):
    until(lambda: sql(url, "SELECT pid FROM pg_locks WHERE NOT granted"))


def claim_due(store, limit):
    return [claim.run_id for _, claim in store.claim_due(["p"], "", limit)]


@pytest.mark.parametrize("holder", ["a lost reply", "an expired owner"])
def test_claiming_many_frees_no_later_key_while_it_waits(store, url, thread, rival, holder):
    sql(url, "SET search_path = agentic; SELECT renew(2, '-1 s')")
    sql(url, insert(LAST, store._claims.owner if holder == "a lost reply" else 2, 0))
    rival.execute(insert(FIRST))
    taken = thread.submit(store.claim_many, [LAST, FIRST])
    until_blocked(url)
    rival.execute(insert(LAST))
    rival.rollback()
    assert [claim.run_id for claim in taken.result()] == [LAST, FIRST]


def test_claiming_many_does_not_wait_for_its_own_release(store, url, thread, rival):
    sql(url, insert(LAST, store._claims.owner, 0))
    rival.execute("SELECT FROM agentic.claims FOR UPDATE")
    first, last = thread.submit(store.claim_many, [FIRST, LAST]).result(10)
    assert (first.run_id, last) == (FIRST, None)
    rival.rollback()
    assert store.claim_many([LAST])[0].run_id == LAST


def test_claiming_one_outlasts_its_own_release(store, url, rival, monkeypatch):
    sql(url, insert(LAST, store._claims.owner, 0))
    rival.execute("SELECT FROM agentic.claims FOR UPDATE")
    monkeypatch.setattr(time, "sleep", lambda seconds: rival.rollback())
    assert store.claim(LAST).run_id == LAST


@pytest.mark.parametrize("is_sent_again", [False, True])
def test_claiming_due_runs_holds_no_later_key_while_it_waits(
    store, url, thread, rival, is_sent_again
):
    queue(store, LAST, FIRST)
    if is_sent_again:
        sql(url, insert(LAST, store._claims.owner, store._claims._next_token))
    rival.execute(insert(FIRST))
    taken = thread.submit(claim_due, store, 2)
    until_blocked(url)
    rival.execute(insert(LAST))
    rival.rollback()
    assert taken.result() == [LAST, FIRST]


def test_a_due_run_lost_to_a_rival_hides_no_other(store, url, thread, rival):
    queue(store, "lost", "next")
    rival.execute(insert("lost"))
    taken = thread.submit(claim_due, store, 1)
    until_blocked(url)
    rival.commit()
    assert taken.result() == ["next"]


def test_claiming_due_runs_again_gives_what_the_lost_reply_had(store, url):
    queue(store, "r")
    store.claim("start the listener")
    sql(url, insert("r", store._claims.owner, store._claims._next_token))
    assert claim_due(store, 1) == ["r"]


def test_a_call_that_was_cut_off_ends_no_claim_of_its_retry(store, url, thread, rival):
    queue(store, "awaited", "given")
    rival.execute(insert("awaited"))
    connection = store._pool._idle[-1]
    backend = f"SELECT pid FROM pg_stat_activity WHERE pid = {connection.raw.info.backend_pid}"
    taken = thread.submit(store.claim_due, ["p"], "", 1)
    until_blocked(url)
    with connection.dropped_after(0):
        [(_, claim)] = taken.result(10)
    rival.rollback()
    until(lambda: not sql(url, backend))
    with connect(url) as other, store.transaction("given", claim):
        assert other.claim("given") is None


def test_a_due_run_on_its_way_to_one_thread_is_not_freed_by_another(store, url, monkeypatch):
    def hold_late(*args):
        assert store.claim_many(["r"]) == other.claim_many(["r"]) == [None]
        return hold(*args)

    hold = store._claims._hold
    monkeypatch.setattr(store._claims, "_hold", hold_late)
    queue(store, "r")
    with connect(url) as other:
        [(_, claim)] = store.claim_due(["p"], "", 1)
        with store.transaction("r", claim):
            assert other.claim("r") is None


def test_a_due_run_that_another_thread_wants_is_let_go_at_once(url, monkeypatch):
    def take_late(*args):
        assert claim_due(store, 1) == []
        return try_taking(*args)

    with connect(url, lease=3600) as store:
        try_taking = store._claims._try_taking
        monkeypatch.setattr(store._claims, "_try_taking", take_late)
        queue(store, "r")
        assert store.claim("r").run_id == "r"


def test_a_plan_that_is_named_twice_counts_once(store):
    queue(store, *"abcd")
    assert [row.run_id for row, _ in store.claim_due(["p", "p"], "", 4)] == [*"abcd"]


def test_batches_that_rivals_cut_short_do_not_starve_a_low_priority(store, monkeypatch):
    def one_less(plans, holds, limit, *rest):
        return in_full(plans, holds, limit - 1, *rest)

    in_full, due = store.claim_due, DueRuns(store, ["p"], False, "worker")
    monkeypatch.setattr(store, "claim_due", one_less)
    queue(store, *(f"r{n}" for n in range(30)))
    store.put_run(RunRow("low", "p", "queued", 1, 1, 1, priority=LOW))
    assert [row.run_id for _ in range(5) for row, _ in due.take(5, {})][16] == "low"


def test_claims_of_every_kind_at_once_never_deadlock_or_overlap(store, url, server):
    def work(seed):
        chance, taken = random.Random(seed), 0
        for _ in range(60):
            taker = chance.choice([store, other])
            if chance.random() < 0.5:
                claims = [claim for _, claim in taker.claim_due(["p"], "", 20)]
            else:
                claims = [*filter(None, taker.claim_many(chance.sample(ids, 20)))]
            # It raises `ClaimLost` if one of them has gone to another.
            with taker.shared_transaction({claim.run_id: claim for claim in claims}):
                taken += len(claims)
            taker.release_many(claims)
        return taken

    def count_deadlocks():
        return (server.folder / "log").read_text().count("deadlock detected")

    ids = [f"r{n}" for n in range(30)]
    queue(store, *ids)
    # The store tries again unseen, so only the server can tell.
    before = count_deadlocks()
    with connect(url) as other, ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(work, range(6))) >= len(ids)
    assert count_deadlocks() == before
