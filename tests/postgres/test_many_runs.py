"""Many runs share their round trips, and one that is stale or lost spoils no other's records."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from agentic.stores import ClaimLost, RequestRow, RunRow, Tail, TransactionLost
from agentic.stores.contract.support import add
from agentic.stores.fleet import repeated_if_lost
from tests.postgres.server import sql
from tests.postgres.support import connect
from tests.support import until

IDS = [f"r{n}" for n in range(200)]


@pytest.fixture
def other(url):
    with connect(url) as opened:
        yield opened


@pytest.fixture
def trips(monkeypatch):
    """The statements of each round trip, but for those that keep a lease or set the clock."""
    from agentic.stores.postgres.connection import Connection

    def recording(connection, statements):
        text = ";".join(sql for sql, _ in statements)
        if not any(word in text for word in ("renew(", "clock_timestamp", "SKIP LOCKED")):
            sent.append(statements)
        return run(connection, statements)

    sent, run = [], Connection.run
    monkeypatch.setattr(Connection, "run", recording)
    return sent


def take(store, ids):
    claims = dict(zip(ids, store.claim_many(ids), strict=True))
    for claim in claims.values():
        store.start_turns(claim)
    return claims


def write_turns(store, claims, also=lambda: None):
    with store.shared_transaction(claims):
        for run_id, claim in claims.items():
            with store.transaction(run_id, claim):
                tail = Tail(run_id, store.head(run_id))
                tail.add("percepts", "COMMIT", "k", {}, "tool", 1)
                store.extend(tail)
                store.put_run(RunRow(run_id, "p", "running", 1, tail.length))
                store.constraints_revision()
        also()


def test_each_call_for_many_runs_is_one_round_trip(store, other, trips):
    add(other, "r7")
    store.claim("start the listener")
    trips.clear()
    claims = take(store, IDS)
    write_turns(store, claims)
    write_turns(store, claims)
    assert store.last_seqs(IDS) == [3 if id == "r7" else 2 for id in IDS]
    store.release_many(claims.values())
    assert [len(statements) for statements in trips] == [1] * 5
    assert all(other.claim_many(IDS))
    assert [store.audit(id).problem for id in IDS[:9]] == [None] * 9


def test_so_is_the_first_turn_of_runs_that_were_due(store, other, trips):
    for id in IDS[:9]:
        add(other, id)
        other.put_run(RunRow(id, "p", "queued", 1, 1, 1))
    claims = {row.run_id: claim for row, claim in store.claim_due(["p"], "", 99)}
    assert [store.start_turns(claim) for claim in claims.values()] == [False] * 9
    trips.clear()
    write_turns(store, claims)
    assert (len(trips), other.last_seqs(IDS[:9])) == (1, [2] * 9)


def test_a_run_that_gets_a_record_while_it_is_claimed_is_not_taken_for_empty(store, other, url):
    import psycopg

    other.put_run(RunRow("r", "p", "queued", 1, 1, 1))
    store.claim("start the listener")
    with ThreadPoolExecutor(1) as thread, psycopg.connect(url) as blocker:
        blocker.execute("LOCK agentic.claims IN SHARE MODE")
        taken = thread.submit(store.claim_due, ["p"], "", 9)
        until(lambda: sql(url, "SELECT pid FROM pg_locks WHERE NOT granted"))
        add(other, "r")
    [(_, claim)] = taken.result()
    assert not store.start_turns(claim)


@pytest.mark.parametrize("look", [lambda s: s.last_seqs(IDS), lambda s: s.read("r7")])
def test_news_that_was_seen_costs_one_more_round_trip_once(store, other, trips, look):
    claims = take(store, IDS)
    add(other, "r7")
    look(store)
    trips.clear()
    write_turns(store, claims)
    write_turns(store, claims)
    assert [len(statements) for statements in trips] == [2, 4, 1]


@pytest.mark.parametrize("writes_more", [False, True])
@pytest.mark.parametrize(
    "fault", ["news", "constraint", "lost claim", "stolen claim", "newer claim"]
)
def test_one_wrong_guess_stores_nothing(store, other, url, fault, writes_more):
    def also():
        if writes_more:
            store.put_request(RequestRow("q", "a", True, 1, {}))

    claims = take(store, ["a", "b", "c"])
    of_b = "WHERE trace = agentic.key_of('b')"
    {
        "news": lambda: add(other, "b"),
        "constraint": lambda: add(other, "elsewhere", slot="constraints"),
        "lost claim": lambda: sql(url, f"DELETE FROM agentic.claims {of_b}"),
        "stolen claim": lambda: sql(url, f"UPDATE agentic.claims SET owner = 1 {of_b}"),
        "newer claim": lambda: sql(url, f"UPDATE agentic.claims SET token = 99 {of_b}"),
    }[fault]()
    with pytest.raises(ClaimLost if "claim" in fault else TransactionLost):
        write_turns(store, claims, also)
    assert other.last_seqs("abc") == [0, fault == "news", 0]
    assert other.list_runs() == other.open_requests() == []
    assert sql(url, "SELECT name FROM agentic.traces WHERE length = 0") == []
    for id in "ac":
        write_turns(store, {id: claims[id]}, also)
    assert other.last_seqs("ac") == [1, 1]


def test_turns_stop_guessing_while_another_keeps_writing(store, other, trips):
    claims = take(store, ["t"])
    add(other)
    with pytest.raises(TransactionLost):
        write_turns(store, claims)
    for _ in range(3):
        write_turns(store, claims)
        add(other)
    for _ in range(3):
        trips.clear()
        write_turns(store, claims)
    assert len(trips) == 1


def test_a_turn_with_nothing_to_write_leaves_no_trace(store, url):
    claims = take(store, ["a", "b"])
    with store.shared_transaction(claims):
        add(store, "a")
    assert sql(url, "SELECT name FROM agentic.traces") == [("a",)]


@pytest.mark.parametrize("when", ["before it is sent", "once it has run"])
def test_the_connection_drops_at_every_round_trip(store, monkeypatch, when):
    from agentic.stores.postgres.connection import Connection

    def dropping(connection, statements):
        if next(trips) == n:
            hit.append(n)
            if when == "once it has run":
                run(connection, statements)
            statements = [("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", ())]
        return run(connection, statements)

    run = Connection.run
    store.claim("start the listener")
    monkeypatch.setattr(Connection, "run", dropping)
    for n in count():
        trips, hit, ids = count(), [], [f"{n}a", f"{n}b"]
        claims = take(store, ids)
        write_turns(store, claims)
        write_turns(store, claims, store.count_runs)
        assert store.last_seqs(ids) == [2, 2]
        if not hit:
            break
    assert n > 5


@pytest.mark.parametrize("guesses", [True, False])
def test_shared_commits_and_claims_in_any_order_never_deadlock(store, other, monkeypatch, guesses):
    def work(seed):
        chance, written = random.Random(seed), 0
        for _ in range(15):
            ids = chance.sample(IDS[:30], 20)
            repeated_if_lost(write_turns)(store, {id: claims[id] for id in ids})
            written += len(ids)
            rival = chance.choice([store, other])
            rival.release_many(filter(None, rival.claim_many(chance.sample(IDS[30:60], 20))))
        return written

    claims = take(store, IDS[:30]) if guesses else {id: store.claim(id) for id in IDS[:30]}
    # The server would end a deadlock, and the store would try again unseen.
    monkeypatch.setattr(store._pool, "note_drop", pytest.fail)
    monkeypatch.setattr(other._pool, "note_drop", pytest.fail)
    monkeypatch.setattr("agentic.stores.fleet.MOST_TRIES", 1000)
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(work, range(4))) == sum(store.last_seqs(IDS))
    assert [store.audit(id).problem for id in IDS[:30]] == [None] * 30


def test_claiming_many_does_not_wait_to_tell_a_death(store, url, monkeypatch):
    gone = "SELECT agentic.renew(1, '1 hour'); INSERT INTO agentic.claims VALUES"
    sql(url, f"SET search_path = agentic; {gone} (agentic.key_of('dead'), 1, 1)")
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", pytest.fail)
        dead, free = store.claim_many(["dead", "free"])
    assert (dead, free is not None, store.claim("dead") is not None) == (None, True, True)


def test_no_claim_is_taken_while_a_transaction_is_open_under_it(other, url):
    # So long that no renewal undoes its expiry.
    with connect(url, lease=3600) as store, store.shared_transaction(take(store, ["a"])):
        store.claim("b")
        store.read("a")
        sql(url, "UPDATE agentic.owners SET expires = now() - interval '1 s'")
        assert [claim is not None for claim in other.claim_many(["a", "b"])] == [False, True]


def test_a_released_claim_does_not_end_its_successor(store, other, url):
    claim = store.claim("r")
    sql(url, "DELETE FROM agentic.claims")
    assert other.claim("r")
    store.release_many([claim])
    assert store.claim("r") is None


def test_a_renewal_lists_the_claims_only_to_drop_one_that_is_left_over(url, other, monkeypatch):
    from agentic.stores.postgres.connection import Connection

    sizes, run = [], Connection.run
    with connect(url, lease=1) as store, monkeypatch.context() as patch:
        claims = take(store, IDS)
        store.claim("lost")
        patch.setattr(Connection, "run", lambda c, s: sizes.append(len(repr(s))) or run(c, s))
        until(lambda: len(sizes) >= 2)
        assert max(sizes) < 1000
        # A release that never arrived, and a lost claim that evens the count.
        store._claims._forget([claims["r7"]])
        sql(url, "DELETE FROM agentic.claims WHERE trace = agentic.key_of('lost')")
        until(lambda: sql(url, "SELECT count(*) FROM agentic.claims") == [(len(IDS) - 1,)])
        assert other.claim("r7")


def test_the_cost_of_a_turn_does_not_grow_with_the_tables(store, url):
    def entries_read():
        claims = take(store, [f"n{next(numbers)}"])
        write_turns(store, claims)
        store.release_many(claims.values())
        [id] = claims
        store.put_run(RunRow(id, "p", "queued", 1, 1, 1))
        [(_, claim)] = store.claim_due(["p"], "", 9)
        write_turns(store, {id: claim})
        claim.release()
        read = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes"
        store._pool.run([("SELECT pg_stat_force_next_flush()", ())])
        return store._pool.run([(read, ())])[0][0]

    numbers = count()
    # The server keeps the plans that it makes for these empty tables.
    sql(url, "VACUUM ANALYZE")
    for _ in range(8):
        entries_read()
    write_turns(store, take(store, [f"r{n}" for n in range(2000)]))
    before = entries_read()
    assert 0 < entries_read() - before < 100
