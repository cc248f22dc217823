"""Through PgBouncer the store works, in session mode, or is refused and leaves nothing behind."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from agentic import HumanInterventionPortal, StoreError, task
from agentic.stores.contract.support import add
from tests.postgres.pooler import PROGRAM, Pooler
from tests.postgres.server import PASSWORD, sql
from tests.postgres.support import connect, leave_out
from tests.support import inc, script, single, until

LEFT_BEHIND = """
    SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION ALL SELECT pg_listening_channels()
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"""


@pytest.fixture(autouse=True)
def installed(url):
    if PROGRAM is None:
        leave_out("they need PgBouncer (apt-get install pgbouncer)")


@contextmanager
def clients(url, count):
    import psycopg

    with ExitStack() as stack:
        options = {"autocommit": True, "prepare_threshold": None}
        yield [stack.enter_context(psycopg.connect(url, **options)) for _ in range(count)]


def left_behind(url, size):
    """Looks at each of the pooler's server connections, by keeping all of them busy at once."""

    def look(client):
        return client.execute(f"{LEFT_BEHIND} UNION ALL SELECT '' FROM pg_sleep(0.05)")

    with clients(url, size) as opened, ThreadPoolExecutor(size) as threads:
        return [row for cursor in threads.map(look, opened) for row in cursor if row[0]]


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("size", "in_turn"), [(1, 0), (4, 0), (2, 1), (4, 1)])
def test_an_idle_pooler_that_shares_sessions_is_refused(server, url, mode, size, in_turn):
    settings = {"pool_mode": mode, "default_pool_size": size, "server_round_robin": in_turn}
    with Pooler(server, **settings) as pooler:
        # First with no server connection, then with all of them.
        for _ in range(2):
            with pytest.raises(StoreError, match="pool_mode=session") as raised:
                single(inc, n=1).run(store=pooler.url)
            assert left_behind(pooler.url, size) == []
    assert PASSWORD not in str(raised.value)
    assert sql(url, "SELECT to_regnamespace('agentic')") == [(None,)]


def test_so_is_a_busy_one(server):
    def keep_busy(client):
        while not is_done.is_set():
            assert client.execute(LEFT_BEHIND).fetchall() == []

    is_done = threading.Event()
    with (
        Pooler(server, pool_mode="transaction", default_pool_size=2) as pooler,
        clients(pooler.url, 3) as opened,
        ThreadPoolExecutor(3) as threads,
    ):
        busy = threads.map(keep_busy, opened)
        try:
            for _ in range(20):
                with pytest.raises(StoreError, match="pool_mode=session"):
                    connect(pooler.url)
        finally:
            is_done.set()
        list(busy)


def test_so_is_one_that_comes_back_in_another_mode(server):
    with Pooler(server, pool_mode="session") as pooler, connect(pooler.url) as store:
        add(store)
        pooler.restart(pool_mode="transaction", default_pool_size=1)
        with pytest.raises(StoreError, match="pool_mode=session"):
            add(store)
        assert left_behind(pooler.url, 1) == []


def test_a_pooler_with_too_few_sessions_is_reported(server, monkeypatch):
    monkeypatch.setattr("agentic.stores.postgres.poolers._WAIT_SECONDS", 0.3)
    with (
        Pooler(server, pool_mode="session", default_pool_size=1) as pooler,
        pytest.raises(StoreError, match="raise pool_size"),
    ):
        connect(pooler.url)


def test_session_mode_works_and_leaves_nothing_behind(server, tmp_path):
    plan, woken = single(task(inc, approval=True), n=1), threading.Event()
    holder = """
        import sys
        from agentic.stores import open_store
        store = open_store(sys.argv[1])
        print(store.claim("killed") is not None, flush=True)
        sys.stdin.read()
    """
    with Pooler(server, pool_mode="session", default_pool_size=8) as pooler:
        with connect(pooler.url) as store, store.watch("r", woken.set):
            [request] = plan.run(run_id="r", store=store).requests
            HumanInterventionPortal(pooler.url).approve(request.id)
            assert woken.wait(30)
            assert plan.run(run_id="r", store=store).outputs == {"t": 2}

            command, pipe = [*script(tmp_path, holder), f"{pooler.url}?lease=3600"], subprocess.PIPE
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
                assert (process.stdout.readline(), store.claim("killed")) == ("True\n", None)
                process.kill()
            until(lambda: store.claim("killed"))
        until(lambda: left_behind(pooler.url, 8) == [])
