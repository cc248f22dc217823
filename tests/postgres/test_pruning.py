"""Pruning many runs to a commit, beside other connections that use the same runs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agentic import NotFound, Runs
from tests.durability.faults import assert_sound
from tests.postgres.server import sql
from tests.postgres.support import TABLES, connect
from tests.pruning import Pruning, before, finish, left, paying
from tests.support import Calls, boom, single


@pytest.fixture
def other(url):
    with connect(url) as opened:
        yield opened


class TestPruningPostgres(Pruning):
    pass


def test_round_trips_do_not_grow_with_the_runs(store, url, monkeypatch):
    def round_trips(runs):
        finish(store, *map(str, range(runs)))
        sent.clear()
        assert Runs(store).prune(0) == runs
        return len(sent)

    from agentic.stores.postgres.connection import Connection

    sent, run = [], Connection.run
    monkeypatch.setattr(Connection, "run", lambda *args: (sent.append(1), run(*args))[1])
    # The store may renew its lease, or read the server's clock, at any moment.
    assert round_trips(25) <= round_trips(1) + 3
    for table in [*TABLES.split(), "claims"]:
        assert sql(url, f"SELECT count(*) FROM agentic.{table}") == [(0,)], table


def test_two_prunes_and_resumes_give_each_run_one_fate(store, other, url):
    def resume():
        for id in ids:
            with suppress(NotFound):
                resumed.append(Runs(third).resume(id).run_id)

    ids, resumed = [f"{n:02}" for n in range(30)], []
    for id in ids:
        single(boom).run(run_id=id, store=store, check=False)
    with connect(url) as third, ThreadPoolExecutor() as threads:
        resuming = threads.submit(resume)
        pruned = sum(threads.map(lambda each: Runs(each).prune(0), (store, other)))
        resuming.result()
    assert (left(store), pruned) == (resumed, len(ids) - len(resumed))
    for id in resumed:
        assert_sound(store, id)


def test_a_prune_outlives_its_connection(store, server, monkeypatch):
    paying(calls := Calls()).run(run_id="a", store=store)
    finish(store, "b")
    before(monkeypatch, store, "delete_traces", server.drop_connections)
    assert (Runs(store).prune(0), left(store)) == (2, [])
    assert paying(calls).run(run_id="a", store=store).requests


def test_the_claim_of_a_process_that_died_keeps_no_run(store, url):
    finish(store, "r")
    sql(url, "SET search_path = agentic; SELECT renew(1, '1 hour')")
    sql(url, "INSERT INTO agentic.claims VALUES (agentic.key_of('r'), 1, 1)")
    assert Runs(store).prune(0) == 1
