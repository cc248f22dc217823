"""A process that loses its run inside a `once` function, and a person who retries too soon."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from agentic import HumanInterventionPortal, InputError, RequestClosed, Runs, RunWorker, task
from agentic.errors import ClaimLost, RunFailed
from agentic.intervention import liveness
from agentic.operations import suspects
from agentic.stores import open_store
from tests.durability.faults import assert_sound
from tests.postgres.server import sql
from tests.postgres.support import connect
from tests.support import script, single, until

PAYER = """
    import sys, time
    from concurrent.futures import ThreadPoolExecutor
    from agentic import Plan, task
    from agentic.errors import ClaimLost
    from agentic.stores import open_store

    def pay():
        print("inside", flush=True)
        sys.stdin.readline()
        print("paid", flush=True)

    plan = Plan("single")
    plan.add("t", task(pay, once=True))
    store = open_store(sys.argv[1] + "?lease=1")
    try:
        plan.run(run_id="r", store=store, executor=ThreadPoolExecutor() if sys.argv[2:] else None)
    except ClaimLost:
        print("left", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def frozen(store, url, tmp_path):
    """Freezes a payer inside its function, and gives it with the request that follows."""
    started = []

    def freeze(*arguments):
        command, pipe = [*script(tmp_path, PAYER), url, *arguments], subprocess.PIPE
        started.append(payer := subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        assert payer.stdout.readline() == "inside\n"
        payer.send_signal(signal.SIGSTOP)
        until(lambda: store.claim("r")).release()
        [request] = resume(store).requests
        return payer, request

    yield freeze
    for payer in started:
        payer.kill()
        payer.communicate()


def resume(store):
    return single(task(lambda: "paid again", once=True)).run(run_id="r", store=store)


def test_a_retry_is_refused_while_it_lives_though_it_is_cut_off(server, store, frozen):
    (payer, request), portal = frozen(), HumanInterventionPortal(store)
    server.drop_connections()
    with pytest.raises(InputError, match=f"process {payer.pid} on .* may still be running"):
        portal.retry(request.id)
    assert resume(store).requests == [request]

    payer.kill()
    with pytest.raises(RequestClosed, match="check again"):
        portal.retry(request.id)
    portal.retry(portal.pending()[0].id)
    assert resume(store).outputs == {"t": "paid again"}
    assert_sound(store, "r")


def test_from_another_host_a_retry_needs_force(store, frozen, monkeypatch):
    (payer, request), portal = frozen(), HumanInterventionPortal(store)
    payer.kill()
    elsewhere = liveness._process(os.getpid()) | {"host": "other", "boot": "other"}
    monkeypatch.setattr(liveness, "_process", lambda pid: elsewhere)
    with pytest.raises(InputError, match="force=True"):
        portal.retry(request.id)
    portal.retry(request.id, force=True)
    assert resume(store).outputs == {"t": "paid again"}


@pytest.mark.parametrize("arguments", [(), ("pool",)])
def test_a_check_from_before_it_woke_and_paid_is_void(store, url, frozen, arguments):
    (payer, request), portal = frozen(*arguments), HumanInterventionPortal(store)
    payer.send_signal(signal.SIGCONT)
    assert payer.stdout.readline() == "left\n"
    with pytest.raises(InputError, match="may still be running"):
        portal.retry(request.id)
    print(file=payer.stdin, flush=True)
    assert payer.stdout.readline() == "paid\n"
    assert until(lambda: portal.get(request.id).late) == {"output": None}

    for message in ("check again", "see request"):
        with pytest.raises(RequestClosed, match=message):
            portal.retry(request.id)
    [again] = resume(store).requests
    assert (again.kind, portal.get(request.id).resolution["replaced_by"]) == ("unknown", again.id)
    portal.retry(again.id)
    assert (resume(store).outputs, payer.poll()) == ({"t": "paid again"}, None)
    assert_sound(store, "r")


def test_so_is_one_from_before_it_woke_and_exited(store, frozen):
    payer, request = frozen()
    payer.send_signal(signal.SIGCONT)
    assert payer.stdout.readline() == "left\n"
    payer.kill()
    with pytest.raises(RequestClosed, match="check again"):
        HumanInterventionPortal(store).retry(request.id)


def test_a_driver_that_lost_the_run_just_after_the_start_calls_nothing(store, url):
    def lose(event_type, task, *args):
        sql(url, "DELETE FROM agentic.claims")

    effects = []
    plan = single(task(lambda: effects.append("paid"), once=True))
    with pytest.raises(ClaimLost):
        plan.run(run_id="r", store=store, observers=[lose])
    HumanInterventionPortal(store).retry(plan.run(run_id="r", store=store).requests[0].id)
    assert (plan.run(run_id="r", store=store).status, effects) == ("completed", ["paid"])


@pytest.mark.parametrize("status", ["queued", "running"])
def test_a_worker_whose_run_was_finished_and_deleted_has_lost_its_claim(
    status, store, url, monkeypatch
):
    def claim_and_stall(*args):
        if taken := claim_due(*args):
            sql(url, "DELETE FROM agentic.claims")
            with open_store(url) as other:
                Runs(other).delete(plan.run(run_id="r", store=other).run_id)
        return taken

    effects, claim_due = [], store.claim_due
    plan = single(task(lambda: effects.append("paid"), once=True))
    plan.submit(run_id="r", store=store)
    store.put_run(replace(store.get_run("r"), status=status))
    monkeypatch.setattr(suspects, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(store, "claim_due", claim_and_stall)
    errors = RunWorker(plan, store).run_until_idle()
    assert (type(errors["r"]), effects, store.last_seq("r")) == (ClaimLost, ["paid"], 0)


@pytest.mark.parametrize("options", [{"once": True}, {"tags": ["no-quota"]}])
def test_threads_past_their_timeout_keep_no_connection_open(url, options):
    others = "SELECT pid FROM pg_stat_activity WHERE application_name = 'agentic'"
    may_return = threading.Event()
    plan = single(task(lambda: may_return.wait(100), timeout=0.05, **options))
    try:
        with suppress(RunFailed):
            assert plan.run().requests[0].kind == "unknown"
        until(lambda: not sql(url, others))
    finally:
        may_return.set()
    if "once" in options:
        with connect(url) as store:
            assert until(lambda: HumanInterventionPortal(store).pending()[0].late)
