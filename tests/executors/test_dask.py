import json
import multiprocessing
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from agentic import Context, HumanInterventionPortal, Runs, secret, task
from agentic.executors.remote import NotStarted
from agentic.stores import MemoryStore
from tests.executors.test_processes import AGENTIC, SCRIPT
from tests.executors.work import SECRET, block, pids
from tests.support import run_script, script, single, until


def keys_of(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


@pytest.mark.parametrize("once", [True, False])
def test_a_killed_worker_is_a_cut_off_and_never_a_silent_rerun(client, dask, tmp_path, once):
    log, gate, store = tmp_path / "log", tmp_path / "gate", MemoryStore()
    plan = single(task(block, once=once), log=str(log), gate=str(gate))
    options = {"run_id": "r", "store": store, "executor": dask}
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(plan.run, **options)
        os.kill(until(lambda: pids(log))[0], signal.SIGKILL)
        gate.touch()
    result = running.result()
    if once:
        [request] = result.requests
        assert (request.kind, len(pids(log))) == ("unknown", 1)
        assert request.may_be_running  # A lost worker may only be out of reach.
        HumanInterventionPortal(store).retry(request.id, force=True)
        result = plan.run(**options)
    assert (result.status, result.tasks["t"].attempt, len(pids(log))) == ("completed", 2, 2)
    client.wait_for_workers(2)


def test_a_task_that_kills_workers_as_it_loads_is_not_offered_for_ever(client, dask, monkeypatch):
    """Dask's verdict is raised directly: each real one takes four deaths."""
    from distributed import KilledWorker

    def blame(*_):
        raise KilledWorker("t", SimpleNamespace(address="a worker"), 3)

    def submit_blamed(_, *args, **options):
        offers.append(options["key"])
        return submit(blame, *args, **options)

    offers, submit = [], client.submit
    monkeypatch.setattr(client, "submit", submit_blamed)
    assert isinstance(dask.submit(os.getpid).exception(30), NotStarted)
    assert len(offers) == 3


def test_a_task_on_the_local_cluster_may_start_processes(dask):
    def start_one():
        child = multiprocessing.get_context("spawn").Process(target=os.getpid)
        child.start()
        child.join()
        return child.exitcode

    assert dask.submit(start_one).result() == 0


def test_the_cluster_keeps_no_result_and_never_shows_a_secret(client, dask):
    def leak(token: str, ctx: Context):
        ctx.emit(token)
        raise ValueError(token)

    plan = single(leak, token=secret("EXECUTOR_TEST_TOKEN"))
    assert plan.run(executor=dask, check=False).tasks["t"].failure.type == "ValueError"
    until(lambda: not keys_of(client))
    shown = repr([client.get_events(), client.get_worker_logs(), client.get_scheduler_logs()])
    assert "[secret EXECUTOR_TEST_TOKEN]" in shown
    assert SECRET not in shown


def test_the_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_queued_task_does_not_start_without_its_driver(client, dask, tmp_path, blow):
    """A frozen driver stands for one whose death the scheduler has not noticed yet."""
    busy, gate, log = tmp_path / "busy", tmp_path / "gate", tmp_path / "log"
    script(tmp_path, SCRIPT.replace('Path("log")', f"Path({str(log)!r})"))
    blockers = [dask.submit(block, str(busy), str(gate)) for _ in range(2)]
    until(lambda: len(pids(busy)) == 2)
    words = ["run", "script.py:plan", "--input", "mode=go", "--run-id", "r"]
    words += ["--executor", f"dask:{client.scheduler.address}"]
    with subprocess.Popen([*AGENTIC, *words], cwd=tmp_path) as driver:
        try:
            [key] = until(lambda: [key for key in keys_of(client) if key.startswith("work-")])
            driver.send_signal(blow)
            gate.touch()
            assert all(blocker.result() for blocker in blockers)
            if blow == signal.SIGSTOP:
                until(lambda: has_claimed(client, key))
        finally:
            gate.touch()
            driver.kill()
    until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))
    assert not log.exists()
    if blow == signal.SIGKILL:
        [request] = json.loads(run_script(AGENTIC, *words, "--json", cwd=tmp_path).stdout)[
            "requests"
        ]
        assert request["kind"] == "unknown"
        assert request["may_be_running"]
        HumanInterventionPortal().retry(request["id"], force=True)
        worker = ["worker", "script.py:plan", "--until-idle", *words[-2:]]
        assert run_script(AGENTIC, *worker, cwd=tmp_path).returncode == 0
        assert Runs().get("r").outputs["t"] == "3.0"
        assert pids(log)[0] in client.run(os.getpid).values()


def has_claimed(client, key):
    topics = [events for name, events in client.get_events().items() if name.startswith("agentic-")]
    return any(message[0] == key for events in topics for _, message in events)
