"""What is particular to a store on a server."""

import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, RunWorker, StoreError, task
from agentic.cli.next_steps import NextSteps
from agentic.stores import RunRow, open_store
from agentic.stores.contract.support import add
from agentic.stores.url import parse_url
from tests.postgres.server import PASSWORD, sql
from tests.postgres.support import connect, published
from tests.support import inc, single, until


def test_eight_processes_set_it_up_at_once(url):
    code = (
        "import sys, agentic.stores.postgres as p; print(flush=True); sys.stdin.read();"
        "p.PostgresStore(sys.argv[1]).append('t', 'plans', 'COMMIT', 'k', {}, 'w')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", code, url], **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 8
    with open_store(create=False) as store:
        assert (store.last_seq("t"), store.audit("t").problem) == (8, None)


def test_a_missing_newer_or_foreign_schema_is_refused(url):
    with pytest.raises(StoreError, match="there is no store"):
        open_store(url.replace("postgresql:", "postgres:"), create=False)
    open_store().close()
    sql(url, "UPDATE agentic.store SET format = 99")
    with pytest.raises(StoreError, match="format 99"):
        open_store()
    sql(url, "DROP TABLE agentic.store")
    with pytest.raises(StoreError, match="another program's"):
        open_store()


def test_it_works_under_a_publication_of_all_tables(url):
    with published(url), connect(url) as store:
        store.invalidate(add(store, slot="constraints"), "old")
        assert len(store.feed(None, 9)) == 1
        tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'agentic'")
        store._pool.run([(f"DELETE FROM {table}", ()) for (table,) in tables])


def test_commits_stay_synchronous_whatever_the_server_is_set_to(url):
    def set_server(change, value):
        sql(url, f"ALTER SYSTEM {change}")
        sql(url, "SELECT pg_reload_conf()")
        until(lambda: sql(url, show) == [(value,)])

    show = "SHOW synchronous_commit"
    with connect(url) as before:
        try:
            set_server("SET synchronous_commit = off", "off")
            with connect(url) as after:
                assert before._rows(show) == after._rows(show) == [("on",)]
        finally:
            set_server("RESET synchronous_commit", "on")
    with connect(f"{url}?options=-csynchronous_commit%3Dremote_apply") as stricter:
        assert stricter._rows(show) == [("remote_apply",)]
        assert stricter._rows("SHOW tcp_keepalives_idle") == [("60",)]


def test_the_feed_gets_a_record_that_commits_late(store):
    with ThreadPoolExecutor(1) as other, store.transaction("slow"):
        late = add(store, "slow")
        store.read("slow")  # The server now has it.
        early = other.submit(add, store, "quick").result()
        [(cursor, record)] = store.feed(None, 9)
    assert [record.id, *(r.id for _, r in store.feed(cursor, 9))] == [early, late]


def test_readers_of_a_busy_feed_agree(store):
    def write(n):
        with store.transaction(f"t{n % 5}"):
            return [add(store, f"t{n % 5}") for _ in range(3)]

    def follow():
        seen = []
        while len(seen) < 300:
            seen += store.feed(seen[-1][0] if seen else None, 7)
        return seen

    with ThreadPoolExecutor(8) as threads:
        readers = [threads.submit(follow) for _ in range(2)]
        list(threads.map(write, range(100)))
    assert readers[0].result() == readers[1].result() == store.feed(None, 999)
    assert [r for _, r in readers[0].result() if r.prov.trace_id == "t0"] == store.read("t0")


def test_long_names_and_sql_in_names_stay_text(store):
    long = "".join(chr(0x20000 + n * 7919 % 40000) for n in range(1024))
    for name in (long, "'; DROP TABLE runs; -- %s \\"):
        id = add(store, name, kind=name, slot="constraints", scope="persistent")
        assert store.latest(name, name).id == store.newest_by_kind(name, "constraints")[0].id == id


def test_an_edit_in_sql_is_found(store, url):
    add(store, payload={"n": 1})
    sql(url, """UPDATE agentic.records SET payload = '{"n":2}'""")
    assert "was changed" in store.audit("t").problem


def test_the_clock_is_the_servers(url, monkeypatch):
    real, real_ns = time.time, time.time_ns
    monkeypatch.setattr(time, "time", lambda: real() + 600)
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + 600 * 10**9)
    with connect(url) as store:
        assert abs(store.clock.now_ms() / 1000 - real()) < 60


def test_due_runs_go_to_one_taker_each_and_locked_ones_are_skipped(store, url):
    for n in range(40):
        store.put_run(RunRow(f"r{n}", "p", "queued", 1, 1, *((n, None) if n % 2 else (None, "x"))))
    store.put_run(RunRow("rightly held", "p", "waiting", 1, 1, None, "h"))
    with connect(url) as other, ThreadPoolExecutor(4) as threads, store.transaction("r1"):
        store.put_run(store.get_run("r1"))
        store.get_run("r1")
        batches = threads.map(lambda s: s.claim_due(["p"], "h", 9, ["r2"]), [store, other] * 4)
        taken = [row.run_id for batch in batches for row, _ in batch]
    assert sorted(taken) == sorted(f"r{n}" for n in range(40) if n not in (1, 2))


def test_taking_a_due_run_does_not_read_the_backlog(store, url):
    backlog = "SELECT n, 'p', 'queued', n, n, n FROM generate_series(1, 5000) n"
    sql(url, f"INSERT INTO agentic.runs {backlog}")
    take = "take_due('{p}', '', 9999, 1, '{}', 2, 1, 1)"
    plan = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT {take}"
    [[[found]]] = store._pool.run([(plan, ()), (plan, ())])
    assert found["Plan"]["Shared Hit Blocks"] < 500


def test_news_wakes_workers_and_drivers_without_polling(store, url, monkeypatch):
    monkeypatch.setattr("agentic.operations.driving._POLL_SECONDS", 3600)
    monkeypatch.setattr("agentic.engine.driver.POLL_SECONDS", 3600)
    plan, portal = single(task(inc, approval=True), n=1), HumanInterventionPortal(store)
    with RunWorker(plan, url):
        plan.submit(run_id="worked", store=store)
        until(portal.pending)
        portal.approve(portal.pending()[0].id)
        until(lambda: store.get_run("worked").status == "completed")
    with ThreadPoolExecutor(1) as thread:
        driven = thread.submit(plan.run, wait=True)
        until(portal.pending)
        portal.approve(portal.pending()[0].id)
        assert driven.result(30).status == "completed"


def test_a_turn_is_one_round_trip_and_notifies_nobody(store, monkeypatch):
    from agentic.stores.postgres.connection import Connection

    def trips(length):
        plan = single(inc, n=0)
        step = plan.add("t0", inc, n=0)
        for n in range(1, length):
            step = plan.add(f"t{n}", inc, n=step.output)
        sent.clear()
        plan.run(store=store, concurrency=1)
        return len(sent)

    sent, run = [], Connection.run
    monkeypatch.setattr("agentic.engine.driver.POLL_SECONDS", 3600)
    monkeypatch.setattr(Connection, "run", lambda self, s: sent.append(s) or run(self, s))
    trips(1)
    # A renewal of the lease may fall in between.
    assert trips(20) <= 22 + 2 + 1
    assert "pg_notify" not in repr(sent)


def test_connections_are_bounded(url):
    barrier, count = threading.Barrier(24), "SELECT count(*) FROM pg_stat_activity"
    plan = single(lambda: barrier.wait(30))
    with connect(f"{url}?application_name=few", connections=2) as store:
        with ThreadPoolExecutor(24) as threads:
            list(threads.map(lambda _: plan.run(store=store), range(24)))
        assert sql(url, f"{count} WHERE application_name = 'few'")[0][0] <= 3
    until(lambda: sql(url, f"{count} WHERE application_name = 'few'") == [(0,)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_use_the_store(store):
    claim = store.claim("t")
    add(store)
    if (child := os.fork()) == 0:
        is_right = False
        try:
            claim.release()
            is_right = add(store) and store.claim("t") is None and store.claim("u")
            store.close()
        finally:
            os._exit(0 if is_right else 1)
    assert os.waitpid(child, 0)[1] == 0
    with store.transaction("t", claim):
        assert add(store) == "percepts:t:3"


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://agentic:hunter2@{at}/postgres",
        "postgresql://agentic@{at}/postgres?password=hunter2&sslpassword=hunter2",
        "postgresql://agentic@{at}/postgres?pass%77ord=hunter2",
        "postgresql://agentic@{at}/postgres?password=a&hunter2",
        "postgresql://agentic:hunter2%zz@{at}/postgres",
        "postgresql://agentic:hunter2%ff@{at}/postgres",
        "postgresql://agentic:a@hunter2@{at}/postgres",
        "postgresql://agentic:1/hunter2@{at}/postgres",
        "postgresql://agentic:hunter2",
        "postgresql://agentic:hunter2@[{at}",
        "postgresql//agentic:hunter2@{at}",
        " POSTGRESQL://agentic:hunter2@{at}",
        "postgresql+psycopg://agentic:hunter2@{at}",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_error_shows_the_password(server, form, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("DEBUG")
    with pytest.raises(StoreError) as raised:
        open_store(form.format(at=f"127.0.0.1:{server.port}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert (raised.value.__cause__, list(Path().iterdir())) == (None, [])


@pytest.mark.parametrize("scheme", ["postgresql+psycopg", "postgresql+asyncpg", "postgres+pg8000"])
def test_a_url_may_name_a_driver(store, url, scheme, monkeypatch):
    add(store)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    for given_url in (url, store.path):
        with open_store(given_url.replace("postgresql", scheme)) as same:
            assert (same.path, same.last_seq("t")) == (store.path, 1)


def test_commands_and_repr_leave_the_password_out(store, url):
    shown = [NextSteps(s).resuming("r") for s in (store, url, f"{url}?sslpassword={PASSWORD}")]
    for text in (repr(store), *shown):
        assert url.replace(f":{PASSWORD}", "") in text
        assert PASSWORD not in text


@given(st.text(":@/?&=%[],a1 ", max_size=6))
def test_any_password_is_hidden_or_refused(text):
    try:
        shown = parse_url(f"postgresql://u:{text}hunter2@host/db").shown
    except StoreError as error:
        shown = str(error)
    assert "hunter2" not in shown
