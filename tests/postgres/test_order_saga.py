"""examples/order_saga.py, with two workers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentic import Runs
from tests.postgres.server import sql
from tests.support import run_script, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "order_saga.py"
BLOCKED = "SELECT 1 FROM pg_locks WHERE relation = 'entries'::regclass AND NOT granted"


@pytest.fixture
def workers(url):
    command = [sys.executable, "-m", "agentic", "worker", f"{EXAMPLE}:order"]
    started = [subprocess.Popen(command) for _ in range(2)]
    yield started
    for worker in started:
        worker.kill()
        worker.wait()
    sql(url, "DROP TABLE IF EXISTS orders, entries")


def place(order_id, quantity):
    return run_script([sys.executable, str(EXAMPLE)], order_id, str(quantity))


def test_an_order_is_undone_after_a_cancel_and_a_kill(url, store, workers):
    import psycopg

    runs = Runs(store)
    assert "nothing was placed" in place("empty", 0).stderr
    assert [place("A", 2).returncode, place("B", 1).returncode] == [0, 0]
    assert sorted(run.run_id for run in runs.list()) == ["order-A", "order-B"]
    until(lambda: len(runs.list("waiting")) == len(runs.workers()) == 2)
    runs.send("order-B", "shipped")
    assert runs.result("order-B", 60).output == 40

    with psycopg.connect(url) as provider:
        provider.execute("LOCK entries")
        assert runs.cancel("order-A", by="customer").status == "undoing"
        until(lambda: provider.execute(BLOCKED).fetchone())
        [refunding] = until(lambda: [w.pid for w in runs.workers() if "order-A" in w.runs])
        assert refunding in [worker.pid for worker in workers]
        os.kill(refunding, signal.SIGKILL)

    result = runs.result("order-A", 60)
    assert (result.status, result.tasks["charge~undo"].attempt) == ("cancelled", 2)
    assert result.tasks["charge"].undone and result.tasks["reserve"].undone
    with psycopg.connect(url) as shop:
        entries = shop.execute("SELECT order_id, kind, amount FROM entries ORDER BY order_id, id")
        assert entries.fetchall() == [
            *[("A", "reserved", 2), ("A", "charged", 80)],
            *[("A", "refunded", 80), ("A", "released", 2)],
            *[("B", "reserved", 1), ("B", "charged", 40)],
        ]
    assert runs.verify("order-A").ok
