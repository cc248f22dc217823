"""Failed writes, dropped connections, restarts, and killed or frozen processes."""

import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from agentic import HumanInterventionPortal, Plan, Runs, RunWorker, task
from agentic.stores.contract.support import add
from agentic.stores.fleet import TransactionLost, repeated_if_lost
from tests.durability import test_every_write as every_write
from tests.durability import test_processes as processes
from tests.durability.faults import Faults, assert_sound
from tests.durability.test_processes import ledger, program, started  # noqa: F401
from tests.postgres.support import connect, wipe
from tests.support import inc, until

pytestmark = pytest.mark.usefixtures("url")

test_killed_payment = processes.test_a_payment_cut_off_by_kill_is_not_repeated
test_deadly_task = processes.test_a_task_that_kills_its_process_fails_after_three_starts
test_one_driver = processes.test_one_process_drives_and_a_dead_ones_run_is_free_at_once
test_cancel = processes.test_another_process_cancels_running_waiting_and_nested_tasks


@pytest.mark.parametrize("shard", range(2))
def test_every_fault_ends_as_the_undisturbed_run_does(store, url, monkeypatch, shard):
    class Faulty(Faults, type(store)):
        def close(self):
            """Connecting anew for each of the faults would take most of the time."""

    def reopen(_, clock):
        faulty.clock, faulty.fail_at = clock, None
        return faulty

    faulty = Faulty(url)
    monkeypatch.setattr(every_write, "FaultySqlite", reopen)
    _, expected = every_write.play(url, None)
    for n in count(shard + 1, 2):
        wipe(store)
        was_hit, found = every_write.play(url, n)
        assert found == expected, f"fault {n}"
        if not was_hit:
            break
    type(store).close(faulty)
    assert n > 50


def paying(effects, during=lambda: None):
    def pay(n: int) -> int:
        effects.append(n)
        during()
        return n + 1

    plan = Plan("p")
    first = plan.add("first", task(pay, once=True), n=1)
    plan.add("second", task(pay, approval=True), n=plan.add("inc", inc, n=first.output).output)
    return plan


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

    run, portal = Connection.run, HumanInterventionPortal(store)
    store.claim("start the listener")
    monkeypatch.setattr(Connection, "run", dropping)
    for n in count():
        trips, hit, effects = count(), [], []
        plan, id = paying(effects), f"r{n}"
        portal.approve(plan.run(run_id=id, store=store).requests[0].id)
        result = plan.run(run_id=id, store=store)
        assert (result.status, effects) == ("completed", [1, 3]), n
        if not hit:
            break
        assert_sound(store, id)
    assert n > 15


@pytest.mark.parametrize("fault", ["dropped", "fast", "immediate"])
def test_a_live_driver_keeps_its_run_through_a_restart(server, store, url, fault):
    def disturb():
        server.drop_connections() if fault == "dropped" else server.restart(fault)
        stolen.append(rival.claim("r"))

    effects, stolen = [], []
    plan = paying(effects, disturb)
    with connect(url) as rival:
        result = plan.run(run_id="r", store=store)
    assert ([r.kind for r in result.requests], effects, stolen) == (["approval"], [1], [None])
    assert_sound(store, "r")


def test_opening_waits_for_a_server_that_says_it_is_restarting(server, url, monkeypatch):
    import psycopg

    def connect_and_let_go(**options):
        try:
            return original(**options)
        except psycopg.OperationalError:
            keeper.close()
            raise

    def is_refusing():
        try:
            original(url).close()
        except psycopg.OperationalError:
            return True

    # A smart shutdown refuses newcomers, and waits for this connection.
    original, keeper = psycopg.connect, psycopg.connect(url)
    monkeypatch.setattr(psycopg, "connect", connect_and_let_go)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(server.restart, "smart")
        until(is_refusing)
        with connect(url) as store:
            assert add(store) == "percepts:t:1"


def test_a_retry_in_an_inner_block_leaves_the_loss_to_the_outermost(server, store):
    with pytest.raises(TransactionLost), store.transaction("t"), ThreadPoolExecutor(1) as other:
        server.drop_connections()
        other.submit(add, store, kind="overtook").result()
        repeated_if_lost(store.get_run)("r")


def test_a_cut_transaction_that_was_overtaken_stores_nothing(server, store):
    with pytest.raises(TransactionLost), store.transaction("t"), ThreadPoolExecutor(1) as other:
        add(store, kind="cut")
        server.drop_connections()
        other.submit(add, store, kind="overtook").result()
    assert [record.kind for record in store.read("t")] == ["overtook"]


def test_a_run_carries_on_when_its_cut_turn_was_overtaken(server, store, monkeypatch):
    def insert(entries, head):
        if any("output" in entry.payload for entry in entries) and not sent:
            sent.append(server.drop_connections())
            with ThreadPoolExecutor(1) as other:
                other.submit(Runs(store).send, "r", "news").result()
        original(entries, head)

    effects, sent, original = [], [], store._insert
    monkeypatch.setattr(store, "_insert", insert)
    result = paying(effects).run(run_id="r", store=store)
    assert ([r.kind for r in result.requests], effects, len(sent)) == (["approval"], [1], 1)
    assert_sound(store, "r")


@pytest.mark.parametrize("where", ["a task", "a transaction"])
def test_a_frozen_driver_can_only_note_its_result(store, url, program, ledger, where):  # noqa: F811
    command = program(
        f"""
        from contextlib import nullcontext
        from agentic.stores import open_store
        store = open_store({url + "?lease=1"!r})
        commit = type(store)._insert

        def freeze():
            note("frozen")
            # With os.kill, a thread other than the main one could run on and commit.
            signal.raise_signal(signal.SIGSTOP)

        def insert(entries, head):
            if "output" in entries[0].payload and not (here / "ledger").exists():
                freeze()
            commit(store, entries, head)

        store._insert = insert
        plan.add("t", task(lambda: freeze() if {where == "a task"} else 1, once=True))
        """,
        "plan.run(run_id='r', store=store)",
    )
    same = Plan("p")
    same.add("t", task(lambda: 2, once=True))
    with started(command) as process:
        until(ledger)
        with RunWorker(same, store):
            until(lambda: store.get_run("r").status != "running")
        assert store.get_run("r").status == "waiting"
        seq = store.last_seq("r")
        process.send_signal(signal.SIGCONT)
        assert "ClaimLost" in process.communicate(timeout=30)[1]
    assert not any("status" in record.payload for record in store.read("r", seq))
    [request] = HumanInterventionPortal(store).pending()
    assert (request.kind, [*request.late]) == ("unknown", ["output"])


def test_a_killed_driver_is_seen_dead_though_its_forked_child_lives(store, program, tmp_path):  # noqa: F811
    command = program("""
        def fork_and_die():
            if os.fork() == 0:
                hold_until("go")
                os._exit(0)
            die()
        plan.add("t", fork_and_die)
    """)
    try:
        with started(command) as process:
            process.wait()
        assert [row.run_id for row, _ in store.claim_due(["p"], "", 9)] == ["r"]
    finally:
        (tmp_path / "go").touch()
